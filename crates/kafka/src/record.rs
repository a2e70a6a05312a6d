//! Records, copied out of librdkafka a batch at a time so that none needs an allocation of its own.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use jiff::Timestamp;

use crate::options::Settings;

/// Consecutive records of one partition.
pub(crate) struct Batch {
    settings: Arc<Settings>,
    topic: Arc<str>,
    partition: i32,
    bytes: Vec<u8>,
    names: String,
    headers: Vec<(Range<usize>, Option<Range<usize>>)>,
    rows: Vec<Row>,
}

struct Row {
    offset: i64,
    millisecond: Option<i64>,
    key: Option<Range<usize>>,
    payload: Option<Range<usize>>,
    headers: Range<usize>,
}

impl Batch {
    pub(crate) fn new(settings: &Arc<Settings>, topic: Arc<str>, partition: i32) -> Self {
        Self {
            settings: settings.clone(),
            topic,
            partition,
            bytes: Vec::new(),
            names: String::new(),
            headers: Vec::new(),
            rows: Vec::new(),
        }
    }

    /// Makes room for more records like those it has, up to so many, or so many bytes.
    pub(crate) fn expect(&mut self, records: usize, bytes: usize) {
        let times = (records / self.len().max(1)).min(bytes / self.weight().max(1));
        let more = times.saturating_sub(1);
        self.rows.reserve(self.rows.len() * more);
        self.headers.reserve(self.headers.len() * more);
        self.names.reserve(self.names.len() * more);
        self.bytes.reserve(self.bytes.len() * more);
    }

    pub(crate) fn push<'a>(
        &mut self,
        (offset, millisecond): (i64, Option<i64>),
        key: Option<&[u8]>,
        payload: Option<&[u8]>,
        headers: impl IntoIterator<Item = (impl AsRef<str>, Option<&'a [u8]>)>,
    ) {
        let first_header = self.headers.len();
        for (name, value) in headers {
            let (start, value) = (self.names.len(), self.keep(value));
            self.names.push_str(name.as_ref());
            self.headers.push((start..self.names.len(), value));
        }
        let row = Row {
            offset,
            millisecond,
            key: self.keep(key),
            payload: self.keep(payload),
            headers: first_header..self.headers.len(),
        };
        self.rows.push(row);
    }

    fn keep(&mut self, bytes: Option<&[u8]>) -> Option<Range<usize>> {
        let start = self.bytes.len();
        self.bytes.extend_from_slice(bytes?);
        Some(start..self.bytes.len())
    }

    pub(crate) fn len(&self) -> usize {
        self.rows.len()
    }

    pub(crate) fn weight(&self) -> usize {
        self.bytes.len() + self.names.len()
    }

    pub(crate) fn get(&self, index: usize) -> Record<'_> {
        Record {
            batch: self,
            row: &self.rows[index],
        }
    }
}

/// One Kafka record, as it was received.
#[derive(Clone, Copy)]
pub struct Record<'a> {
    batch: &'a Batch,
    row: &'a Row,
}

impl<'a> Record<'a> {
    /// The transport's topic, or its replay topic.
    pub fn topic(self) -> &'a str {
        &self.batch.topic
    }

    /// Its partition.
    pub fn partition(self) -> i32 {
        self.batch.partition
    }

    /// Its place in the partition.
    pub fn offset(self) -> i64 {
        self.row.offset
    }

    /// When it was produced or appended, as the topic is set to record.
    pub fn timestamp(self) -> Option<Timestamp> {
        Timestamp::from_millisecond(self.row.millisecond?).ok()
    }

    /// Its key.
    pub fn key(self) -> Option<&'a [u8]> {
        self.bytes(&self.row.key)
    }

    /// Its payload; `None` for a tombstone.
    pub fn payload(self) -> Option<&'a [u8]> {
        self.bytes(&self.row.payload)
    }

    /// Its headers, in order. A name may repeat.
    pub fn headers(self) -> impl DoubleEndedIterator<Item = (&'a str, Option<&'a [u8]>)> {
        let headers = self.batch.headers[self.row.headers.clone()].iter();
        headers.map(move |(name, value)| (&self.batch.names[name.clone()], self.bytes(value)))
    }

    /// The value of the last header of this name.
    pub fn header(self, name: &str) -> Option<&'a [u8]> {
        self.headers().rfind(|header| header.0 == name)?.1
    }

    /// Its type header, or else the transport's `default-type`; empty if it has neither.
    pub fn event_type(self) -> Cow<'a, str> {
        String::from_utf8_lossy(self.type_bytes())
    }

    /// Its id header, escaped if that is not UTF-8, or else its position. A replay has the id of
    /// the original.
    pub fn event_id(self) -> Cow<'a, str> {
        match self.header(&self.batch.settings.id_header) {
            None | Some([]) => self.position().into(),
            Some(id) => {
                str::from_utf8(id).map_or_else(|_| id.escape_ascii().to_string().into(), Into::into)
            }
        }
    }

    pub(crate) fn type_bytes(self) -> &'a [u8] {
        let settings = &self.batch.settings;
        let given = self
            .header(&settings.type_header)
            .filter(|it| !it.is_empty());
        given.unwrap_or(settings.default_type.as_bytes())
    }

    /// With the time, because a topic that is deleted and made again uses its offsets again.
    pub(crate) fn position(self) -> String {
        let millisecond = self.row.millisecond.unwrap_or(0);
        format!(
            "{}/{}/{}@{millisecond}",
            self.topic(),
            self.partition(),
            self.offset()
        )
    }

    pub(crate) fn parse_header<T: std::str::FromStr>(self, name: &str) -> Option<T> {
        str::from_utf8(self.header(name)?).ok()?.parse().ok()
    }

    fn bytes(self, range: &Option<Range<usize>>) -> Option<&'a [u8]> {
        Some(&self.batch.bytes[range.clone()?])
    }
}

/// The partition of a [position](Record::position), if it is in `topic`.
pub(crate) fn partition_in(topic: &str, position: &str) -> Option<i32> {
    let rest = position.strip_prefix(topic)?.strip_prefix('/')?;
    rest.split_once('/')?.0.parse().ok()
}

/// Leaves out the key, headers and payload.
impl std::fmt::Debug for Record<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Record").field(&self.position()).finish()
    }
}

/// The names of the headers that Quillon writes.
pub(crate) mod header {
    /// Signed: the one group and handler that a replay is for.
    pub(crate) const TARGET: &str = "quillon-target";
    /// Signed: the letters that a replay to all handlers stands for.
    pub(crate) const LETTERS: &str = "quillon-letters";
    pub(crate) const REPLAY_COUNT: &str = "replay-count";
    pub(crate) const VERSION: &str = "event-version";
    pub(crate) const CODEC: &str = "event-codec";
    pub(crate) const FAILURE: [&str; 5] = [
        "failure-reason",
        "failure-type",
        "failed-at",
        "failed-handler",
        "failed-position",
    ];

    /// Whether it tells of one failure or one replay, and so must not be copied to another record.
    pub(crate) fn is_transient(name: &str) -> bool {
        name == TARGET || name == LETTERS || FAILURE.contains(&name)
    }
}

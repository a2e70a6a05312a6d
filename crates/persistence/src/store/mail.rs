//! Durable mail: a queue for each recipient, and what is to join one later.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use quillon_core::spi::Trace;
use quillon_core::{ActorPath, Encoded, ReplayInfo};
use quillon_deadletters::Entry;
use quillon_deadletters::store::{LetterStore, LetterWrite};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use uuid::Uuid;

use super::{Append, Appended, JournalStore, StoreError, async_trait};

/// A [`Placed`] lists at most this many messages ahead.
pub const MOST_AHEAD: usize = 4;
/// One [`MailStore::read_queues`] ends with the queue that takes its payloads to about this many bytes.
pub const READ_BYTES: usize = 8 << 20;
/// One [`MailStore::wake`] or [`MailStore::forget_receipts`] changes about this many rows at most.
pub const CHUNK_ROWS: usize = 2_048;

/// Holds the mail that has been accepted and not yet handled, which several processes may share.
///
/// 1. Each write is atomic, and durable when it returns.
/// 2. Mail gets a position when it joins its recipient's queue, above all that is there already.
/// 3. A store reads no clock. It is given times, in whole milliseconds.
/// 4. Recipients are opaque text, and sort by their bytes.
#[async_trait]
pub trait MailStore: Send + Sync + 'static {
    /// Like [`JournalStore::append`], and makes the
    /// [changes](Append::mail) of each append that it writes now, in order. An append may have no
    /// events; if it has no persistence id either, no stream is checked. A repeat, known by its
    /// events or its [`Receipt`], is `Written` and changes nothing.
    async fn commit(&self, appends: Arc<Vec<Append>>) -> Result<Vec<Committed>, StoreError>;

    /// The start of each of the first of these queues, up to its limit. It answers for at least one,
    /// and for fewer than all once it has [`READ_BYTES`].
    async fn read_queues(&self, queues: Vec<Wanted>) -> Result<Vec<Vec<Mail>>, StoreError>;

    /// The first `limit` recipients above `after` and below `before` whose queue has mail, each with
    /// whether the first of that waits for a retry.
    async fn recipients(
        &self,
        after: &str,
        before: &str,
        limit: usize,
    ) -> Result<Vec<(Arc<str>, bool)>, StoreError>;

    /// The earliest [`Mail::wake_at`].
    async fn next_wake(&self) -> Result<Option<Timestamp>, StoreError>;

    /// Clears the earliest [`Mail::wake_at`]s that are no later than `now`, and returns the
    /// recipients. Mail that was in no queue joins its own, for each recipient in the order of those times.
    async fn wake(&self, now: Timestamp) -> Result<Vec<Arc<str>>, StoreError>;

    /// Deletes some receipts that have ended by `now`, and returns how many.
    async fn forget_receipts(&self, now: Timestamp) -> Result<usize, StoreError>;

    /// Counts the mail of the recipients that begin with `prefix`, by what follows it up to a `/`.
    async fn tally(&self, prefix: &str) -> Result<Vec<MailTally>, StoreError>;

    /// Whether [`park`](Self::park) and [`requeue`](Self::requeue) can write to `letters`.
    fn shares_commits_with(&self, letters: &dyn LetterStore) -> bool;

    /// Makes `change` and writes `letter`, in one commit. Does neither, and returns false, if `mail`
    /// is not in its queue or the letter's revision has changed.
    async fn park(
        &self,
        letters: Arc<dyn LetterStore>,
        letter: LetterWrite,
        mail: MailId,
        change: Change,
    ) -> Result<bool, StoreError>;

    /// [Swaps](LetterStore::swap) each entry in and, if that succeeds, sends its mail in the same
    /// commit. Says for each whether it did.
    async fn requeue(
        &self,
        letters: Arc<dyn LetterStore>,
        mail: Vec<(Entry, Mail)>,
    ) -> Result<Vec<bool>, StoreError>;
}

pub(crate) fn mail_of(store: &dyn JournalStore) -> Result<&dyn MailStore, StoreError> {
    let absent = "this journal store holds no mail; implement `JournalStore::mail`";
    store.mail().ok_or_else(|| StoreError::new(absent))
}

/// One stored message.
#[derive(Clone, Debug)]
pub struct Mail {
    /// Whose it is.
    pub recipient: Arc<str>,
    /// Its place in the queue. A store ignores this in mail that it is given.
    pub position: u64,
    /// What its handler knows it by.
    pub id: Uuid,
    /// The message.
    pub payload: Encoded,
    /// Where it comes from.
    pub origin: Origin,
    /// When it was accepted, or the later time for which it was set.
    pub due: Timestamp,
    /// In new mail, when it is to join its queue, if not at once. In a queue, when to try it again.
    pub wake_at: Option<Timestamp>,
    /// Its name, if it is a reminder.
    pub reminder: Option<String>,
    /// How often it repeats, in whole milliseconds.
    pub period: Option<Duration>,
    /// The attempts that count so far.
    pub attempts: u32,
    /// How many of the last of those have no recorded end.
    pub unfinished: u32,
}

impl Mail {
    /// Mail that is to join its queue at once.
    pub fn new(recipient: Arc<str>, id: Uuid, payload: Encoded, due: Timestamp) -> Self {
        Self {
            recipient,
            position: 0,
            id,
            payload,
            origin: Origin::default(),
            due,
            wake_at: None,
            reminder: None,
            period: None,
            attempts: 0,
            unfinished: 0,
        }
    }

    /// Whether it must not be delivered before it is [due](Self::due).
    pub(crate) fn is_timed(&self) -> bool {
        self.reminder.is_some() || self.origin.is_delayed
    }

    /// What tells it from any mail that may take its place.
    pub fn identity(&self) -> MailId {
        MailId {
            recipient: self.recipient.clone(),
            position: self.position,
            id: self.id,
        }
    }
}

/// One message in a queue.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the fields are those of `Mail`")]
pub struct MailId {
    pub recipient: Arc<str>,
    pub position: u64,
    pub id: Uuid,
}

/// The headers that are stored with a message.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Origin {
    /// The actor that sent it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sender: Option<ActorPath>,
    /// The trace within which it was sent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trace: Option<Trace>,
    /// The letter that it is a replay of.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replay: Option<ReplayInfo>,
    /// It is no reminder, and was set for a later time.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_delayed: bool,
}

impl Origin {
    /// As JSON; `None` if it is empty.
    pub fn pack(&self) -> Option<String> {
        let json = serde_json::to_string(self).expect("its keys are strings");
        Some(json).filter(|it| it != "{}")
    }

    /// Reads what [`pack`](Self::pack) wrote. Damaged headers do not keep a message from its handler.
    pub fn unpack(json: Option<&str>) -> Self {
        let read = json.and_then(|json| serde_json::from_str(json).ok());
        read.unwrap_or_default()
    }
}

/// What an [`Append`] does to mail, and the further conditions under which it is written.
#[derive(Clone, Debug, Default)]
pub struct MailChanges {
    /// It is [`Appended::Gone`] unless this is in its queue.
    pub required: Option<MailId>,
    /// It is [`Appended::Duplicate`] if another append has left this receipt. Only one that has no
    /// events is given one.
    pub receipt: Option<Receipt>,
    /// The changes.
    pub changes: Vec<Change>,
}

/// A record that an append was written, kept with its [token](Append::token).
#[derive(Clone, Debug)]
pub struct Receipt {
    /// What it is known by.
    pub key: Vec<u8>,
    /// The present. A stored receipt that has ended by now counts as absent.
    pub now: Timestamp,
    /// When it ends.
    pub until: Timestamp,
}

/// One change to the stored mail. One whose mail is not there does nothing.
#[derive(Clone, Debug)]
pub enum Change {
    /// Adds mail. A reminder replaces its recipient's reminder of that name, wherever that is.
    Send {
        /// The mail.
        mail: Arc<Mail>,
        /// Whether [`Committed::placed`] is to say where it went.
        is_watched: bool,
    },
    /// Removes a reminder, wherever it is.
    Cancel {
        /// Whose it is.
        recipient: Arc<str>,
        /// Its name.
        reminder: String,
    },
    /// Removes mail from its queue.
    Remove(MailId),
    /// Takes mail out of its queue until `due`, under a new id and with no attempts.
    Repeat {
        /// The mail.
        mail: MailId,
        /// Its new id.
        id: Uuid,
        /// Its new [`Mail::due`] and [`Mail::wake_at`].
        due: Timestamp,
    },
    /// Sets these fields of mail in its queue.
    #[allow(missing_docs, reason = "the fields are those of `Mail`")]
    Count {
        mail: MailId,
        attempts: u32,
        unfinished: u32,
        wake_at: Option<Timestamp>,
        /// For an operator to read. `None` keeps the last.
        error: Option<String>,
    },
}

impl Change {
    /// The [`Mail::wake_at`] that it sets.
    pub(crate) fn wake_at(&self) -> Option<Timestamp> {
        match self {
            Self::Send { mail, .. } => mail.wake_at,
            Self::Repeat { due, .. } => Some(*due),
            Self::Count { wake_at, .. } => *wake_at,
            Self::Cancel { .. } | Self::Remove(_) => None,
        }
    }
}

/// What became of an [`Append`] that may have had mail.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Committed {
    /// Whether it was written.
    pub outcome: Appended,
    /// For each watched [`Change::Send`], in order. It is empty for a repeat.
    pub placed: Placements,
}

impl From<Appended> for Committed {
    fn from(outcome: Appended) -> Self {
        let placed = Placements::new();
        Self { outcome, placed }
    }
}

/// A list that usually has one.
pub type Placements = SmallVec<[Placed; 1]>;

/// Where new mail joined its queue.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Placed {
    /// Its position.
    pub position: u64,
    /// The positions of the first [`MOST_AHEAD`] before it. Those that the same commit removes may be
    /// among them.
    pub ahead: SmallVec<[u64; MOST_AHEAD]>,
}

/// How much of one queue to read.
#[derive(Clone, Debug)]
pub struct Wanted {
    /// Whose it is.
    pub recipient: Arc<str>,
    /// The most messages.
    pub limit: usize,
    /// The answer ends with the message that takes its payloads to this many bytes.
    pub bytes: usize,
    /// The positions to pass over, in ascending order. Their mail counts towards neither limit.
    pub skip: Vec<u64>,
}

impl Wanted {
    /// The first `limit` messages of a queue, whatever their size.
    pub fn first(recipient: Arc<str>, limit: usize) -> Self {
        Self {
            recipient,
            limit,
            bytes: usize::MAX,
            skip: Vec::new(),
        }
    }

    /// Passes over these positions.
    pub fn skipping(mut self, positions: impl IntoIterator<Item = u64>) -> Self {
        self.skip.extend(positions);
        self.skip.sort_unstable();
        self
    }
}

/// How much mail a group of recipients has.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct MailTally {
    /// What they have in common.
    pub group: String,
    /// Mail that is in a queue.
    pub waiting: u64,
    /// The part of that which waits for a retry.
    pub retrying: u64,
    /// Reminders that are in no queue yet.
    pub reminders: u64,
    /// Other mail that is in no queue yet.
    pub delayed: u64,
    /// The earliest [`Mail::due`] of it all.
    pub earliest_due: Option<Timestamp>,
}

/// Which counts of a [`MailTally`] a message adds to.
#[derive(Clone, Copy)]
#[allow(missing_docs, reason = "they are the tally's fields")]
pub enum MailKind {
    Waiting,
    Retrying,
    Reminder,
    Delayed,
}

impl MailKind {
    /// By whether it is in a queue, has a [`Mail::wake_at`], and has a name.
    pub fn of(is_queued: bool, has_wake: bool, is_named: bool) -> Self {
        match (is_queued, has_wake, is_named) {
            (true, false, _) => Self::Waiting,
            (true, true, _) => Self::Retrying,
            (false, _, true) => Self::Reminder,
            (false, _, false) => Self::Delayed,
        }
    }
}

impl MailTally {
    /// Counts one message, for a store that goes through them all. `rest` is its recipient without
    /// the prefix.
    pub fn count(tallies: &mut Vec<Self>, rest: &str, due: Timestamp, kind: MailKind) {
        let group = rest.split_once('/').map_or(rest, |it| it.0);
        let tally = match tallies.iter().rposition(|it| it.group == group) {
            Some(at) => &mut tallies[at],
            None => tallies.push_mut(Self {
                group: group.into(),
                ..Self::default()
            }),
        };
        tally.earliest_due = Some(tally.earliest_due.map_or(due, |it| it.min(due)));
        tally.retrying += u64::from(matches!(kind, MailKind::Retrying));
        *match kind {
            MailKind::Waiting | MailKind::Retrying => &mut tally.waiting,
            MailKind::Reminder => &mut tally.reminders,
            MailKind::Delayed => &mut tally.delayed,
        } += 1;
    }
}

//! The `quillon.dead-letters` block.

use std::{fmt, sync::Arc, time::Duration};

use quillon_config::ByteSize;
use serde::{Deserialize, Serialize};

use crate::{MaskFields, QueueError, Sanitizer};

/// Where dead letters are kept.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Store {
    /// Nowhere. They are still published and logged.
    #[default]
    Off,
    /// Nowhere, but the queue reports how many there were.
    Metrics,
    /// In memory, as values of any type, until the process ends.
    Memory,
    /// In the journal database.
    Persistent,
}

/// The settings of the dead-letter queue. What is not set comes from the config file.
///
/// ```
/// use quillon_deadletters::{DeadLetterOptions, Store};
///
/// let options = DeadLetterOptions::new().store(Store::Persistent).max_entries(5_000);
/// assert_eq!(options.get_max_replays(), 3);
/// ```
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "kebab-case", deny_unknown_fields)]
#[must_use]
pub struct DeadLetterOptions {
    store: Option<Store>,
    max_entries: Option<usize>,
    retention: Option<Duration>,
    max_replays: Option<u32>,
    max_payload_size: Option<ByteSize>,
    persistence_id: Option<String>,
    table: Option<String>,
    claim_timeout: Option<Duration>,
    mask_fields: Option<Vec<String>>,
    #[serde(skip)]
    sanitizer: Option<Hook>,
}

#[derive(Clone)]
struct Hook(Arc<dyn Sanitizer>);

impl fmt::Debug for Hook {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Sanitizer")
    }
}

impl DeadLetterOptions {
    /// Options with nothing set.
    pub fn new() -> Self {
        Self::default()
    }

    /// Where letters are kept. Default: [`Store::Off`].
    pub fn store(mut self, store: Store) -> Self {
        self.store = Some(store);
        self
    }

    /// How many letters are kept, besides those parked or being replayed. Default: 1,000.
    pub fn max_entries(mut self, entries: usize) -> Self {
        self.max_entries = Some(entries);
        self
    }

    /// How long a letter is kept after it first failed; zero is for ever. Default: an hour.
    pub fn retention(mut self, retention: Duration) -> Self {
        self.retention = Some(retention);
        self
    }

    /// How many replays a letter gets before it is quarantined. Default: 3.
    pub fn max_replays(mut self, replays: u32) -> Self {
        self.max_replays = Some(replays);
        self
    }

    /// The largest encoded payload that is kept, in bytes. Default: 1 MiB.
    pub fn max_payload_size(mut self, bytes: u64) -> Self {
        self.max_payload_size = Some(ByteSize(bytes));
        self
    }

    /// The queue's name in the database. Default: the system's name.
    pub fn persistence_id(mut self, id: impl Into<String>) -> Self {
        self.persistence_id = Some(id.into());
        self
    }

    /// The table's name. Default: `dead_letters`.
    pub fn table(mut self, table: impl Into<String>) -> Self {
        self.table = Some(table.into());
        self
    }

    /// How long the replays of a process that died stay claimed. Default: 30 s.
    pub fn claim_timeout(mut self, timeout: Duration) -> Self {
        self.claim_timeout = Some(timeout);
        self
    }

    /// Masks these fields and headers with [`MaskFields`] before a letter is stored.
    pub fn mask_fields(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.mask_fields = Some(names.into_iter().map(Into::into).collect());
        self
    }

    /// Runs `sanitizer` on every letter before it is stored, after any masking.
    pub fn sanitizer(mut self, sanitizer: impl Sanitizer) -> Self {
        self.sanitizer = Some(Hook(Arc::new(sanitizer)));
        self
    }

    /// Takes each field that is not set here from `fallback`.
    pub fn or(self, fallback: Self) -> Self {
        Self {
            store: self.store.or(fallback.store),
            max_entries: self.max_entries.or(fallback.max_entries),
            retention: self.retention.or(fallback.retention),
            max_replays: self.max_replays.or(fallback.max_replays),
            max_payload_size: self.max_payload_size.or(fallback.max_payload_size),
            persistence_id: self.persistence_id.or(fallback.persistence_id),
            table: self.table.or(fallback.table),
            claim_timeout: self.claim_timeout.or(fallback.claim_timeout),
            mask_fields: self.mask_fields.or(fallback.mask_fields),
            sanitizer: self.sanitizer.or(fallback.sanitizer),
        }
    }

    /// The effective [`store`](Self::store).
    pub fn get_store(&self) -> Store {
        self.store.unwrap_or_default()
    }

    /// The effective [`max_entries`](Self::max_entries).
    pub fn get_max_entries(&self) -> usize {
        self.max_entries.unwrap_or(1_000)
    }

    /// The effective [`retention`](Self::retention).
    pub fn get_retention(&self) -> Duration {
        self.retention.unwrap_or(Duration::from_secs(3_600))
    }

    /// The effective [`max_replays`](Self::max_replays).
    pub fn get_max_replays(&self) -> u32 {
        self.max_replays.unwrap_or(3)
    }

    /// The effective [`max_payload_size`](Self::max_payload_size).
    pub fn get_max_payload_size(&self) -> u64 {
        self.max_payload_size.map_or(1 << 20, |size| size.0)
    }

    /// The effective [`persistence_id`](Self::persistence_id) for the system of this name.
    pub fn get_persistence_id<'a>(&'a self, system: &'a str) -> &'a str {
        self.persistence_id
            .as_deref()
            .filter(|id| !id.is_empty())
            .unwrap_or(system)
    }

    /// The effective [`table`](Self::table).
    pub fn get_table(&self) -> &str {
        self.table.as_deref().unwrap_or("dead_letters")
    }

    /// The effective [`claim_timeout`](Self::claim_timeout).
    pub fn get_claim_timeout(&self) -> Duration {
        self.claim_timeout.unwrap_or(Duration::from_secs(30))
    }

    /// The effective [`mask_fields`](Self::mask_fields).
    pub fn get_mask_fields(&self) -> &[String] {
        self.mask_fields.as_deref().unwrap_or_default()
    }

    /// Refuses settings with which the queue cannot work.
    pub fn validate(&self) -> Result<(), QueueError> {
        let problem = if self.get_max_entries() == 0 {
            "max-entries: it must be positive, but is 0 (to keep nothing, set `store = off`)".into()
        } else if self.get_claim_timeout() < Duration::from_millis(100) {
            format!(
                "claim-timeout: it must be at least 100ms, but is {:?}",
                self.get_claim_timeout()
            )
        } else if self.get_max_payload_size() > 256 << 20 {
            format!(
                "max-payload-size: it must be at most 256MiB, but is {} bytes",
                self.get_max_payload_size()
            )
        } else {
            return Ok(());
        };
        Err(QueueError::Invalid(format!(
            "quillon.dead-letters.{problem}"
        )))
    }

    pub(crate) fn sanitizers(&self) -> Vec<Arc<dyn Sanitizer>> {
        let names = self.get_mask_fields();
        let mask = (!names.is_empty()).then(|| Arc::new(MaskFields::new(names)) as _);
        mask.into_iter()
            .chain(self.sanitizer.clone().map(|hook| hook.0))
            .collect()
    }
}

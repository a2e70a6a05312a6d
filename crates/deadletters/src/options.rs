//! The `quillon.dead-letters` block.

use std::{fmt, sync::Arc, time::Duration};

use quillon_config::spi::{Invalid, Layers, Options, Overrides, unless_empty};
use quillon_config::{ByteSize, Config, ConfigError};
use serde::{Deserialize, Serialize};

use crate::store::check_table_name;
use crate::{MaskFields, Sanitizer};

/// Where dead letters are kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Store {
    /// Nowhere. They are still published and logged.
    Off,
    /// Nowhere, but the queue reports how many there were.
    Metrics,
    /// In memory, as values of any type, until the process ends.
    Memory,
    /// In the journal database.
    Persistent,
}

quillon_config::settings! {
    /// What code sets for the dead-letter queue.
    ///
    /// ```
    /// use quillon_deadletters::{DeadLetterOptions, Store};
    ///
    /// let options = DeadLetterOptions::new().store(Store::Persistent).max_entries(5_000);
    /// ```
    pub struct DeadLetterOptions {
        sanitizer: Option<Hook>,
    }

    /// The `quillon.dead-letters` block in force.
    #[derive(Debug)]
    pub struct DeadLetterSettings {
        /// Where letters are kept.
        pub store: Store,
        /// How many letters are kept, besides those parked or being replayed.
        pub max_entries: usize,
        /// How many bytes of payloads and error texts those letters may have; zero is any number.
        pub max_size: ByteSize as bytes,
        /// How long a letter is kept after it first failed; zero is for ever.
        pub retention: Duration,
        /// How long a letter is kept after a successful replay, within `retention`; zero is for ever.
        pub replayed_retention: Duration,
        /// How many replays a letter gets before it is quarantined.
        pub max_replays: u32,
        /// The largest encoded payload that is kept, in bytes.
        pub max_payload_size: ByteSize as bytes,
        /// The queue's name in the database. Empty is the system's name.
        #[serde(with = "unless_empty")]
        pub persistence_id: Option<String> as text,
        /// The table's name.
        pub table: String as text,
        /// How long the replays of a process that died stay claimed.
        pub claim_timeout: Duration,
        /// Masks these fields and headers with [`MaskFields`] before a letter is stored.
        pub mask_fields: Vec<String> as texts,
        #[serde(skip)]
        sanitizer: Option<Hook> as custom,
    }
}

#[derive(Clone)]
struct Hook(Arc<dyn Sanitizer>);

impl fmt::Debug for Hook {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Sanitizer")
    }
}

impl DeadLetterOptions {
    /// Runs `sanitizer` on every letter before it is stored, after any masking.
    pub fn sanitizer(mut self, sanitizer: impl Sanitizer) -> Self {
        self.sanitizer = Some(Hook(Arc::new(sanitizer)));
        self
    }
}

impl Options for DeadLetterOptions {
    type Settings = DeadLetterSettings;
    const KEY: Option<&str> = Some("dead-letters");

    fn overrides(&mut self) -> &mut Overrides {
        &mut self.overrides
    }

    /// A persistent store is there to keep letters, so its limits only guard the disk. Where a limit
    /// is set, no default of another kind undercuts it.
    fn derived_defaults(block: &Layers) -> Result<Overrides, ConfigError> {
        let mut limits = Self::new().max_size(0).replayed_retention(Duration::ZERO);
        if block.get::<Store>("store")? != Store::Persistent {
            return Ok(limits
                .max_entries(1_000)
                .retention(Duration::from_hours(1))
                .overrides);
        }
        if block.get::<Option<usize>>("max-entries")?.is_none() {
            limits = limits.max_size(1 << 30);
        }
        if block.get::<Option<Duration>>("retention")?.is_none() {
            limits = limits.replayed_retention(Duration::from_hours(7 * 24));
        }
        Ok(limits
            .max_entries(1_000_000)
            .retention(Duration::ZERO)
            .overrides)
    }

    fn check(it: &DeadLetterSettings) -> Result<(), Invalid> {
        if it.max_entries == 0 {
            let problem = "it must be positive, but is 0 (to keep nothing, set `store = off`)";
            return Err(Invalid::new("max-entries", problem));
        }
        if it.claim_timeout < Duration::from_millis(100) {
            let problem = format!("it must be at least 100ms, but is {:?}", it.claim_timeout);
            return Err(Invalid::new("claim-timeout", problem));
        }
        if it.max_payload_size.0 > 256 << 20 {
            let problem = format!(
                "it must be at most 256MiB, but is {} bytes",
                it.max_payload_size.0
            );
            return Err(Invalid::new("max-payload-size", problem));
        }
        if it.max_size.0 != 0 && it.max_size < it.max_payload_size {
            let problem =
                "`max-size` is less than `max-payload-size`, so one letter could evict all others";
            return Err(Invalid::new("max-size", problem).or_at(&["max-payload-size"]));
        }
        check_table_name(&it.table).map_err(|error| Invalid::new("table", error))
    }

    fn merge(&mut self, later: Self) {
        self.overrides.merge(later.overrides);
        self.sanitizer = later.sanitizer.or(self.sanitizer.take());
    }

    fn resolve(self, file: &Config) -> Result<DeadLetterSettings, ConfigError> {
        Ok(DeadLetterSettings {
            sanitizer: self.sanitizer,
            ..self.overrides.resolve::<Self>(file)?
        })
    }
}

impl DeadLetterSettings {
    pub(crate) fn sanitizers(&self) -> Vec<Arc<dyn Sanitizer>> {
        let names = &self.mask_fields;
        let mask = (!names.is_empty()).then(|| Arc::new(MaskFields::new(names)) as _);
        mask.into_iter()
            .chain(self.sanitizer.clone().map(|hook| hook.0))
            .collect()
    }
}

//! The `quillon.kafka` block.

mod properties;
mod transport;

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::KafkaError;
#[cfg(feature = "client")]
pub(crate) use transport::Settings;
pub use transport::TransportOptions;

const SECRET_VARIABLE: &str = "QUILLON_KAFKA_REPLAY_SECRET";
const MIN_SECRET: usize = 16;

/// The named transports of a system.
///
/// ```
/// use quillon_kafka::{KafkaOptions, TransportOptions};
///
/// let orders = TransportOptions::new().brokers("localhost:9092").topic("orders").group("billing");
/// let options = KafkaOptions::new().transport("orders", orders);
/// ```
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case", deny_unknown_fields)]
#[must_use]
pub struct KafkaOptions {
    replay_secret: Option<String>,
    transports: BTreeMap<String, TransportOptions>,
}

impl KafkaOptions {
    /// Options with nothing set.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets options of the transport of this name.
    pub fn transport(mut self, name: impl Into<String>, options: TransportOptions) -> Self {
        let known = self.transports.entry(name.into()).or_default();
        *known = options.or(std::mem::take(known));
        self
    }

    /// What replays are signed with: at least 16 bytes, and the same for all members of a group.
    /// Default: `QUILLON_KAFKA_REPLAY_SECRET`, or else one that is made once and kept in the journal database.
    pub fn replay_secret(mut self, secret: impl Into<String>) -> Self {
        self.replay_secret = Some(secret.into());
        self
    }

    /// Takes each field that is not set here from `fallback`.
    pub fn or(self, mut fallback: Self) -> Self {
        fallback.replay_secret = self.replay_secret.or(fallback.replay_secret);
        let add = |all: Self, (name, options): (String, _)| all.transport(name, options);
        self.transports.into_iter().fold(fallback, add)
    }

    /// These options, with every default filled in.
    pub fn with_defaults(mut self) -> Self {
        self.replay_secret.get_or_insert_default();
        for options in self.transports.values_mut() {
            *options = std::mem::take(options).with_defaults();
        }
        self
    }

    /// Finds the values that a consumer or relay would refuse, without connecting.
    pub fn check(&self) -> Result<(), KafkaError> {
        self.secret()?;
        let mut transports = self.transports.iter();
        transports.try_for_each(|(name, options)| options.check(name))
    }

    /// The secret from the settings or the environment.
    pub(crate) fn secret(&self) -> Result<Option<Vec<u8>>, KafkaError> {
        let written = self.replay_secret.clone().filter(|it| !it.is_empty());
        let (secret, place) = match written {
            Some(secret) => (secret.into(), "it"),
            None => (
                std::env::var_os(SECRET_VARIABLE).unwrap_or_default(),
                SECRET_VARIABLE,
            ),
        };
        match secret.len() {
            0 => Ok(None),
            MIN_SECRET.. => Ok(Some(secret.into_encoded_bytes())),
            length => Err(KafkaError::Setting {
                key: "replay-secret".into(),
                problem: format!(
                    "{place} has {length} bytes; use at least {MIN_SECRET}, or leave it empty to have one made"
                ),
            }),
        }
    }

    #[cfg(feature = "client")]
    pub(crate) fn find(&self, name: &str) -> Result<&TransportOptions, KafkaError> {
        self.transports.get(name).ok_or_else(|| {
            let known = Vec::from_iter(self.transports.keys());
            KafkaError::Invalid(format!(
                "no Kafka transport is named {name:?}; add `quillon.kafka.transports.{name}`, or choose from {known:?}"
            ))
        })
    }
}

/// Leaves out the secret.
impl fmt::Debug for KafkaOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KafkaOptions")
            .field("transports", &self.transports)
            .finish_non_exhaustive()
    }
}

/// For a name that is also an actor's name, a config key and a header's value.
pub(crate) fn name_problem(name: &str) -> Option<String> {
    let plain = name
        .bytes()
        .all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
    (!plain || !(1..=100).contains(&name.len()))
        .then(|| format!("{name:?} is not up to 100 ASCII letters, digits, `_` and `-`"))
}

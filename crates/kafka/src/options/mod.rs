//! The `quillon.kafka` block.

mod properties;
mod transport;

use std::collections::BTreeMap;

use quillon_config::ConfigError;
use quillon_config::spi::{Invalid, Layers, Options, Overrides, unless_empty};
use serde::Deserialize;

use properties::Properties;
pub(crate) use transport::Settings;
pub use transport::TransportOptions;

const SECRET_VARIABLE: &str = "QUILLON_KAFKA_REPLAY_SECRET";
const MIN_SECRET: usize = 16;

quillon_config::settings! {
    /// The named transports of a system.
    ///
    /// ```
    /// use quillon_kafka::{KafkaOptions, TransportOptions};
    ///
    /// let orders = TransportOptions::new().brokers("localhost:9092").topic("orders").group("billing");
    /// let options = KafkaOptions::new().transport("orders", orders);
    /// ```
    pub struct KafkaOptions {}

    /// The `quillon.kafka` block in force.
    pub struct KafkaSettings {
        /// What replays are signed with: at least 16 bytes, and the same for all members of a group.
        /// Empty is `QUILLON_KAFKA_REPLAY_SECRET`, or else one that is made once and kept in the journal database.
        #[serde(with = "unless_empty")]
        replay_secret: Option<String> as text,
        transport_defaults: Settings as custom,
        transports: BTreeMap<String, Settings> as custom,
    }
}

impl KafkaOptions {
    /// Sets options of the transport of this name.
    pub fn transport(self, name: impl Into<String>, options: TransportOptions) -> Self {
        self.set(
            "transports",
            BTreeMap::from([(name.into(), options.overrides)]),
        )
    }

    /// Sets what every transport has for each setting that it leaves out.
    pub fn transport_defaults(self, options: TransportOptions) -> Self {
        self.set("transport-defaults", options.overrides)
    }
}

impl Options for KafkaOptions {
    type Settings = KafkaSettings;
    const KEY: Option<&str> = Some("kafka");

    fn overrides(&mut self) -> &mut Overrides {
        &mut self.overrides
    }

    /// Gives each transport the `transport-defaults`.
    fn derived_defaults(block: &Layers) -> Result<Overrides, ConfigError> {
        #[derive(Deserialize)]
        struct Own {
            properties: Option<Properties>,
        }

        let defaults: Settings = block.get("transport-defaults")?;
        let transports: BTreeMap<String, Own> = block.get("transports")?;
        let each = transports.into_iter().map(|(name, own)| {
            // A property can be spelt as one key or as nested blocks, which would not merge.
            let (mut defaults, own) = (defaults.clone(), own.properties.unwrap_or_default());
            defaults
                .properties
                .0
                .retain(|key, _| !own.0.contains_key(key));
            (name, defaults)
        });
        Ok(Overrides::default().with("transports", BTreeMap::from_iter(each)))
    }

    fn check(settings: &KafkaSettings) -> Result<(), Invalid> {
        let secret = settings.secret();
        if let Some(length) = secret.map(|it| it.len()).filter(|&it| it < MIN_SECRET) {
            let place = settings
                .replay_secret
                .as_ref()
                .map_or(SECRET_VARIABLE, |_| "it");
            let problem = format!(
                "{place} has {length} bytes; use at least {MIN_SECRET}, or leave it empty to have one made"
            );
            return Err(Invalid::new("replay-secret", problem));
        }
        let defaults = settings.transport_defaults.check();
        defaults.map_err(|it| it.under("transport-defaults"))?;
        for (name, transport) in &settings.transports {
            match name_problem(name) {
                Some(problem) => Err(Invalid::new(name, problem)),
                None => transport.check().map_err(|it| it.under(name)),
            }
            .map_err(|it| it.under("transports"))?;
        }
        Ok(())
    }
}

impl KafkaSettings {
    /// The secret from the settings or the environment.
    pub(crate) fn secret(&self) -> Option<Vec<u8>> {
        let written = self.replay_secret.clone().map(Into::into);
        let secret = written.or_else(|| std::env::var_os(SECRET_VARIABLE))?;
        Some(secret.into_encoded_bytes()).filter(|it| !it.is_empty())
    }

    #[cfg(feature = "client")]
    pub(crate) fn find(&self, name: &str) -> Result<Settings, crate::KafkaError> {
        let Some(found) = self.transports.get(name) else {
            let known = Vec::from_iter(self.transports.keys());
            return Err(crate::KafkaError::Invalid(format!(
                "no Kafka transport is named {name:?}; add `quillon.kafka.transports.{name}`, or choose from {known:?}"
            )));
        };
        Ok(Settings {
            name: name.into(),
            ..found.clone()
        })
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

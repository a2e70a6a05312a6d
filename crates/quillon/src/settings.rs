//! The whole `quillon` block.

use quillon_config::{Config, ConfigError};
use quillon_core::SystemOptions;
use quillon_deadletters::DeadLetterOptions;
use quillon_kafka::KafkaOptions;
use quillon_persistence::ProjectionOptions;

use crate::JournalOptions;

/// Every setting of a system, each part owned by the crate that uses it.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct Settings {
    /// The actor runtime.
    pub system: SystemOptions,
    /// `quillon.dead-letters`.
    pub dead_letters: DeadLetterOptions,
    /// `quillon.journal`.
    pub journal: JournalOptions,
    /// `quillon.admin`.
    #[cfg(feature = "admin")]
    pub admin: quillon_admin::AdminOptions,
    /// `quillon.kafka`.
    pub kafka: KafkaOptions,
    /// `quillon.cluster`.
    #[cfg(feature = "cluster")]
    pub cluster: quillon_cluster::ClusterOptions,
    /// `quillon.projections`.
    pub projections: ProjectionOptions,
}

impl Settings {
    /// Every key, with its default and what it does, as HOCON.
    pub const REFERENCE: &str = include_str!("../reference.conf");

    /// Completes these settings from `config`, and checks the result. If a value from `config` is
    /// at fault, the error has its file and line.
    pub fn resolve(self, config: &Config) -> Result<Self, crate::StartError> {
        let written = Self::read(config)?;
        let settings = self.or(written.clone());
        match settings.check() {
            Ok(()) => Ok(settings),
            Err(error) => Err(crate::locate::locate(error, config, &written, &settings)),
        }
    }

    /// Reads the `quillon` block, in which an unknown key is an error.
    pub fn read(config: &Config) -> Result<Self, ConfigError> {
        config.check_keys(
            "quillon",
            &[
                SystemOptions::KEYS,
                &[
                    "dead-letters",
                    "journal",
                    "kafka",
                    "projections",
                    "admin",
                    "cluster",
                ],
            ]
            .concat(),
        )?;
        #[cfg(not(feature = "admin"))]
        if config
            .get::<String>("quillon.admin.listen")?
            .is_some_and(|it| !it.is_empty())
        {
            let problem = "the admin server is not built in; enable Quillon's `admin` feature";
            return Err(config.error_at("quillon.admin.listen", problem));
        }
        #[cfg(not(feature = "cluster"))]
        if config
            .get::<String>("quillon.cluster.url")?
            .is_some_and(|it| !it.is_empty())
        {
            let problem = "the cluster is not built in; enable Quillon's `cluster` feature";
            return Err(config.error_at("quillon.cluster.url", problem));
        }
        Ok(Self {
            #[cfg(feature = "cluster")]
            cluster: config.get("quillon.cluster")?.unwrap_or_default(),
            #[cfg(feature = "admin")]
            admin: config.get("quillon.admin")?.unwrap_or_default(),
            system: config.get("quillon")?.unwrap_or_default(),
            dead_letters: config.get("quillon.dead-letters")?.unwrap_or_default(),
            journal: config.get("quillon.journal")?.unwrap_or_default(),
            kafka: config.get("quillon.kafka")?.unwrap_or_default(),
            projections: config.get("quillon.projections")?.unwrap_or_default(),
        })
    }

    /// Takes each field that is not set here from `fallback`.
    #[must_use]
    pub fn or(self, fallback: Self) -> Self {
        Self {
            system: self.system.or(fallback.system),
            dead_letters: self.dead_letters.or(fallback.dead_letters),
            journal: self.journal.or(fallback.journal),
            #[cfg(feature = "admin")]
            admin: self.admin.or(fallback.admin),
            kafka: self.kafka.or(fallback.kafka),
            #[cfg(feature = "cluster")]
            cluster: self.cluster.or(fallback.cluster),
            projections: self.projections.or(fallback.projections),
        }
    }

    /// Finds the values that a start would refuse, without opening or starting anything.
    pub fn check(&self) -> Result<(), crate::StartError> {
        self.system.check()?;
        #[cfg(feature = "admin")]
        self.admin.check()?;
        self.journal.check()?;
        self.kafka.check()?;
        #[cfg(feature = "cluster")]
        self.cluster.check()?;
        check_table("journal", self.journal.get_table())?;
        check_table("dead-letters", self.dead_letters.get_table())?;
        Ok(self.dead_letters.validate()?)
    }
}

/// A store refuses such a name too, but only once it is opened, which may be long after the start.
fn check_table(block: &str, name: &str) -> Result<(), crate::StartError> {
    quillon_deadletters::store::check_table_name(name)
        .map_err(|error| crate::StartError::journal(format!("quillon.{block}.table: {error}")))
}

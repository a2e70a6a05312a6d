//! The `quillon.journal` block.

use quillon_config::spi::{Invalid, Options, Overrides};
use quillon_deadletters::store::check_table_name;
use serde::{Deserialize, Serialize};

use crate::database::Location;

/// What code sets about where persistent data lives. The rest comes from the config file, and then
/// from the defaults in `reference.conf`.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct JournalOptions(Overrides);

impl JournalOptions {
    /// Options with nothing set.
    pub fn new() -> Self {
        Self::default()
    }

    /// The database: `sqlite:orders.db`, `postgres://user@host/database`, or `memory:` for tests.
    pub fn url(self, url: impl Into<String>) -> Self {
        self.set("url", url.into())
    }

    /// Uses the SQLite file at `path`.
    pub fn sqlite(self, path: impl AsRef<std::path::Path>) -> Self {
        self.url(format!("sqlite:{}", path.as_ref().display()))
    }

    /// What the names of the tables for events, snapshots and offsets begin with.
    pub fn table(self, table: impl Into<String>) -> Self {
        self.set("table", table.into())
    }

    /// The most connections to PostgreSQL.
    pub fn pool_size(self, connections: usize) -> Self {
        self.set("pool-size", connections)
    }
}

impl Options for JournalOptions {
    type Settings = JournalSettings;
    const KEY: Option<&str> = Some("journal");

    fn overrides(&mut self) -> &mut Overrides {
        &mut self.0
    }

    fn check(settings: &JournalSettings) -> Result<(), Invalid> {
        if settings.pool_size == 0 {
            return Err(Invalid::new("pool-size", "it is 0, and must be positive"));
        }
        if let Some(url) = &settings.url {
            Location::parse(url).map_err(|problem| Invalid::new("url", problem))?;
        }
        // A store refuses such a name too, but only once it is opened, which may be long after the start.
        check_table_name(&settings.table).map_err(|error| Invalid::new("table", error))
    }
}

/// The `quillon.journal` block in force.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct JournalSettings {
    url: Option<String>,
    pub(crate) table: String,
    pub(crate) pool_size: usize,
}

impl JournalSettings {
    /// The database of the system of this name.
    pub(crate) fn url(&self, system: &str) -> String {
        let own = || format!("sqlite:{system}.db");
        self.url.clone().unwrap_or_else(own)
    }
}

//! The `quillon.journal` block.

use std::fmt;

use serde::Deserialize;

use crate::StartError;
use crate::database::Location;

/// Where persistent data lives.
#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "kebab-case", deny_unknown_fields)]
#[must_use]
pub struct JournalOptions {
    url: Option<String>,
    table: Option<String>,
    pool_size: Option<usize>,
}

impl JournalOptions {
    /// Options with nothing set.
    pub fn new() -> Self {
        Self::default()
    }

    /// The database: `sqlite:orders.db`, `postgres://user@host/database`, or `memory:` for tests.
    /// Default: `sqlite:<system name>.db`.
    pub fn url(mut self, url: impl Into<String>) -> Self {
        self.url = Some(url.into());
        self
    }

    /// Uses the SQLite file at `path`.
    pub fn sqlite(self, path: impl AsRef<std::path::Path>) -> Self {
        self.url(format!("sqlite:{}", path.as_ref().display()))
    }

    /// What the names of the tables for events, snapshots and offsets begin with. Default: `journal`.
    pub fn table(mut self, table: impl Into<String>) -> Self {
        self.table = Some(table.into());
        self
    }

    /// The most connections to PostgreSQL. Default: 8.
    pub fn pool_size(mut self, connections: usize) -> Self {
        self.pool_size = Some(connections);
        self
    }

    /// Takes each field that is not set here from `fallback`.
    pub fn or(self, fallback: Self) -> Self {
        Self {
            url: self.url.or(fallback.url),
            table: self.table.or(fallback.table),
            pool_size: self.pool_size.or(fallback.pool_size),
        }
    }

    /// The effective [`url`](Self::url) for the system of this name.
    pub fn get_url(&self, system: &str) -> String {
        self.url
            .clone()
            .unwrap_or_else(|| format!("sqlite:{system}.db"))
    }

    /// The effective [`table`](Self::table).
    pub fn get_table(&self) -> &str {
        self.table.as_deref().unwrap_or("journal")
    }

    /// The effective [`pool_size`](Self::pool_size).
    pub fn get_pool_size(&self) -> usize {
        self.pool_size.unwrap_or(8)
    }

    pub(crate) fn check(&self) -> Result<(), StartError> {
        if self.pool_size == Some(0) {
            return Err(StartError::journal(
                "quillon.journal.pool-size: it is 0, and must be positive",
            ));
        }
        self.url
            .as_deref()
            .map(Location::parse)
            .transpose()
            .map(drop)
    }
}

/// Leaves out the URL, which can hold a password.
impl fmt::Debug for JournalOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("JournalOptions").finish_non_exhaustive()
    }
}

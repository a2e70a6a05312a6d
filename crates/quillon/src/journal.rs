//! The `quillon.journal` block, and opening the database that it names.

use std::fmt;
use std::sync::Arc;

use quillon_deadletters::store::LetterStore;
use serde::Deserialize;

use crate::StartError;

/// Where persistent data lives.
#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "kebab-case", deny_unknown_fields)]
#[must_use]
pub struct JournalOptions {
    url: Option<String>,
}

impl JournalOptions {
    /// Options with nothing set.
    pub fn new() -> Self {
        Self::default()
    }

    /// The database, such as `sqlite:orders.db`. Default: `sqlite:<system name>.db`.
    pub fn url(mut self, url: impl Into<String>) -> Self {
        self.url = Some(url.into());
        self
    }

    /// Uses the SQLite file at `path`.
    pub fn sqlite(self, path: impl AsRef<std::path::Path>) -> Self {
        self.url(format!("sqlite:{}", path.as_ref().display()))
    }

    /// Takes each field that is not set here from `fallback`.
    pub fn or(self, fallback: Self) -> Self {
        Self {
            url: self.url.or(fallback.url),
        }
    }

    /// The effective [`url`](Self::url) for the system of this name.
    pub fn get_url(&self, system: &str) -> String {
        self.url
            .clone()
            .unwrap_or_else(|| format!("sqlite:{system}.db"))
    }
}

/// Leaves out the URL, which can hold a password.
impl fmt::Debug for JournalOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("JournalOptions").finish_non_exhaustive()
    }
}

/// An open journal database.
pub(crate) enum Journal {
    #[cfg(feature = "sqlite")]
    Sqlite(quillon_sqlite::Database),
}

#[cfg_attr(not(feature = "sqlite"), allow(unused_variables))]
impl Journal {
    pub(crate) async fn open(url: &str) -> Result<Self, StartError> {
        // Only the scheme is ever quoted: the rest can hold a password.
        let problem = match url.split_once(':') {
            Some(("sqlite", "" | "//" | ":memory:")) => {
                "it must name a file, as in `sqlite:orders.db`; to keep letters in memory, set \
                 `quillon.dead-letters.store = memory`"
                    .into()
            }
            #[cfg(feature = "sqlite")]
            Some(("sqlite", path)) => {
                let path = path.strip_prefix("//").unwrap_or(path);
                return Ok(Self::Sqlite(
                    quillon_sqlite::Database::open(path)
                        .await
                        .map_err(StartError::journal)?,
                ));
            }
            #[cfg(not(feature = "sqlite"))]
            Some(("sqlite", _)) => {
                "SQLite is not built in; enable Quillon's `sqlite` feature".into()
            }
            Some((scheme, _)) if scheme.chars().all(char::is_alphanumeric) => {
                format!("this build has no `{scheme}` database; write it like `sqlite:orders.db`")
            }
            _ => "it has no scheme; write it like `sqlite:orders.db`".into(),
        };
        Err(StartError::journal(format!(
            "quillon.journal.url: {problem}"
        )))
    }

    pub(crate) async fn dead_letters(
        &self,
        table: &str,
        persistence_id: &str,
    ) -> Result<Arc<dyn LetterStore>, StartError> {
        match *self {
            #[cfg(feature = "sqlite")]
            Self::Sqlite(ref database) => database
                .dead_letters(table, persistence_id)
                .await
                .map_err(StartError::journal),
        }
    }
}

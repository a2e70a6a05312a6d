//! Errors that quote neither a password nor a row.

use std::error::Error;

use tokio_postgres::error::SqlState;

use crate::connection::Failure;

/// What went wrong, and on which server.
#[derive(Clone, Debug, thiserror::Error)]
#[error("PostgreSQL {place}: {cause}")]
pub struct PostgresError {
    place: String,
    pub(crate) cause: String,
    in_doubt: bool,
    code: Option<SqlState>,
}

impl PostgresError {
    pub(crate) fn new(place: &str, cause: impl ToString) -> Self {
        Self {
            place: place.into(),
            cause: cause.to_string(),
            in_doubt: false,
            code: None,
        }
    }

    /// For a transaction that was sent.
    pub(crate) fn sent(place: &str, failure: &Failure) -> Self {
        Self {
            in_doubt: !failure.is_rolled_back,
            code: failure.error.code().cloned(),
            ..Self::new(place, describe(&failure.error))
        }
    }

    /// Whether the server refused, and so changed nothing.
    pub(crate) fn is_refusal(&self) -> bool {
        !self.in_doubt && self.code.is_some()
    }

    /// Whether it refused with this code.
    pub(crate) fn is(&self, code: &SqlState) -> bool {
        self.is_refusal() && self.code.as_ref() == Some(code)
    }
}

/// Leaves out the server's detail, which can quote a row.
pub(crate) fn describe(error: &tokio_postgres::Error) -> String {
    match (error.as_db_error(), error.source()) {
        (Some(error), _) => format!("{} (SQLSTATE {})", error.message(), error.code().code()),
        (None, Some(source)) => format!("{error}: {source}"),
        (None, None) => error.to_string(),
    }
}

impl From<PostgresError> for quillon_deadletters::store::LetterStoreError {
    fn from(error: PostgresError) -> Self {
        Self(error.to_string())
    }
}

impl From<PostgresError> for quillon_persistence::store::StoreError {
    fn from(error: PostgresError) -> Self {
        Self {
            text: error.to_string(),
            in_doubt: error.in_doubt,
        }
    }
}

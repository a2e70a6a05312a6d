//! Errors that quote neither a password nor a row.

use std::error::Error;

use tokio_postgres::error::{Severity, SqlState};

/// What went wrong, and on which server.
#[derive(Clone, Debug, thiserror::Error)]
#[error("PostgreSQL {place}: {cause}")]
pub struct PostgresError {
    place: String,
    pub(crate) cause: String,
    in_doubt: bool,
    pub(crate) is_duplicate: bool,
}

impl PostgresError {
    pub(crate) fn new(place: &str, cause: impl ToString) -> Self {
        Self {
            place: place.into(),
            cause: cause.to_string(),
            in_doubt: false,
            is_duplicate: false,
        }
    }

    /// For a statement that was sent. Only the server's own refusal proves that it was rolled back.
    pub(crate) fn sent(place: &str, error: &tokio_postgres::Error) -> Self {
        let refused = error
            .as_db_error()
            .is_some_and(|error| error.parsed_severity() == Some(Severity::Error));
        Self {
            in_doubt: !refused,
            is_duplicate: error.code() == Some(&SqlState::UNIQUE_VIOLATION),
            ..Self::new(place, describe(error))
        }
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

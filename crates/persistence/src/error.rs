//! What can go wrong with a journal.

use quillon_core::DurableError;

use crate::store::StoreError;

/// Why events were not written or read. No message quotes an event; a `source` may.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message describes its fields")]
pub enum JournalError {
    #[error(
        "{persistence_id:?} is at event {actual}, not {expected}: another writer has used it; \
         run one actor for each persistence id"
    )]
    Conflict {
        persistence_id: String,
        expected: u64,
        actual: u64,
    },
    #[error("{persistence_id:?} was not written: this node's lease has passed to another")]
    Fenced { persistence_id: String },
    #[error(
        "event {sequence} of {persistence_id:?} is missing from the journal; restore it, and delete \
         only events that a snapshot covers and every projection has read"
    )]
    Gap {
        persistence_id: String,
        sequence: u64,
    },
    #[error("event {sequence} of {persistence_id:?} cannot be decoded")]
    Undecodable {
        persistence_id: String,
        sequence: u64,
        source: DurableError,
    },
    #[error("an event or snapshot cannot be encoded")]
    Unencodable(#[source] DurableError),
    #[error("{0}")]
    Invalid(String),
    #[error("the journal is unavailable: {0}")]
    Unavailable(StoreError),
}

impl JournalError {
    /// Whether the write may have been committed all the same.
    pub fn in_doubt(&self) -> bool {
        matches!(self, Self::Unavailable(error) if error.in_doubt)
    }
}

impl From<StoreError> for JournalError {
    fn from(error: StoreError) -> Self {
        Self::Unavailable(error)
    }
}

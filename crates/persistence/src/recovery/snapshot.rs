//! Whether a snapshot can stand in for the events that it covers.
//!
//! Serde reads much that it would not write: it fills in a missing field, and drops an unknown one.
//! Encoding the state again shows that, and then the snapshot is not what the events add up to.

use std::hash::{DefaultHasher, Hash, Hasher};

use quillon_core::{Codec, Durable, DurableError, Encoded};
use serde_json::Value;

use crate::JournalError;
use crate::store::Snapshot;

/// Encodes a state, unless this build could not recover from the result.
pub(crate) fn take<S: Durable>(state: &S, sequence: u64) -> Result<Snapshot, JournalError> {
    let state = Encoded::new(state).map_err(JournalError::Unencodable)?;
    read::<S>(&state).map_err(JournalError::Unreadable)?;
    Ok(Snapshot { sequence, state })
}

/// Decodes a state, unless it has another shape now. What an `upgrade` gives is taken as it is.
pub(super) fn read<S: Durable>(stored: &Encoded) -> Result<S, DurableError> {
    let state = stored.decode::<S>()?;
    // Bincode is positional, so a new shape does not decode at all.
    if stored.version == S::VERSION && stored.codec == Codec::Json && S::CODEC == Codec::Json {
        let again = Encoded::new(&state)?;
        if again.bytes != stored.bytes && digest(&again.read()?) != digest(&stored.read()?) {
            return Err(stored.invalid("it is not written again as it was read"));
        }
    }
    Ok(state)
}

/// A hash that ignores order, since a `HashMap` or a `HashSet` is written in a new one each time.
fn digest(value: &Value) -> u64 {
    fn hash(value: impl Hash) -> u64 {
        let mut hasher = DefaultHasher::new();
        value.hash(&mut hasher);
        hasher.finish()
    }
    match value {
        Value::Array(items) => hash(('[', items.iter().map(digest).fold(0, u64::wrapping_add))),
        Value::Object(fields) => {
            let fields = fields
                .iter()
                .map(|(name, value)| hash((name, digest(value))));
            hash(('{', fields.fold(0, u64::wrapping_add)))
        }
        scalar => hash(scalar),
    }
}

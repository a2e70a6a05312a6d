//! Settings. Each field is optional, so that code beats the file, and the file the defaults, one
//! field at a time.

mod backoff;
mod deployment;
mod mailbox;
mod spawn;
mod supervision;
mod system;

use serde::de::{Deserialize, Deserializer, Error, Unexpected};

pub use backoff::{Backoff, Retry};
pub use deployment::Deployment;
pub use mailbox::Mailbox;
pub(crate) use mailbox::PriorityFn;
pub use spawn::SpawnOptions;
pub use supervision::{Directive, Strategy, Supervision};
pub use system::SystemOptions;

/// Merges two optional blocks field by field.
fn merge<T>(chosen: Option<T>, fallback: Option<T>, or: fn(T, T) -> T) -> Option<T> {
    match (chosen, fallback) {
        (Some(chosen), Some(fallback)) => Some(or(chosen, fallback)),
        (chosen, fallback) => chosen.or(fallback),
    }
}

/// Refuses zero as it is read, when the error can still be given its file and line.
fn nonzero<'de, D, T>(deserializer: D, expected: &str) -> Result<Option<T>, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de> + Default + PartialEq,
{
    match Option::deserialize(deserializer)? {
        Some(value) if value == T::default() => {
            Err(D::Error::invalid_value(Unexpected::Unsigned(0), &expected))
        }
        value => Ok(value),
    }
}

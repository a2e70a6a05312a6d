//! The settings of the system, and of each actor.
//!
//! The system's are merged as trees and read once, into [`SystemSettings`]. An actor's are completed
//! at each spawn, so [`Deployment`] and its parts are structs of optional fields, which merge cheaply.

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
pub(crate) use supervision::SupervisionSettings;
pub use supervision::{Directive, Strategy, Supervision};
pub use system::{Diagnostics, SystemOptions, SystemSettings};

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

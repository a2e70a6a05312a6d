//! Settings. Each field is optional, so that code beats the file, and the file the defaults, one
//! field at a time.

mod backoff;
mod deployment;
mod mailbox;
mod spawn;
mod supervision;
mod system;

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

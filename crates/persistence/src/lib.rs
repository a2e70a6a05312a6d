//! Quillon's event sourcing.
//!
//! - An [`EventSourced`] actor turns commands into events, and rebuilds its state from them.
//! - A [`Projection`] follows the events of one actor or one tag.
//! - The [`Journal`] stands between them and a [`store::JournalStore`], and lets appends share commits.

mod actor;
mod effect;
mod error;
mod event;
mod journal;
mod keys;
mod projection;
mod snapshots;
#[doc(hidden)]
pub mod spi;
pub mod store;
mod writer;

pub use actor::{EventSourced, Persistent};
pub use effect::Effect;
pub use error::JournalError;
pub use event::{FromJournal, RawEvent, Recorded};
pub use journal::{Journal, PersistenceExt};
pub use projection::{
    EventSource, Projection, ProjectionError, ProjectionHandle, ProjectionOptions, Recovery,
    SkippedEvent,
};
pub use snapshots::Snapshots;

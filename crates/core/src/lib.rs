//! Quillon's actors, refs, scheduling and supervision.

mod durable;

pub use durable::{Codec, Durable, DurableError, DurableType, Encoded, Registry};

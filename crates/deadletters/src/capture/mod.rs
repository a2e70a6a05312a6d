//! From the system's exit to the store.
//!
//! 1. Capture only pushes a handle into the [`Inbox`]: no encoding, no I/O, no user code.
//! 2. One writer takes letters in capture order, and drops none that it has taken.
//! 3. The inbox holds at most `max-entries` letters. What it drops, the store would have evicted.
//! 4. The end of a replay goes through the same writer, and is never dropped.

mod inbox;
mod intake;
mod upkeep;
mod writer;

pub(crate) use inbox::Inbox;
pub(crate) use intake::Intake;
pub(crate) use writer::{run, within_limit};

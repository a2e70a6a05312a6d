//! From the system's exit to the store.
//!
//! 1. Capture only pushes a handle into the [`Inbox`]: no encoding, no I/O, no user code.
//! 2. One writer takes letters in capture order.
//! 3. The inbox holds at most `max-entries` letters, and during an outage the writer at most
//!    `max-size` bytes of them. What they drop, the store would have evicted.
//! 4. The end of a replay goes through the same writer, and is never dropped.

mod inbox;
mod intake;
mod limits;
mod spool;
mod upkeep;
mod writer;

pub(crate) use inbox::Inbox;
pub(crate) use intake::Intake;
pub(crate) use upkeep::follow_newest;
pub(crate) use writer::{run, within_limit};

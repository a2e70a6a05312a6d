//! The ways to hold, find and send to an actor. Each ends in the tree's one `send`.
//!
//! The three kinds of handle convert into each other, and so refer to each other.

mod actor_ref;
mod any_ref;
mod ask;
mod ask_error;
mod deadline;
mod permit;
mod recipient;
mod reply;
mod selection;
mod send_error;
mod spare_task;

pub use actor_ref::ActorRef;
pub use any_ref::{ActorStatus, AnyRef};
pub(crate) use ask::Addressee;
pub use ask::Ask;
pub use ask_error::AskError;
pub(crate) use deadline::{LONG_TIMEOUT, NUDGE_DELAY};
pub use permit::Permit;
pub(crate) use permit::{congestion_at, deliver_when_there_is_room};
pub use recipient::Recipient;
pub(crate) use recipient::Target;
pub use reply::Reply;
pub use selection::Selection;
pub use send_error::{SendError, SendFailure};

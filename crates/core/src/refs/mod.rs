//! The ways to hold, find and send to an actor.

mod actor_ref;
mod any_ref;
mod parcel;
mod permit;
mod recipient;
mod selection;
mod send_error;

pub use actor_ref::ActorRef;
pub use any_ref::{ActorStatus, AnyRef};
pub(crate) use parcel::Parcel;
pub use permit::Permit;
pub use recipient::Recipient;
pub(crate) use recipient::Target;
pub use selection::Selection;
pub use send_error::{SendError, SendFailure};

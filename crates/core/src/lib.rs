//! Quillon's actors, refs, scheduling and supervision. Applications use the `quillon` crate, which
//! re-exports all of this and adds configuration and the dead-letter queue.
//!
//! The path of one message: [`ActorRef::tell`] puts it in the `cell`'s mailbox; if that ends the
//! actor's wait, the `scheduler` runs the actor's `life`, whose `context` takes the message and
//! gives it to [`Actor::handle`]. One that does not get there leaves through `dead_letter`.

mod actor;
mod ask;
mod cell;
mod context;
mod dead_letter;
mod durable;
mod entities;
mod envelope;
mod error;
mod fan_out;
mod lease;
mod life;
mod observe;
mod options;
mod path;
mod refs;
#[doc(hidden)]
pub mod remote;
mod retry;
mod router;
mod sample;
mod schedule;
mod scheduler;
mod spawn;
#[doc(hidden)]
pub mod spi;
mod sync;
mod system;
mod time;
mod unwind;

pub use actor::{Actor, ActorResult};
pub use ask::{Ask, AskError, AskFailure, Reply};
pub use context::{Context, Terminated, TimerKey, Timers};
pub use dead_letter::{
    DeadLetter, DeadLetterSink, ParkedLetter, Payload, Reason, ReplayInfo, Value, clean_error_text,
};
pub use durable::{Codec, Durable, DurableError, DurableType, Encoded, Registry};
pub use entities::Entities;
pub use error::ActorError;
pub use lease::Lease;
pub use life::ActorFailed;
pub use options::{
    Backoff, Deployment, Diagnostics, Directive, Mailbox, Retry, SpawnOptions, Strategy,
    Supervision, SystemOptions, SystemSettings,
};
pub use path::{ActorPath, PathError};
pub use quillon_event_stream::{EventStream, Listener, Missed, Subscription};
pub use quillon_mailbox::Overflow;
pub use quillon_shutdown::{
    CoordinatedShutdown, FailureCause, PhaseOptions, ShutdownError, ShutdownOptions,
    ShutdownReason, ShutdownReport, TaskContext, TaskFailure, TaskResult, phase,
};
pub use refs::{
    ActorRef, ActorStatus, AnyRef, Permit, Recipient, Selection, SendError, SendFailure,
};
pub use router::{Router, Routing};
pub use schedule::{Scheduled, Scheduler};
pub use scheduler::Histogram;
pub use spawn::SpawnError;
pub use system::{ActorSystem, Stats, SystemError, TerminateError};

//! The hook through which a skipped event's letter is committed before the offset passes it.

use futures::future::BoxFuture;
use quillon_core::{ActorError, ActorPath, ActorSystem, Reason};
use uuid::Uuid;

use super::SkippedEvent;

/// An event that a projection is about to leave behind.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Skipped {
    /// The projection.
    pub projection: ActorPath,
    /// The event.
    pub event: SkippedEvent,
    /// The letter's reason.
    pub reason: Reason,
    /// The last error.
    pub error: ActorError,
    /// The tries, the first included.
    pub attempts: u32,
}

type Park =
    dyn Fn(ActorSystem, Skipped) -> BoxFuture<'static, Result<Uuid, ActorError>> + Send + Sync;

/// Commits the letters of skipped events. The `quillon` builder sets one as an
/// [extension](ActorSystem::set_extension) when the dead-letter store is persistent.
pub struct Parking(pub(super) Box<Park>);

impl Parking {
    /// `park` returns the letter's id once it is durable and published. It may be called twice for one event.
    pub fn new<F>(park: impl Fn(ActorSystem, Skipped) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Uuid, ActorError>> + Send + 'static,
    {
        Self(Box::new(move |system, skipped| {
            Box::pin(park(system, skipped))
        }))
    }
}

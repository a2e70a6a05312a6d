//! Cells that stand for an actor elsewhere.

use std::any::type_name;
use std::sync::Arc;

use futures::future::BoxFuture;

use super::{Locator, Mail};
use crate::cell::{Cell, Family, Node, Rules, signal};
use crate::{ActorPath, ActorRef, ActorSystem, AnyRef, SendFailure};

/// Ends when a sender that was held back may send one message.
pub type Congestion = BoxFuture<'static, ()>;

/// The wait that a `send` to `actor` would have on this node.
pub fn congestion_at(actor: &AnyRef) -> Option<Congestion> {
    let Err(SendFailure::Full) = actor.try_reserve() else {
        return None;
    };
    let actor = actor.clone();
    // The sender has a deadline of its own.
    Some(Box::pin(async move {
        while let Err(SendFailure::TimedOut) = actor.reserve().await {}
    }))
}

/// Where a stand-in's messages go.
pub trait Relay: Send + Sync + 'static {
    /// Sends the message on, or accounts for it.
    fn send(&self, mail: Mail);

    /// What a `send` has to wait for, if anything. A `tell` does not ask.
    fn congestion(&self) -> Option<Congestion> {
        None
    }

    /// Whether its cell is an actor of this node all the same, to be found and stopped as one.
    fn is_proxy(&self) -> bool {
        false
    }

    /// Passes on a request to stop; `now` is for `stop_now`.
    fn stop(&self, _now: bool) {}

    /// The one actor that it stands for, if it does not follow an entity around.
    fn locator(&self) -> Option<Locator> {
        None
    }
}

pub(crate) fn stand_in<M: Send + 'static>(
    system: &ActorSystem,
    path: &ActorPath,
    relay: Arc<dyn Relay>,
) -> ActorRef<M> {
    let parent = Family::new(system.clone(), path.parent(), None);
    // It is not in the tree, so its serial only has to spread hashes.
    let node = Node::new(
        parent.into(),
        path.name().into(),
        type_name::<dyn Relay>,
        fastrand::u64(..),
        0,
    );
    ActorRef(Arc::new(Cell::new(node, Some(Rules::relaying(relay)))))
}

/// Terminates a stand-in, and tells its watchers. One that `still_relays` goes on taking messages,
/// as the ref of a passivated entity does.
pub fn end(stand_in: &AnyRef, failed: bool, still_relays: bool) {
    if !still_relays {
        stand_in.0.close_mailbox();
    }
    if failed {
        stand_in.node().raise(signal::FAILED);
    }
    stand_in.node().terminate(|| stand_in.clone());
}

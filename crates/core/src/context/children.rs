//! An actor's children. The ways to spawn one are in `spawn`, shared with the system.

use std::sync::Arc;

use super::Context;
use crate::cell::{Family, signal};
use crate::refs::AnyRef;
use crate::{Actor, ActorRef, SpawnError, Supervision};

impl<A: Actor> Context<A> {
    pub(crate) fn family(&self) -> Result<Arc<Family>, SpawnError> {
        if self.node().has(signal::WINDING_DOWN | signal::KILL) {
            return Err(SpawnError::ParentStopped(self.path().clone()));
        }
        let family = self.node().children().cloned();
        Ok(family.unwrap_or_else(|| self.myself.erase().family().clone()))
    }

    /// The child with this name, if it takes `M`.
    pub fn child<M: Send + 'static>(&self, name: &str) -> Option<ActorRef<M>> {
        self.node().children()?.get(name)?.downcast()
    }

    /// The children, oldest first.
    pub fn children(&self) -> Vec<AnyRef> {
        self.myself.erase().children()
    }

    /// The parent, unless this is a top-level actor.
    pub fn parent(&self) -> Option<AnyRef> {
        self.node().parent.owner()
    }

    /// Sets how the children are supervised, in all that their own options leave open.
    pub fn supervise_children(&mut self, supervision: Supervision) {
        *self.myself.erase().family().supervision.lock() = Some(Box::new(supervision));
    }

    /// Has an [entity](crate::ActorSystem::entities) stop after the current message, with no mail
    /// lost: the next message starts it again. Its timers are cancelled, but it stays while it has
    /// a stash, a piped future or a stream. For any other actor this is [`stop`](Self::stop).
    pub fn passivate(&mut self) {
        match self.extras() {
            extras if extras.passivate_after.is_some() => extras.passivating = true,
            _ => self.stop(),
        }
    }
}

//! Death watch.

use std::mem;

use super::{Context, Detour, Pause};
use crate::cell::signal;
use crate::refs::AnyRef;
use crate::unwind::discard;
use crate::{Actor, ActorPath, ActorRef};

/// The notice that an actor has stopped for good.
///
/// A watcher gets it in [`Actor::on_terminated`], after all that the stopped actor sent it. One is
/// also published on the event stream for every actor.
///
/// ```
/// # use quillon_core::*;
/// struct Minder { worker: ActorRef<u32> }
///
/// impl Actor for Minder {
///     type Message = ();
/// #   async fn handle(&mut self, (): (), _: &mut Context<Self>) -> ActorResult { Ok(()) }
///
///     async fn started(&mut self, ctx: &mut Context<Self>) -> ActorResult {
///         ctx.watch(&self.worker);
///         Ok(())
///     }
///
///     async fn on_terminated(&mut self, notice: Terminated, ctx: &mut Context<Self>) -> ActorResult {
///         if notice.is(&self.worker) {
///             ctx.stop();
///         }
///         Ok(())
///     }
/// }
/// ```
#[derive(Clone, Debug)]
pub struct Terminated(pub(crate) AnyRef);

impl Terminated {
    /// The actor that stopped.
    pub fn actor(&self) -> &AnyRef {
        &self.0
    }

    /// Its path.
    pub fn path(&self) -> &ActorPath {
        self.0.path()
    }

    /// Whether it is this one.
    pub fn is<M>(&self, actor: &ActorRef<M>) -> bool {
        self.0 == *actor
    }

    /// Whether supervision stopped it, after a failure.
    pub fn failed(&self) -> bool {
        self.0.node().has(signal::FAILED)
    }
}

impl AnyRef {
    /// Tells this watcher that `dead` has terminated.
    pub(crate) fn report_death(&self, dead: AnyRef) {
        if self.node().tie(|ties| ties.deaths.push(dead)).is_some() {
            self.notify(signal::NOTICE);
        }
    }

    fn remove_watcher(&self, watcher: &AnyRef) {
        self.node().tie(|ties| ties.watchers.remove(watcher));
    }
}

impl<A: Actor> Context<A> {
    /// Asks for one call of [`Actor::on_terminated`] when `actor` stops, or now if it has. The
    /// notice ignores the mailbox's bound. A watch outlasts a restart of the watcher, unless it is
    /// on one of its children.
    pub fn watch(&mut self, actor: impl Into<AnyRef>) {
        self.add_watch(actor.into(), None);
    }

    /// Like [`watch`](Self::watch), but the notice is `message`, given to the handler.
    pub fn watch_with(&mut self, actor: impl Into<AnyRef>, message: A::Message) {
        self.add_watch(actor.into(), Some(message));
    }

    /// Ends a watch. No notice follows, even if one was already waiting.
    pub fn unwatch(&mut self, actor: impl Into<AnyRef>) {
        let actor = actor.into();
        actor.remove_watcher(&self.myself.erase());
        self.extras().watching.remove(&actor);
    }

    fn add_watch(&mut self, actor: AnyRef, message: Option<A::Message>) {
        let myself = self.myself.erase();
        if self
            .extras()
            .watching
            .insert(actor.clone(), message)
            .is_none()
            && actor
                .node()
                .tie(|ties| ties.watchers.insert(myself.clone()))
                .is_none()
        {
            myself.report_death(actor);
        }
    }

    pub(super) fn death_message(&mut self, actor: AnyRef) -> Result<A::Message, Pause> {
        match self.extras().watching.remove(&actor) {
            None => Err(Pause::Again),
            Some(None) => Err(self.detour(Detour::Notice(Terminated(actor)))),
            Some(Some(message)) => Ok(message),
        }
    }

    /// A fresh instance never knew the last one's children, and is not told of their end.
    pub(crate) fn unwatch_children(&mut self) {
        let myself = self.myself.erase();
        let Some(extras) = self.existing_extras() else {
            return;
        };
        let is_child = |actor: &AnyRef, _: &mut _| actor.parent().as_ref() == Some(&myself);
        for (child, message) in extras.watching.extract_if(is_child) {
            child.remove_watcher(&myself);
            discard(message);
        }
    }

    pub(super) fn unwatch_all(&mut self) {
        let myself = self.myself.erase();
        for (actor, message) in mem::take(&mut self.extras().watching) {
            actor.remove_watcher(&myself);
            discard(message);
        }
    }
}

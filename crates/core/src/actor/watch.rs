//! Death watch.

use super::state::{Pause, SlowPath, State};
use crate::path::ActorPath;
use crate::refs::{ActorRef, AnyRef};
use crate::tree::{CellRef, signal};
use crate::unwind::discard;

/// The notice that an actor has stopped for good.
///
/// A watcher gets it in [`on_terminated`](crate::Actor::on_terminated), after all that the stopped actor sent it. One is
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
        self.0.0.base().has(signal::FAILED)
    }
}

impl<M: Send + 'static> State<M> {
    /// With a `message`, that is the notice.
    pub(crate) fn watch(&mut self, actor: CellRef, message: Option<M>) {
        let myself = self.myself();
        if self
            .extras()
            .watching
            .insert(actor.clone(), message)
            .is_none()
            && actor
                .base()
                .relate(|it| it.watchers.insert(myself.clone()))
                .is_none()
        {
            myself.report_death(actor);
        }
    }

    pub(crate) fn unwatch(&mut self, actor: CellRef) {
        actor.base().relate(|it| it.watchers.remove(&self.myself()));
        self.extras().watching.remove(&actor);
    }

    pub(super) fn unwatch_where(&mut self, mut chosen: impl FnMut(&CellRef) -> bool) {
        let myself = self.myself();
        let watching = self.existing_extras().map(|it| &mut it.watching);
        for (actor, message) in watching
            .map(|it| it.extract_if(|actor, _| chosen(actor)))
            .into_iter()
            .flatten()
        {
            actor.base().relate(|it| it.watchers.remove(&myself));
            discard(message);
        }
    }

    pub(super) fn death_message(&mut self, dead: CellRef) -> Result<M, Pause> {
        match self.extras().watching.remove(&dead) {
            None => Err(Pause::Again),
            Some(None) => Err(self.slow_path(SlowPath::Notice(Terminated(AnyRef(dead))))),
            Some(Some(message)) => Ok(message),
        }
    }
}

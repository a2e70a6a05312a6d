//! Wakes an actor when the journal is back, although no command may come.
//!
//! Only the application can make one of its commands, so this uses the other thing that an actor
//! receives: the notice that a child has stopped.

use std::convert::Infallible;
use std::time::Duration;

use futures::{FutureExt, stream};
use quillon_core::{Actor, ActorRef, ActorResult, Backoff, Context, Terminated};
use tokio::task::AbortHandle;

use crate::Journal;

pub(super) struct Wakeup {
    child: ActorRef<Infallible>,
    waiting: AbortHandle,
    /// How many wakeups before this one ended in no recovery.
    pub(super) earlier: u32,
}

struct JournalWakeup;

impl Actor for JournalWakeup {
    type Message = Infallible;

    async fn handle(&mut self, message: Infallible, _: &mut Context<Self>) -> ActorResult {
        match message {}
    }
}

impl Wakeup {
    /// None if the actor is stopping.
    pub(super) fn set<A: Actor>(
        ctx: &mut Context<A>,
        journal: Journal,
        earlier: u32,
    ) -> Option<Box<Self>> {
        let backoff = Backoff::exponential(Duration::from_millis(50), Duration::from_secs(30));
        let child = ctx.spawn_anonymous(|| JournalWakeup).ok()?;
        ctx.watch(&child);
        let to_stop = child.clone();
        let wait = async move {
            tokio::time::sleep(backoff.delay(earlier)).await;
            journal.available().await;
            to_stop.stop();
            stream::pending()
        };
        // As a stream with no items, it keeps an entity from being passivated until it is cleared.
        let waiting = ctx.attach_stream(wait.flatten_stream());
        Some(Box::new(Self {
            child,
            waiting,
            earlier,
        }))
    }

    pub(super) fn is(&self, notice: &Terminated) -> bool {
        notice.is(&self.child)
    }

    pub(super) fn clear<A: Actor>(&self, ctx: &mut Context<A>) {
        ctx.unwatch(&self.child);
        self.child.stop();
        self.waiting.abort();
    }
}

//! Futures and streams that run beside an actor, feed it, and end with it.

use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::Arc;

use futures::{FutureExt, Stream, StreamExt};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::AbortHandle;
use tracing::Instrument;

use super::Context;
use crate::cell::Order;
use crate::envelope::{Envelope, Meta, Ticket};
use crate::refs::Parcel;
use crate::{Actor, ActorError, ActorRef};

/// The most items of one stream that are queued or stashed at a time.
const WINDOW: usize = 16;

/// One place in a stream's window, free again when its item is handled or lost.
struct InWindow {
    _place: OwnedSemaphorePermit,
}

impl Ticket for InWindow {}

/// Waits for room and delivers. False if the actor has stopped.
async fn deliver<M: Send + 'static>(actor: &ActorRef<M>, envelope: Envelope<M>) -> bool {
    let parcel = Parcel::new(actor.clone(), envelope);
    parcel.deliver(actor.erase().reserve().await)
}

impl<A: Actor> Context<A> {
    /// Runs `future` beside the actor, which goes on handling mail, and delivers its output as a
    /// message. A restart or stop cancels it; a panic in it is a failure of the actor.
    ///
    /// ```
    /// # use quillon_core::*;
    /// # enum Command { Fetched(std::io::Result<String>) }
    /// # async fn fetch() -> std::io::Result<String> { Ok(String::new()) }
    /// # fn run<A: Actor<Message = Command>>(ctx: &mut Context<A>) {
    /// ctx.pipe_to_self(async { Command::Fetched(fetch().await) });
    /// # }
    /// ```
    pub fn pipe_to_self(
        &mut self,
        future: impl Future<Output = A::Message> + Send + 'static,
    ) -> AbortHandle {
        let myself = self.myself();
        self.run_beside(async move {
            deliver(&myself, Envelope::new(future.await)).await;
        })
    }

    /// Delivers the items of `stream` as messages, and pulls no more than 16 ahead of the handler,
    /// whatever the mailbox. To hear of its end, chain a last item to it. A restart or stop cancels
    /// it; a panic in it is a failure of the actor.
    pub fn attach_stream(
        &mut self,
        stream: impl Stream<Item = A::Message> + Send + 'static,
    ) -> AbortHandle {
        let myself = self.myself();
        self.run_beside(async move {
            let window = Arc::new(Semaphore::new(WINDOW));
            let mut stream = pin!(stream);
            while let Ok(place) = window.clone().acquire_owned().await
                && !myself.0.queue.is_closed()
                && let Some(message) = stream.next().await
            {
                let meta = Meta::here(Some(Arc::new(InWindow { _place: place })));
                if !deliver(&myself, Envelope { message, meta }).await {
                    break;
                }
            }
        })
    }

    fn run_beside(&mut self, work: impl Future<Output = ()> + Send + 'static) -> AbortHandle {
        let myself = self.myself.erase();
        let runtime = self.system().0.scheduler.runtime.clone();
        let task = async move {
            if let Err(panic) = AssertUnwindSafe(work).catch_unwind().await {
                myself.order(Order::Fail(ActorError::from_panic(panic), None));
            }
        };
        let tasks = self.extras().tasks.get_or_insert_default();
        while tasks.try_join_next().is_some() {}
        tasks.spawn_on(task.in_current_span(), &runtime)
    }
}

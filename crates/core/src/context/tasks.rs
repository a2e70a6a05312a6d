//! Futures and streams that run beside an actor, feed it, and end with it.

use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::Arc;

use futures::{FutureExt, Stream, StreamExt};
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::AbortHandle;
use tracing::Instrument;

use super::Context;
use crate::cell::Order;
use crate::envelope::{Envelope, Meta, Ticket};
use crate::refs::Parcel;
use crate::{Actor, ActorError, ActorRef};

/// The most items of one stream that are on their way to the handler at a time.
const WINDOW: usize = 16;

/// One place in a stream's window, free again when its item is handled, lost or set aside.
struct InWindow(Mutex<Option<OwnedSemaphorePermit>>);

impl Ticket for InWindow {
    fn set_aside(&self) {
        let _place = self.0.lock().take();
    }
}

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
    /// whatever the mailbox. It goes on past items that are [stashed](Self::stash), and waits when
    /// they fill the stash. To hear of its end, chain a last item to it. A restart or stop cancels
    /// it; a panic in it is a failure of the actor.
    pub fn attach_stream(
        &mut self,
        stream: impl Stream<Item = A::Message> + Send + 'static,
    ) -> AbortHandle {
        let myself = self.myself();
        let counted = self.extras().streams.get_or_insert_default().clone();
        self.run_beside(async move {
            let _counted = counted;
            let window = Arc::new(Semaphore::new(WINDOW));
            let mut stream = pin!(stream);
            while let Ok(place) = window.clone().acquire_owned().await
                && !myself.0.queue.is_closed()
                && let Some(message) = stream.next().await
            {
                let meta = Meta::here(Some(Arc::new(InWindow(Mutex::new(Some(place))))));
                if !deliver(&myself, Envelope { message, meta }).await {
                    break;
                }
            }
        })
    }

    /// The room in the stash that the items on their way from this actor's streams may yet need.
    pub(super) fn room_for_streams(&mut self) -> usize {
        let counter = self.existing_extras().and_then(|it| it.streams.as_ref());
        // One at least, for an item that another actor forwarded from a stream of its own.
        WINDOW * counter.map_or(0, |it| Arc::strong_count(it) - 1).max(1)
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

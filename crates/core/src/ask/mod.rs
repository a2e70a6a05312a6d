//! Request and reply.

mod deadline;
mod error;
mod hold;
mod last;
mod reply;
mod slot;

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use crate::envelope::Meta;
use crate::observe::traced;
use crate::refs::AnyRef;
use crate::scheduler::current;
use crate::{ActorPath, ActorSystem};
pub(crate) use deadline::{Deadline, LONG_TIMEOUT, NUDGE_DELAY};
pub use error::{AskError, AskFailure};
pub(crate) use last::LastAsk;
pub use reply::Reply;
pub(crate) use slot::{AskTicket, HeldAsk, Orphan, Slot};

/// Whom an ask went to.
pub(crate) enum Address {
    Actor(AnyRef),
    Path(Box<(ActorSystem, ActorPath)>),
}

impl Address {
    pub(crate) fn path_in(system: &ActorSystem, path: ActorPath) -> Self {
        Self::Path(Box::new((system.clone(), path)))
    }

    pub(crate) fn path(&self) -> &ActorPath {
        match self {
            Self::Actor(actor) => actor.path(),
            Self::Path(at) => &at.1,
        }
    }

    #[inline]
    pub(crate) fn system(&self) -> &ActorSystem {
        match self {
            Self::Actor(actor) => actor.node().system(),
            Self::Path(at) => &at.0,
        }
    }
}

/// The answer to a request that has already been sent.
///
/// It fails at once, with the cause, when no answer can come any more, and otherwise after the
/// system's `ask-timeout`. Dropping it does not take the request back; the reply is then counted
/// as late.
///
/// ```
/// # use quillon_core::*;
/// # use std::time::Duration;
/// # enum Command { Total(Reply<u64>) }
/// # async fn run(counter: ActorRef<Command>) {
/// match counter.ask(Command::Total).timeout(Duration::from_secs(1)).await {
///     Ok(total) => println!("{total}"),
///     Err(error) if error.is_timeout() => println!("slow"),
///     Err(error) => println!("{error}"),
/// }
/// # }
/// ```
#[must_use = "the request is sent, but its answer is lost unless this is awaited"]
pub struct Ask<T> {
    /// Gone once the outcome is taken.
    slot: Option<Slot<T>>,
    /// Gone with the slot, or later.
    target: Option<Address>,
    polled: bool,
    deadline: Deadline,
}

impl<T: Send + 'static> Ask<T> {
    #[inline(always)]
    pub(crate) fn send<M>(
        target: Address,
        make: impl FnOnce(Reply<T>) -> M,
        post: impl FnOnce(M, Meta),
    ) -> Self {
        let asker = LastAsk::asker();
        let asks_itself =
            matches!((&asker, &target), (Some(asker), Address::Actor(target)) if asker == target);
        let [slot, reply, ticket] = Slot::new(asker);
        let deadline = Deadline::of(target.system());
        if asks_itself {
            slot.fail(AskFailure::SelfAsk);
        } else {
            let meta = traced(Meta::Ask(Some(AskTicket(ticket.erase()))));
            post(make(Reply { slot: Some(reply) }), meta);
        }
        Self {
            slot: Some(slot),
            target: Some(target),
            polled: false,
            deadline,
        }
    }

    /// Waits this long, instead of `ask-timeout`.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.deadline.set(timeout);
        self
    }

    /// For all but a first poll that finds nothing, and one that finds the answer at rest.
    #[inline(never)]
    fn poll_otherwise(&mut self, cx: &mut Context<'_>) -> Poll<Result<T, AskError>> {
        let (Some(slot), Some(target)) = (self.slot.take(), &self.target) else {
            panic!("an ask was polled after it ended");
        };
        let outcome = match slot.poll(cx.waker()) {
            Ok(outcome) => outcome,
            Err(slot) => {
                let system = target.system();
                if self.deadline.poll(system, cx).is_pending() {
                    self.slot = Some(slot);
                    return Poll::Pending;
                }
                slot.abandon(system)
                    .unwrap_or_else(|| Err(self.deadline.failure(system)))
            }
        };
        Poll::Ready(outcome.map_err(|failure| {
            let asker = current::actor(|actor| actor.node().path().clone());
            AskError::new(asker, target.path().clone(), failure)
        }))
    }
}

impl<T: Send + 'static> Future for Ask<T> {
    type Output = Result<T, AskError>;

    #[inline(always)]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.get_mut();
        if let Some((answer, asker)) = Slot::take_answer(&mut this.slot) {
            LastAsk::keep(asker, this.target.take());
            return Poll::Ready(Ok(answer));
        }
        if !std::mem::replace(&mut this.polled, true)
            && let (Some(slot), Some(target)) = (&this.slot, &this.target)
            && slot.listen(cx.waker())
            && this.deadline.put_off(target.system(), cx.waker())
        {
            return Poll::Pending;
        }
        this.poll_otherwise(cx)
    }
}

impl<T> Unpin for Ask<T> {}

impl<T> Drop for Ask<T> {
    #[inline]
    fn drop(&mut self) {
        if let (Some(slot), Some(target)) = (self.slot.take(), &self.target) {
            slot.abandon(target.system());
        }
    }
}

impl<T> fmt::Debug for Ask<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let target = self.target.as_ref().map(Address::path);
        f.debug_tuple("Ask").field(&target).finish()
    }
}

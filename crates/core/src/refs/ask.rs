//! Request and reply.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use super::ask_error::AskError;
use super::deadline::{Deadline, identity};
use super::reply::Reply;
use super::spare_task;
use crate::error::ActorError;
use crate::message::reply_slot::{self, Slot};
use crate::message::{AskFailure, Attached};
use crate::path::ActorPath;
use crate::trace;
use crate::tree::{CellRef, System, current, signal};

/// Whom a message is for: a cell, or a path that has none at the moment.
pub(crate) enum Addressee {
    Actor(CellRef),
    Path(Box<(System, ActorPath)>),
}

impl Addressee {
    pub(crate) fn at(system: &System, path: ActorPath) -> Self {
        Self::Path(Box::new((system.clone(), path)))
    }

    pub(crate) fn path(&self) -> &ActorPath {
        match self {
            Self::Actor(actor) => actor.base().path(),
            Self::Path(at) => &at.1,
        }
    }

    /// Why it is down, if it has failed; or why the singleton or the routee behind it is.
    pub(crate) fn cause(&self) -> Option<ActorError> {
        const MOST_ROUTEES: usize = 1024;
        let named = match self {
            Self::Actor(actor) if !actor.base().has(signal::RETIRED) => Some(actor.clone()),
            _ => self.system().find_running(self.path().as_str()),
        }?;
        named.base().cause().or_else(|| {
            let children = named
                .base()
                .children()
                .filter(|it| it.len() <= MOST_ROUTEES)?
                .list();
            let mut alike = children
                .iter()
                .filter(|it| it.message_type() == named.message_type());
            alike.find_map(|it| it.base().cause())
        })
    }

    #[inline]
    pub(crate) fn system(&self) -> &System {
        match self {
            Self::Actor(actor) => actor.base().system(),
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
    target: Option<Addressee>,
    /// Until the first poll, the [`identity`] of the waker that is in the slot, or zeros.
    asker: Option<(usize, usize)>,
    deadline: Deadline,
}

/// An actor's waker goes into the slot from the start, which saves locking it at the first poll.
#[inline(always)]
fn waker_of(actor: &CellRef) -> Waker {
    let spare = current::worker(|worker| worker.local.spare_waker.take()).flatten();
    let spare = spare.filter(|spare| std::ptr::addr_eq(spare.data(), Arc::as_ptr(actor)));
    spare.unwrap_or_else(|| actor.clone().into_waker())
}

impl<T: Send + 'static> Ask<T> {
    #[inline(always)]
    pub(crate) fn send<M>(
        target: Addressee,
        system: &System,
        make: impl FnOnce(Reply<T>) -> M,
        send: impl FnOnce(M, Attached),
    ) -> Self {
        let cell = match &target {
            Addressee::Actor(cell) => Arc::as_ptr(cell).addr(),
            Addressee::Path(_) => 0,
        };
        Self::send_to(cell, || target, system, make, send)
    }

    /// `cell` is the address of the target's. The target itself is made last: held across the send,
    /// it would be stored in parts and copied whole, which stalls the processor.
    #[inline(always)]
    pub(super) fn send_to<M>(
        cell: usize,
        target: impl FnOnce() -> Addressee,
        system: &System,
        make: impl FnOnce(Reply<T>) -> M,
        send: impl FnOnce(M, Attached),
    ) -> Self {
        let trace = trace::of_send(&|span| system.settings.read_trace_id(span));
        let deadline = Deadline::of(system);
        let actor = current::actor(|actor| Arc::as_ptr(actor).addr());
        // The thread of a runtime that has only one outlives that runtime, so it keeps no waker.
        let is_task = actor.is_none() && !system.exact_timeouts;
        let waker = if is_task {
            spare_task::take()
        } else {
            current::actor(waker_of)
        };
        let asker = match actor {
            // Its wakers all wake it, though their tables can differ.
            Some(actor) => (actor, 0),
            None => waker.as_ref().map_or((0, 0), identity),
        };
        let (slot, reply, end) = reply_slot::new(waker, is_task, trace);
        if actor == Some(cell) {
            slot.fail(AskFailure::SelfAsk);
        } else {
            send(make(Reply { slot: Some(reply) }), Attached::Ask(end));
        }
        Self {
            target: Some(target()),
            slot: Some(slot),
            asker: Some(asker),
            deadline,
        }
    }

    /// Waits this long, instead of `ask-timeout`.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.deadline.set(timeout);
        self
    }

    /// Polls the slot under its lock, and then the deadline. `poll` skips this in the two common cases:
    /// at the first poll, and once the answer is there and the handler has finished.
    #[inline(never)]
    fn poll_otherwise(&mut self, cx: &mut Context<'_>) -> Poll<Result<T, AskError>> {
        let (Some(slot), Some(target)) = (self.slot.take(), &self.target) else {
            panic!("an ask was polled after it ended");
        };
        let mut is_withdrawn = false;
        let outcome = match slot.poll(cx.waker()) {
            Ok(outcome) => outcome,
            Err(slot) => {
                let system = target.system();
                if self.deadline.poll(system, cx).is_pending() {
                    self.slot = Some(slot);
                    return Poll::Pending;
                }
                let cause = slot.cause();
                is_withdrawn = slot.withdraw();
                slot.abandon(&system.counters.late_replies)
                    .unwrap_or_else(|| Err((self.deadline.failure(system), cause)))
            }
        };
        Poll::Ready(outcome.map_err(|(failure, remote_cause)| {
            let asker = current::actor(|actor| actor.base().path().clone());
            let has_cause = matches!(failure, AskFailure::HandlerFailed(_) | AskFailure::SelfAsk);
            let cause = (!has_cause).then(|| remote_cause.or_else(|| target.cause()));
            let cause = cause.flatten();
            AskError::new(asker, target.path().clone(), failure, cause).withdrawn(is_withdrawn)
        }))
    }
}

impl<T: Send + 'static> Future for Ask<T> {
    type Output = Result<T, AskError>;

    #[inline(always)]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.get_mut();
        if let Some(answer) = Slot::take_answer(&mut this.slot) {
            if let Some(Addressee::Actor(target)) = this.target.take() {
                current::worker(|worker| worker.local.spare_target.replace(Some(target)));
            }
            return Poll::Ready(Ok(answer));
        }
        if let (Some(asker), Some(slot), Some(target)) =
            (this.asker.take(), &this.slot, &this.target)
            && match asker == identity(cx.waker())
                || (asker.0 != 0 && asker == (identity(cx.waker()).0, 0))
            {
                true => slot.is_open(),
                false => slot.listen(cx.waker()),
            }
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
            slot.abandon(&target.system().counters.late_replies);
        }
    }
}

impl<T> fmt::Debug for Ask<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let target = self.target.as_ref().map(Addressee::path);
        f.debug_tuple("Ask").field(&target).finish()
    }
}

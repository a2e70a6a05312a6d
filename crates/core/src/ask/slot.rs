//! Where an ask's outcome waits. The first outcome wins.

use std::mem;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Waker;

use super::AskFailure;
use super::hold::Hold;
use crate::cell::Node;
use crate::dead_letter::Loss;
use crate::envelope::Ticket;
use crate::scheduler::current;
use crate::{ActorSystem, AnyRef, Reason};

pub(super) struct State {
    phase: Phase,
    /// The copies of the `Reply` that could still answer.
    replies: usize,
}

enum Phase {
    Waiting(Option<Waker>),
    Answered,
    Failed(Box<AskFailure>),
    /// The asker has gone; a reply now is late.
    Abandoned(ActorSystem),
    Over,
}

impl Default for State {
    #[inline]
    fn default() -> Self {
        Self {
            phase: Phase::Waiting(None),
            replies: 1,
        }
    }
}

impl State {
    #[inline]
    pub(super) fn is_awaited(&self) -> bool {
        matches!(self.phase, Phase::Waiting(_))
    }

    /// Ends the wait. The phase that this returns is to be [left](Phase::leave) outside the lock.
    #[inline]
    fn settle(&mut self, outcome: Phase) -> Phase {
        mem::replace(&mut self.phase, outcome)
    }

    #[inline]
    fn take<T>(&mut self, value: &mut Option<T>) -> Option<Result<T, AskFailure>> {
        match &self.phase {
            Phase::Answered => value.take().map(Ok),
            Phase::Failed(failure) => Some(Err((**failure).clone())),
            _ => None,
        }
    }
}

impl Phase {
    #[inline]
    fn leave(self) {
        match self {
            Self::Waiting(Some(asker)) => asker.wake(),
            Self::Abandoned(system) => _ = system.0.counters.late_replies.fetch_add(1, Relaxed),
            _ => {}
        }
    }
}

/// The asker's end, and each `Reply`'s.
pub(crate) type Slot<T> = Hold<Option<T>>;

impl<T> Slot<T> {
    #[inline]
    pub(super) fn answer(self, answer: T) {
        let mut answer = Some(answer);
        let left = self.try_finish(|state, value| {
            Some(match state.phase {
                Phase::Waiting(_) => {
                    mem::swap(value, &mut answer);
                    state.settle(Phase::Answered)
                }
                Phase::Abandoned(_) => state.settle(Phase::Over),
                _ => Phase::Over,
            })
        });
        left.into_iter().for_each(Phase::leave);
    }

    /// The outcome; or with none yet, the slot again.
    #[inline]
    pub(crate) fn poll(self, waker: &Waker) -> Result<Result<T, AskFailure>, Self> {
        let mut stale = None;
        self.try_finish(|state, value| match &mut state.phase {
            Phase::Waiting(asker) => {
                stale = asker.replace(waker.clone());
                None
            }
            _ => state.take(value),
        })
    }

    /// Stops waiting. Returns the outcome if there is one after all.
    #[cold]
    pub(super) fn abandon(self, system: &ActorSystem) -> Option<Result<T, AskFailure>> {
        let abandon = |state: &mut State| state.settle(Phase::Abandoned(system.clone()));
        self.with(|state, value| {
            (
                state.is_awaited().then(|| abandon(state)),
                state.take(value),
            )
        })
        .1
    }
}

impl<V> Hold<V> {
    #[cold]
    pub(crate) fn fail(&self, failure: AskFailure) {
        let mut failed = Some(Phase::Failed(Box::new(failure)));
        let left = self.with(|state, _| {
            failed
                .take_if(|_| state.is_awaited())
                .map(|it| state.settle(it))
        });
        left.into_iter().for_each(Phase::leave);
    }

    /// Another hold that could answer.
    pub(super) fn clone_reply(&self) -> Self {
        self.with(|state, _| state.replies += 1);
        self.clone()
    }

    pub(super) fn drop_reply(self) {
        let orphaned = self.with(|state, _| {
            state.replies -= 1;
            state.replies == 0 && state.is_awaited()
        });
        let mut orphan = orphaned.then(|| Orphan(self.erase()));
        // A failing handler drops its reply before its error is known, and the error says more.
        current::shift(|shift| orphan.take().map(|orphan| shift.adopt(orphan)));
    }
}

/// An ask whose last `Reply` is gone. Dropping this fails it, unless something else has.
pub(crate) struct Orphan(Hold<()>);

impl Drop for Orphan {
    fn drop(&mut self) {
        self.0.fail(AskFailure::ReplyDropped);
    }
}

/// The envelope's end.
#[derive(Clone)]
pub(crate) struct AskTicket(pub(super) Hold<()>);

impl AskTicket {
    pub(crate) fn asker(&self) -> Option<&AnyRef> {
        self.0.asker()
    }
}

/// Counts as a `Reply`, so that the ask stays open.
pub(crate) struct HeldAsk(Option<Hold<()>>);

impl Drop for HeldAsk {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(Hold::drop_reply);
    }
}

impl Ticket for AskTicket {
    fn sender(self: Arc<Self>) -> Option<AnyRef> {
        self.asker().cloned()
    }

    fn sender_node(&self) -> Option<&Node> {
        self.asker().map(AnyRef::node)
    }

    fn hold_ask(&self) -> Option<HeldAsk> {
        Some(HeldAsk(Some(self.0.clone_reply())))
    }

    fn lost(&self, loss: &Loss<'_>) {
        self.0.fail(match (loss.reason, loss.error) {
            (Reason::Stopped | Reason::Cancelled, _) => AskFailure::Stopped,
            (Reason::HandlerFailed | Reason::RetriesExhausted, Some(error)) => {
                AskFailure::HandlerFailed(error.clone())
            }
            (reason, _) => AskFailure::Undelivered(reason),
        });
    }
}

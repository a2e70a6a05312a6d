//! Where an ask's outcome waits. The first outcome wins.

use std::mem;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Poll, Waker};

use quillon_mailbox::Lock;

use super::{AskFailure, Reply};
use crate::cell::Node;
use crate::dead_letter::Loss;
use crate::envelope::Ticket;
use crate::scheduler::{Orphan, current};
use crate::{ActorSystem, AnyRef, Reason};

pub(super) struct Slot<T>(Lock<Inner<T>>, Option<AnyRef>);

struct Inner<T> {
    state: State<T>,
    /// The copies of the `Reply` that could still answer.
    replies: usize,
}

enum State<T> {
    Waiting(Option<Waker>),
    Ready(Result<T, AskFailure>),
    /// The asker has gone; a reply now is late.
    Abandoned(ActorSystem),
    Over,
}

impl<T> Slot<T> {
    #[inline]
    pub(super) fn new(asker: Option<AnyRef>) -> Self {
        Self(
            Lock::new(Inner {
                state: State::Waiting(None),
                replies: 1,
            }),
            asker,
        )
    }

    #[inline]
    pub(super) fn settle(&self, outcome: Result<T, AskFailure>) {
        let mut inner = self.0.lock();
        let next = match &inner.state {
            State::Waiting(_) => State::Ready(outcome),
            State::Abandoned(system) if outcome.is_ok() => {
                system.0.counters.late_replies.fetch_add(1, Relaxed);
                State::Over
            }
            _ => return drop(inner),
        };
        let before = mem::replace(&mut inner.state, next);
        drop(inner);
        if let State::Waiting(Some(asker)) = before {
            asker.wake();
        }
    }

    #[cold]
    pub(super) fn fail(&self, failure: AskFailure) {
        self.settle(Err(failure));
    }

    #[inline]
    pub(super) fn poll(&self, waker: &Waker) -> Poll<Result<T, AskFailure>> {
        let mut inner = self.0.lock();
        if let State::Waiting(asker) = &mut inner.state {
            let stale = asker.replace(waker.clone());
            drop((inner, stale));
            return Poll::Pending;
        }
        match mem::replace(&mut inner.state, State::Over) {
            State::Ready(outcome) => Poll::Ready(outcome),
            _ => unreachable!("only the asker leaves `Ready`, and it polls no more after that"),
        }
    }

    /// Stops waiting. Returns the outcome if there is one after all.
    #[cold]
    pub(super) fn abandon(&self, system: &ActorSystem) -> Option<Result<T, AskFailure>> {
        let mut inner = self.0.lock();
        let waiting = matches!(inner.state, State::Waiting(_));
        let next = if waiting {
            State::Abandoned(system.clone())
        } else {
            State::Over
        };
        let before = mem::replace(&mut inner.state, next);
        drop(inner);
        if let State::Ready(outcome) = before {
            Some(outcome)
        } else {
            None
        }
    }

    pub(super) fn add_reply(&self) {
        self.0.lock().replies += 1;
    }

    /// Whether somebody still waits for the answer.
    pub(super) fn is_awaited(&self) -> bool {
        matches!(self.0.lock().state, State::Waiting(_))
    }
}

impl<T: Send + 'static> Slot<T> {
    pub(super) fn drop_reply(self: Arc<Self>) {
        let mut inner = self.0.lock();
        inner.replies -= 1;
        let orphaned = inner.replies == 0 && matches!(inner.state, State::Waiting(_));
        drop(inner);
        // A failing handler drops its reply before its error is known, and the error says more.
        if orphaned && current::shift(|shift| shift.adopt(self.clone())).is_none() {
            self.give_up();
        }
    }
}

impl<T: Send> Orphan for Slot<T> {
    fn give_up(&self) {
        self.fail(AskFailure::ReplyDropped);
    }
}

impl<T: Send + 'static> Ticket for Slot<T> {
    fn sender(self: Arc<Self>) -> Option<AnyRef> {
        self.1.clone()
    }

    fn sender_node(&self) -> Option<&Node> {
        self.1.as_ref().map(AnyRef::node)
    }

    fn hold_ask(self: Arc<Self>) -> Option<Box<dyn Send>> {
        self.add_reply();
        Some(Box::new(Reply::new(self)))
    }

    fn lost(&self, loss: &Loss<'_>) {
        self.fail(match (loss.reason, loss.error) {
            (Reason::Stopped | Reason::Cancelled, _) => AskFailure::Stopped,
            (Reason::HandlerFailed | Reason::RetriesExhausted, Some(error)) => {
                AskFailure::HandlerFailed(error.clone())
            }
            (reason, _) => AskFailure::Undelivered(reason),
        });
    }
}

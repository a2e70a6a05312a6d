//! Where an ask's outcome waits. The first outcome wins.

use std::mem;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::task::Waker;

use super::AskFailure;
use super::hold::{Hold, Locked};
use crate::cell::{Node, Sleeper};
use crate::dead_letter::Loss;
use crate::envelope::Ticket;
use crate::scheduler::{Turn, current};
use crate::system::Shared;
use crate::{ActorSystem, AnyRef, Reason};

pub(super) struct State {
    /// No outcome has come, and the asker has not gone.
    pub(super) is_awaited: bool,
    /// The copies of the `Reply` that could still answer.
    replies: u32,
    /// With none, it is the asking actor, if there is one, that is woken.
    waker: Option<Waker>,
    failure: Option<Box<AskFailure>>,
    /// Counts the reply if it comes after the asker has gone. Weak, since the system may keep the
    /// message as a dead letter.
    abandoned_in: Option<Weak<Shared>>,
}

impl Default for State {
    #[inline]
    fn default() -> Self {
        Self {
            is_awaited: true,
            replies: 1,
            waker: None,
            failure: None,
            abandoned_in: None,
        }
    }
}

impl State {
    /// Swaps `waker` for the last one, if the ask is still awaited.
    #[inline(always)]
    fn register(&mut self, waker: &mut Option<Waker>) -> bool {
        if self.is_awaited {
            mem::swap(&mut self.waker, waker);
        }
        self.is_awaited
    }
}

/// How the asker is to be woken, once the lock is released. One of them at most is set.
#[derive(Default)]
struct Wakeup {
    waker: Option<Waker>,
    /// Its task, for this thread's shift.
    sleeper: Option<Sleeper>,
    actor: Option<AnyRef>,
}

impl Wakeup {
    /// Has `settle` fill one in, and acts on it.
    #[inline(always)]
    fn after<R>(settle: impl FnOnce(&mut Self) -> R) -> R {
        let mut wakeup = Self::default();
        let result = settle(&mut wakeup);
        if let Some(waker) = wakeup.waker.take() {
            waker.wake();
        } else if let Some(Sleeper { task, .. }) = wakeup.sleeper.take() {
            current::shift(|shift| shift.schedule(task, Turn::Last));
        } else if let Some(actor) = wakeup.actor.take() {
            actor.0.wake();
        }
        // It is empty, which the compiler does not see.
        mem::forget(wakeup);
        result
    }
}

impl<V> Locked<'_, V> {
    /// Ends the wait.
    #[inline(always)]
    fn settle(self, wakeup: &mut Wakeup) {
        self.state.is_awaited = false;
        if self.state.waker.is_some() {
            mem::swap(&mut self.state.waker, &mut wakeup.waker);
        } else if let Some(asker) = self.asker
            && current::shift(|shift| asker.0.wake_in(shift, &mut wakeup.sleeper)) != Some(true)
        {
            // Past the lock the block may be gone, and its reference to the asker with it.
            wakeup.actor = Some(asker.clone());
        }
    }
}

impl<T> Locked<'_, Option<T>> {
    fn outcome(&mut self) -> Option<Result<T, AskFailure>> {
        let failure = self.state.failure.take().map(|failure| Err(*failure));
        failure.or_else(|| self.value.take().map(Ok))
    }
}

/// The asker's end, and each `Reply`'s.
pub(crate) type Slot<T> = Hold<Option<T>>;

impl<T> Slot<T> {
    #[inline]
    pub(super) fn answer(self, answer: T) {
        let mut answer = Some(answer);
        let answered = Wakeup::after(|wakeup| {
            self.try_finish(|locked| {
                locked.state.is_awaited.then(|| {
                    mem::forget(mem::replace(locked.value, answer.take()));
                    locked.settle(wakeup);
                })
            })
        });
        if let Err(slot) = answered {
            slot.erase().count_if_late();
        }
    }

    /// Has `waker` woken by the outcome, unless there is one already.
    /// For the first wait only, since it counts on no other waker having been given.
    #[inline(always)]
    pub(super) fn listen(&self, waker: &Waker) -> bool {
        let is_its = |asker: &AnyRef| std::ptr::addr_eq(Arc::as_ptr(&asker.0), waker.data());
        if self.asker().is_some_and(is_its) {
            return self.is_open();
        }
        // A waker is foreign code, so it is neither cloned nor dropped under the lock.
        let mut waker = Some(waker.clone());
        self.with(|locked| locked.state.register(&mut waker))
    }

    /// The outcome; or with none yet, the slot again.
    pub(crate) fn poll(self, waker: &Waker) -> Result<Result<T, AskFailure>, Self> {
        let mut waker = Some(waker.clone());
        self.try_finish(|mut locked| {
            locked.state.register(&mut waker);
            locked.outcome()
        })
    }

    /// Stops waiting. Returns the outcome if there is one after all.
    #[cold]
    pub(super) fn abandon(self, system: &ActorSystem) -> Option<Result<T, AskFailure>> {
        let (_waker, outcome) = self.with(|mut locked| {
            if mem::take(&mut locked.state.is_awaited) {
                locked.state.abandoned_in = Some(Arc::downgrade(&system.0));
            }
            (locked.state.waker.take(), locked.outcome())
        });
        outcome
    }
}

impl<V> Hold<V> {
    #[cold]
    pub(crate) fn fail(&self, failure: AskFailure) {
        let mut failure = Some(Box::new(failure));
        Wakeup::after(|wakeup| {
            self.with(|locked| {
                if locked.state.is_awaited {
                    locked.state.failure = failure.take();
                    locked.settle(wakeup);
                }
            })
        });
    }

    #[cold]
    fn count_if_late(self) {
        let system = self.with(|locked| locked.state.abandoned_in.take());
        if let Some(system) = system.and_then(|system| system.upgrade()) {
            system.counters.late_replies.fetch_add(1, Relaxed);
        }
    }

    /// Another hold that could answer.
    pub(super) fn clone_reply(&self) -> Self {
        self.with(|locked| locked.state.replies += 1);
        self.clone()
    }

    pub(super) fn drop_reply(self) {
        let orphaned = self.with(|Locked { state, .. }| {
            state.replies -= 1;
            state.replies == 0 && state.is_awaited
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

//! The allocation that an asker, its `Reply` and its envelope share.
//!
//! It is an `Arc<Mutex<_>>` whose count and lock are one word. So a holder's last update and its
//! release are one atomic operation, all three holders are counted from the start, and the last one
//! needs none.
//!
//! Invariants:
//!
//! 1. The word counts the `Hold`s. Whoever finds, or leaves, no other owns the block.
//! 2. The word changes only from unlocked to locked, and back by whoever locked it.
//! 3. The state and the value are touched only under the lock, or by the block's owner.
//! 4. A `Hold<V>` points to a `Block<V>`; a `Hold<()>` may point to any block, being its prefix.
#![allow(unsafe_code)]

use std::any::Any;
use std::cell::Cell;
use std::mem::{ManuallyDrop, MaybeUninit};
use std::ptr::NonNull;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use quillon_mailbox::spin_until;

use super::slot::State;
use crate::refs::AnyRef;
use crate::sync::{AtomicUsize, UnsafeCell};
use crate::unwind::discard;

const LOCKED: usize = 1;
/// The ask is no longer awaited.
const SETTLED: usize = 2;
const HOLDER: usize = 4;

pub(crate) struct Hold<V>(NonNull<Block<V>>);

#[repr(C)]
struct Block<V> {
    head: Head,
    value: UnsafeCell<V>,
}

struct Head {
    word: AtomicUsize,
    state: UnsafeCell<State>,
    asker: Option<AnyRef>,
    /// `extern` says that it never unwinds, which keeps what its callers hold in registers.
    free: unsafe extern "C" fn(NonNull<Head>),
}

/// Called once, by the last holder, with the pointer that `new` leaked.
unsafe extern "C" fn free<V>(head: NonNull<Head>) {
    // SAFETY: as the caller promises.
    discard(unsafe { Box::from_raw(head.cast::<Block<V>>().as_ptr()) });
}

// The block of this thread's last ask, emptied, for the next one with the same type of answer.
thread_local!(static SPARE: Cell<Option<Box<dyn Any>>> = const { Cell::new(None) });

// SAFETY: the state and the value are reached by one thread at a time, and the rest is `Send +
// Sync`. An erased hold may drop the value on any thread, which is why `new` asks for `Send` too.
unsafe impl<V: Send> Send for Hold<V> {}
// SAFETY: as above.
unsafe impl<V: Send> Sync for Hold<V> {}

impl<T: Send + 'static> Hold<Option<T>> {
    #[inline(always)]
    pub(super) fn new(asker: Option<AnyRef>) -> [Self; 3] {
        let spare = SPARE.try_with(Cell::take).ok().flatten();
        let place = match spare.map(<Box<dyn Any>>::downcast) {
            Some(Ok(place)) => place,
            _ => Box::new_uninit(),
        };
        let head = Head {
            word: AtomicUsize::new(3 * HOLDER),
            state: UnsafeCell::new(State::default()),
            asker,
            free: free::<Option<T>>,
        };
        let value = UnsafeCell::new(None);
        let block = NonNull::from(Box::leak(Box::write(place, Block { head, value })));
        [Self(block), Self(block), Self(block)]
    }

    /// Takes the answer, the asker and the hold, if there is an answer and no other holder.
    #[inline(always)]
    pub(super) fn take_answer(hold: &mut Option<Self>) -> Option<(T, Option<AnyRef>)> {
        let block = hold.as_ref()?.block();
        if block.head.word.load(Acquire) != HOLDER | SETTLED {
            return None;
        }
        // SAFETY: we own the block (1, 3).
        let answer = block.value.with_mut(|it| unsafe { it.replace(None) })?;
        let block = ManuallyDrop::new(hold.take()?).0;
        // SAFETY: as above, and it came from a `Box`. With an answer the state has nothing to drop,
        // so once the asker is moved out, the block is mere memory.
        let (asker, place) = unsafe {
            let asker = (&raw const (*block.as_ptr()).head.asker).read();
            let place = block.cast::<MaybeUninit<Block<Option<T>>>>();
            (asker, Box::from_raw(place.as_ptr()))
        };
        let _ = SPARE.try_with(|spare| spare.set(Some(place)));
        Some((answer, asker))
    }
}

impl<V> Hold<V> {
    #[inline(always)]
    fn block(&self) -> &Block<V> {
        // SAFETY: this hold keeps the block alive (1), and it is of this type (4).
        unsafe { self.0.as_ref() }
    }

    #[inline(always)]
    pub(super) fn asker(&self) -> Option<&AnyRef> {
        self.block().head.asker.as_ref()
    }

    /// True if nobody has begun to settle the ask.
    #[inline(always)]
    pub(super) fn is_open(&self) -> bool {
        self.block().head.word.load(Acquire) & (LOCKED | SETTLED) == 0
    }

    #[inline(always)]
    pub(super) fn erase(self) -> Hold<()> {
        Hold(ManuallyDrop::new(self).0.cast())
    }

    /// Runs `update` under the lock, and changes the number of holders by what it returns. A caller
    /// that lets go must not use or drop this hold again. A panic in `update` leaves it locked.
    #[inline(always)]
    unsafe fn update<R>(&self, update: impl FnOnce(Locked<'_, V>) -> (R, isize)) -> R {
        let (Block { head, value }, pointer) = (self.block(), self.0);
        let free = head.free;
        let word = spin_until(|| {
            let word = head.word.load(Relaxed) & !LOCKED;
            let locked = head
                .word
                .compare_exchange(word, word | LOCKED, Acquire, Relaxed);
            locked.ok()
        });
        // SAFETY: the lock is held (3).
        let ((result, change), is_awaited) = head.state.with_mut(|state| unsafe {
            let updated = value.with_mut(|value| {
                update(Locked {
                    state: &mut *state,
                    value: &mut *value,
                    asker: head.asker.as_ref(),
                })
            });
            (updated, (*state).is_awaited)
        });
        let word = word.wrapping_add_signed(change * HOLDER as isize);
        // From here on another holder may free the block: this is our last access to it.
        head.word
            .store(if is_awaited { word } else { word | SETTLED }, Release);
        if word < HOLDER {
            // SAFETY: no hold is left, and the lock has ordered all their accesses before this.
            unsafe { free(pointer.cast()) };
        }
        result
    }

    #[inline(always)]
    pub(super) fn with<R>(&self, update: impl FnOnce(Locked<'_, V>) -> R) -> R {
        // SAFETY: it does not let go.
        unsafe { self.update(|locked| (update(locked), 0)) }
    }

    /// Lets go in the same step, if `update` returns `Some`; otherwise the hold comes back.
    #[inline(always)]
    pub(super) fn try_finish<R>(
        self,
        update: impl FnOnce(Locked<'_, V>) -> Option<R>,
    ) -> Result<R, Self> {
        let this = ManuallyDrop::new(self);
        let update = |locked: Locked<'_, V>| {
            let result = update(locked);
            let change = -isize::from(result.is_some());
            (result, change)
        };
        // SAFETY: `this` is used again only if it did not let go.
        unsafe { this.update(update) }.ok_or_else(|| ManuallyDrop::into_inner(this))
    }
}

/// A block's contents, under its lock.
pub(super) struct Locked<'a, V> {
    pub(super) state: &'a mut State,
    pub(super) value: &'a mut V,
    pub(super) asker: Option<&'a AnyRef>,
}

impl<V> Clone for Hold<V> {
    fn clone(&self) -> Self {
        // SAFETY: it does not let go.
        unsafe { self.update(|_| (Self(self.0), 1)) }
    }
}

impl<V> Drop for Hold<V> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: this is the hold's last use.
        unsafe { self.update(|_| ((), -1)) }
    }
}

#[cfg(all(test, quillon_loom))]
mod loom_models {
    use std::future::poll_fn;
    use std::task::Poll;

    use loom::sync::Arc;
    use loom::thread;

    use super::Hold;
    use crate::ask::Slot;

    /// Polls as an `Ask` does. loom fails the model if the answer is leaked, or dropped twice.
    fn await_seven(slot: Slot<Arc<u8>>) {
        let (mut slot, mut polled) = (Some(slot), false);
        let answer = loom::future::block_on(poll_fn(|cx| {
            if let Some((answer, _)) = Hold::take_answer(&mut slot) {
                return Poll::Ready(answer);
            }
            let is_first = !std::mem::replace(&mut polled, true);
            if is_first && slot.as_ref().unwrap().listen(cx.waker()) {
                return Poll::Pending;
            }
            match slot.take().unwrap().poll(cx.waker()) {
                Ok(outcome) => Poll::Ready(outcome.unwrap()),
                Err(again) => {
                    slot = Some(again);
                    Poll::Pending
                }
            }
        }));
        assert_eq!(*answer, 7);
    }

    // Two threads at a time, since loom lets two that spin starve a third for ever.
    #[test]
    fn an_asker_gets_its_answer_and_the_last_holder_frees_the_block() {
        for envelope_goes_first in [false, true] {
            loom::model(move || {
                let [asker, reply, envelope] = Hold::new(None);
                let mut envelope = Some(envelope.erase());
                let handler = thread::spawn(move || {
                    envelope.take_if(|_| envelope_goes_first);
                    reply.answer(Arc::new(7));
                });
                await_seven(asker);
                handler.join().unwrap();
            });
        }
    }

    #[test]
    fn an_answer_that_nobody_takes_is_dropped_once() {
        loom::model(|| {
            let [asker, reply, envelope] = Hold::new(None);
            let replier = thread::spawn(move || reply.answer(Arc::new(7)));
            let envelope = envelope.erase();
            drop((asker, envelope.clone(), envelope));
            replier.join().unwrap();
        });
    }
}

//! The allocation that an asker, its `Reply` and its envelope share.
//!
//! It is an `Arc<Mutex<_>>` that keeps its count under the lock, so that a holder's last update
//! and its release are one atomic operation, and that starts with all three holders counted. That
//! is four read-modify-writes for an ask instead of nine.
//!
//! Invariants:
//!
//! 1. `holders` is the number of `Hold`s. Whoever takes it to zero frees the block.
//! 2. The value is touched only under the lock, or by whoever frees it.
//! 3. A `Hold<V>` points to a `Block<V>`; a `Hold<()>` may point to any block, being its prefix.
#![allow(unsafe_code)]

use std::cell::UnsafeCell;
use std::mem::ManuallyDrop;
use std::ptr::NonNull;

use quillon_mailbox::Lock;

use super::slot::State;
use crate::refs::AnyRef;

pub(crate) struct Hold<V>(NonNull<Block<V>>);

#[repr(C)]
struct Block<V> {
    head: Head,
    value: UnsafeCell<V>,
}

struct Head {
    counted: Lock<Counted>,
    asker: Option<AnyRef>,
    free: unsafe fn(NonNull<Head>),
}

struct Counted {
    holders: usize,
    state: State,
}

// SAFETY: the head is `Send + Sync`, and the value is reached by one thread at a time. An erased
// hold may drop it on any thread, which is why `new` asks for `Send` too.
unsafe impl<V: Send> Send for Hold<V> {}
// SAFETY: as above.
unsafe impl<V: Send> Sync for Hold<V> {}

impl<V: Send + 'static> Hold<V> {
    #[inline(always)]
    pub(super) fn new(asker: Option<AnyRef>, state: State, value: V) -> [Self; 3] {
        let free = |head: NonNull<Head>| {
            // SAFETY: called once, by the last holder, with the pointer that is leaked below.
            drop(unsafe { Box::from_raw(head.cast::<Block<V>>().as_ptr()) });
        };
        let head = Head {
            counted: Lock::new(Counted { holders: 3, state }),
            asker,
            free,
        };
        let block = NonNull::from(Box::leak(Box::new(Block {
            head,
            value: UnsafeCell::new(value),
        })));
        [Self(block), Self(block), Self(block)]
    }
}

impl<V> Hold<V> {
    #[inline(always)]
    fn block(&self) -> &Block<V> {
        // SAFETY: this hold keeps the block alive (1), and it is of this type (3).
        unsafe { self.0.as_ref() }
    }

    pub(super) fn asker(&self) -> Option<&AnyRef> {
        self.block().head.asker.as_ref()
    }

    #[inline(always)]
    pub(super) fn erase(self) -> Hold<()> {
        Hold(ManuallyDrop::new(self).0.cast())
    }

    /// Runs `update` under the lock, and lets go of the block if it says so. A caller that lets
    /// go must not use or drop this hold again.
    #[inline(always)]
    unsafe fn update<R>(&self, update: impl FnOnce(&mut State, &mut V) -> (R, bool)) -> R {
        let (block, pointer) = (self.block(), self.0);
        let free = block.head.free;
        let mut counted = block.head.counted.lock();
        // SAFETY: the lock is held (2).
        let (result, let_go) = update(&mut counted.state, unsafe { &mut *block.value.get() });
        counted.holders -= usize::from(let_go);
        let last = counted.holders == 0;
        // From here on another holder may free the block: the release is our last access to it.
        drop(counted);
        if last {
            // SAFETY: no hold is left, and the lock has ordered all their accesses before this.
            unsafe { free(pointer.cast()) };
        }
        result
    }

    #[inline(always)]
    pub(super) fn with<R>(&self, update: impl FnOnce(&mut State, &mut V) -> R) -> R {
        // SAFETY: it does not let go.
        unsafe { self.update(|state, value| (update(state, value), false)) }
    }

    /// Lets go in the same step, if `update` returns `Some`; otherwise the hold comes back.
    #[inline(always)]
    pub(super) fn try_finish<R>(
        self,
        update: impl FnOnce(&mut State, &mut V) -> Option<R>,
    ) -> Result<R, Self> {
        let this = ManuallyDrop::new(self);
        let update = |state: &mut _, value: &mut _| {
            let result = update(state, value);
            let let_go = result.is_some();
            (result, let_go)
        };
        // SAFETY: `this` is used again only if it did not let go.
        unsafe { this.update(update) }.ok_or_else(|| ManuallyDrop::into_inner(this))
    }
}

impl<V> Clone for Hold<V> {
    fn clone(&self) -> Self {
        self.block().head.counted.lock().holders += 1;
        Self(self.0)
    }
}

impl<V> Drop for Hold<V> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: this is the hold's last use.
        unsafe { self.update(|_, _| ((), true)) }
    }
}

#[cfg(all(test, quillon_loom))]
#[test]
fn loom_the_last_of_three_holders_frees_the_block_once() {
    loom::model(|| {
        // loom fails the model if this is leaked, or dropped twice.
        let value = Some(loom::sync::Arc::new(7));
        let [asker, reply, envelope] = Hold::new(None, State::default(), value);
        let replier = loom::thread::spawn(move || reply.try_finish(|_, value| value.clone()).ok());
        let envelope = envelope.erase();
        let handler = loom::thread::spawn(move || drop(envelope.clone()));
        assert_eq!(asker.with(|_, value| value.as_deref().copied()), Some(7));
        drop(asker);
        assert_eq!(replier.join().unwrap().as_deref(), Some(&7));
        handler.join().unwrap();
    });
}

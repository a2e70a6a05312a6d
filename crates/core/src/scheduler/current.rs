//! What this thread is doing at the moment.
//!
//! These are scoped thread-locals, written out here because every send and every turn reads them,
//! and those of the `scoped-tls` crates do not inline across crates.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::thread::LocalKey;

use super::Shift;
use crate::cell::Node;
use crate::envelope::Ticket;
use crate::refs::AnyRef;

/// The actor whose turn it is.
pub(crate) trait Running: 'static {
    /// Of the cell, which is what `share` and `sign` point to.
    fn address(&self) -> *const ();
    fn node(&self) -> &Node;
    fn share(&self) -> AnyRef;
    fn sign(&self) -> Arc<dyn Ticket>;
}

type Scoped<T> = Cell<Option<NonNull<T>>>;

thread_local! {
    static ACTOR: Scoped<dyn Running> = const { Cell::new(None) };
    static SHIFT: Scoped<Shift> = const { Cell::new(None) };
}

/// Lends `value` to the thread for the time of `f`.
#[inline(always)]
fn lend<T: ?Sized, R>(key: &'static LocalKey<Scoped<T>>, value: &T, f: impl FnOnce() -> R) -> R {
    struct Restore<T: ?Sized + 'static>(&'static LocalKey<Scoped<T>>, Option<NonNull<T>>);

    impl<T: ?Sized> Drop for Restore<T> {
        #[inline(always)]
        fn drop(&mut self) {
            self.0.set(self.1);
        }
    }

    let _restore = Restore(key, key.replace(Some(value.into())));
    f()
}

#[inline(always)]
fn borrow<T: ?Sized, R>(key: &'static LocalKey<Scoped<T>>, f: impl FnOnce(Option<&T>) -> R) -> R {
    // SAFETY: only `lend` stores a pointer, from a shared borrow that lasts until it takes the
    // pointer out again, on return or unwind. So that call is still on this thread's stack, and
    // `f`, which cannot keep the reference, ends before it does.
    f(key.get().map(|value| unsafe { value.as_ref() }))
}

#[inline(always)]
pub(crate) fn as_actor<R>(actor: &dyn Running, f: impl FnOnce() -> R) -> R {
    lend(&ACTOR, actor, f)
}

#[inline(always)]
pub(super) fn in_shift<R>(shift: &Shift, f: impl FnOnce() -> R) -> R {
    lend(&SHIFT, shift, f)
}

#[inline(always)]
pub(crate) fn actor<R>(f: impl FnOnce(&dyn Running) -> R) -> Option<R> {
    borrow(&ACTOR, |actor| Some(f(actor?)))
}

#[inline(always)]
pub(crate) fn shift<R>(f: impl FnOnce(&Shift) -> R) -> Option<R> {
    with_shift(|shift| shift.map(f))
}

#[inline(always)]
pub(crate) fn with_shift<R>(f: impl FnOnce(Option<&Shift>) -> R) -> R {
    borrow(&SHIFT, f)
}

/// A number for this thread. Those of successive threads are spread evenly over all `u32`s.
#[inline]
pub(crate) fn thread() -> u32 {
    const GOLDEN_STEP: u32 = 0x9e37_79b9;
    static LAST: AtomicU32 = AtomicU32::new(GOLDEN_STEP);
    thread_local!(static NUMBER: Cell<u32> = const { Cell::new(0) });
    if NUMBER.get() == 0 {
        NUMBER.set(LAST.fetch_add(GOLDEN_STEP, Relaxed));
    }
    NUMBER.get()
}

/// Which of `count` shards belongs to the thread of that number.
#[inline]
pub(crate) fn shard(thread: u32, count: usize) -> usize {
    ((u64::from(thread) * count as u64) >> 32) as usize
}

//! What this thread is doing at the moment.

use std::cell::Cell;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use scoped_tls_hkt::scoped_thread_local;

use super::Shift;
use crate::cell::Node;
use crate::refs::AnyRef;

/// The actor whose turn it is.
pub(crate) trait Running {
    fn node(&self) -> &Node;
    fn share(&self) -> AnyRef;
}

scoped_thread_local!(pub(crate) static ACTOR: dyn Running);
scoped_thread_local!(pub(crate) static SHIFT: Shift);

#[inline(always)]
pub(crate) fn actor<R>(f: impl FnOnce(&dyn Running) -> R) -> Option<R> {
    ACTOR.is_set().then(|| ACTOR.with(|actor| f(actor)))
}

#[inline(always)]
pub(crate) fn shift<R>(f: impl FnOnce(&Shift) -> R) -> Option<R> {
    SHIFT.is_set().then(|| SHIFT.with(f))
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

//! The waker of the plain task that an actor on this thread last answered.
//!
//! tokio runs that task next, on the same thread, and it often asks again. With its waker in the new
//! slot from the start, an ask saves a clone, a drop and a lock. A wrong guess costs one spurious wake.
//! A kept waker holds a task's emptied allocation at most, until the next answer or the thread's end.

use std::cell::Cell;
use std::task::Waker;

use crate::tree::current;

thread_local!(static SPARE: Cell<Option<Waker>> = const { Cell::new(None) });

#[inline]
pub(super) fn wake(task: Waker) {
    if current::worker(|_| ()).is_none() {
        return task.wake();
    }
    task.wake_by_ref();
    let _ = SPARE.try_with(|spare| spare.set(Some(task)));
}

#[inline(always)]
pub(super) fn take() -> Option<Waker> {
    SPARE.try_with(Cell::take).ok()?
}

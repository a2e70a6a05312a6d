//! What this thread is doing at the moment.
//!
//! These are scoped thread-locals, written out here because every send and every turn reads them,
//! and those of the `scoped-tls` crates do not inline across crates.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::ptr::NonNull;
use std::sync::Arc;
use std::thread::LocalKey;

use super::{AnyCell, CellRef, System, Worker};

type Scoped<T> = Cell<Option<NonNull<T>>>;

thread_local! {
    static ACTOR: Scoped<dyn AnyCell> = const { Cell::new(None) };
    static READER: Scoped<System> = const { Cell::new(None) };
    static WORKER: Scoped<Worker> = const { Cell::new(None) };
}

/// Sets the pointer for the time of `f`, and puts the last one back on return or unwind.
#[inline(always)]
fn lend<T: ?Sized, R>(
    key: &'static LocalKey<Scoped<T>>,
    value: *const T,
    f: impl FnOnce() -> R,
) -> R {
    struct Restore<T: ?Sized + 'static>(&'static LocalKey<Scoped<T>>, Option<NonNull<T>>);

    impl<T: ?Sized> Drop for Restore<T> {
        #[inline(always)]
        fn drop(&mut self) {
            self.0.set(self.1);
        }
    }

    let _restore = Restore(key, key.replace(NonNull::new(value.cast_mut())));
    f()
}

#[inline(always)]
pub(crate) fn as_actor<R>(cell: &Arc<impl AnyCell>, f: impl FnOnce() -> R) -> R {
    lend(&ACTOR, Arc::as_ptr(cell) as *const dyn AnyCell, f)
}

#[inline(always)]
pub(super) fn as_worker<R>(worker: &Worker, f: impl FnOnce() -> R) -> R {
    lend(&WORKER, worker, f)
}

/// Looks at the actor whose turn it is, if any.
#[inline(always)]
pub(crate) fn actor<R>(f: impl FnOnce(&CellRef) -> R) -> Option<R> {
    // SAFETY: the pointer is that of an `Arc` which `as_actor` has borrowed, further up this thread's
    // stack. `f` cannot keep the reference, and this copy of the `Arc` is never dropped.
    let cell = ManuallyDrop::new(unsafe { Arc::from_raw(ACTOR.get()?.as_ptr()) });
    Some(f(&cell))
}

/// Looks at the worker that is running actors on this thread, if any.
#[inline(always)]
pub(crate) fn worker<R>(f: impl FnOnce(&Worker) -> R) -> Option<R> {
    with_worker(|worker| worker.map(f))
}

#[inline(always)]
pub(crate) fn with_worker<R>(f: impl FnOnce(Option<&Worker>) -> R) -> R {
    // SAFETY: `as_worker` has borrowed it, further up this thread's stack, and `f` cannot keep it.
    f(WORKER.get().map(|worker| unsafe { worker.as_ref() }))
}

/// Runs `read`, in which a stored ref comes back as a ref of `system`.
pub(crate) fn reading_for<R>(system: &System, read: impl FnOnce() -> R) -> R {
    lend(&READER, system, read)
}

/// Looks at the system for which a message is being decoded, if one is.
pub(crate) fn reader<R>(f: impl FnOnce(&System) -> R) -> Option<R> {
    // SAFETY: `reading_for` has borrowed it, further up this thread's stack, and `f` cannot keep it.
    READER.get().map(|system| f(unsafe { system.as_ref() }))
}

//! A place for the one task that a runner will run next.
//!
//! It spares the commonest hop, a handler waking one actor, the lane's lock on the way in. Others
//! can still take the task, in case that handler goes on for long.
//!
//! Invariant: the cell belongs to the one [`NextUp`] while the state is `EMPTY`, to nobody while it
//! is `FULL`, and to whoever made it `TAKEN` until they make it `EMPTY` again.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::marker::PhantomData;
use std::mem;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::sync::{AtomicUsize, UnsafeCell};

const EMPTY: usize = 0;
const FULL: usize = 1;
const TAKEN: usize = 2;

/// The right to fill the place. It is neither `Clone` nor `Sync`, so one thread has it.
pub(super) struct NextUp<T>(Arc<Place<T>>, PhantomData<Cell<()>>);

#[repr(align(128))]
pub(super) struct Place<T> {
    state: AtomicUsize,
    task: UnsafeCell<Option<T>>,
}

// SAFETY: by the invariant, one thread at a time reaches the task.
unsafe impl<T: Send> Sync for Place<T> {}

impl<T> NextUp<T> {
    pub(super) fn new() -> (Self, Arc<Place<T>>) {
        let place = Arc::new(Place {
            state: AtomicUsize::new(EMPTY),
            task: UnsafeCell::new(None),
        });
        (Self(place.clone(), PhantomData), place)
    }

    /// Hands the task back if the place is not free.
    #[inline(always)]
    pub(super) fn put(&self, task: T) -> Result<(), T> {
        let place = &*self.0;
        if place.state.load(Acquire) != EMPTY {
            return Err(task);
        }
        // SAFETY: it is empty, and only we can change that.
        mem::forget(place.task.with_mut(|it| unsafe { it.replace(Some(task)) }));
        place.state.store(FULL, Release);
        Ok(())
    }

    #[inline(always)]
    pub(super) fn take(&self) -> Option<T> {
        self.0.take()
    }
}

impl<T> Place<T> {
    #[inline(always)]
    pub(super) fn take(&self) -> Option<T> {
        if self.state.load(Relaxed) != FULL {
            return None;
        }
        self.state
            .compare_exchange(FULL, TAKEN, Acquire, Relaxed)
            .ok()?;
        // SAFETY: we made it `TAKEN`.
        let task = self.task.with_mut(|it| unsafe { it.replace(None) });
        self.state.store(EMPTY, Release);
        task
    }
}

#[cfg(all(test, quillon_loom))]
#[test]
fn loom_a_task_that_is_next_up_is_taken_once() {
    loom::model(|| {
        let (own, place) = NextUp::new();
        let monitor = loom::thread::spawn(move || [place.take(), place.take()]);
        let mut taken = Vec::new();
        for task in 1..=2 {
            taken.extend(own.put(task).err());
            taken.extend(own.take());
        }
        taken.extend(monitor.join().unwrap().into_iter().flatten());
        taken.sort_unstable();
        assert_eq!(taken, [1, 2]);
    });
}

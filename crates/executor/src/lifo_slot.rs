//! A slot for the one task that a worker will run next.
//!
//! It spares the commonest case, a task waking one other, the run queue's lock on the way in. The
//! monitor can still take the task out, in case the running one goes on for long.
//!
//! Invariant: the cell belongs to the one [`LifoSlot`] while the state is `EMPTY`, to nobody while
//! it is `FULL`, and to whoever made it `TAKEN` until they make it `EMPTY` again.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::marker::PhantomData;
use std::mem;
use std::sync::Arc;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use quillon_mailbox::sync::{AtomicUsize, UnsafeCell};

const EMPTY: usize = 0;
const FULL: usize = 1;
const TAKEN: usize = 2;

/// The right to fill the slot. It is neither `Clone` nor `Sync`, so one thread has it.
pub(crate) struct LifoSlot<T>(Arc<Exposed<T>>, PhantomData<Cell<()>>);

/// What other threads can see of a worker.
#[repr(align(128))]
pub(crate) struct Exposed<T> {
    state: AtomicUsize,
    task: UnsafeCell<Option<T>>,
    /// One of the values in [`phase`].
    pub(crate) phase: AtomicU8,
}

/// How far a worker is into its time slice. It sets the first two, and the monitor the others.
pub(crate) mod phase {
    pub(crate) const BETWEEN_SLICES: u8 = 0;
    pub(crate) const RUNNING: u8 = 1;
    /// The monitor has seen this slice, which is to end with the current step.
    pub(crate) const PREEMPTED: u8 = 2;
    /// The monitor has seen it twice.
    pub(crate) const STUCK: u8 = 3;
}

// SAFETY: by the invariant, one thread at a time reaches the task.
unsafe impl<T: Send> Sync for Exposed<T> {}

impl<T> LifoSlot<T> {
    pub(crate) fn new() -> Self {
        let exposed = Exposed {
            state: AtomicUsize::new(EMPTY),
            task: UnsafeCell::new(None),
            phase: AtomicU8::new(phase::BETWEEN_SLICES),
        };
        Self(Arc::new(exposed), PhantomData)
    }

    #[inline(always)]
    pub(crate) fn exposed(&self) -> &Arc<Exposed<T>> {
        &self.0
    }

    /// Hands the task back if the slot is not free.
    #[inline(always)]
    pub(crate) fn put(&self, task: T) -> Result<(), T> {
        let slot = &*self.0;
        if slot.state.load(Acquire) != EMPTY {
            return Err(task);
        }
        // SAFETY: it is empty, and only we can change that.
        mem::forget(slot.task.with_mut(|it| unsafe { it.replace(Some(task)) }));
        slot.state.store(FULL, Release);
        Ok(())
    }
}

impl<T> Exposed<T> {
    #[inline(always)]
    pub(crate) fn take(&self) -> Option<T> {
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
fn loom_a_task_in_the_lifo_slot_is_taken_once() {
    loom::model(|| {
        let slot = LifoSlot::new();
        let exposed = slot.exposed().clone();
        let monitor = loom::thread::spawn(move || [exposed.take(), exposed.take()]);
        let mut taken = Vec::new();
        for task in 1..=2 {
            taken.extend(slot.put(task).err());
            taken.extend(slot.exposed().take());
        }
        taken.extend(monitor.join().unwrap().into_iter().flatten());
        taken.sort_unstable();
        assert_eq!(taken, [1, 2]);
    });
}

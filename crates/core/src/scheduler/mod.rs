//! Runs actors on tokio without a tokio task for each.
//!
//! Invariants:
//!
//! 1. An actor's [`Task`] is in exactly one place: parked in its mailbox, in a lane, next up, or
//!    running. Whoever holds it may run it, so no other flag says who runs an actor.
//! 2. There is one lane, with one runner task, for each of tokio's workers. An actor woken by a
//!    handler joins that handler's lane and wakes nobody, which is what makes a hop cheap.
//! 3. A runner gives its thread back to tokio after a slice of time, and shares out a lasting backlog.
//! 4. A lane whose runner makes no progress is given a new one by the monitor.
//! 5. Only a runner runs a task: never the sender.

mod backlog;
pub(crate) mod current;
mod give_way;
mod lanes;
mod later;
#[cfg(all(test, quillon_loom))]
mod loom_models;
mod meter;
mod monitor;
mod next_up;
mod runner;
mod sharded;
mod shift;

use std::pin::Pin;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::runtime::{Handle, RuntimeFlavor};

use crate::unwind::discard;
pub(crate) use backlog::Turn;
use lanes::{Lanes, Seat};
pub(crate) use later::Later;
pub use meter::Histogram;
pub(crate) use meter::Meters;
use monitor::Monitor;
pub(crate) use sharded::Sharded;
pub(crate) use shift::{Shift, Wait};

/// An actor's future, and with it the right to poll it.
pub(crate) type Task = Pin<Box<dyn Run>>;

pub(crate) trait Run: Send {
    /// Takes one turn. The task comes back if it has more to do at once.
    fn run(self: Pin<Box<Self>>, shift: &Shift) -> Option<Task>;
}

pub(crate) struct Scheduler {
    pub(crate) runtime: Handle,
    pub(crate) meters: Meters,
    lanes: Lanes<Task>,
    monitor: Monitor,
    /// Tasks scheduled after the close, and whether some caller is already dropping them.
    graveyard: Mutex<(Vec<Task>, bool)>,
}

impl Scheduler {
    pub(crate) fn start(runtime: Handle) -> std::io::Result<Arc<Self>> {
        let workers = runtime.metrics().num_workers();
        let scheduler = Arc::new(Self {
            runtime,
            meters: Meters::default(),
            lanes: Lanes::new(workers),
            monitor: Monitor::new(workers),
            graveyard: Mutex::default(),
        });
        // On one thread nobody could take over a lane, and virtual time stays undisturbed.
        if scheduler.runtime.runtime_flavor() != RuntimeFlavor::CurrentThread {
            monitor::start(&scheduler)?;
        }
        let generation = 0;
        (0..workers).for_each(|lane| runner::spawn(&scheduler, Seat { lane, generation }));
        Ok(scheduler)
    }

    pub(crate) fn workers(&self) -> usize {
        self.lanes.len()
    }

    #[inline(always)]
    pub(crate) fn schedule(&self, task: Task, turn: Turn) {
        current::with_shift(|shift| match shift {
            Some(shift) if shift.is_runner_of(self) => shift.schedule(task, turn),
            _ => self.schedule_from_outside(task),
        });
    }

    #[inline(never)]
    fn schedule_from_outside(&self, task: Task) {
        self.push_inline(self.lanes.choose(current::thread()), task, Turn::Last);
    }

    #[inline(never)]
    fn push(&self, lane: usize, task: Task, turn: Turn) {
        self.push_inline(lane, task, turn);
    }

    #[inline(always)]
    fn push_inline(&self, lane: usize, task: Task, turn: Turn) {
        match self.lanes.push(lane, task, turn, current::thread) {
            Ok(false) => {}
            Ok(true) => self.monitor.rouse(),
            Err(task) => self.bury(task),
        }
    }

    /// Runs a task on tokio's blocking pool until it parks.
    #[inline(never)]
    pub(crate) fn schedule_blocking(self: &Arc<Self>, task: Task) {
        let shift = Shift::new(self.clone(), None);
        self.runtime.spawn_blocking(move || {
            let mut next = Some(task);
            while let Some(task) = next {
                next = shift.work(|| task.run(&shift));
                shift.settle_orphans();
            }
        });
    }

    /// Ends the runners. Tasks are dropped from now on, instead of being run.
    pub(crate) fn close(&self) {
        let tasks = self.lanes.close();
        self.monitor.end();
        tasks.into_iter().for_each(|task| self.bury(task));
    }

    /// Dropping a task wakes its watchers, which come here in turn: a loop keeps the stack flat.
    #[cold]
    fn bury(&self, task: Task) {
        let mut graveyard = self.graveyard.lock();
        graveyard.0.push(task);
        if std::mem::replace(&mut graveyard.1, true) {
            return;
        }
        while let Some(task) = graveyard.0.pop() {
            parking_lot::MutexGuard::unlocked(&mut graveyard, || discard(task));
        }
        graveyard.1 = false;
    }
}

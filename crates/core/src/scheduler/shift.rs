//! What a runner keeps for the actors that it runs: their time slice and their counters.

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::meter::Meter;
use super::runner::Post;
use super::{Scheduler, Task, Turn, current};
use crate::ask::{LastAsk, Orphan};
use crate::envelope::Ticket;

/// How long a runner keeps its thread before other actors, tasks and timers get a turn.
const SLICE: Duration = Duration::from_micros(50);
/// A lone message and its turn take fewer steps than this, and so never read the clock.
const FREE_STEPS: u32 = 3;
/// The clock is read at least once in this many steps.
const LONGEST_STRIDE: u32 = 64;

/// About what a step costs extra if another core has touched its mailbox.
const MOVING_A_STEP: Duration = Duration::from_nanos(15);

/// Why the running actor's future is pending.
#[derive(Clone, Copy)]
pub(crate) enum Wait {
    Mail,
    Wake,
    /// Its slice is over.
    Turn,
}

pub(crate) struct Shift {
    pub(super) scheduler: Arc<Scheduler>,
    pub(super) post: Option<Post>,
    pub(crate) meter: Arc<Meter>,
    pub(crate) wait: Cell<Wait>,
    /// Those that this slice has been granted.
    steps: Cell<u32>,
    steps_left: Cell<u32>,
    slice: Cell<Slice>,
    orphans: RefCell<Vec<Orphan>>,
    /// The sender of the last message, on its way to the mailbox of an actor that goes idle.
    pub(crate) last_sender: Cell<Option<Arc<dyn Ticket>>>,
    pub(crate) last_ask: LastAsk,
}

#[derive(Clone, Copy)]
enum Slice {
    Untimed,
    Since(Instant),
    Over(Duration),
}

impl Shift {
    pub(super) fn new(scheduler: Arc<Scheduler>, post: Option<Post>) -> Self {
        Self {
            meter: scheduler.meters.open(),
            scheduler,
            post,
            wait: Cell::new(Wait::Wake),
            steps: Cell::new(0),
            steps_left: Cell::new(0),
            slice: Cell::new(Slice::Untimed),
            orphans: RefCell::default(),
            last_sender: Cell::default(),
            last_ask: LastAsk::default(),
        }
    }

    /// Runs `f` as this thread's shift, in a new slice.
    #[inline]
    pub(super) fn work<R>(&self, f: impl FnOnce() -> R) -> R {
        self.steps_left.set(FREE_STEPS);
        self.slice.set(Slice::Untimed);
        let result = current::in_shift(self, f);
        self.last_ask.forget();
        result
    }

    #[inline(always)]
    pub(crate) fn is_runner_of(&self, scheduler: &Scheduler) -> bool {
        self.post.is_some() && std::ptr::eq(&*self.scheduler, scheduler)
    }

    /// Gives a task to this runner.
    #[inline(always)]
    pub(crate) fn schedule(&self, mut task: Task, turn: Turn) {
        let Post { seat, next_up, .. } = self.post.as_ref().expect("it is a runner");
        if self.scheduler.lanes.depth(seat.lane) == 0 {
            let Err(refused) = next_up.put(task) else {
                return;
            };
            task = refused;
        }
        self.scheduler.push(seat.lane, task, turn);
    }

    /// Whether this slice has had more than a lone message.
    #[inline]
    pub(super) fn is_timed(&self) -> bool {
        !matches!(self.slice.get(), Slice::Untimed)
    }

    /// How much of this slice another core could have saved: its time, less what it would have cost
    /// to move its messages there. One that tokio's budget cut short counts as whole.
    pub(super) fn worth_sharing(&self) -> Duration {
        match self.slice.get() {
            Slice::Over(spent) => spent
                .saturating_sub(MOVING_A_STEP * self.steps.get())
                .max(spent / 16),
            _ => SLICE,
        }
    }

    /// Counts a step: a message or a turn. False once the slice is over.
    #[inline(always)]
    pub(crate) fn spend(&self) -> bool {
        self.count_step();
        self.may_go_on()
    }

    #[inline(always)]
    pub(crate) fn count_step(&self) {
        self.steps_left.set(self.steps_left.get().saturating_sub(1));
    }

    #[inline(always)]
    pub(crate) fn may_go_on(&self) -> bool {
        self.has_steps() || self.look_at_the_clock()
    }

    #[inline(always)]
    pub(crate) fn has_steps(&self) -> bool {
        self.steps_left.get() > 0
    }

    #[cold]
    fn look_at_the_clock(&self) -> bool {
        self.settle_orphans();
        let stride = match self.slice.get() {
            Slice::Untimed => {
                self.slice.set(Slice::Since(Instant::now()));
                self.steps.set(0);
                1
            }
            Slice::Since(start) => match start.elapsed() {
                // As many as take a quarter of a slice, at the pace so far.
                spent if spent < SLICE => {
                    self.steps.get().saturating_mul((SLICE / 4).subsec_nanos())
                        / spent.subsec_nanos().max(1)
                }
                spent => {
                    self.slice.set(Slice::Over(spent));
                    return false;
                }
            },
            Slice::Over(_) => return false,
        };
        self.steps_left.set(stride.clamp(1, LONGEST_STRIDE));
        self.steps.update(|steps| steps + self.steps_left.get());
        true
    }

    /// Keeps the orphan until the handler has ended or paused, and any failure has been told to the
    /// asker. Using up the steps has the next one see to it.
    pub(crate) fn adopt(&self, orphan: Orphan) {
        self.orphans.borrow_mut().push(orphan);
        self.steps_left.set(0);
    }

    pub(super) fn settle_orphans(&self) {
        if !self.orphans.borrow().is_empty() {
            drop(self.orphans.take());
        }
    }
}

impl Drop for Shift {
    fn drop(&mut self) {
        self.scheduler.meters.close(&self.meter);
    }
}

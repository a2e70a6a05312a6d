//! A worker's time slice. It is counted in steps, so that the clock is seldom read.

use std::cell::Cell;
use std::time::{Duration, Instant};

/// About what a step costs extra if another core has touched its data.
const MOVING_A_STEP: Duration = Duration::from_nanos(15);

/// The longest that a slice gets for what other tasks have taken.
const LONGEST: Duration = Duration::from_millis(1);

#[derive(Clone, Copy)]
pub(crate) struct Limits {
    length: Duration,
    /// The steps before the clock is first read.
    free_steps: u32,
    /// The most steps between two readings.
    longest_stride: u32,
}

impl Limits {
    /// The monitor ends a slice whose steps turn out slow, so the clock can be read very seldom.
    /// A task that does one thing never has it read at all.
    pub(crate) const MONITORED: Self = Self {
        length: Duration::from_micros(50),
        free_steps: 3,
        longest_stride: 256,
    };
    pub(crate) const UNMONITORED: Self = Self {
        free_steps: 0,
        longest_stride: 8,
        ..Self::MONITORED
    };
    /// Longer, because going back to the blocking pool costs several microseconds.
    pub(crate) const BLOCKING: Self = Self {
        length: Duration::from_millis(1),
        ..Self::UNMONITORED
    };
}

#[derive(Clone, Copy)]
enum Clock {
    NotRead,
    Since(Instant),
    Over(Duration),
}

pub(crate) struct Slice {
    limits: Limits,
    length: Cell<Duration>,
    clock: Cell<Clock>,
    /// The steps that were granted since the clock was first read, and those of them that are left.
    steps: Cell<u32>,
    steps_left: Cell<u32>,
}

impl Slice {
    pub(crate) fn new(limits: Limits) -> Self {
        Self {
            limits,
            length: Cell::new(limits.length),
            clock: Cell::new(Clock::NotRead),
            steps: Cell::new(0),
            steps_left: Cell::new(0),
        }
    }

    #[inline(always)]
    pub(crate) fn begin(&self) {
        self.steps_left.set(self.limits.free_steps);
        self.clock.set(Clock::NotRead);
    }

    /// Makes the coming slices as long as the worker has just had to wait for its thread. Beside a
    /// tokio task that runs for long at a time, it would otherwise get next to none of it.
    #[inline(always)]
    pub(crate) fn make_up_for(&self, waited: Duration) {
        self.length.set(waited.min(LONGEST).max(self.limits.length));
    }

    #[inline(always)]
    pub(crate) fn count_step(&self) {
        self.steps_left.update(|left| left.saturating_sub(1));
    }

    #[inline(always)]
    pub(crate) fn has_steps(&self) -> bool {
        self.steps_left.get() > 0
    }

    pub(crate) fn take_steps_back(&self) {
        let left = self.steps_left.take();
        self.steps.update(|steps| steps.saturating_sub(left));
    }

    /// Whether it has gone past its free steps.
    #[inline]
    pub(crate) fn is_timed(&self) -> bool {
        !matches!(self.clock.get(), Clock::NotRead)
    }

    /// Grants more steps, unless the time is up.
    pub(crate) fn extend(&self) -> bool {
        let (length, longest_stride) = (self.length.get(), self.limits.longest_stride);
        let stride = match self.clock.get() {
            Clock::NotRead => {
                self.clock.set(Clock::Since(Instant::now()));
                self.steps.set(0);
                1
            }
            Clock::Since(start) => match start.elapsed() {
                // As many as take a quarter of a slice, at the pace so far.
                spent if spent < length => {
                    let quarter = (self.limits.length / 4).subsec_nanos();
                    self.steps.get().saturating_mul(quarter) / spent.subsec_nanos().max(1)
                }
                spent => {
                    self.clock.set(Clock::Over(spent));
                    return false;
                }
            },
            Clock::Over(_) => return false,
        };
        self.steps_left.set(stride.clamp(1, longest_stride));
        self.steps.update(|steps| steps + self.steps_left.get());
        true
    }

    /// How much of it another core could have saved: its time, less what it would have cost to move
    /// its steps there. One that ended before its time was up counts as whole.
    pub(crate) fn worth_sharing(&self) -> Duration {
        match self.clock.get() {
            Clock::Over(spent) => spent
                .saturating_sub(MOVING_A_STEP * self.steps.get())
                .max(spent / 16),
            _ => self.limits.length,
        }
    }
}

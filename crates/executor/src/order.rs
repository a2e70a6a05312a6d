//! The order in which the tasks of one run queue take their turns.
//!
//! It is first come, first served, with two exceptions. Tasks that are started from outside wait in a
//! line of their own, which gets a fixed part of the turns, so that a flood of them does not hold up
//! those that are running. And in a long queue, a task shares its turn with
//! the tasks that it starts: they, and those that they start or wake, run at once, newest first. What
//! is left of them after a few time slices goes to the back of the queue. So a tree of tasks that fork
//! and join unfolds depth first and stays small, and no task waits longer than those few slices for
//! each task that is ahead of it.

use std::collections::VecDeque;

/// In a queue shorter than this, new tasks start in order.
const LONG_QUEUE: usize = 256;
/// One turn in this many is for a task that was started from outside, if others wait too.
const FRESH_ONE_IN: u32 = 4;
/// A thief holds the lock of the queue while it takes these.
const MOST_STOLEN: usize = 256;
/// The time slices that a task and those that it starts have between them.
const SHARED_SLICES: u32 = 8;
/// A buffer that has grown past this gives its memory back when it empties.
const SLOTS_KEPT: usize = 4_096;

/// Why a task is queued, which decides its place.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Arrival {
    /// It comes from elsewhere, or its turn is over.
    Last,
    /// It was in a LIFO slot, and so is next already.
    First,
    /// The running task has woken it.
    Woken,
    /// The running task has started it.
    Started,
    /// It was started from outside.
    Fresh,
}

pub(crate) struct Order<T> {
    queue: VecDeque<T>,
    /// Those that were started from outside, and have had no turn yet.
    fresh: VecDeque<T>,
    pops: u32,
    /// The tasks that share the current turn.
    stack: Vec<T>,
    /// The running task came from the stack.
    is_nested: bool,
    /// The slices that have ended since a task was last taken from the queue.
    slices: u32,
}

impl<T> Order<T> {
    pub(crate) fn new() -> Self {
        Self {
            queue: VecDeque::new(),
            fresh: VecDeque::new(),
            pops: 0,
            stack: Vec::new(),
            is_nested: false,
            slices: 0,
        }
    }

    #[inline(always)]
    pub(crate) fn len(&self) -> usize {
        self.queue.len() + self.fresh.len() + self.stack.len()
    }

    #[inline(always)]
    fn stacks(&self, arrival: Arrival) -> bool {
        match arrival {
            Arrival::Started => self.is_nested || self.queue.len() >= LONG_QUEUE,
            Arrival::Woken => self.is_nested,
            Arrival::Last | Arrival::First | Arrival::Fresh => false,
        }
    }

    /// Whether a push would allocate.
    #[inline(always)]
    pub(crate) fn must_grow(&self, arrival: Arrival) -> bool {
        match self.stacks(arrival) {
            true => self.stack.len() == self.stack.capacity(),
            false if arrival == Arrival::Fresh => self.fresh.len() == self.fresh.capacity(),
            false => self.queue.len() == self.queue.capacity(),
        }
    }

    #[inline(always)]
    pub(crate) fn push(&mut self, task: T, arrival: Arrival) {
        match arrival {
            _ if self.stacks(arrival) => self.stack.push(task),
            Arrival::Fresh => self.fresh.push_back(task),
            Arrival::First => self.queue.push_front(task),
            _ => self.queue.push_back(task),
        }
    }

    #[inline(always)]
    pub(crate) fn pop(&mut self) -> Option<T> {
        self.is_nested = !self.stack.is_empty();
        self.stack.pop().or_else(|| {
            self.slices = 0;
            self.pops = self.pops.wrapping_add(1);
            match !self.fresh.is_empty()
                && (self.queue.is_empty() || self.pops.is_multiple_of(FRESH_ONE_IN))
            {
                true => self.fresh.pop_front(),
                false => self.queue.pop_front(),
            }
        })
    }

    pub(crate) fn end_slice(&mut self) {
        (self.is_nested, self.slices) = (false, self.slices + 1);
        if self.slices >= SHARED_SLICES {
            self.end_turn();
        }
    }

    pub(crate) fn end_turn(&mut self) {
        self.is_nested = false;
        self.queue.extend(self.stack.drain(..).rev());
    }

    /// The older half of the queue, rounded up, or else of the fresh tasks.
    pub(crate) fn take_half(&mut self) -> Vec<T> {
        let from = if self.queue.is_empty() {
            &mut self.fresh
        } else {
            &mut self.queue
        };
        from.drain(..from.len().div_ceil(2).min(MOST_STOLEN))
            .collect()
    }

    pub(crate) fn take_all(&mut self) -> impl Iterator<Item = T> {
        self.queue
            .drain(..)
            .chain(self.stack.drain(..))
            .chain(self.fresh.drain(..))
    }

    /// A buffer of a queue that is empty, if one is large, for the caller to free.
    #[inline(always)]
    pub(crate) fn take_large_buffer(&mut self) -> Option<VecDeque<T>> {
        let mut buffers = [&mut self.queue, &mut self.fresh].into_iter();
        buffers
            .find(|it| it.capacity() > SLOTS_KEPT)
            .map(std::mem::take)
    }
}

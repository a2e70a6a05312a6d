//! The order in which the tasks of one run queue take their turns.
//!
//! It is first come, first served, with one exception. In a long queue, a task shares its time slice
//! with the tasks that it starts: they, and those that they start or wake, run at once, newest first.
//! What is left of them when the slice ends goes to the back of the queue. So a tree of tasks that
//! fork and join unfolds depth first and stays small, and no task waits longer than one slice for
//! each task that is ahead of it.

use std::collections::VecDeque;

/// In a queue shorter than this, new tasks start in order.
const LONG_QUEUE: usize = 256;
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
}

pub(crate) struct Order<T> {
    queue: VecDeque<T>,
    /// The tasks that share the current slice.
    stack: Vec<T>,
    /// The running task came from the stack.
    is_nested: bool,
}

impl<T> Order<T> {
    pub(crate) fn new() -> Self {
        Self {
            queue: VecDeque::new(),
            stack: Vec::new(),
            is_nested: false,
        }
    }

    #[inline(always)]
    pub(crate) fn len(&self) -> usize {
        self.queue.len() + self.stack.len()
    }

    #[inline(always)]
    fn stacks(&self, arrival: Arrival) -> bool {
        match arrival {
            Arrival::Started => self.is_nested || self.queue.len() >= LONG_QUEUE,
            Arrival::Woken => self.is_nested,
            Arrival::Last | Arrival::First => false,
        }
    }

    /// Whether a push would allocate.
    #[inline(always)]
    pub(crate) fn must_grow(&self, arrival: Arrival) -> bool {
        match self.stacks(arrival) {
            true => self.stack.len() == self.stack.capacity(),
            false => self.queue.len() == self.queue.capacity(),
        }
    }

    #[inline(always)]
    pub(crate) fn push(&mut self, task: T, arrival: Arrival) {
        match arrival {
            _ if self.stacks(arrival) => self.stack.push(task),
            Arrival::First => self.queue.push_front(task),
            _ => self.queue.push_back(task),
        }
    }

    #[inline(always)]
    pub(crate) fn pop(&mut self) -> Option<T> {
        self.is_nested = !self.stack.is_empty();
        self.stack.pop().or_else(|| self.queue.pop_front())
    }

    pub(crate) fn end_slice(&mut self) {
        self.is_nested = false;
        self.queue.extend(self.stack.drain(..).rev());
    }

    /// The older half of the queue, rounded up.
    pub(crate) fn take_half(&mut self) -> Vec<T> {
        self.queue.drain(..self.queue.len().div_ceil(2)).collect()
    }

    pub(crate) fn take_all(&mut self) -> impl Iterator<Item = T> {
        self.queue.drain(..).chain(self.stack.drain(..))
    }

    /// The buffer of a queue that is empty, if that is large, for the caller to free.
    #[inline(always)]
    pub(crate) fn take_large_buffer(&mut self) -> Option<VecDeque<T>> {
        (self.queue.capacity() > SLOTS_KEPT).then(|| std::mem::take(&mut self.queue))
    }
}

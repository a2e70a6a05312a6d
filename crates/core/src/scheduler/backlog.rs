//! The order in which one lane's tasks take their turns.
//!
//! First come, first served, except that in a crowded lane actors that were just spawned are
//! stacked. A tree of actors that fork and join then unfolds depth first, and never has more than
//! a few thousand of them alive.

use std::collections::VecDeque;

/// Below this many waiting tasks, actors start in the order of their spawning.
const CROWD: usize = 256;
/// One turn in this many goes to the bottom of the stack, so that nothing lies there for ever.
const BOTTOM_TURN: u64 = 65_536;
/// Buffers that have grown past this give their memory back when they empty.
const SLOTS_KEPT: usize = 4_096;

/// Where a task joins the backlog.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Turn {
    Last,
    /// It was next up already.
    First,
    /// A handler has just spawned it.
    Child,
}

pub(super) struct Backlog<T> {
    queue: VecDeque<T>,
    stack: VecDeque<T>,
    /// How often [`pop`](Self::pop) was called.
    pub(super) turns: u64,
}

impl<T> Backlog<T> {
    pub(super) fn new() -> Self {
        Self {
            queue: VecDeque::new(),
            stack: VecDeque::new(),
            turns: 0,
        }
    }

    #[inline(always)]
    pub(super) fn len(&self) -> usize {
        self.queue.len() + self.stack.len()
    }

    #[inline(always)]
    pub(super) fn push(&mut self, task: T, turn: Turn) {
        match turn {
            Turn::First => self.queue.push_front(task),
            Turn::Child if self.len() >= CROWD => self.stack.push_back(task),
            _ => self.queue.push_back(task),
        }
    }

    /// While both have tasks, the queue gets three turns in four: it holds what finishes work.
    #[inline(always)]
    pub(super) fn pop(&mut self) -> Option<T> {
        self.turns += 1;
        if self.stack.is_empty() || (!self.turns.is_multiple_of(4) && !self.queue.is_empty()) {
            self.queue.pop_front()
        } else if self.turns.is_multiple_of(BOTTOM_TURN) {
            self.stack.pop_front()
        } else {
            self.stack.pop_back()
        }
    }

    /// The older half, rounded up, of the queue and of the stack.
    pub(super) fn take_half(&mut self) -> impl Iterator<Item = T> {
        let (queued, stacked) = (self.queue.len().div_ceil(2), self.stack.len().div_ceil(2));
        self.queue
            .drain(..queued)
            .chain(self.stack.drain(..stacked))
    }

    pub(super) fn take_all(&mut self) -> impl Iterator<Item = T> {
        self.queue.drain(..).chain(self.stack.drain(..))
    }

    #[inline]
    pub(super) fn shrink(&mut self) {
        for tasks in [&mut self.queue, &mut self.stack] {
            if tasks.capacity() > SLOTS_KEPT {
                tasks.shrink_to(SLOTS_KEPT);
            }
        }
    }
}

//! Bounded and priority queues. Items leave one at a time, so every rule sees all that wait.

use std::collections::{BTreeMap, VecDeque};
use std::mem;
use std::task::Waker;

use crate::priority::ByPriority;
use crate::{Discipline, Overflow, Place};

enum Items<T> {
    Fifo(VecDeque<T>),
    Priority(ByPriority<T>),
}

pub(crate) struct Ordered<T> {
    items: Items<T>,
    capacity: usize,
    overflow: Overflow,
    /// Room promised to producers that have not used it yet.
    pub(crate) reserved: usize,
    /// Producers waiting for room. Freed room goes to the first, so nobody can jump the line.
    line: BTreeMap<u64, Waker>,
    places: u64,
}

impl<T> Ordered<T> {
    pub(crate) fn new(discipline: Discipline) -> Self {
        let Discipline {
            capacity,
            overflow,
            prioritized,
        } = discipline;
        let items = if prioritized {
            Items::Priority(ByPriority::new(overflow == Overflow::DropHead))
        } else {
            Items::Fifo(VecDeque::new())
        };
        let capacity = capacity.unwrap_or(usize::MAX);
        Self {
            items,
            capacity,
            overflow,
            reserved: 0,
            line: BTreeMap::new(),
            places: 0,
        }
    }

    pub(crate) fn len(&self) -> usize {
        match &self.items {
            Items::Fifo(items) => items.len(),
            Items::Priority(items) => items.len(),
        }
    }

    pub(crate) fn is_full(&self) -> bool {
        self.len() + self.reserved >= self.capacity
    }

    #[inline]
    pub(crate) fn push(&mut self, item: T, priority: i64) {
        match &mut self.items {
            Items::Fifo(items) => items.push_back(item),
            Items::Priority(items) => items.push(item, priority),
        }
    }

    #[inline]
    pub(crate) fn pop(&mut self) -> Option<T> {
        match &mut self.items {
            Items::Fifo(items) => items.pop_front(),
            Items::Priority(items) => items.pop(),
        }
    }

    /// Takes the waiting item that the policy gives up for a new one of `priority`, if any.
    pub(crate) fn evict(&mut self, priority: i64) -> Option<T> {
        match (self.overflow, &mut self.items) {
            (Overflow::DropHead, Items::Fifo(items)) => items.pop_front(),
            (Overflow::DropHead, Items::Priority(items)) => items.pop_oldest(),
            (Overflow::DropLowestPriority, Items::Priority(items)) => {
                items.pop_less_urgent_than(priority)
            }
            _ => None,
        }
    }

    /// Reserves free room for the first producer in line, who is then to be woken.
    #[inline]
    pub(crate) fn grant(&mut self) -> Option<Waker> {
        if self.line.is_empty() || self.is_full() {
            return None;
        }
        self.reserved += 1;
        self.line.pop_first().map(|(_, waker)| waker)
    }

    pub(crate) fn join_line(&mut self, waker: Waker) -> Place {
        self.places += 1;
        self.line.insert(self.places, waker);
        Place(self.places)
    }

    /// The waker at `place`; none once room was granted to it.
    pub(crate) fn waiting(&mut self, place: &Place) -> Option<&mut Waker> {
        self.line.get_mut(&place.0)
    }

    pub(crate) fn leave_line(&mut self, place: &Place) -> Option<Waker> {
        self.line.remove(&place.0)
    }

    pub(crate) fn dismiss_line(&mut self) -> BTreeMap<u64, Waker> {
        mem::take(&mut self.line)
    }

    pub(crate) fn slots(&self) -> usize {
        match &self.items {
            Items::Fifo(items) => items.capacity(),
            Items::Priority(_) => 0,
        }
    }

    pub(crate) fn shrink_to(&mut self, slots: usize) {
        if let Items::Fifo(items) = &mut self.items {
            items.shrink_to(slots);
        }
    }
}

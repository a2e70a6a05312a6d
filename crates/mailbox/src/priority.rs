//! Items by priority, stable among equals.

use std::collections::BTreeMap;

/// A moment in the life of a priority queue: see [`Queue::mark`](crate::Queue::mark).
#[derive(Clone, Copy, Debug)]
pub struct Mark(u64);

pub(crate) struct ByPriority<T> {
    items: BTreeMap<(i64, u64), T>,
    /// Arrival to priority, kept only where the oldest item must be found.
    by_age: Option<BTreeMap<u64, i64>>,
    arrivals: u64,
}

impl<T> ByPriority<T> {
    pub(crate) fn new(track_age: bool) -> Self {
        Self {
            items: BTreeMap::new(),
            by_age: track_age.then(BTreeMap::new),
            arrivals: 0,
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.items.len()
    }

    pub(crate) fn push(&mut self, item: T, priority: i64) {
        self.arrivals += 1;
        self.items.insert((priority, self.arrivals), item);
        if let Some(by_age) = &mut self.by_age {
            by_age.insert(self.arrivals, priority);
        }
    }

    pub(crate) fn pop(&mut self) -> Option<T> {
        let ((_, arrival), item) = self.items.pop_first()?;
        self.forget(arrival);
        Some(item)
    }

    fn forget(&mut self, arrival: u64) {
        if let Some(by_age) = &mut self.by_age {
            by_age.remove(&arrival);
        }
    }

    pub(crate) fn mark(&mut self) -> Mark {
        let ages = self.items.keys().map(|&(priority, age)| (age, priority));
        self.by_age.get_or_insert_with(|| ages.collect());
        Mark(self.arrivals)
    }

    pub(crate) fn holds_older_than(&self, Mark(arrivals): Mark) -> bool {
        let oldest = self.by_age.as_ref().and_then(BTreeMap::first_key_value);
        oldest.is_some_and(|(&arrival, _)| arrival <= arrivals)
    }

    pub(crate) fn pop_oldest(&mut self) -> Option<T> {
        let (arrival, priority) = self.by_age.as_mut()?.pop_first()?;
        self.items.remove(&(priority, arrival))
    }

    /// Takes the item that would leave last, if one of `priority` would leave before it.
    pub(crate) fn pop_less_urgent_than(&mut self, priority: i64) -> Option<T> {
        let last = self.items.last_entry().filter(|it| it.key().0 > priority)?;
        let ((_, arrival), item) = last.remove_entry();
        self.forget(arrival);
        Some(item)
    }
}

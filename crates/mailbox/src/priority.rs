//! Items by priority, stable among equals.

use std::collections::BTreeMap;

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
        if let Some(by_age) = &mut self.by_age {
            by_age.remove(&arrival);
        }
        Some(item)
    }

    pub(crate) fn pop_oldest(&mut self) -> Option<T> {
        let (arrival, priority) = self.by_age.as_mut()?.pop_first()?;
        self.items.remove(&(priority, arrival))
    }

    /// Takes the item that would leave last, if one of `priority` would leave before it.
    pub(crate) fn pop_less_urgent_than(&mut self, priority: i64) -> Option<T> {
        let last = self.items.last_entry()?;
        (last.key().0 > priority).then(|| last.remove())
    }
}

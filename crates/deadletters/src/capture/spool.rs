//! Letters that wait out an outage of the store.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;

use crate::Entry;
use crate::wiring::Shared;

/// The inbox cannot tell how large its messages are, so it could hold `max-entries` of any size.
/// Here they are encoded, and so can be held to `max-size`.
#[derive(Default)]
pub(super) struct Spool {
    entries: VecDeque<Entry>,
    bytes: u64,
}

fn size(entry: &Entry) -> u64 {
    (size_of::<Entry>() + entry.weight()) as u64
}

impl Spool {
    /// Adds the newest letter, and evicts the oldest ones beyond the queue's limits.
    pub(super) fn push(&mut self, shared: &Shared, entry: Entry) {
        self.bytes += size(&entry);
        self.entries.push_back(entry);
        let settings = &shared.settings;
        while self.bytes > settings.max_size.0 || self.entries.len() > settings.max_entries {
            self.pop();
            shared.inbox.written(1);
            shared.counters.evicted.fetch_add(1, Relaxed);
        }
    }

    pub(super) fn pop(&mut self) -> Option<Entry> {
        let entry = self.entries.pop_front()?;
        self.bytes -= size(&entry);
        if self.entries.is_empty() {
            self.entries.shrink_to_fit();
        }
        Some(entry)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }
}

//! A list of things to come back to shortly, which share one timer.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use tokio::sync::Notify;

use super::Sharded;

pub(crate) struct Later<T> {
    /// `None` once closed.
    shards: Sharded<Option<Vec<T>>>,
    filled: Notify,
    round: AtomicU64,
}

impl<T> Later<T> {
    pub(crate) fn new(workers: usize) -> Self {
        // Far apart for each list, so that a round names its list too.
        let round = AtomicU64::new(fastrand::u64(..));
        Self {
            shards: Sharded::new(workers, || Some(Vec::new())),
            filled: Notify::new(),
            round,
        }
    }

    /// While this reads as it did before an item was added, that item has not been visited.
    #[inline]
    pub(crate) fn round(&self) -> u64 {
        self.round.load(Relaxed)
    }

    /// False if the list is closed.
    pub(crate) fn add(&self, item: T) -> bool {
        let mut shard = self.shards.mine().lock();
        let Some(items) = &mut *shard else {
            return false;
        };
        items.push(item);
        if items.len() == 1 {
            drop(shard);
            self.filled.notify_one();
        }
        true
    }

    /// Visits each item within `delay` of its arrival, and again for as long as `visit` says so.
    pub(crate) async fn serve(&self, delay: Duration, mut visit: impl FnMut(&T) -> bool) {
        let mut due = Vec::new();
        loop {
            if due.is_empty() {
                due.shrink_to(64);
                self.filled.notified().await;
            }
            tokio::time::sleep(delay).await;
            for shard in self.shards.all() {
                if let Some(items) = &mut *shard.lock() {
                    due.append(items);
                    items.shrink_to(64);
                }
            }
            self.round.fetch_add(1, Relaxed);
            due.retain(&mut visit);
        }
    }

    /// Takes no more items, and returns those not yet visited.
    pub(crate) fn close(&self) -> Vec<T> {
        let items = self
            .shards
            .all()
            .flat_map(|shard| shard.lock().take())
            .flatten()
            .collect();
        self.round.fetch_add(1, Relaxed);
        items
    }
}

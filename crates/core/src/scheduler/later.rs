//! A list of things to come back to shortly, which share one timer.

use std::mem;
use std::time::Duration;

use crossbeam_utils::CachePadded;
use quillon_mailbox::Lock;
use tokio::sync::Notify;

use super::current;

/// `None` once closed.
type Shard<T> = CachePadded<Lock<Option<Vec<T>>>>;

pub(crate) struct Later<T> {
    shards: Box<[Shard<T>]>,
    filled: Notify,
}

impl<T> Later<T> {
    pub(crate) fn new(workers: usize) -> Self {
        let shard = |_| CachePadded::new(Lock::new(Some(Vec::new())));
        Self {
            shards: (0..workers * 4).map(shard).collect(),
            filled: Notify::new(),
        }
    }

    /// Adds an item, unless this thread's last one `serves` as well. False if the list is closed.
    #[inline]
    pub(crate) fn add(&self, serves: impl FnOnce(&T) -> bool, item: impl FnOnce() -> T) -> bool {
        let mut shard = self.shards[current::shard(current::thread(), self.shards.len())].lock();
        let Some(items) = &mut *shard else {
            return false;
        };
        if !items.last().is_some_and(serves) {
            items.push(item());
            if items.len() == 1 {
                drop(shard);
                self.filled.notify_one();
            }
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
            for shard in &self.shards {
                if let Some(items) = &mut *shard.lock() {
                    due.append(items);
                    items.shrink_to(64);
                }
            }
            due.retain(&mut visit);
        }
    }

    /// Takes no more items, and returns those not yet visited.
    pub(crate) fn close(&self) -> impl Iterator<Item = T> {
        self.shards
            .iter()
            .flat_map(|shard| mem::take(&mut *shard.lock()))
            .flatten()
    }
}

//! A list of things to come back to shortly, which share one timer.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use crossbeam_utils::CachePadded;
use parking_lot::Mutex;
use tokio::sync::Notify;

/// `None` once closed.
type Shard<T> = CachePadded<Mutex<Option<Vec<T>>>>;

pub(crate) struct Later<T> {
    /// Several lists, so that threads seldom share one.
    shards: Box<[Shard<T>]>,
    filled: Notify,
    round: AtomicU64,
}

impl<T> Later<T> {
    pub(crate) fn new(workers: usize) -> Self {
        let shard = |_| Mutex::new(Some(Vec::new())).into();
        Self {
            shards: (0..workers * 4).map(shard).collect(),
            filled: Notify::new(),
            // Far apart for each list, so that a round names its list too.
            round: AtomicU64::new(fastrand::u64(..)),
        }
    }

    /// While this reads as it did before an item was added, that item has not been visited.
    #[inline]
    pub(crate) fn round(&self) -> u64 {
        self.round.load(Relaxed)
    }

    /// False if the list is closed.
    pub(crate) fn add(&self, item: T) -> bool {
        static THREADS: AtomicUsize = AtomicUsize::new(0);
        thread_local!(static THREAD: usize = THREADS.fetch_add(1, Relaxed));
        let mut shard = self.shards[THREAD.with(|it| it % self.shards.len())].lock();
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
            for shard in &self.shards {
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
        let shards = self.shards.iter().flat_map(|shard| shard.lock().take());
        let items = shards.flatten().collect();
        self.round.fetch_add(1, Relaxed);
        items
    }
}

use crossbeam_utils::CachePadded;
use quillon_mailbox::Lock;

use super::current;

/// Several of a thing, so that threads seldom share one.
pub(crate) struct Sharded<T>(Box<[CachePadded<Lock<T>>]>);

impl<T> Sharded<T> {
    pub(crate) fn new(workers: usize, shard: impl Fn() -> T) -> Self {
        Self(
            (0..workers * 4)
                .map(|_| CachePadded::new(Lock::new(shard())))
                .collect(),
        )
    }

    #[inline]
    pub(crate) fn mine(&self) -> &Lock<T> {
        &self.0[current::shard(current::thread(), self.0.len())]
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = &Lock<T>> {
        self.0.iter().map(|shard| &**shard)
    }
}

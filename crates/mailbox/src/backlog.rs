//! The unbounded queue's two buffers: producers fill one while the consumer empties the other.

use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;

use crate::Lock;

/// The consumer's buffer. Its lock is all but private to the consumer; it exists so that depth
/// can be read, and the items rescued, while the consumer is stuck.
type Batch<T> = Arc<Lock<VecDeque<T>>>;

pub(crate) struct Backlog<T> {
    pub(crate) incoming: VecDeque<T>,
    batch: Batch<T>,
    /// The batch's length when last seen. It only shrinks between swaps.
    batched_at_most: usize,
}

impl<T> Backlog<T> {
    pub(crate) fn new() -> Self {
        let batch = Arc::new(Lock::new(VecDeque::new()));
        Self {
            incoming: VecDeque::new(),
            batch,
            batched_at_most: 0,
        }
    }

    pub(crate) fn len_at_most(&self) -> usize {
        self.incoming.len() + self.batched_at_most
    }

    pub(crate) fn len(&mut self) -> usize {
        self.batched_at_most = self.batch.lock().len();
        self.len_at_most()
    }

    /// Hands what has come in to the consumer, whose last batch is finished.
    pub(crate) fn swap(&mut self, cursor: &mut Cursor<T>) {
        self.batched_at_most = self.incoming.len();
        if self.incoming.is_empty() {
            return;
        }
        mem::swap(&mut self.incoming, &mut *self.batch.lock());
        cursor.batch.get_or_insert_with(|| self.batch.clone());
        cursor.next = Next::Batch;
    }

    pub(crate) fn take_batch(&mut self) -> VecDeque<T> {
        self.batched_at_most = 0;
        mem::take(&mut *self.batch.lock())
    }

    pub(crate) fn slots(&self) -> usize {
        self.incoming.capacity().max(self.batch.lock().capacity())
    }

    pub(crate) fn shrink_to(&mut self, slots: usize) {
        self.incoming.shrink_to(slots);
        self.batch.lock().shrink_to(slots);
    }
}

/// The consumer's position in a [`Queue`](crate::Queue). Each queue has exactly one.
pub struct Cursor<T> {
    batch: Option<Batch<T>>,
    pub(crate) next: Next,
}

/// Where the next item is expected.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Next {
    Shared,
    Batch,
    /// The last look left nothing behind. Parking looks again anyway, so one look is saved.
    Nowhere,
}

impl<T> Default for Cursor<T> {
    fn default() -> Self {
        Self {
            batch: None,
            next: Next::Shared,
        }
    }
}

impl<T> Cursor<T> {
    #[inline(always)]
    pub(crate) fn pop_batch(&mut self) -> Option<T> {
        let mut batch = self.batch.as_ref()?.lock();
        if batch.len() <= 1 {
            self.next = Next::Shared;
        }
        batch.pop_front()
    }
}

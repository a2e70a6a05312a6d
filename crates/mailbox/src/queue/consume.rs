//! The consumer's side: taking an item, and suspending when there is none.

use std::collections::VecDeque;
use std::mem;
use std::task::Waker;

use super::{Queue, State};
use crate::cursor::{Cursor, Next};
use crate::rest::Kind;
use crate::{Lock, prefetch};

/// An item of more bytes than this costs more to copy than to wait for.
const SMALL: usize = 128;
/// How far ahead a batch is fetched: about as many cheap items as fit into a wait for memory.
const ITEMS_AHEAD: usize = 8;

/// What a suspended consumer waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Until {
    /// An item, the close, or a wake.
    Item,
    /// The close or a wake.
    Woken,
}

/// The quick way out is not open: use [`Queue::pop`].
#[derive(Debug)]
pub struct Slow;

impl<T, C> State<T, C> {
    #[inline(always)]
    fn suspend(&mut self, until: Until, consumer: impl FnOnce() -> Option<C>) {
        let wants_item = until == Until::Item;
        if mem::take(&mut self.woken)
            || (wants_item
                && (self.closed || self.first.is_some() || (self.ordered && self.len() > 0)))
        {
            return;
        }
        self.wants_item = wants_item;
        mem::forget(mem::replace(&mut self.consumer, consumer()));
    }

    #[inline(always)]
    fn run_dry<R>(&self, cursor: &mut Cursor<T>) -> Option<R> {
        if self.closed {
            cursor.next = Next::Ended;
        }
        None
    }
}

impl<T, C> Queue<T, C> {
    /// Takes the next item. With none, the queue [has ended](Cursor::has_ended) or it is time to
    /// [`suspend`](Self::suspend), which also notices an item that this missed.
    pub fn pop(&self, cursor: &mut Cursor<T>) -> Option<T> {
        if cursor.next == Next::Slow {
            return self.pop_slowly(cursor);
        }
        self.pop_quickly(cursor, |item| item)
            .unwrap_or_else(|Slow| self.pop_slowly(cursor))
    }

    /// The quick way out: gives the next item to `take`, if that calls for nothing else. `take` runs
    /// under the lock, so that the item can go straight to where it is needed, and must only move it.
    #[inline(always)]
    pub fn pop_quickly<R>(
        &self,
        cursor: &mut Cursor<T>,
        take: impl FnOnce(T) -> R,
    ) -> Result<Option<R>, Slow> {
        if cursor.next == Next::Nowhere {
            cursor.next = Next::Shared;
            return Ok(None);
        }
        if cursor.next == Next::Batch
            && let Some(batch) = &cursor.batch
        {
            let mut batch = batch.lock();
            if batch.len() <= 1 {
                cursor.next = Next::Shared;
            }
            // No load passes a lock, so the processor cannot reach ahead for later items by itself.
            if let Some(later) = batch.get(ITEMS_AHEAD).filter(|_| size_of::<T>() <= SMALL) {
                prefetch::<1>(std::ptr::from_ref(later).cast());
            }
            return Ok(batch.take_front(take));
        }
        let state = &mut *self.0.lock();
        if state.first.is_some() {
            cursor.next = if state.closed {
                Next::Shared
            } else {
                Next::Nowhere
            };
            if let Some(rest) = state.rest.as_mut().filter(|rest| !rest.incoming.is_empty()) {
                rest.swap(cursor);
            }
            return Ok(state.first.take_front(take));
        }
        let Some(rest) = &mut state.rest else {
            return Ok(state.run_dry(cursor));
        };
        match &mut rest.kind {
            Kind::Batched(_) => {
                rest.take_back_batch();
                Ok(state.run_dry(cursor))
            }
            Kind::Ordered(ordered) if !ordered.in_order.is_empty() && rest.line.is_empty() => {
                rest.usage.note(ordered.in_order.len(), cursor);
                if ordered.in_order.len() == 1 && !state.closed {
                    cursor.next = Next::Nowhere;
                }
                Ok(ordered.in_order.take_front(take))
            }
            Kind::Ordered(ordered) if ordered.is_empty() => Ok(state.run_dry(cursor)),
            Kind::Ordered(_) => {
                cursor.next = Next::Slow;
                Err(Slow)
            }
        }
    }

    /// Takes an item by priority, or one whose room a producer is waiting for, or finds none.
    fn pop_slowly(&self, cursor: &mut Cursor<T>) -> Option<T> {
        cursor.next = Next::Shared;
        let mut state = self.0.lock_for(State::is_slow);
        if let Some(rest) = &mut state.rest
            && let Kind::Ordered(ordered) = &mut rest.kind
            && let Some(item) = ordered.pop()
        {
            let depth = rest.len();
            rest.usage.note(depth, cursor);
            let producer = rest.grant();
            drop(state);
            producer.into_iter().for_each(Waker::wake);
            return Some(item);
        }
        state.run_dry(cursor)
    }

    /// Leaves the consumer here, or hands it back if what it would wait for has happened.
    pub fn suspend(&self, consumer: C, until: Until) -> Result<(), C> {
        let mut consumer = Some(consumer);
        self.0.lock().suspend(until, || consumer.take());
        consumer.map_or(Ok(()), Err)
    }

    /// Like [`suspend`](Self::suspend), for a consumer that itself keeps the queue alive. That
    /// spares the caller a second reference count, which is two of a hop's six atomic operations.
    /// `consumer` is called only if it is to stay, and under the lock, so it must only move it.
    ///
    /// # Safety
    ///
    /// The queue must be alive for as long as the consumer is.
    #[allow(unsafe_code)]
    #[inline(always)]
    pub unsafe fn suspend_owner(
        this: *const Self,
        until: Until,
        consumer: impl FnOnce() -> Option<C>,
    ) {
        // SAFETY: nobody can take the consumer out, and so drop it, before the lock is released.
        unsafe { Lock::update_last(&raw const (*this).0, |state| state.suspend(until, consumer)) }
    }
}

/// Where items wait.
trait Buffer<T> {
    fn peek(&self) -> Option<&T>;
    /// Removes the item that `peek` finds.
    fn remove_front(&mut self) -> Option<T>;

    /// Gives `take` the first item. The result of `remove_front` would be copied in parts, the tag of
    /// its `Option` and the rest, which stalls the next copy of a small whole.
    #[allow(unsafe_code)]
    #[inline(always)]
    fn take_front<R>(&mut self, take: impl FnOnce(T) -> R) -> Option<R> {
        if size_of::<T>() > SMALL {
            return self.remove_front().map(take);
        }
        // SAFETY: the original is removed and forgotten at once, and neither buffer can panic in that.
        let item = unsafe { std::ptr::read(self.peek()?) };
        mem::forget(self.remove_front());
        Some(take(item))
    }
}

impl<T> Buffer<T> for Option<T> {
    #[inline(always)]
    fn peek(&self) -> Option<&T> {
        self.as_ref()
    }

    #[inline(always)]
    fn remove_front(&mut self) -> Option<T> {
        self.take()
    }
}

impl<T> Buffer<T> for VecDeque<T> {
    #[inline(always)]
    fn peek(&self) -> Option<&T> {
        self.front()
    }

    #[inline(always)]
    fn remove_front(&mut self) -> Option<T> {
        self.pop_front()
    }
}

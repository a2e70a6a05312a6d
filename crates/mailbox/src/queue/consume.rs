//! The consumer's side: taking an item, and parking when there is none.

use std::mem;
use std::task::Waker;

use super::{Queue, State};
use crate::cursor::{Cursor, Next};
use crate::lock::Guard;
use crate::rest::Kind;

/// What a parked consumer waits for.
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

/// The consumer's place, with the queue locked.
#[must_use = "the consumer must occupy it"]
pub struct Berth<'a, T, C>(Guard<'a, State<T, C>>);

impl<T, C> Berth<'_, T, C> {
    /// Leaves the consumer here. The release of the lock is its last access to the queue.
    #[inline(always)]
    pub fn occupy(mut self, consumer: C) {
        mem::forget(self.0.consumer.replace(consumer));
    }
}

impl<T, C> State<T, C> {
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
    /// [`park`](Self::park), which also notices an item that this missed.
    pub fn pop(&self, cursor: &mut Cursor<T>) -> Option<T> {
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
            return Ok(batch.pop_front().map(take));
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
            return Ok(state.first.take().map(take));
        }
        let Some(rest) = &mut state.rest else {
            return Ok(state.run_dry(cursor));
        };
        match &mut rest.kind {
            Kind::Batched(_) => {
                rest.take_back_batch();
                Ok(state.run_dry(cursor))
            }
            Kind::Ordered(ordered) if !ordered.in_order.is_empty() && ordered.line.is_empty() => {
                rest.usage.note(ordered.in_order.len(), cursor);
                Ok(ordered.in_order.pop_front().map(take))
            }
            Kind::Ordered(ordered) if ordered.is_empty() => Ok(state.run_dry(cursor)),
            Kind::Ordered(_) => Err(Slow),
        }
    }

    /// Takes an item by priority, or one whose room a producer is waiting for, or finds none.
    fn pop_slowly(&self, cursor: &mut Cursor<T>) -> Option<T> {
        let mut state = self.0.lock();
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
    #[inline(always)]
    pub fn park(&self, consumer: C, until: Until) -> Result<(), C> {
        match self.berth(until) {
            Some(berth) => berth.occupy(consumer),
            None => return Err(consumer),
        }
        Ok(())
    }

    /// [`park`](Self::park) in two steps, for a consumer that itself keeps the queue alive.
    #[inline(always)]
    pub fn berth(&self, until: Until) -> Option<Berth<'_, T, C>> {
        let mut state = self.0.lock();
        let hungry = until == Until::Item;
        if mem::take(&mut state.woken)
            || (hungry
                && (state.closed || state.first.is_some() || (state.ordered && state.len() > 0)))
        {
            return None;
        }
        state.hungry = hungry;
        Some(Berth(state))
    }
}

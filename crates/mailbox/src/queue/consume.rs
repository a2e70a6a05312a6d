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

impl<T, C> Queue<T, C> {
    /// Takes the next item. With none, the queue [has ended](Cursor::has_ended) or it is time to
    /// [`park`](Self::park), which also notices an item that this missed.
    #[inline(always)]
    pub fn pop(&self, cursor: &mut Cursor<T>) -> Option<T> {
        if cursor.next == Next::Batch
            && let Some(batch) = &cursor.batch
        {
            let mut batch = batch.lock();
            if batch.len() <= 1 {
                cursor.next = Next::Shared;
            }
            return batch.pop_front();
        }
        if cursor.next == Next::Nowhere {
            cursor.next = Next::Shared;
            return None;
        }
        let mut guard = self.0.lock();
        let state = &mut *guard;
        if state.first.is_some() {
            cursor.next = if state.closed {
                Next::Shared
            } else {
                Next::Nowhere
            };
            if let Some(rest) = state.rest.as_mut().filter(|rest| !rest.incoming.is_empty()) {
                rest.swap(cursor);
            }
            return state.first.take();
        }
        if let Some(rest) = &mut state.rest
            && let Kind::Ordered(ordered) = &mut rest.kind
            && !ordered.in_order.is_empty()
            && ordered.line.is_empty()
        {
            rest.usage.note(ordered.in_order.len(), cursor);
            return ordered.in_order.pop_front();
        }
        Self::pop_otherwise(guard, cursor)
    }

    /// Takes an item by priority, or one whose room a producer is waiting for, or finds none.
    #[inline(never)]
    fn pop_otherwise(mut state: Guard<'_, State<T, C>>, cursor: &mut Cursor<T>) -> Option<T> {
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
        state
            .rest
            .iter_mut()
            .for_each(|rest| rest.take_back_batch());
        if state.closed {
            cursor.next = Next::Ended;
        }
        None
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

//! The queue, and the hand-over of its consumer.
//!
//! Invariants, all under the one lock:
//!
//! 1. An accepted item leaves exactly once, by `pop`, `displace` or `drain`.
//! 2. A parked consumer is handed to exactly one caller, who must run it.
//! 3. A consumer is never parked while what it waits for has already happened.
//! 4. Nothing is accepted after `close`.
//! 5. In an unbounded queue the order is: the consumer's batch, `first`, the other items. There
//!    are no other items while `first` is empty.
//! 6. While producers wait in line, the queue is full.
//! 7. No item, consumer or waker is dropped or woken under the lock.

use std::collections::VecDeque;
use std::mem;
use std::task::{Poll, Waker};

use crate::cursor::{Cursor, Next};
use crate::lock::Guard;
use crate::rest::{Kind, Rest};
use crate::{Discipline, Lock, Place, Refusal};

/// A queue of `T` with many producers, which also holds its consumer `C` while that waits.
pub struct Queue<T, C>(Lock<State<T, C>>);

struct State<T, C> {
    /// Most mailboxes rarely hold two messages, and those never allocate.
    first: Option<T>,
    rest: Option<Box<Rest<T>>>,
    consumer: Option<C>,
    /// The consumer is parked, and an item would end its wait.
    hungry: bool,
    /// A wake came while the consumer was out.
    woken: bool,
    closed: bool,
    /// Bounded or prioritized, and so with no use for `first`.
    ordered: bool,
}

/// What a parked consumer waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Until {
    /// An item, the close, or a wake.
    Item,
    /// The close or a wake.
    Woken,
}

/// The room that a push uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Room {
    /// Any that is free.
    Free,
    /// One that the producer reserved.
    Reserved,
}

/// What a producer must see to after a push.
#[derive(Debug)]
#[must_use = "the consumer must be run"]
pub struct Accepted<C> {
    /// The consumer, if this item ended its wait.
    pub consumer: Option<C>,
    /// The depth of an unbounded queue that has just reached 10,000, or a doubling of that.
    pub backlog: Option<usize>,
}

/// Room for one item, with the queue locked. The item can be built right where it is to lie.
pub struct Vacancy<'a, T, C> {
    state: Guard<'a, State<T, C>>,
    place: Spot,
}

#[derive(Clone, Copy)]
enum Spot {
    First,
    Incoming,
    Bounded,
}

impl<T, C> Vacancy<'_, T, C> {
    /// The consumer that the item will wake.
    #[inline(always)]
    pub fn consumer(&mut self) -> Option<&mut C> {
        if self.state.hungry {
            self.state.consumer.as_mut()
        } else {
            None
        }
    }

    /// Adds the item, and returns the consumer if that ended its wait.
    #[must_use = "the consumer must be run"]
    #[inline(always)]
    pub fn fill(mut self, item: impl FnOnce() -> T) -> Option<C> {
        let state = &mut *self.state;
        // With no drop and no growth in these branches, the item goes from registers to its place.
        match (self.place, state.rest.as_deref_mut()) {
            (Spot::First, _) => mem::forget(state.first.replace(item())),
            (Spot::Incoming, Some(Rest { incoming, .. }))
                if incoming.len() != incoming.capacity() =>
            {
                incoming.push(item())
            }
            (
                Spot::Bounded,
                Some(Rest {
                    kind: Kind::Ordered(ordered),
                    ..
                }),
            ) => ordered.in_order.push_back(item()),
            _ => {
                mem::forget(item);
                unreachable!("a vacancy has room")
            }
        }
        state.feed()
    }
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

impl<T, C> State<T, C> {
    fn len(&mut self) -> usize {
        usize::from(self.first.is_some()) + self.rest.as_mut().map_or(0, |rest| rest.len())
    }

    fn bounded(&mut self) -> Option<&mut Rest<T>> {
        self.rest.as_deref_mut().filter(|rest| rest.is_bounded())
    }

    #[inline(always)]
    fn feed(&mut self) -> Option<C> {
        if !self.hungry {
            return None;
        }
        self.hungry = false;
        self.consumer.take()
    }

    #[inline]
    fn wake(&mut self) -> Option<C> {
        self.hungry = false;
        self.woken = self.consumer.is_none();
        self.consumer.take()
    }
}

impl<T, C> Queue<T, C> {
    /// An empty queue whose consumer is out.
    #[inline]
    pub fn new(discipline: Discipline) -> Self {
        let ordered = discipline.capacity.is_some() || discipline.prioritized;
        let rest = ordered.then(|| Rest::ordered(discipline));
        Self(Lock::new(State {
            first: None,
            rest,
            consumer: None,
            hungry: false,
            woken: false,
            closed: false,
            ordered,
        }))
    }

    /// The quick way in: room for an item, if adding one calls for nothing else. Otherwise
    /// [`push`](Self::push) knows what to do, unless it is plain already that the queue is closed.
    #[inline(always)]
    pub fn vacancy(&self) -> Result<Vacancy<'_, T, C>, Option<Refusal>> {
        let state = self.0.lock();
        if state.closed {
            return Err(Some(Refusal::Closed));
        }
        let place = match &state.rest {
            _ if !state.ordered && state.first.is_none() => Spot::First,
            Some(rest) if rest.has_incoming_room() => Spot::Incoming,
            Some(rest) if rest.has_bounded_room() => Spot::Bounded,
            _ => return Err(None),
        };
        Ok(Vacancy { state, place })
    }

    /// Adds an item if there is room, or hands it back. Only a priority queue reads `priority`.
    pub fn push(&self, item: T, priority: i64, room: Room) -> Result<Accepted<C>, (Refusal, T)> {
        let state = &mut *self.0.lock();
        if state.closed {
            return Err((Refusal::Closed, item));
        }
        if !state.ordered && state.first.is_none() {
            state.first = Some(item);
            return Ok(Accepted {
                consumer: state.feed(),
                backlog: None,
            });
        }
        let rest = state.rest.get_or_insert_with(Rest::batched);
        if room == Room::Reserved && rest.is_bounded() {
            rest.beside -= 1;
        } else if rest.is_full() {
            return Err((Refusal::Full, item));
        }
        let backlog = rest.push(item, priority);
        Ok(Accepted {
            consumer: state.feed(),
            backlog,
        })
    }

    /// Adds an item to a queue that was found full, in place of the one that the overflow policy
    /// gives up, which is returned. Hands the new item back if the policy gives up no other.
    pub fn displace(
        &self,
        item: T,
        priority: i64,
    ) -> Result<(Accepted<C>, Option<T>), (Refusal, T)> {
        let mut state = self.0.lock();
        if state.closed {
            return Err((Refusal::Closed, item));
        }
        let Some(rest) = state.bounded() else {
            return Err((Refusal::Full, item));
        };
        let evicted = if rest.is_full() {
            rest.evict(priority)
        } else {
            None
        };
        if rest.is_full() {
            return Err((Refusal::Full, item));
        }
        let backlog = rest.push(item, priority);
        Ok((
            Accepted {
                consumer: state.feed(),
                backlog,
            },
            evicted,
        ))
    }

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

    /// Takes the consumer if it is parked; otherwise its next `park` will hand it back.
    #[must_use = "the consumer must be run"]
    #[inline]
    pub fn wake(&self) -> Option<C> {
        self.0.lock().wake()
    }

    /// Refuses items from now on, and wakes the consumer and the producers that wait for room.
    #[must_use = "the consumer must be run"]
    #[inline]
    pub fn close(&self) -> Option<C> {
        let mut state = self.0.lock();
        state.closed = true;
        let consumer = state.wake();
        if let Some(line) = state.bounded().and_then(Rest::line).map(mem::take) {
            drop(state);
            line.dismiss();
        }
        consumer
    }

    /// Lets the consumer close the queue only if no item waits and no room is reserved.
    pub fn close_if_unused(&self) -> bool {
        let mut state = self.0.lock();
        let unused = state.len() == 0 && state.bounded().is_none_or(|rest| rest.beside == 0);
        state.closed |= unused;
        unused
    }

    /// Takes every waiting item of a closed queue, in order, whatever the consumer is doing.
    pub fn drain(&self) -> VecDeque<T> {
        let state = &mut *self.0.lock();
        match &mut state.rest {
            Some(rest) => rest.drain(state.first.take()),
            None => VecDeque::from_iter(state.first.take()),
        }
    }

    /// Reserves room for one push with [`Room::Reserved`]. With a `waker`, a full queue puts the
    /// producer in line at `place`, where it stays until this is ready or it calls `give_up`.
    pub fn poll_reserve(
        &self,
        place: &mut Option<Place>,
        waker: Option<&Waker>,
    ) -> Poll<Result<(), Refusal>> {
        let mut waker = waker.cloned();
        let mut state = self.0.lock();
        if state.closed {
            *place = None;
            return Poll::Ready(Err(Refusal::Closed));
        }
        let Some(rest) = state.bounded() else {
            return Poll::Ready(Ok(()));
        };
        if let Some(held) = place {
            if let Some(waiting) = rest.line().and_then(|line| line.at(held)) {
                waker.iter_mut().for_each(|waker| mem::swap(waiting, waker));
                return Poll::Pending;
            }
            *place = None;
        } else if rest.is_full() {
            let Some(waker) = waker else {
                return Poll::Ready(Err(Refusal::Full));
            };
            *place = rest.line().map(|line| line.join(waker));
            return Poll::Pending;
        } else {
            rest.beside += 1;
        }
        Poll::Ready(Ok(()))
    }

    /// Leaves the line at `place`; or, with no place, returns room that was reserved and not used.
    pub fn give_up(&self, place: Option<Place>) {
        let mut state = self.0.lock();
        let closed = state.closed;
        let Some(rest) = state.bounded().filter(|_| !closed) else {
            return;
        };
        let left = place.and_then(|place| rest.line()?.leave(&place));
        let producer = left.is_none().then(|| {
            rest.beside -= 1;
            rest.grant()
        });
        drop(state);
        producer.flatten().into_iter().for_each(Waker::wake);
    }

    /// Gives back buffer memory that was not needed since the last call. True while more may follow.
    pub fn trim(&self) -> bool {
        self.0.lock().rest.as_mut().is_some_and(|rest| rest.trim())
    }

    /// The number of items that the consumer has not been given yet.
    pub fn depth(&self) -> usize {
        self.0.lock().len()
    }

    /// Whether the queue is closed.
    pub fn is_closed(&self) -> bool {
        self.0.lock().closed
    }

    /// Whether the consumer is parked and waiting for an item.
    pub fn is_idle(&self) -> bool {
        self.0.lock().hungry
    }
}

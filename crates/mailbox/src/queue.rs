//! The queue, and the hand-over of its consumer.
//!
//! Invariants, all under the one lock:
//!
//! 1. An accepted item leaves exactly once, by `pop`, `displace` or `drain`.
//! 2. A parked consumer is handed to exactly one caller, who must run it.
//! 3. A consumer is never parked while what it waits for has already happened.
//! 4. Nothing is accepted after `close`.
//! 5. In an unbounded queue the order is: the consumer's batch, `first`, the incoming buffer.
//!    The incoming buffer is empty whenever `first` is.
//! 6. No item, consumer or waker is dropped or woken under the lock.

use std::collections::VecDeque;
use std::mem;
use std::task::{Poll, Waker};

use crate::backlog::{Backlog, Cursor, Next};
use crate::ordered::Ordered;
use crate::rest::{Buffers, Rest};
use crate::{Discipline, Lock, Place, Refusal};

/// A queue of `T` with many producers, which also holds its consumer `C` while that waits.
pub struct Queue<T, C>(Lock<State<T, C>>);

struct State<T, C> {
    /// Most mailboxes rarely hold two messages, and those never allocate.
    first: Option<T>,
    rest: Option<Box<Rest<T>>>,
    consumer: Option<C>,
    until: Until,
    /// A wake came while the consumer was out.
    woken: bool,
    closed: bool,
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

/// The outcome of [`Queue::pop`].
#[derive(Debug)]
#[must_use]
pub enum Pop<T> {
    /// The next item.
    Item(T),
    /// None is known of: park.
    Empty,
    /// None is left and none will come.
    Closed,
}

/// The outcome of a successful [`Queue::park`].
#[derive(Debug, PartialEq, Eq)]
#[must_use]
pub enum Parked {
    /// Nothing more to do.
    Lean,
    /// The buffers have grown: call [`Queue::trim`] at intervals until it returns false.
    Grown,
}

impl<T, C> State<T, C> {
    #[inline(always)]
    fn ordered(&mut self) -> Option<&mut Ordered<T>> {
        match &mut self.rest.as_mut()?.buffers {
            Buffers::Ordered(ordered) => Some(ordered),
            Buffers::Backlog(_) => None,
        }
    }

    fn len(&mut self) -> usize {
        usize::from(self.first.is_some()) + self.rest.as_mut().map_or(0, |rest| rest.len())
    }

    #[inline(always)]
    fn accepted(&mut self, backlog: Option<usize>) -> Accepted<C> {
        let consumer = if self.until == Until::Item {
            self.consumer.take()
        } else {
            None
        };
        Accepted { consumer, backlog }
    }

    fn wake(&mut self) -> Option<C> {
        self.woken = self.consumer.is_none();
        self.consumer.take()
    }
}

impl<T, C> Queue<T, C> {
    /// An empty queue whose consumer is out.
    #[inline]
    pub fn new(discipline: Discipline) -> Self {
        let bounded = discipline.capacity.is_some();
        let ordered = bounded || discipline.prioritized;
        Self(Lock::new(State {
            first: None,
            rest: ordered.then(|| Rest::new(Buffers::Ordered(Ordered::new(discipline)), bounded)),
            consumer: None,
            until: Until::Woken,
            woken: false,
            closed: false,
            ordered,
        }))
    }

    /// Adds an item if there is room, or hands it back. Only a priority queue reads `priority`.
    #[inline(always)]
    pub fn push(&self, item: T, priority: i64, room: Room) -> Result<Accepted<C>, (Refusal, T)> {
        let state = &mut *self.0.lock();
        if state.closed {
            return Err((Refusal::Closed, item));
        }
        if !state.ordered && state.first.is_none() {
            state.first = Some(item);
            return Ok(state.accepted(None));
        }
        let rest = state
            .rest
            .get_or_insert_with(|| Rest::new(Buffers::Backlog(Backlog::new()), false));
        match &mut rest.buffers {
            Buffers::Backlog(backlog) => backlog.incoming.push_back(item),
            Buffers::Ordered(ordered) => {
                match room {
                    Room::Reserved => ordered.reserved -= 1,
                    Room::Free if ordered.is_full() => return Err((Refusal::Full, item)),
                    Room::Free => {}
                }
                ordered.push(item, priority);
            }
        }
        let backlog = rest.warning(usize::from(!state.ordered));
        Ok(state.accepted(backlog))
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
        let Some(ordered) = state.ordered() else {
            return Err((Refusal::Full, item));
        };
        let evicted = if ordered.is_full() {
            ordered.evict(priority)
        } else {
            None
        };
        if ordered.is_full() {
            return Err((Refusal::Full, item));
        }
        ordered.push(item, priority);
        Ok((state.accepted(None), evicted))
    }

    /// Takes the next item. `Empty` may be out of date, which [`park`](Self::park) corrects.
    #[inline(always)]
    pub fn pop(&self, cursor: &mut Cursor<T>) -> Pop<T> {
        match cursor.next {
            Next::Batch => {
                if let Some(item) = cursor.pop_batch() {
                    return Pop::Item(item);
                }
            }
            Next::Nowhere => {
                cursor.next = Next::Shared;
                return Pop::Empty;
            }
            Next::Shared => {}
        }
        let mut guard = self.0.lock();
        let state = &mut *guard;
        if state.first.is_some() {
            cursor.next = if state.closed {
                Next::Shared
            } else {
                Next::Nowhere
            };
            if let Some(rest) = &mut state.rest
                && let Buffers::Backlog(backlog) = &mut rest.buffers
            {
                rest.peak = rest.peak.max(backlog.incoming.len());
                backlog.swap(cursor);
            }
            return state.first.take().map_or(Pop::Empty, Pop::Item);
        }
        if let Some(rest) = &mut state.rest
            && let Buffers::Ordered(ordered) = &mut rest.buffers
            && let Some(item) = ordered.pop()
        {
            rest.peak = rest.peak.max(ordered.len());
            let granted = ordered.grant();
            drop(guard);
            if let Some(producer) = granted {
                producer.wake();
            }
            return Pop::Item(item);
        }
        if state.closed {
            Pop::Closed
        } else {
            Pop::Empty
        }
    }

    /// Leaves the consumer here, or hands it back if what it would wait for has happened.
    #[inline(always)]
    pub fn park(&self, consumer: C, until: Until) -> Result<Parked, C> {
        let state = &mut *self.0.lock();
        if mem::take(&mut state.woken) {
            return Err(consumer);
        }
        if until == Until::Item
            && (state.closed
                || state.first.is_some()
                || (state.ordered && state.ordered().is_some_and(|ordered| ordered.len() > 0)))
        {
            return Err(consumer);
        }
        state.until = until;
        state.consumer = Some(consumer);
        let grown = state.rest.as_mut().is_some_and(|rest| rest.wants_trim());
        Ok(if grown { Parked::Grown } else { Parked::Lean })
    }

    /// Takes the consumer if it is parked; otherwise its next `park` will hand it back.
    #[must_use = "the consumer must be run"]
    #[inline]
    pub fn wake(&self) -> Option<C> {
        self.0.lock().wake()
    }

    /// Refuses items from now on, and wakes the consumer and the producers that wait for room.
    #[must_use = "the consumer must be run"]
    pub fn close(&self) -> Option<C> {
        let mut state = self.0.lock();
        state.closed = true;
        let consumer = state.wake();
        let line = state.ordered().map(Ordered::dismiss_line);
        drop(state);
        if let Some(line) = line {
            line.into_values().for_each(Waker::wake);
        }
        consumer
    }

    /// Lets the consumer close the queue only if no item waits and no room is reserved.
    pub fn close_if_unused(&self) -> bool {
        let mut state = self.0.lock();
        let unused = state.len() == 0 && state.ordered().is_none_or(|it| it.reserved == 0);
        state.closed |= unused;
        unused
    }

    /// Takes every waiting item of a closed queue, in order, whatever the consumer is doing.
    pub fn drain(&self) -> VecDeque<T> {
        let state = &mut *self.0.lock();
        let mut items = VecDeque::new();
        match state.rest.as_mut().map(|rest| &mut rest.buffers) {
            None => items.extend(state.first.take()),
            Some(Buffers::Backlog(backlog)) => {
                items = backlog.take_batch();
                items.extend(state.first.take());
                items.append(&mut mem::take(&mut backlog.incoming));
            }
            Some(Buffers::Ordered(ordered)) => {
                items.extend(std::iter::from_fn(|| ordered.pop()));
                ordered.shrink_to(0);
            }
        }
        items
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
        let Some(ordered) = state.ordered() else {
            return Poll::Ready(Ok(()));
        };
        if let Some(held) = place {
            if let Some(waiting) = ordered.waiting(held) {
                waker.iter_mut().for_each(|waker| mem::swap(waiting, waker));
                return Poll::Pending;
            }
            *place = None;
        } else if ordered.is_full() {
            let Some(waker) = waker else {
                return Poll::Ready(Err(Refusal::Full));
            };
            *place = Some(ordered.join_line(waker));
            return Poll::Pending;
        } else {
            ordered.reserved += 1;
        }
        Poll::Ready(Ok(()))
    }

    /// Leaves the line at `place`; or, with no place, returns room that was reserved and not used.
    pub fn give_up(&self, place: Option<Place>) {
        let mut state = self.0.lock();
        let closed = state.closed;
        let Some(ordered) = state.ordered().filter(|_| !closed) else {
            return;
        };
        let left = place.and_then(|place| ordered.leave_line(&place));
        if left.is_none() {
            ordered.reserved -= 1;
        }
        let granted = ordered.grant();
        drop(state);
        if let Some(producer) = granted {
            producer.wake();
        }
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
        let state = self.0.lock();
        state.consumer.is_some() && state.until == Until::Item
    }
}

//! The producers' side: adding an item, and waiting for room.

use std::mem;
use std::task::{Poll, Waker};

use super::{Queue, State};
use crate::lock::Guard;
use crate::rest::{Kind, Rest};
use crate::{Place, Refusal, prefetch};

/// The room that a push uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Room {
    /// Any that is free.
    Free,
    /// One that the producer reserved.
    Reserved,
    /// Beyond the capacity if need be, for a producer that has done its waiting elsewhere.
    Extra,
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
        if self.state.wants_item {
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
                incoming.push(item());
                // A sender that goes round many queues would otherwise wait for the next item's place
                // at its next lock, which lets no store stay pending.
                let next = incoming.as_ptr_range().end;
                prefetch::<1>(next.wrapping_byte_add(size_of::<T>().min(64)).cast());
            }
            (
                Spot::Bounded,
                Some(Rest {
                    kind: Kind::Ordered(ordered),
                    ..
                }),
            ) if ordered.in_order.len() != ordered.in_order.capacity() => {
                ordered.in_order.push_back(item())
            }
            // SAFETY: `vacancy` saw this room, and has held the lock since.
            #[allow(unsafe_code)]
            _ => unsafe { std::hint::unreachable_unchecked() },
        }
        state.feed()
    }
}

impl<T, C> Queue<T, C> {
    /// The quick way in: room for an item, if adding one calls for nothing else. Otherwise
    /// [`push`](Self::push) knows what to do, unless the refusal is plain already.
    #[inline(always)]
    pub fn vacancy(&self) -> Result<Vacancy<'_, T, C>, Option<Refusal>> {
        let state = self.0.lock();
        if state.closed {
            return Err(Some(Refusal::Closed));
        }
        let place = match &state.rest {
            Some(rest) if state.ordered => match rest.has_bounded_room() {
                true => Spot::Bounded,
                false => return Err(rest.is_plainly_full().then_some(Refusal::Full)),
            },
            _ if state.first.is_none() => Spot::First,
            Some(rest) if rest.has_incoming_room() => Spot::Incoming,
            _ => return Err(None),
        };
        Ok(Vacancy { state, place })
    }

    /// Adds an item if there is room, or hands it back. Only a priority queue reads `priority`.
    pub fn push(&self, item: T, priority: i64, room: Room) -> Result<Accepted<C>, (Refusal, T)> {
        let state = &mut *self
            .0
            .lock_for(|it| !it.rest.as_deref().is_some_and(Rest::has_slot));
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
        } else if room == Room::Free && rest.is_full() {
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
        let mut state = self.0.lock_long();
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
        if evicted.is_none() && rest.is_full() {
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

    /// Reserves room for one push with [`Room::Reserved`]. With a `waker`, a full queue puts the
    /// producer in line at `place`, where it stays until this is ready or it calls `give_up`.
    pub fn poll_reserve(
        &self,
        place: &mut Option<Place>,
        waker: Option<&Waker>,
    ) -> Poll<Result<(), Refusal>> {
        // A producer that is polled again has mostly been called, and needs no waker any more.
        if place.take_if(|place| self.has_called(place)).is_some() {
            return Poll::Ready(Ok(()));
        }
        let mut waker = waker.cloned();
        let mut state = self.0.lock_for(State::is_slow);
        if state.closed {
            *place = None;
            return Poll::Ready(Err(Refusal::Closed));
        }
        let Some(rest) = &mut state.rest else {
            return Poll::Ready(Ok(()));
        };
        if let Some(held) = place {
            if let Some(waiting) = rest.line.at(held) {
                waker.iter_mut().for_each(|waker| mem::swap(waiting, waker));
                return Poll::Pending;
            }
            *place = None;
        } else if rest.is_full() {
            let Some(waker) = waker else {
                return Poll::Ready(Err(Refusal::Full));
            };
            *place = Some(rest.line.join(waker));
            return Poll::Pending;
        } else if rest.is_bounded() {
            rest.beside += 1;
        }
        Poll::Ready(Ok(()))
    }

    fn has_called(&self, place: &Place) -> bool {
        let state = self.0.lock();
        !state.closed
            && state
                .rest
                .as_ref()
                .is_some_and(|rest| rest.line.has_passed(place))
    }

    /// Leaves the line at `place`; or, with no place, returns room that was reserved and not used.
    pub fn give_up(&self, place: Option<Place>) {
        let mut state = self.0.lock_long();
        let closed = state.closed;
        let Some(rest) = state.rest.as_mut().filter(|_| !closed) else {
            return;
        };
        let left = place.and_then(|place| rest.line.leave(&place));
        let producer = (left.is_none() && rest.is_bounded()).then(|| {
            rest.beside -= 1;
            rest.grant()
        });
        drop(state);
        producer.flatten().into_iter().for_each(Waker::wake);
    }
}

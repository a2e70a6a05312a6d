//! A cell whose message type is not known.

use std::any::{Any, TypeId, type_name};
use std::task::{Poll, Waker};

use quillon_mailbox::{Place, Refusal, Room};

use super::{Cell, Node, Sleeper, signal};
use crate::Reason;
use crate::envelope::{Envelope, Ticket};
use crate::remote::Congestion;
use crate::scheduler::Shift;

pub(crate) trait AnyCell: Any + Ticket {
    fn node(&self) -> &Node;
    fn message_type(&self) -> (TypeId, &'static str);
    fn wake(&self);
    /// Like `wake`, but puts the task in the empty `woken`, for the caller to give to `shift`.
    /// False, with nothing done, unless the actor [runs in](Node::runs_in) that.
    fn wake_in(&self, shift: &Shift, woken: &mut Option<Sleeper>) -> bool;
    /// Asks the actor to stop, wherever it is.
    fn close(&self);
    fn close_mailbox(&self);
    fn close_if_unused(&self) -> bool;
    fn is_closed(&self) -> bool;
    fn is_idle(&self) -> bool;
    fn depth(&self) -> usize;
    fn capacity(&self) -> Option<usize>;
    fn trim(&self) -> bool;
    /// What takes the place of a full mailbox if the actor is elsewhere.
    fn congestion(&self) -> Option<Congestion>;
    fn poll_reserve(
        &self,
        place: &mut Option<Place>,
        waker: Option<&Waker>,
    ) -> Poll<Result<(), Refusal>>;
    fn give_up(&self, place: Option<Place>);
    /// Delivers a message, or accounts for it. One of another type is handed back.
    fn post_any(
        &self,
        envelope: Envelope<Box<dyn Any + Send>>,
        room: Room,
    ) -> Option<Envelope<Box<dyn Any + Send>>>;
    /// Makes dead letters of all that the closed mailbox and the stash still hold, oldest first.
    fn sweep(&self);
}

impl<M: Send + 'static> AnyCell for Cell<M> {
    fn node(&self) -> &Node {
        &self.node
    }

    fn message_type(&self) -> (TypeId, &'static str) {
        (TypeId::of::<M>(), type_name::<M>())
    }

    fn wake(&self) {
        self.node.rouse(self.queue.wake());
    }

    fn wake_in(&self, shift: &Shift, woken: &mut Option<Sleeper>) -> bool {
        let runs_there = self.node.runs_in(shift);
        if runs_there {
            std::mem::forget(std::mem::replace(woken, self.queue.wake()));
        }
        runs_there
    }

    fn close(&self) {
        match self.stands_in() {
            Some(relay) => relay.stop(self.node.has(signal::STOP_NOW)),
            None => self.close_mailbox(),
        }
    }

    fn close_mailbox(&self) {
        self.node.rouse(self.queue.close());
    }

    fn close_if_unused(&self) -> bool {
        self.queue.close_if_unused()
    }

    fn is_closed(&self) -> bool {
        self.queue.is_closed()
    }

    fn is_idle(&self) -> bool {
        self.queue.is_idle()
    }

    fn depth(&self) -> usize {
        self.queue.depth()
    }

    fn capacity(&self) -> Option<usize> {
        self.rules.as_ref()?.discipline.capacity
    }

    fn trim(&self) -> bool {
        self.queue.trim()
    }

    fn congestion(&self) -> Option<Congestion> {
        Cell::congestion(self)
    }

    fn poll_reserve(
        &self,
        place: &mut Option<Place>,
        waker: Option<&Waker>,
    ) -> Poll<Result<(), Refusal>> {
        self.queue.poll_reserve(place, waker)
    }

    fn give_up(&self, place: Option<Place>) {
        self.queue.give_up(place);
    }

    fn post_any(
        &self,
        envelope: Envelope<Box<dyn Any + Send>>,
        room: Room,
    ) -> Option<Envelope<Box<dyn Any + Send>>> {
        let Envelope { message, meta } = envelope;
        let message = match message.downcast::<M>() {
            Ok(message) => *message,
            Err(message) => return Some(Envelope { message, meta }),
        };
        if room == Room::Free {
            self.post(Envelope { message, meta });
        } else if let Err((refusal, envelope)) = self.offer(Envelope { message, meta }, room) {
            self.turn_away(refusal, envelope);
        }
        None
    }

    fn sweep(&self) {
        self.discard_stash(true);
        if self.node.has(signal::DRAINED) {
            return;
        }
        for envelope in self.queue.drain() {
            self.lose(envelope, Reason::Stopped);
        }
    }
}

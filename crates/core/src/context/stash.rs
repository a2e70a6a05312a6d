//! Putting messages aside until the actor's state is ready for them.

use std::mem;

use super::Context;
use crate::{Actor, Reason};

impl<A: Actor> Context<A> {
    /// Puts the current message aside, with its sender, until [`unstash_all`](Self::unstash_all).
    /// It becomes a dead letter if the stash is full, or if the actor restarts or stops first.
    pub fn stash(&mut self, message: A::Message) {
        let own = self
            .existing_extras()
            .and_then(|extras| extras.stash_capacity);
        let capacity = own.unwrap_or_else(|| self.system().0.settings.stash_capacity);
        let envelope = self.pass_on(message);
        // In a stash that is nearly full, a stream's item keeps its place and so holds the rest back.
        if let Some(ticket) = envelope.meta.ticket()
            && self.room_for_streams() + self.stash_len() < capacity
        {
            ticket.set_aside();
        }
        let mut stash = self.myself.0.stash().lock();
        if stash.held.len() < capacity {
            return stash.held.push_back(envelope);
        }
        drop(stash);
        self.myself.0.lose(envelope, Reason::StashDiscarded);
    }

    /// Has the stashed messages handled next, in the order they came, before the mailbox.
    pub fn unstash_all(&mut self) {
        let Some(stash) = self.myself.0.existing_stash() else {
            return;
        };
        let mut stash = stash.lock();
        // What is held was taken from the front of what is still released, so it goes back there.
        for envelope in mem::take(&mut stash.held).into_iter().rev() {
            stash.released.push_front(envelope);
        }
        drop(stash);
        self.extras().releasing = true;
    }

    /// The number of messages in the stash.
    pub fn stash_len(&self) -> usize {
        self.myself
            .0
            .existing_stash()
            .map_or(0, |stash| stash.lock().held.len())
    }

    /// Moves a state machine to its `next` state, and offers that what the last one stashed.
    ///
    /// ```
    /// # use quillon_core::*;
    /// enum Door { Closed, Open }
    /// enum Visit { Unlock, Enter }
    ///
    /// impl Actor for Door {
    ///     type Message = Visit;
    ///
    ///     async fn handle(&mut self, visit: Visit, ctx: &mut Context<Self>) -> ActorResult {
    ///         match (&*self, visit) {
    ///             (Door::Closed, Visit::Unlock) => ctx.transition(self, Door::Open),
    ///             (Door::Closed, early) => ctx.stash(early),
    ///             (Door::Open, Visit::Enter) => println!("welcome"),
    ///             (Door::Open, other) => ctx.unhandled(other),
    ///         }
    ///         Ok(())
    ///     }
    /// }
    /// ```
    pub fn transition<S>(&mut self, state: &mut S, next: S) {
        *state = next;
        self.unstash_all();
    }
}

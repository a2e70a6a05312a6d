//! Choosing what the actor does next: a signal, then the stash, then notices and mail in order.

use std::mem;
use std::task::Poll;

use quillon_mailbox::Pop;

use super::extras::Notice;
use super::{Context, Detour};
use crate::Actor;
use crate::cell::signal;
use crate::envelope::{Envelope, Meta};
use crate::life::Verdict;
use crate::scheduler::{Shift, Wait, current};

/// Why there is no message to handle next.
pub(crate) enum Pause {
    /// One waits in the extras.
    Detour,
    End(Verdict),
    /// Look again.
    Again,
}

pub(super) type Next<M> = Poll<Result<M, Pause>>;

impl<A: Actor> Context<A> {
    /// When pending, it has told the runner what the actor waits for; it needs no waker.
    #[inline(always)]
    pub(crate) fn poll_next(&mut self) -> Next<A::Message> {
        current::SHIFT.with(|shift| {
            shift.settle_orphans();
            if self.careful || self.node().has(signal::ATTENTION) {
                return self.poll_carefully(shift);
            }
            if !shift.may_go_on() {
                return shift.wait_for(Wait::Turn);
            }
            match self.myself.0.queue.pop(&mut self.cursor) {
                Pop::Item(envelope) => Poll::Ready(self.begin(envelope, shift)),
                Pop::Empty => shift.wait_for(Wait::Mail),
                Pop::Closed => Poll::Ready(Err(Pause::End(Verdict::Stop))),
            }
        })
    }

    #[inline(never)]
    fn poll_carefully(&mut self, shift: &Shift) -> Next<A::Message> {
        let signals = self.node().signals();
        if signals & signal::KILL != 0 || !shift.may_go_on() {
            return shift.wait_for(Wait::Turn);
        }
        if signals & (signal::STOP_NOW | signal::CANCEL) != 0 {
            return Poll::Ready(Err(Pause::End(Verdict::Stop)));
        }
        if signals & signal::ORDER != 0 {
            return Poll::Ready(Err(self.obey().map_or(Pause::Again, Pause::End)));
        }
        if let Some(clock) = &mut self.extras().clock {
            clock.note_end_of_mail();
        }
        if signals & signal::NOTICE != 0 {
            self.collect_notices();
        }
        let next = self.take_next(shift);
        self.careful = self.extras().needs_care();
        next
    }

    fn collect_notices(&mut self) {
        let cell = self.myself.0.clone();
        cell.node.clear(signal::NOTICE);
        let deaths = mem::take(&mut cell.node.links().ties.lock().deaths);
        let extras = self.extras();
        let due = extras.taken + cell.queue.depth() as u64;
        extras
            .notices
            .extend(deaths.into_iter().map(|actor| (due, Notice::Death(actor))));
        // A closed mailbox must come to an end, however fast a timer repeats.
        if let Some(clock) = extras.clock.as_mut().filter(|_| !cell.queue.is_closed()) {
            clock.take_due(|tick| extras.notices.push_back((due, Notice::Tick(tick))));
        }
    }

    fn take_next(&mut self, shift: &Shift) -> Next<A::Message> {
        let cell = &self.myself.0;
        let extras = self.extras.get_or_insert_default().get_mut();
        if extras.releasing {
            let released = cell.stash().lock().released.pop_front();
            match released {
                Some(envelope) => return Poll::Ready(self.begin_carefully(envelope, shift)),
                None => extras.releasing = false,
            }
        }
        if mem::take(&mut extras.passivating) && self.may_passivate() {
            return Poll::Ready(Err(Pause::End(Verdict::Passivate)));
        }
        let cell = &self.myself.0;
        let extras = self.extras.get_or_insert_default().get_mut();
        // Evicted mail is never taken, so an empty mailbox makes a notice due as well.
        let is_due = |(due, _): &mut (u64, Notice)| *due <= extras.taken || cell.queue.depth() == 0;
        if let Some((_, notice)) = extras.notices.pop_front_if(is_due) {
            shift.count_step();
            let message = match notice {
                Notice::Death(actor) => self.death_message(actor),
                Notice::Tick(tick) => self.tick_message(tick),
            };
            let envelope = message.map(|message| Envelope {
                message,
                meta: Meta::default(),
            });
            return Poll::Ready(
                envelope.and_then(|envelope| self.begin_carefully(envelope, shift)),
            );
        }
        match cell.queue.pop(&mut self.cursor) {
            Pop::Item(envelope) => {
                extras.taken += 1;
                if let Some(clock) = &mut extras.clock {
                    clock.note_mail();
                }
                Poll::Ready(self.begin_carefully(envelope, shift))
            }
            Pop::Empty | Pop::Closed if !extras.notices.is_empty() => {
                Poll::Ready(Err(Pause::Again))
            }
            Pop::Empty => shift.wait_for(Wait::Mail),
            Pop::Closed => Poll::Ready(Err(Pause::End(Verdict::Stop))),
        }
    }

    pub(crate) fn detour(&mut self, detour: Detour<A::Message>) -> Pause {
        self.extras.get_or_insert_default().get_mut().detour = Some(detour);
        Pause::Detour
    }

    /// An entity stays while a stash or a task of its own still has messages for it.
    fn may_passivate(&mut self) -> bool {
        let tasks = self.extras().tasks.as_mut().map_or(0, |tasks| {
            while tasks.try_join_next().is_some() {}
            tasks.len()
        });
        tasks == 0 && self.stash_len() == 0
    }
}

//! Choosing what the actor does next: a signal, then the stash, then notices and mail in order.

use std::mem;
use std::sync::Arc;

use quillon_mailbox::Slow;

use super::extras::Notice;
use super::{Context, Detour};
use crate::Actor;
use crate::cell::signal;
use crate::envelope::{Envelope, Meta};
use crate::life::Verdict;
use crate::scheduler::{Shift, Wait, current};

/// A message of more bytes than this costs more to copy than a call does.
const LARGE: usize = 128;

/// Why there is no message to handle next.
#[derive(Clone, Copy)]
pub(crate) enum Pause {
    /// The runner has been told what for, so this needs no waker.
    Wait,
    /// One waits in the extras.
    Detour,
    End(Verdict),
    /// Look again.
    Again,
}

type Next<M> = Result<M, Pause>;

fn wait(shift: &Shift, wait: Wait) -> Pause {
    shift.wait.set(wait);
    Pause::Wait
}

impl<A: Actor> Context<A> {
    /// Puts the next message in `next`, which is empty. With none, [`why_not`](Self::why_not) says.
    #[inline(always)]
    pub(crate) fn try_next(&mut self, next: &mut Option<A::Message>) {
        if size_of::<A::Message>() > LARGE {
            self.try_next_apart(next);
        } else {
            self.try_next_inline(next);
        }
    }

    /// In a function of its own the compiler knows `next` from the mailbox, and so copies once.
    #[inline(never)]
    fn try_next_apart(&mut self, next: &mut Option<A::Message>) {
        self.try_next_inline(next);
    }

    #[inline(always)]
    fn try_next_inline(&mut self, next: &mut Option<A::Message>) {
        let plain = !self.careful && !self.node().has(signal::ATTENTION);
        if !plain || current::shift(Shift::has_steps) != Some(true) {
            return self.try_next_carefully(next);
        }
        let held = &mut self.meta;
        let take = |Envelope { message, meta }| {
            mem::forget(next.replace(message));
            mem::replace(held, meta)
        };
        match self.myself.0.queue.pop_quickly(&mut self.cursor, take) {
            Ok(Some(earlier)) => {
                drop(earlier);
                if current::shift(|shift| self.begin(shift)) != Some(true) {
                    self.divert_next(next);
                }
            }
            Ok(None) => _ = current::shift(|shift| self.pause = self.out_of_mail(shift)),
            Err(Slow) => self.try_next_carefully(next),
        }
    }

    #[cold]
    fn divert_next(&mut self, next: &mut Option<A::Message>) {
        if let Some(message) = next.take() {
            self.pause = self.divert(message);
        }
    }

    #[inline(always)]
    pub(crate) fn why_not(&self) -> Pause {
        self.pause
    }

    #[inline(always)]
    fn out_of_mail(&mut self, shift: &Shift) -> Pause {
        if self.cursor.has_ended() {
            return Pause::End(Verdict::Stop);
        }
        if self.cursor.take_grown() {
            self.system()
                .trim_later(Arc::downgrade(&self.myself.0) as _);
        }
        // The runner took the last one out when it parked the last actor.
        if let Meta::Ticket(sender) = mem::take(&mut self.meta) {
            mem::forget(shift.last_sender.replace(Some(sender)));
        }
        wait(shift, Wait::Mail)
    }

    pub(crate) fn has_drained(&self) -> bool {
        self.cursor.has_ended()
    }

    #[inline(never)]
    fn try_next_carefully(&mut self, next: &mut Option<A::Message>) {
        current::shift(|shift| match self.next_carefully(shift) {
            Ok(message) => *next = Some(message),
            Err(pause) => self.pause = pause,
        });
    }

    fn next_carefully(&mut self, shift: &Shift) -> Next<A::Message> {
        let signals = self.node().signals();
        if signals & signal::KILL != 0 || !shift.may_go_on() {
            return Err(wait(shift, Wait::Turn));
        }
        if signals & (signal::STOP_NOW | signal::CANCEL) != 0 {
            return Err(Pause::End(Verdict::Stop));
        }
        if signals & signal::ORDER != 0 {
            return Err(self.obey().map_or(Pause::Again, Pause::End));
        }
        if !self.careful && signals & signal::NOTICE == 0 {
            return match self.myself.0.queue.pop(&mut self.cursor) {
                Some(envelope) => self.begin_carefully(envelope, shift),
                None => Err(self.out_of_mail(shift)),
            };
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
                Some(envelope) => return self.begin_carefully(envelope, shift),
                None => extras.releasing = false,
            }
        }
        if mem::take(&mut extras.passivating) && self.may_passivate() {
            return Err(Pause::End(Verdict::Passivate));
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
            return envelope.and_then(|envelope| self.begin_carefully(envelope, shift));
        }
        match cell.queue.pop(&mut self.cursor) {
            Some(envelope) => {
                extras.taken += 1;
                if let Some(clock) = &mut extras.clock {
                    clock.note_mail();
                }
                self.begin_carefully(envelope, shift)
            }
            None if !extras.notices.is_empty() => Err(Pause::Again),
            None => Err(self.out_of_mail(shift)),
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

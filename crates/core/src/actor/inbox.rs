//! Choosing what the actor does next: a signal, then the stash, then notices and mail in order.

use std::mem;
use std::sync::Arc;

use quillon_mailbox::Slow;

use super::passivation::Passivation;
use super::state::{Ending, Pause, State};
use crate::trace::scope;
use crate::tree::{Envelope, Meta, Wait, Worker, current, signal};
use crate::unwind::discard;

/// A message of more bytes than this costs more to copy than a call does.
const LARGE: usize = 128;

fn wait(worker: &Worker, wait: Wait) -> Pause {
    worker.local.wait.set(wait);
    Pause::Wait
}

/// Whether an actor that has run out of steps may have more. Dropping a `Reply` takes its steps away,
/// so that the ask is failed here.
#[cold]
#[inline(never)]
fn extend_turn(worker: &Worker) -> bool {
    worker.local.settle_orphans();
    worker.may_go_on()
}

impl<M: Send + 'static> State<M> {
    /// Puts the next message in `next`, which is empty. With none, `self.pause` says why.
    #[inline(always)]
    pub(super) fn try_next(&mut self, next: &mut Option<M>) {
        if size_of::<M>() > LARGE {
            self.try_next_apart(next);
        } else {
            self.try_next_inline(next);
        }
    }

    /// In a function of its own the compiler knows `next` from the mailbox, and so copies once.
    #[inline(never)]
    fn try_next_apart(&mut self, next: &mut Option<M>) {
        self.try_next_inline(next);
    }

    #[inline(always)]
    fn try_next_inline(&mut self, next: &mut Option<M>) {
        current::with_worker(
            #[inline(always)]
            |worker| {
                let worker = worker.expect("an actor runs on a worker");
                if self.careful
                    || self.base().has(signal::ATTENTION)
                    || !(worker.has_steps() || extend_turn(worker))
                {
                    return mem::forget(mem::replace(next, self.try_next_carefully(worker)));
                }
                let held = &mut self.meta;
                // Field by field, and with `next` lent to no other function, so that all of it stays in
                // registers. A wide copy of what was just stored in parts stalls the processor.
                let take = |Envelope { message, meta }| {
                    let Meta { sender, attached } = meta;
                    mem::forget(next.replace(message));
                    // `finish` has left nothing attached that needs dropping.
                    mem::forget(mem::replace(&mut held.attached, attached));
                    mem::replace(&mut held.sender, sender)
                };
                match self.cell.mailbox.pop_quickly(&mut self.cursor, take) {
                    Ok(Some(earlier_sender)) => {
                        drop(earlier_sender);
                        if !self.begin(worker) {
                            self.skip(next.take());
                        }
                    }
                    Ok(None) => self.pause = self.out_of_mail(worker),
                    Err(Slow) => mem::forget(mem::replace(next, self.try_next_carefully(worker))),
                }
            },
        );
    }

    #[cold]
    fn skip(&mut self, withdrawn: Option<M>) {
        discard(withdrawn);
        self.pause = Pause::Again;
    }

    #[inline(always)]
    fn out_of_mail(&mut self, worker: &Worker) -> Pause {
        if self.cursor.has_ended() {
            return Pause::End(Ending::Stop);
        }
        if self.cursor.take_grown() {
            self.trim_later();
        }
        // The last one was taken out when the last actor was suspended.
        mem::forget(worker.local.last_sender.replace(self.meta.sender.take()));
        wait(worker, Wait::Mail)
    }

    #[cold]
    fn trim_later(&self) {
        self.system().trims.add(Arc::downgrade(&self.cell) as _);
    }

    #[inline(never)]
    fn try_next_carefully(&mut self, worker: &Worker) -> Option<M> {
        let next = self.next_carefully(worker);
        self.pause = next.as_ref().err().copied().unwrap_or(Pause::Again);
        self.begin_carefully(next.ok()?, worker)
    }

    fn next_carefully(&mut self, worker: &Worker) -> Result<Envelope<M>, Pause> {
        worker.local.settle_orphans();
        let signals = self.base().signals();
        if signals & signal::KILL != 0 || !worker.may_go_on() {
            return Err(wait(worker, Wait::Turn));
        }
        if signals & (signal::STOP_NOW | signal::CANCEL) != 0 {
            return Err(Pause::End(Ending::Stop));
        }
        if signals & (signal::PING | signal::WATCHDOG) != 0 {
            self.base().clear(signal::PING | signal::WATCHDOG);
        }
        if signals & signal::SYSTEM_MESSAGE != 0 {
            worker.count_step();
            return Err(self.take_system_message().map_or(Pause::Again, Pause::End));
        }
        if !self.careful && signals & signal::NOTICE == 0 {
            return self
                .cell
                .mailbox
                .pop(&mut self.cursor)
                .ok_or_else(|| self.out_of_mail(worker));
        }
        if let Some(clock) = &mut self.extras().clock {
            clock.note_end_of_mail();
        }
        if signals & signal::NOTICE != 0 {
            self.collect_notices();
        }
        let next = self.take_next(worker);
        self.careful = self.extras().needs_care();
        next
    }

    fn collect_notices(&mut self) {
        let (cell, extras) = (&self.cell, self.extras.get_or_insert_default().get_mut());
        cell.base.clear(signal::NOTICE);
        let deaths = mem::take(&mut cell.base.rare().relations.lock().deaths);
        let due = extras.taken + cell.mailbox.depth() as u64;
        let mark = deaths.first().and_then(|_| cell.mailbox.mark());
        extras
            .deaths
            .extend(deaths.into_iter().map(|dead| (due, mark, dead)));
        // A closed mailbox must come to an end, however fast a timer repeats.
        if let Some(clock) = extras.clock.as_mut().filter(|_| !cell.mailbox.is_closed()) {
            clock.take_due(|tick| extras.ticks.push_back((due, tick)));
        }
    }

    fn take_next(&mut self, worker: &Worker) -> Result<Envelope<M>, Pause> {
        let (cell, extras) = (&self.cell, self.extras.get_or_insert_default().get_mut());
        if extras.releasing {
            let released = cell.stash().lock().released.pop_front();
            match released {
                Some(envelope) => return Ok(envelope),
                None => extras.releasing = false,
            }
        }
        if extras.passivation != Passivation::No && self.is_time_to_passivate() {
            return Err(Pause::End(Ending::Passivate));
        }
        if let Some(message) = self.take_notice() {
            worker.count_step();
            return message.map(|message| Envelope {
                message,
                meta: Meta::default(),
            });
        }
        let extras = self.extras.get_or_insert_default().get_mut();
        match self.cell.mailbox.pop(&mut self.cursor) {
            Some(envelope) => {
                extras.taken += 1;
                extras.clock.iter_mut().for_each(|clock| clock.note_mail());
                Ok(envelope)
            }
            None if extras.has_notices() => Err(Pause::Again),
            None => {
                extras.history.pace.backlog = None;
                Err(self.out_of_mail(worker))
            }
        }
    }

    /// What the death or the tick that is due brings, if one is.
    fn take_notice(&mut self) -> Option<Result<M, Pause>> {
        let (mailbox, extras) = (&self.cell.mailbox, self.extras.as_mut()?.get_mut());
        // Evicted mail is never taken, so an empty mailbox makes a notice due as well.
        let is_due = |due: u64| due <= extras.taken || mailbox.depth() == 0;
        let first_tick = extras.ticks.front().map_or(u64::MAX, |(due, _)| *due);
        let death = extras.deaths.pop_front_if(|(due, mark, _)| {
            *due <= first_tick
                && is_due(*due)
                && !mark.is_some_and(|it| mailbox.holds_older_than(it))
        });
        if let Some((.., dead)) = death {
            return Some(self.death_message(dead));
        }
        let (_, tick) = extras.ticks.pop_front_if(|(due, _)| is_due(*due))?;
        // What a timer makes is no part of the last message's trace.
        scope::enter_local(None);
        Some(self.tick_message(tick))
    }
}

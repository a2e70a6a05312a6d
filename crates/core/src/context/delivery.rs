//! The accounts of the current message: it is begun once, and then handled, passed on or lost.

use std::mem;
use std::sync::Arc;

use super::{Context, Detour, Duty, Pause};
use crate::envelope::{Admission, Envelope, Meta, Tag, Ticket};
use crate::observe::stamp;
use crate::scheduler::{Shift, current};
use crate::unwind::{catch, discard};
use crate::{Actor, ActorError, Reason};

impl<A: Actor> Context<A> {
    #[inline(always)]
    pub(super) fn begin(
        &mut self,
        envelope: Envelope<A::Message>,
        shift: &Shift,
    ) -> Result<A::Message, Pause> {
        let Envelope { message, meta } = envelope;
        shift.count_step();
        self.meta = meta;
        let admission = match &mut self.meta.tag {
            Tag::Stamp(0) => Admission::Plain,
            Tag::Stamp(sent) => {
                *sent = end_wait(*sent, shift);
                Admission::Plain
            }
            Tag::Ticket(ticket) => ticket.admission(),
        };
        if let Admission::Withdrawn = admission {
            discard((message, mem::take(&mut self.meta)));
            return Err(Pause::Again);
        }
        shift.meter.delivered.add(1);
        self.duty = Duty::Handling;
        match admission {
            Admission::Observed => Err(self.detour(Detour::Observed(message))),
            _ => Ok(message),
        }
    }

    /// Like `begin`, but keeps a copy first if the actor was spawned to.
    pub(super) fn begin_carefully(
        &mut self,
        envelope: Envelope<A::Message>,
        shift: &Shift,
    ) -> Result<A::Message, Pause> {
        let extras = self.extras();
        if let Some(copy) = extras.copy {
            discard(mem::replace(
                &mut extras.kept,
                catch(|| copy(&envelope.message)).ok(),
            ));
        }
        self.begin(envelope, shift)
    }

    /// The handler returned `Ok`.
    #[inline(always)]
    pub(crate) fn finish(&mut self) {
        self.duty = Duty::None;
        match mem::take(&mut self.meta).tag {
            Tag::Stamp(0) => {}
            Tag::Stamp(begun) => end_handling(begun),
            Tag::Ticket(ticket) => ticket.handled(),
        }
        if self.careful {
            self.drop_copy();
        }
    }

    #[inline(never)]
    fn drop_copy(&mut self) {
        discard(self.existing_extras().and_then(|extras| extras.kept.take()));
    }

    /// Hands the current message's sender and ticket to `message`, which takes its place.
    pub(crate) fn pass_on<N>(&mut self, message: N) -> Envelope<N> {
        let tag = match &self.meta.tag {
            Tag::Ticket(_) => mem::take(&mut self.meta.tag),
            Tag::Stamp(_) => Tag::default(),
        };
        if self.duty == Duty::Handling {
            self.duty = Duty::PassedOn;
        }
        Envelope {
            message,
            meta: Meta {
                sender: self.meta.sender.clone(),
                tag,
            },
        }
    }

    pub(crate) fn ticket(&self) -> Option<&Arc<dyn Ticket>> {
        self.meta.ticket()
    }

    /// A fresh copy of the current message, if it was kept and is still this actor's to answer for.
    pub(crate) fn copy_for_retry(&mut self) -> Option<A::Message> {
        let handling = self.duty == Duty::Handling;
        let extras = self.existing_extras().filter(|_| handling)?;
        let (copy, kept) = (extras.copy?, extras.kept.as_ref()?);
        catch(|| copy(kept)).ok()
    }

    pub(crate) fn is_handling(&self) -> bool {
        self.duty == Duty::Handling
    }

    /// The handler did not return `Ok`: its message, if it still has one, becomes a dead letter.
    #[cold]
    pub(crate) fn fail_message(&mut self, reason: Reason, error: &ActorError, attempts: u32) {
        let kept = self.existing_extras().and_then(|extras| extras.kept.take());
        let meta = mem::take(&mut self.meta);
        if mem::replace(&mut self.duty, Duty::None) != Duty::Handling {
            return discard(kept);
        }
        let reason = if error.is_cancellation() {
            Reason::Cancelled
        } else {
            reason
        };
        let loss = self.myself.0.loss(reason).error(error).attempts(attempts);
        self.system().lose(kept, meta, loss);
    }
}

/// Records a sampled message's time in the mailbox, and returns the time now.
#[cold]
pub(crate) fn end_wait(sent: u64, shift: &Shift) -> u64 {
    let now = stamp();
    shift.meter.waiting.record(now.saturating_sub(sent));
    now
}

#[cold]
pub(crate) fn end_handling(begun: u64) {
    current::shift(|shift| shift.meter.handling.record(stamp().saturating_sub(begun)));
}

/// However the actor's task ends, nothing that it answers for goes unaccounted.
impl<A: Actor> Drop for Context<A> {
    fn drop(&mut self) {
        if self.duty == Duty::Handling {
            self.fail_message(Reason::Cancelled, &ActorError::cancelled(), 1);
        }
        if self.extras.is_some() {
            self.unwatch_all();
        }
    }
}

//! The accounts of the current message: it is begun once, and then handled, passed on or lost.

use std::mem;

use super::{Context, Detour, Duty, Pause};
use crate::cell::Order;
use crate::envelope::{Admission, Envelope, Meta, Ticket};
use crate::scheduler::Shift;
use crate::unwind::{catch, discard};
use crate::{Actor, ActorError, Reason};

impl<A: Actor> Context<A> {
    /// Takes on the message whose meta is in place. False if the message cannot go straight to the handler, and must
    /// be given to [`divert`](Self::divert).
    #[inline(always)]
    pub(super) fn begin(&mut self, shift: &Shift) -> bool {
        shift.count_step();
        self.admission = match &self.meta {
            Meta::Ask(None) => Admission::Signed,
            Meta::Ask(Some(_)) => Admission::Plain,
            Meta::Ticket(ticket) => ticket.admit(),
        };
        if self.admission != Admission::Withdrawn {
            shift.meter.delivered.add(1);
            self.duty = Duty::Handling;
        }
        matches!(self.admission, Admission::Signed | Admission::Plain)
    }

    #[cold]
    pub(super) fn divert(&mut self, message: A::Message) -> Pause {
        if self.admission == Admission::Observed {
            return self.detour(Detour::Observed(message));
        }
        discard(message);
        self.let_go();
        Pause::Again
    }

    /// Like `begin`, but keeps a copy first if the actor was spawned to.
    pub(super) fn begin_carefully(
        &mut self,
        envelope: Envelope<A::Message>,
        shift: &Shift,
    ) -> Result<A::Message, Pause> {
        let Envelope { message, meta } = envelope;
        if let Some(extras) = self.existing_extras()
            && let Some(copy) = extras.copy
        {
            extras.kept = catch(|| copy(&message)).ok();
        }
        self.meta = meta;
        if self.begin(shift) {
            Ok(message)
        } else {
            Err(self.divert(message))
        }
    }

    /// The handler returned `Ok`. A mere sender stays in `meta`, where it may be of use again.
    #[inline(always)]
    pub(crate) fn finish(&mut self) {
        self.duty = Duty::None;
        if (self.admission != Admission::Signed || self.careful)
            && let Meta::Ticket(ticket) = self.let_go()
        {
            ticket.handled();
        }
    }

    /// Counts the current message as handled now, for a handler that has more to do afterwards.
    /// If it then fails or is cut short, the message is not retried and makes no dead letter.
    /// From here on the context has no current message, as in a hook.
    pub fn acknowledge(&mut self) {
        self.finish();
    }

    /// Drops the copy of the message, and returns its meta.
    #[inline]
    fn let_go(&mut self) -> Meta {
        if let Some(extras) = self.existing_extras() {
            discard(extras.kept.take());
        }
        self.admission = Admission::Signed;
        mem::take(&mut self.meta)
    }

    /// Hands the current message's sender and ticket to `message`, which takes its place.
    pub(crate) fn pass_on<N>(&mut self, message: N) -> Envelope<N> {
        if self.duty == Duty::None {
            return Envelope {
                message,
                meta: Meta::default(),
            };
        }
        self.duty = Duty::PassedOn;
        let sender = match mem::replace(&mut self.admission, Admission::Signed) {
            Admission::Signed => self.meta.clone(),
            _ => self.meta.sender().map(|sender| sender.0 as _).into(),
        };
        Envelope {
            message,
            meta: mem::replace(&mut self.meta, sender),
        }
    }

    /// Of the current message; none in a hook.
    pub(super) fn meta(&self) -> Option<&Meta> {
        (self.duty != Duty::None).then_some(&self.meta)
    }

    pub(crate) fn ticket(&self) -> Option<&dyn Ticket> {
        self.meta()?.ticket()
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
        self.lose_message(None, reason, error, attempts, false);
    }

    /// Fails the current message, and its ask, without failing the actor: no retry, no supervision.
    /// The letter holds `message`, or else the [kept](crate::SpawnOptions::keep_failed) copy.
    /// `in_doubt` says that it may have taken effect.
    #[cold]
    pub fn reject(&mut self, message: Option<A::Message>, error: &ActorError, in_doubt: bool) {
        self.lose_message(message, Reason::HandlerFailed, error, 1, in_doubt);
    }

    /// Fails the actor without failing its message: supervision decides on `error` when the
    /// handler has returned, before the next message.
    #[cold]
    pub fn fail(&self, error: ActorError) {
        self.myself.erase().order(Order::Fail(error, None));
    }

    fn lose_message(
        &mut self,
        message: Option<A::Message>,
        reason: Reason,
        error: &ActorError,
        attempts: u32,
        in_doubt: bool,
    ) {
        let mut kept = self.existing_extras().and_then(|extras| extras.kept.take());
        if message.is_some() {
            discard(mem::replace(&mut kept, message));
        }
        let meta = self.let_go();
        if mem::replace(&mut self.duty, Duty::None) != Duty::Handling {
            return discard(kept);
        }
        let reason = if error.is_cancellation() {
            Reason::Cancelled
        } else {
            reason
        };
        let mut loss = self.myself.0.loss(reason).error(error).attempts(attempts);
        loss.in_doubt = in_doubt;
        self.system().lose(kept, meta, loss);
    }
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

//! A cell, and the way of a message into it.

use std::any::type_name;
use std::collections::VecDeque;
use std::mem::{self, ManuallyDrop};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use futures::task::ArcWake;
use parking_lot::Mutex;
use quillon_mailbox::{Accepted, Discipline, Queue, Refusal, Room, prefetch};

use super::{Base, CellRef, Envelope, Forwarder, Mail, Meta, Source, Suspended, current, signal};
use crate::message::{Attached, Loss, Reason, Stopwatch};
use crate::options::PriorityFn;
use crate::stats::{count_towards_sample, sample_is_due};
use crate::trace::{self, Trace};
use crate::unwind::{catch, discard};

/// In this order so that it ends in what messages do not touch.
#[repr(C)]
pub(crate) struct Cell<M> {
    pub(crate) mailbox: Queue<Envelope<M>, Suspended>,
    /// None for a local actor with the default mailbox.
    kind: Option<Box<Kind<M>>>,
    pub(crate) base: Base,
}

pub(crate) enum Kind<M> {
    /// The actor is here, with a bounded or priority mailbox.
    Local(Rules<M>),
    /// The actor is elsewhere. The mailbox stays empty, and only says whether the cell is closed.
    Forwarding(Arc<dyn Forwarder>),
}

pub(crate) struct Rules<M> {
    pub(crate) discipline: Discipline,
    pub(crate) priority: Option<PriorityFn<M>>,
    pub(crate) dead_letter_drops: bool,
    /// Shared by all actors of this class and policy; none for `Reject`.
    pub(crate) shed: Option<Arc<AtomicU64>>,
}

/// What a send does about a mailbox that has no room.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum WhenFull {
    /// Applies its overflow policy.
    Overflow,
    /// Hands the message back.
    Refuse,
    /// Uses the room that the sender has reserved.
    UseReserved,
    /// Exceeds the capacity, for a sender that has done its waiting elsewhere.
    Exceed,
}

/// A message that was handed back.
pub(crate) type Refused<M> = (Refusal, Envelope<M>);

/// Messages that an actor has put aside. They are in the cell so that shutdown can reach them under
/// a handler that is stuck.
pub(crate) struct Stash<M> {
    pub(crate) held: VecDeque<Envelope<M>>,
    /// Unstashed, and next in line before the mailbox.
    pub(crate) released: VecDeque<Envelope<M>>,
}

impl<M: Send + 'static> Cell<M> {
    #[inline]
    pub(crate) fn new(base: Base, kind: Option<Box<Kind<M>>>) -> Self {
        let mailbox = Queue::new(match kind.as_deref() {
            Some(Kind::Local(rules)) => rules.discipline,
            _ => Discipline::default(),
        });
        Self {
            mailbox,
            kind,
            base,
        }
    }

    #[inline(always)]
    pub(crate) fn forwarder(&self) -> Option<&dyn Forwarder> {
        match self.kind.as_deref()? {
            Kind::Forwarding(forwarder) => Some(&**forwarder),
            Kind::Local(_) => None,
        }
    }

    pub(super) fn rules(&self) -> Option<&Rules<M>> {
        match self.kind.as_deref()? {
            Kind::Local(rules) => Some(rules),
            Kind::Forwarding(_) => None,
        }
    }

    /// Starts to fetch the mailbox, and the counts of the `Arc` before it. If another core has used
    /// them last, an ask would otherwise wait for each cache line in turn.
    #[inline(always)]
    pub(crate) fn prefetch(self: &Arc<Self>) {
        let counts = Arc::as_ptr(self).cast::<usize>().wrapping_sub(2);
        prefetch::<3>(counts.cast());
    }

    /// The trace of a message that is being sent here now.
    #[inline(always)]
    pub(crate) fn trace_of_send(&self) -> Option<Trace> {
        trace::of_send(&|span| self.base.system().settings.read_trace_id(span))
    }

    /// Sends a message from whoever is running. If there is plainly room, the envelope is built right
    /// in the mailbox, which is all that most messages need. Otherwise `otherwise` gets it, to give
    /// to [`send`](Self::send), and is told whether the mailbox was found full.
    #[inline(always)]
    pub(crate) fn send_new<R: Default>(
        &self,
        message: M,
        attached: Attached,
        otherwise: impl FnOnce(Envelope<M>, bool) -> R,
    ) -> R {
        #[inline(never)]
        fn slowly<M, R>(
            message: M,
            attached: Attached,
            is_full: bool,
            otherwise: impl FnOnce(Envelope<M>, bool) -> R,
        ) -> R {
            let meta = Meta {
                sender: current::actor(CellRef::clone),
                attached,
            };
            otherwise(Envelope { message, meta }, is_full)
        }

        // Nothing below unwinds; saying so spares the message a place on the stack.
        let (message, attached) = (ManuallyDrop::new(message), ManuallyDrop::new(attached));
        let is_plain = self.forwarder().is_none() && !sample_is_due();
        let mut vacancy = match is_plain.then(|| self.mailbox.vacancy()) {
            Some(Ok(vacancy)) => vacancy,
            refused => {
                let is_full = matches!(refused, Some(Err(Some(Refusal::Full))));
                drop(refused);
                let message = ManuallyDrop::into_inner(message);
                return slowly(
                    message,
                    ManuallyDrop::into_inner(attached),
                    is_full,
                    otherwise,
                );
            }
        };
        let sender = ManuallyDrop::new(current::actor(|actor| {
            let last = vacancy.consumer().map(|it| &mut it.last_sender);
            last.and_then(|last| last.take_if(|last| Arc::ptr_eq(last, actor)))
                .unwrap_or_else(|| actor.clone())
        }));
        let suspended = vacancy.fill(|| Envelope {
            message: ManuallyDrop::into_inner(message),
            meta: Meta {
                sender: ManuallyDrop::into_inner(sender),
                attached: ManuallyDrop::into_inner(attached),
            },
        });
        count_towards_sample(false);
        self.base.resume(suspended);
        R::default()
    }

    /// The one way in. The message goes into the mailbox, to the forwarder or to the actor's successor,
    /// or is accounted for by the overflow policy. It comes back if the actor has stopped for good, or
    /// if `when_full` says so.
    #[inline(never)]
    pub(crate) fn send(
        &self,
        mut envelope: Envelope<M>,
        when_full: WhenFull,
    ) -> Result<(), Refused<M>> {
        let refused = match self.forwarder() {
            Some(forwarder) => self.forward(forwarder, envelope, when_full),
            None if self.base.has(signal::TERMINATED) => Err((Refusal::Closed, envelope)),
            None => {
                let is_timed = sample_is_due();
                if is_timed {
                    envelope.meta.attached.boxed().stopwatch =
                        Some(Stopwatch::Sent(Instant::now()));
                }
                count_towards_sample(is_timed);
                self.enqueue(envelope, when_full)
            }
        };
        let Err((Refusal::Closed, envelope)) = refused else {
            return refused;
        };
        let successor = self.base.siblings.successor_of(&self.base);
        match successor.as_ref().and_then(|it| it.downcast::<M>()) {
            Some(next) if when_full == WhenFull::UseReserved => {
                next.send(envelope, WhenFull::Exceed)
            }
            Some(next) => next.send(envelope, when_full),
            None => Err((Refusal::Closed, envelope)),
        }
    }

    /// Sends into the room that the caller has reserved. The message comes back if the actor has
    /// stopped since.
    #[inline]
    pub(crate) fn use_room(&self, envelope: Envelope<M>) -> Result<(), Envelope<M>> {
        let sent = self.send(envelope, WhenFull::UseReserved);
        sent.map_err(|(_, envelope)| envelope)
    }

    /// Like [`send`](Self::send), for a message that has no sender to go back to.
    #[inline]
    pub(crate) fn deliver(&self, envelope: Envelope<M>, when_full: WhenFull) {
        if self.has_ended_for_good()
            && self
                .base
                .system()
                .exit
                .only_count(&envelope.meta, Reason::Stopped)
        {
            return discard(envelope.message);
        }
        match self.send(envelope, when_full) {
            Ok(()) => {}
            Err((Refusal::Closed, envelope)) => self.lose(envelope, Reason::Stopped),
            Err((Refusal::Full, envelope)) => self.lose(envelope, Reason::MailboxFull),
        }
    }

    /// Whether the actor has terminated, and no other cell takes its mail.
    #[inline(always)]
    fn has_ended_for_good(&self) -> bool {
        self.base.has(signal::TERMINATED)
            && self.forwarder().is_none()
            && self.base.siblings.on_demand.get().is_none()
    }

    fn forward(
        &self,
        forwarder: &dyn Forwarder,
        envelope: Envelope<M>,
        when_full: WhenFull,
    ) -> Result<(), Refused<M>> {
        if self.mailbox.is_closed() {
            return Err((Refusal::Closed, envelope));
        }
        if when_full == WhenFull::Refuse && forwarder.congestion().is_some() {
            return Err((Refusal::Full, envelope));
        }
        forwarder.send(Mail::of(envelope).waited(when_full != WhenFull::Overflow));
        Ok(())
    }

    #[inline(always)]
    fn enqueue(&self, envelope: Envelope<M>, when_full: WhenFull) -> Result<(), Refused<M>> {
        let rules = self.rules();
        let room = match when_full {
            WhenFull::UseReserved => Room::Reserved,
            WhenFull::Exceed => Room::Extra,
            // The ceiling of an actor that is down must not cost a start that succeeds its own mail.
            _ if self.base.has(signal::DOWN) && self.is_unbounded_and_sent(&envelope) => {
                Room::Extra
            }
            _ => Room::Free,
        };
        match (room == Room::Free || rules.is_none()).then(|| self.mailbox.vacancy()) {
            Some(Ok(vacancy)) => {
                self.base.resume(vacancy.fill(|| envelope));
                return Ok(());
            }
            Some(Err(Some(refusal)))
                if refusal == Refusal::Closed || when_full == WhenFull::Refuse =>
            {
                return Err((refusal, envelope));
            }
            _ => {}
        }
        let priority = rules.and_then(|rules| rules.priority.as_ref());
        let priority =
            match priority.map_or(Ok(0), |priority| catch(|| priority(&envelope.message))) {
                Ok(priority) => priority,
                Err(error) => {
                    if room == Room::Reserved {
                        self.mailbox.give_up(None);
                    }
                    let loss = Loss::new(self.base.path(), Reason::HandlerFailed).error(&error);
                    self.base.system().lose(envelope, loss);
                    return Ok(());
                }
            };
        // A notice of a dead letter that pushed a message out would make the next dead letter.
        let is_echo = envelope
            .meta
            .attached
            .headers()
            .is_some_and(|it| it.echo.is_some());
        let sheds = |rules: &&Rules<M>| rules.shed.is_some();
        match rules
            .filter(sheds)
            .filter(|_| when_full == WhenFull::Overflow && !is_echo)
        {
            Some(rules) => match self.mailbox.displace(envelope, priority) {
                Ok((accepted, evicted)) => {
                    self.follow_up(accepted);
                    evicted.into_iter().for_each(|it| self.shed(rules, it));
                }
                Err((Refusal::Full, envelope)) => self.shed(rules, envelope),
                Err(closed) => return Err(closed),
            },
            None => match self.mailbox.push(envelope, priority, room) {
                Ok(accepted) => self.follow_up(accepted),
                Err((Refusal::Full, envelope)) if when_full == WhenFull::Overflow => {
                    self.lose(envelope, Reason::MailboxFull);
                }
                Err(refused) => return Err(refused),
            },
        }
        Ok(())
    }

    /// Whether the actor has no capacity, and is the envelope's sender.
    fn is_unbounded_and_sent(&self, envelope: &Envelope<M>) -> bool {
        let sender = envelope.meta.sender.as_ref();
        sender.is_some_and(|it| std::ptr::addr_eq(Arc::as_ptr(it), self))
            && self
                .rules()
                .is_none_or(|it| it.discipline.capacity.is_none())
    }

    fn follow_up(&self, accepted: Accepted<Suspended>) {
        self.base.resume(accepted.consumer);
        if let Some(depth) = accepted.backlog {
            tracing::warn!(
                actor = %self.base.path(), message_type = type_name::<M>(), depth,
                "an unbounded mailbox is growing: bound it, or slow its senders with `send`"
            );
        }
    }

    fn shed(&self, rules: &Rules<M>, envelope: Envelope<M>) {
        rules
            .shed
            .as_ref()
            .inspect(|count| _ = count.fetch_add(1, Relaxed));
        // A replayed letter goes back where it came from, whatever the mailbox's setting.
        let is_replay = envelope
            .meta
            .attached
            .headers()
            .is_some_and(|it| it.replay.is_some());
        if rules.dead_letter_drops || is_replay {
            return self.lose(envelope, Reason::Shed);
        }
        envelope
            .meta
            .attached
            .lost(&Loss::new(self.base.path(), Reason::Shed));
        discard(envelope.message);
    }

    /// If the actor is down after a failure, the letter gets that error.
    pub(crate) fn lose(&self, envelope: Envelope<M>, reason: Reason) {
        let cause = self.base.cause();
        let mut loss = Loss::new(self.base.path(), reason);
        loss.error = cause.as_ref();
        self.base.system().lose(envelope, loss);
    }

    pub(crate) fn stash(&self) -> &Mutex<Stash<M>> {
        let new = || {
            let (held, released) = Default::default();
            Box::new(Mutex::new(Stash::<M> { held, released })) as _
        };
        let stash = self.base.rare().stash.get_or_init(new);
        stash.downcast_ref().expect("a cell has one message type")
    }

    #[inline]
    pub(crate) fn existing_stash(&self) -> Option<&Mutex<Stash<M>>> {
        self.base.existing_rare()?.stash.get()?.downcast_ref()
    }

    #[inline]
    pub(crate) fn discard_stash(&self, released_too: bool) {
        let Some(stash) = self.existing_stash() else {
            return;
        };
        let mut stash = stash.lock();
        let mut envelopes = mem::take(&mut stash.held);
        if released_too {
            envelopes.append(&mut mem::take(&mut stash.released));
        }
        drop(stash);
        for envelope in envelopes {
            match released_too {
                true => self.leave_over(envelope, Source::Stash, Reason::StashDiscarded),
                false => self.lose(envelope, Reason::StashDiscarded),
            }
        }
    }

    /// Has a message follow the actor if that is moving, and otherwise loses it.
    pub(super) fn leave_over(&self, envelope: Envelope<M>, source: Source, reason: Reason) {
        let left = match self.base.leftovers() {
            Some(leftovers) => leftovers.keep(&self.base, source, envelope),
            None => Some(envelope),
        };
        left.into_iter().for_each(|it| self.lose(it, reason));
    }
}

impl<M: Send + 'static> ArcWake for Cell<M> {
    fn wake_by_ref(cell: &Arc<Self>) {
        cell.base.resume(cell.mailbox.wake());
    }

    fn wake(self: Arc<Self>) {
        Self::wake_by_ref(&self);
        current::worker(|worker| {
            worker
                .local
                .spare_waker
                .replace(Some(futures::task::waker(self)))
        });
    }
}

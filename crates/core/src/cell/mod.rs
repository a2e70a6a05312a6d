//! The shared half of an actor: what its refs point to. The other half is its task.

mod any;
mod family;
mod node;
mod stash;

use std::any::type_name;
use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use futures::task::ArcWake;
use quillon_mailbox::{Accepted, Discipline, Overflow, Queue, Refusal, Room};

use crate::dead_letter::Loss;
use crate::envelope::{Admission, Envelope, Meta, Ticket};
use crate::observe::is_tracing;
use crate::options::PriorityFn;
use crate::refs::AnyRef;
use crate::remote::{Congestion, Mail, Relay};
use crate::scheduler::Task;
use crate::scheduler::current::{self, Running};
use crate::unwind::catch;
use crate::{ActorError, Reason, sample};
pub(crate) use any::AnyCell;
pub(crate) use family::{Family, Refused, walk, walk_with};
pub(crate) use node::{Node, Order, signal};

/// In this order so that it ends in what messages do not touch.
#[repr(C)]
pub(crate) struct Cell<M> {
    pub(crate) queue: Queue<Envelope<M>, Sleeper>,
    rules: Option<Box<Rules<M>>>,
    pub(crate) node: Node,
}

/// An actor's task while it waits in its mailbox.
pub(crate) struct Sleeper {
    pub(crate) task: Task,
    /// The next message often comes from the same actor, and can then reuse this reference.
    pub(crate) last_sender: Option<Arc<dyn Ticket>>,
}

type Vacancy<'a, M> = quillon_mailbox::Vacancy<'a, Envelope<M>, Sleeper>;

/// What senders need to know about a bounded or priority mailbox.
pub(crate) struct Rules<M> {
    pub(crate) discipline: Discipline,
    pub(crate) priority: Option<PriorityFn<M>>,
    pub(crate) dead_letter_drops: bool,
    /// Shared by all actors of this class and policy; none for `Reject`.
    pub(crate) shed: Option<Arc<AtomicU64>>,
    /// Takes every message, if the cell only stands for an actor elsewhere.
    pub(crate) relay: Option<Arc<dyn Relay>>,
}

impl<M> Rules<M> {
    pub(crate) fn relaying(relay: Arc<dyn Relay>) -> Box<Self> {
        Box::new(Self {
            // A priority queue offers no quick way in, so every message meets the relay.
            discipline: Discipline {
                prioritized: true,
                ..Discipline::default()
            },
            priority: None,
            dead_letter_drops: false,
            shed: None,
            relay: Some(relay),
        })
    }
}

impl<M: Send + 'static> Cell<M> {
    #[inline]
    pub(crate) fn new(node: Node, rules: Option<Box<Rules<M>>>) -> Self {
        let discipline = rules
            .as_ref()
            .map(|rules| rules.discipline)
            .unwrap_or_default();
        Self {
            node,
            queue: Queue::new(discipline),
            rules,
        }
    }

    /// Room for a message that is neither traced nor timed, if it can go straight in.
    #[inline(always)]
    pub(crate) fn vacancy(&self) -> Result<Vacancy<'_, M>, Option<Refusal>> {
        if is_tracing() || !sample::skip() {
            Err(None)
        } else {
            self.queue.vacancy()
        }
    }

    /// Delivers a message from whoever is running.
    #[inline(always)]
    pub(crate) fn fill_signed(&self, mut vacancy: Vacancy<'_, M>, message: M) {
        // Nothing here unwinds; saying so spares the message a place on the stack.
        let message = ManuallyDrop::new(message);
        let sender = ManuallyDrop::new(current::actor(|actor| {
            let last = vacancy.consumer().and_then(|it| {
                it.last_sender
                    .take_if(|last| std::ptr::addr_eq(Arc::as_ptr(last), actor.address()))
            });
            last.unwrap_or_else(|| actor.sign())
        }));
        self.node.rouse(vacancy.fill(|| Envelope {
            message: ManuallyDrop::into_inner(message),
            meta: ManuallyDrop::into_inner(sender).into(),
        }));
    }

    /// For a message that found no [`vacancy`](Self::vacancy).
    #[inline(never)]
    pub(crate) fn post_new(&self, message: M, refusal: Option<Refusal>) {
        match refusal {
            Some(Refusal::Closed) if !self.node.parent.starts_on_demand() => {
                self.node
                    .system()
                    .lose(Some(message), Meta::signed(), self.loss(Reason::Stopped));
            }
            _ => self.post_slowly(Envelope::new(message)),
        }
    }

    /// Delivers the message, or accounts for it some other way.
    #[inline(always)]
    pub(crate) fn post(&self, envelope: Envelope<M>) {
        match sample::skip().then(|| self.queue.vacancy().ok()).flatten() {
            Some(vacancy) => self.node.rouse(vacancy.fill(|| envelope)),
            None => self.post_slowly(envelope),
        }
    }

    #[inline(never)]
    fn post_slowly(&self, envelope: Envelope<M>) {
        if let Err((refusal, envelope)) = self.offer(envelope, Room::Free) {
            self.turn_away(refusal, envelope);
        }
    }

    /// Delivers the message if there is room, and otherwise hands it back.
    #[inline]
    pub(crate) fn offer(
        &self,
        mut envelope: Envelope<M>,
        room: Room,
    ) -> Result<(), (Refusal, Envelope<M>)> {
        if let Some(relay) = self.relay() {
            return self.pass_to(relay, envelope, room);
        }
        if !sample::skip() {
            envelope.meta = self.node.system().0.stopwatches.time(envelope.meta);
        }
        match self.priority(&envelope.message) {
            Ok(priority) => self.follow_up(self.queue.push(envelope, priority, room)?),
            Err(error) => self.misprioritized(envelope, room, &error),
        }
        Ok(())
    }

    /// Like [`offer`](Self::offer), for a sender that would rather wait, or have it back, than have
    /// it lost on another node.
    #[inline]
    pub(crate) fn offer_gently(&self, envelope: Envelope<M>) -> Result<(), (Refusal, Envelope<M>)> {
        let room = match self.relay() {
            None => Room::Free,
            Some(_) if self.congestion().is_some() => return Err((Refusal::Full, envelope)),
            Some(_) => Room::Reserved,
        };
        self.offer(envelope, room)
    }

    pub(crate) fn congestion(&self) -> Option<Congestion> {
        self.relay()
            .filter(|_| !self.queue.is_closed())?
            .congestion()
    }

    /// The relay, if the actor itself is elsewhere.
    pub(crate) fn stands_in(&self) -> Option<&dyn Relay> {
        self.relay().filter(|relay| !relay.is_proxy())
    }

    #[inline(always)]
    pub(crate) fn relay(&self) -> Option<&dyn Relay> {
        self.rules.as_ref()?.relay.as_deref()
    }

    #[cold]
    fn pass_to(
        &self,
        relay: &dyn Relay,
        envelope: Envelope<M>,
        room: Room,
    ) -> Result<(), (Refusal, Envelope<M>)> {
        if self.queue.is_closed() {
            return Err((Refusal::Closed, envelope));
        }
        relay.send(Mail::new(envelope).waited(room != Room::Free));
        Ok(())
    }

    #[inline(always)]
    fn priority(&self, message: &M) -> Result<i64, ActorError> {
        match self
            .rules
            .as_ref()
            .and_then(|rules| rules.priority.as_ref())
        {
            None => Ok(0),
            Some(priority) => catch(|| priority(message)),
        }
    }

    #[cold]
    fn misprioritized(&self, envelope: Envelope<M>, room: Room, error: &ActorError) {
        if room == Room::Reserved {
            self.queue.give_up(None);
        }
        self.lose_with(envelope, self.loss(Reason::HandlerFailed).error(error));
    }

    #[inline(always)]
    fn follow_up(&self, accepted: Accepted<Sleeper>) {
        self.node.rouse(accepted.consumer);
        if let Some(depth) = accepted.backlog {
            self.node.warn_of_backlog(depth, type_name::<M>());
        }
    }

    /// Accounts for a message that [`offer`](Self::offer) handed back.
    #[inline(never)]
    pub(crate) fn turn_away(&self, refusal: Refusal, envelope: Envelope<M>) {
        if refusal == Refusal::Closed {
            return match self.node.successor().and_then(|next| next.downcast::<M>()) {
                Some(next) => next.0.post(envelope),
                None => self.lose(envelope, Reason::Stopped),
            };
        }
        let sheds = |rules: &&Rules<M>| rules.discipline.overflow != Overflow::Reject;
        // An echo that pushed a message out would make the next dead letter.
        let Some(rules) = self
            .rules
            .as_deref()
            .filter(sheds)
            .filter(|_| !envelope.meta.is_echo())
        else {
            return self.lose(envelope, Reason::MailboxFull);
        };
        let priority = match self.priority(&envelope.message) {
            Ok(priority) => priority,
            Err(error) => return self.misprioritized(envelope, Room::Free, &error),
        };
        let shed = match self.queue.displace(envelope, priority) {
            Ok((accepted, evicted)) => {
                self.follow_up(accepted);
                evicted
            }
            Err((Refusal::Full, envelope)) => Some(envelope),
            Err((Refusal::Closed, envelope)) => return self.turn_away(Refusal::Closed, envelope),
        };
        if let Some(shed) = shed {
            self.shed(rules, shed);
        }
    }

    fn shed(&self, rules: &Rules<M>, envelope: Envelope<M>) {
        if let Some(count) = &rules.shed {
            count.fetch_add(1, Relaxed);
        }
        // A replayed letter goes back where it came from, whatever the mailbox's setting.
        if rules.dead_letter_drops || envelope.meta.replayed().is_some() {
            return self.lose(envelope, Reason::Shed);
        }
        if let Some(ticket) = envelope.meta.ticket() {
            ticket.lost(&self.loss(Reason::Shed));
        }
        crate::unwind::discard(envelope);
    }

    #[inline]
    pub(crate) fn loss(&self, reason: Reason) -> Loss<'_> {
        Loss::new(self.node.path(), reason)
    }

    pub(crate) fn lose(&self, envelope: Envelope<M>, reason: Reason) {
        self.lose_with(envelope, self.loss(reason));
    }

    pub(crate) fn lose_with(&self, envelope: Envelope<M>, loss: Loss<'_>) {
        self.node
            .system()
            .lose(Some(envelope.message), envelope.meta, loss);
    }
}

impl<M: Send + 'static> ArcWake for Cell<M> {
    fn wake_by_ref(cell: &Arc<Self>) {
        AnyCell::wake(&**cell);
    }
}

impl<M: Send + 'static> Running for Arc<Cell<M>> {
    fn node(&self) -> &Node {
        &self.node
    }

    fn share(&self) -> AnyRef {
        AnyRef(self.clone())
    }

    fn sign(&self) -> Arc<dyn Ticket> {
        self.clone()
    }

    fn address(&self) -> *const () {
        Arc::as_ptr(self).cast()
    }
}

/// As a ticket, a cell says only who sent the message.
impl<M: Send + 'static> Ticket for Cell<M> {
    fn sender(self: Arc<Self>) -> Option<AnyRef> {
        Some(AnyRef(self))
    }

    fn sender_node(&self) -> Option<&Node> {
        Some(&self.node)
    }

    fn admission(&self) -> Admission {
        Admission::Signed
    }
}

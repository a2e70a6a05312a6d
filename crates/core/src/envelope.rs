//! What travels with a message.

use std::sync::Arc;

use crate::ActorPath;
use crate::ask::{AskTicket, HeldAsk};
use crate::cell::Node;
use crate::dead_letter::{Loss, Replayed};
use crate::observe::{self, Trace};
use crate::refs::AnyRef;
use crate::scheduler::current;

pub(crate) struct Envelope<M> {
    pub(crate) message: M,
    pub(crate) meta: Meta,
}

const _: () = assert!(size_of::<Envelope<()>>() == 2 * size_of::<usize>());

impl<M> Envelope<M> {
    /// A message sent now, by whoever is running.
    #[inline]
    pub(crate) fn new(message: M) -> Self {
        Self {
            message,
            meta: Meta::here(None),
        }
    }
}

/// All that is known about a message, as a chain of tickets. Most have none, or only their sender,
/// whose cell is a ticket itself.
#[derive(Clone)]
pub(crate) enum Meta {
    Ticket(Arc<dyn Ticket>),
    /// An ask's ticket needs no `Arc`. `None` is the empty chain, which lives here to save a word.
    Ask(Option<AskTicket>),
}

impl Default for Meta {
    #[inline(always)]
    fn default() -> Self {
        Self::Ask(None)
    }
}

impl From<Option<Arc<dyn Ticket>>> for Meta {
    #[inline(always)]
    fn from(ticket: Option<Arc<dyn Ticket>>) -> Self {
        ticket.map_or_else(Self::default, Self::Ticket)
    }
}

impl Meta {
    /// Signed by whoever is running, and within their trace.
    pub(crate) fn here(ticket: Option<Arc<dyn Ticket>>) -> Self {
        observe::traced(match ticket {
            Some(ticket) => Self::ticketed(current::actor(|actor| actor.share()), ticket),
            None => Self::signed(),
        })
    }

    #[inline(always)]
    pub(crate) fn signed() -> Self {
        current::actor(|actor| actor.sign()).into()
    }

    pub(crate) fn ticketed(sender: Option<AnyRef>, inner: Arc<dyn Ticket>) -> Self {
        Self::Ticket(match sender {
            Some(sender) => Arc::new(Signed { sender, inner }),
            None => inner,
        })
    }

    #[inline(always)]
    pub(crate) fn ticket(&self) -> Option<&dyn Ticket> {
        match self {
            Self::Ticket(ticket) => Some(&**ticket),
            Self::Ask(ask) => ask.as_ref().map(|ask| ask as _),
        }
    }

    /// The chain, for another ticket to wrap.
    pub(crate) fn into_ticket(self) -> Option<Arc<dyn Ticket>> {
        match self {
            Self::Ticket(ticket) => Some(ticket),
            Self::Ask(ask) => ask.map(|ask| Arc::new(ask) as _),
        }
    }

    /// Whether somebody wants to hear what becomes of the message.
    #[inline]
    pub(crate) fn is_followed(&self) -> bool {
        self.ticket()
            .is_some_and(|ticket| ticket.admission() != Admission::Signed)
    }

    pub(crate) fn sender(&self) -> Option<AnyRef> {
        match self {
            Self::Ticket(ticket) => ticket.clone().sender(),
            Self::Ask(ask) => ask.as_ref()?.asker().cloned(),
        }
    }

    /// The sender's path, be it here, on another node, or recorded in a letter.
    pub(crate) fn sender_path(&self) -> Option<&ActorPath> {
        let ticket = self.ticket()?;
        let here = ticket.sender_node().map(Node::path);
        here.or_else(|| ticket.remote_sender())
            .or_else(|| ticket.replayed()?.sender.as_ref())
    }

    pub(crate) fn replayed(&self) -> Option<&Replayed> {
        self.ticket()?.replayed()
    }

    pub(crate) fn is_echo(&self) -> bool {
        self.ticket().is_some_and(|ticket| ticket.is_echo())
    }
}

/// How a message is to be given to its handler.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Admission {
    /// It carries its sender and nothing else.
    Signed,
    /// Its ticket wants to hear how it ends.
    Plain,
    /// That too, and within a span, or the quiet that surrounds an echo.
    Observed,
    /// Not at all: its timer was cancelled.
    Withdrawn,
}

/// Somebody's interest in one message: its sender, an ask, a replay, a timer, a trace.
///
/// A ticket that wraps another names it in `inner`, and passes on all that it does not answer.
pub(crate) trait Ticket: Send + Sync + 'static {
    fn inner(&self) -> Option<&Arc<dyn Ticket>> {
        None
    }

    fn sender(self: Arc<Self>) -> Option<AnyRef> {
        self.inner()?.clone().sender()
    }

    fn sender_node(&self) -> Option<&Node> {
        self.inner()?.sender_node()
    }

    fn remote_sender(&self) -> Option<&ActorPath> {
        self.inner()?.remote_sender()
    }

    fn admission(&self) -> Admission {
        match self.inner().map(|inner| inner.admission()) {
            None | Some(Admission::Signed) => Admission::Plain,
            Some(admission) => admission,
        }
    }

    /// The message is being given to a handler.
    fn admit(&self) -> Admission {
        self.inner().inspect(|inner| _ = inner.admit());
        self.admission()
    }

    /// The handler has finished with the message.
    fn handled(&self) {
        self.inner().inspect(|inner| inner.handled());
    }

    /// For an ask, a guard that keeps it open although its `Reply` is dropped, until it can be
    /// told the real cause.
    fn hold_ask(&self) -> Option<HeldAsk> {
        self.inner()?.hold_ask()
    }

    /// The message will not be handled.
    fn lost(&self, loss: &Loss<'_>) {
        self.inner().inspect(|inner| inner.lost(loss));
    }

    /// The message is going into a stash that has room to spare.
    fn set_aside(&self) {
        self.inner().inspect(|inner| inner.set_aside());
    }

    /// Whether the message carries a stopwatch.
    fn is_timed(&self) -> bool {
        self.inner().is_some_and(|inner| inner.is_timed())
    }

    fn replayed(&self) -> Option<&Replayed> {
        self.inner()?.replayed()
    }

    fn trace(&self) -> Option<&Trace> {
        self.inner()?.trace()
    }

    /// Whether the message only tells a subscriber of a dead letter.
    fn is_echo(&self) -> bool {
        self.inner().is_some_and(|inner| inner.is_echo())
    }
}

struct Signed {
    sender: AnyRef,
    inner: Arc<dyn Ticket>,
}

impl Ticket for Signed {
    fn inner(&self) -> Option<&Arc<dyn Ticket>> {
        Some(&self.inner)
    }

    fn sender(self: Arc<Self>) -> Option<AnyRef> {
        Some(self.sender.clone())
    }

    fn sender_node(&self) -> Option<&Node> {
        Some(self.sender.node())
    }
}

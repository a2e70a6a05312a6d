//! What travels with a message.

use std::sync::Arc;

use crate::dead_letter::{Loss, Replayed};
use crate::observe::{self, Observation};
use crate::refs::AnyRef;
use crate::scheduler::current;

pub(crate) struct Envelope<M> {
    pub(crate) message: M,
    pub(crate) meta: Meta,
}

const _: () = assert!(size_of::<Envelope<()>>() <= 32);

impl<M> Envelope<M> {
    /// A message sent now, by whoever is running.
    #[inline(always)]
    pub(crate) fn new(message: M) -> Self {
        Self {
            message,
            meta: Meta::here(None),
        }
    }

    pub(crate) fn map<N>(self, convert: impl FnOnce(M) -> N) -> Envelope<N> {
        Envelope {
            message: convert(self.message),
            meta: self.meta,
        }
    }
}

#[derive(Clone, Default)]
pub(crate) struct Meta {
    pub(crate) sender: Option<AnyRef>,
    pub(crate) tag: Tag,
}

/// The rare things about a message, packed into two words.
#[derive(Clone)]
pub(crate) enum Tag {
    /// When a sampled message was sent; zero for all the others.
    Stamp(u64),
    Ticket(Arc<dyn Ticket>),
}

impl Default for Tag {
    #[inline(always)]
    fn default() -> Self {
        Self::Stamp(0)
    }
}

impl Meta {
    #[inline(always)]
    pub(crate) fn here(ticket: Option<Arc<dyn Ticket>>) -> Self {
        Self {
            sender: current::actor(|actor| actor.share()),
            tag: observe::tag(ticket),
        }
    }

    pub(crate) fn ticketed(sender: Option<AnyRef>, ticket: Arc<dyn Ticket>) -> Self {
        Self {
            sender,
            tag: Tag::Ticket(ticket),
        }
    }

    #[inline(always)]
    pub(crate) fn ticket(&self) -> Option<&Arc<dyn Ticket>> {
        match &self.tag {
            Tag::Ticket(ticket) => Some(ticket),
            Tag::Stamp(_) => None,
        }
    }

    pub(crate) fn replayed(&self) -> Option<&Replayed> {
        self.ticket()?.replayed()
    }

    pub(crate) fn is_echo(&self) -> bool {
        self.ticket().is_some_and(|ticket| ticket.is_echo())
    }
}

/// How a message is to be given to its handler.
pub(crate) enum Admission {
    Plain,
    /// Within a span, a stopwatch, or the quiet that surrounds an echo.
    Observed,
    /// Not at all: its timer was cancelled.
    Withdrawn,
}

/// Somebody's interest in what becomes of one message: an ask, a replay, a timer, a trace.
///
/// A ticket that wraps another names it in `inner`, and passes on all that it does not answer.
pub(crate) trait Ticket: Send + Sync + 'static {
    fn inner(&self) -> Option<&Arc<dyn Ticket>> {
        None
    }

    fn admission(&self) -> Admission {
        self.inner()
            .map_or(Admission::Plain, |inner| inner.admission())
    }

    /// The handler has finished with the message.
    fn handled(&self) {
        if let Some(inner) = self.inner() {
            inner.handled();
        }
    }

    /// For an ask, a guard that keeps it open although its `Reply` is dropped, until it can be
    /// told the real cause.
    fn hold_ask(self: Arc<Self>) -> Option<Box<dyn Send>> {
        self.inner()?.clone().hold_ask()
    }

    /// The message will not be handled.
    fn lost(&self, loss: &Loss<'_>) {
        if let Some(inner) = self.inner() {
            inner.lost(loss);
        }
    }

    fn replayed(&self) -> Option<&Replayed> {
        self.inner()?.replayed()
    }

    fn observation(&self) -> Option<&Observation> {
        self.inner()?.observation()
    }

    /// Whether the message only tells a subscriber of a dead letter.
    fn is_echo(&self) -> bool {
        self.inner().is_some_and(|inner| inner.is_echo())
    }
}

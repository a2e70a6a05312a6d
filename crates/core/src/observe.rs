//! Tracing, which costs a message one load while there is no subscriber.
//!
//! With a subscriber installed, each actor runs inside one `actor` span. A message that was sent
//! from within any other span is handled in a `handle` span of its own, which *follows from* the
//! sender's rather than nesting in it, so that a chain of sends never deepens.

use std::sync::{Arc, LazyLock};

use scoped_tls_hkt::scoped_thread_local;
use tracing::Span;
use tracing::level_filters::LevelFilter;

use crate::ActorSystem;
use crate::cell::Node;
use crate::envelope::{Admission, Meta, Ticket};
use crate::scheduler::current;

scoped_thread_local!(pub(crate) static TRACE_ID: Option<Arc<str>>);

#[inline(always)]
pub(crate) fn is_tracing() -> bool {
    LevelFilter::current() != LevelFilter::OFF
}

/// Adds the sender's trace, if there is one, to a message that is being sent now.
#[inline(always)]
pub(crate) fn traced(meta: Meta) -> Meta {
    if is_tracing() { with_trace(meta) } else { meta }
}

#[inline(never)]
fn with_trace(inner: Meta) -> Meta {
    match Trace::here() {
        Some(trace) => Meta::Ticket(Arc::new(Traced {
            inner: inner.into_ticket(),
            trace,
        })),
        None => inner,
    }
}

struct Traced {
    inner: Option<Arc<dyn Ticket>>,
    trace: Trace,
}

impl Ticket for Traced {
    fn inner(&self) -> Option<&Arc<dyn Ticket>> {
        self.inner.as_ref()
    }

    fn admission(&self) -> Admission {
        match self.inner().map(|inner| inner.admission()) {
            Some(Admission::Withdrawn) => Admission::Withdrawn,
            _ => Admission::Observed,
        }
    }

    fn trace(&self) -> Option<&Trace> {
        Some(&self.trace)
    }
}

pub(crate) struct Trace {
    sender: Span,
    inherited: Option<Arc<str>>,
}

impl Trace {
    fn here() -> Option<Self> {
        let sender = Span::current();
        let inherited = TRACE_ID
            .is_set()
            .then(|| TRACE_ID.with(Clone::clone))
            .flatten();
        let only_the_actors = || current::actor(|it| it.node().span().id() == sender.id());
        let worth_linking = !sender.is_none() && only_the_actors() != Some(true);
        (worth_linking || inherited.is_some()).then_some(Self { sender, inherited })
    }

    /// The id of the trace that the sender is handling, or else the one that the application reads
    /// from its span, or else one made from that span's own id.
    pub(crate) fn id(&self, system: &ActorSystem) -> Arc<str> {
        static PROCESS: LazyLock<u64> = LazyLock::new(|| fastrand::u64(..));
        let read = || system.0.settings.read_trace_id(&self.sender).map(Arc::from);
        self.inherited.clone().or_else(read).unwrap_or_else(|| {
            let span = self.sender.id().map_or(0, |id| id.into_u64());
            format!("{:016x}{span:016x}", *PROCESS).into()
        })
    }

    pub(crate) fn handler_span(&self, node: &Node, message: &str, trace_id: &str) -> Span {
        let span = tracing::error_span!(
            parent: None, "handle", actor = %node.path(), message_type = message, trace_id
        );
        span.follows_from(&self.sender);
        span
    }
}

/// The trace of a message that failed, for what follows when the message itself is gone.
pub(crate) struct Aftermath(Option<Arc<str>>);

impl Aftermath {
    pub(crate) fn of(ticket: Option<&dyn Ticket>, system: &ActorSystem) -> Self {
        Self(ticket.and_then(|ticket| Some(ticket.trace()?.id(system))))
    }

    /// What `work` logs or sends has the trace's id.
    pub(crate) fn resume<R>(self, work: impl FnOnce() -> R) -> R {
        let Some(trace_id) = self.0.as_deref() else {
            return work();
        };
        tracing::error_span!("failure", trace_id).in_scope(|| TRACE_ID.set(&self.0, work))
    }
}

/// At the highest level, so that it is on whenever any log line is.
pub(crate) fn actor_span(node: &Node) -> Span {
    tracing::error_span!(parent: None, "actor", path = %node.path())
}

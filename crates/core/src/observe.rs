//! Tracing and latency sampling, both of which leave an ordinary message alone.
//!
//! With a subscriber installed, each actor runs inside one `actor` span. A message that was sent
//! from within any other span is handled in a `handle` span of its own, which *follows from* the
//! sender's rather than nesting in it, so that a chain of sends never deepens.

use std::cell::Cell;
use std::sync::{Arc, LazyLock};
use std::time::Instant;

use scoped_tls_hkt::scoped_thread_local;
use tracing::Span;
use tracing::level_filters::LevelFilter;

use crate::ActorSystem;
use crate::cell::Node;
use crate::envelope::{Admission, Tag, Ticket};
use crate::scheduler::current;

/// One message in this many is timed. A prime, so that it keeps no step with a workload's cycle.
const SAMPLE_EVERY: u8 = 251;

thread_local!(static UNTIL_SAMPLE: Cell<u8> = const { Cell::new(0) });
scoped_thread_local!(pub(crate) static TRACE_ID: Option<Arc<str>>);

/// Nanoseconds on a clock that never reads zero.
pub(crate) fn stamp() -> u64 {
    static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);
    EPOCH.elapsed().as_nanos() as u64 + 1
}

#[inline(always)]
pub(crate) fn is_tracing() -> bool {
    LevelFilter::current() != LevelFilter::OFF
}

/// The tag of a message that is being sent now.
#[inline(always)]
pub(crate) fn tag(ticket: Option<Arc<dyn Ticket>>) -> Tag {
    let left = UNTIL_SAMPLE.get();
    UNTIL_SAMPLE.set(left.wrapping_sub(1));
    if left == 0 || is_tracing() {
        return observed_tag(ticket, left == 0);
    }
    ticket.map_or(Tag::Stamp(0), Tag::Ticket)
}

#[cold]
fn observed_tag(inner: Option<Arc<dyn Ticket>>, sampled: bool) -> Tag {
    let sent = sampled.then(|| {
        UNTIL_SAMPLE.set(SAMPLE_EVERY - 1);
        stamp()
    });
    match (inner, sent, is_tracing().then(Trace::here).flatten()) {
        (None, sent, None) => Tag::Stamp(sent.unwrap_or(0)),
        (Some(inner), None, None) => Tag::Ticket(inner),
        (inner, sent, trace) => Tag::Ticket(Arc::new(Observation { inner, sent, trace })),
    }
}

pub(crate) struct Observation {
    inner: Option<Arc<dyn Ticket>>,
    pub(crate) sent: Option<u64>,
    pub(crate) trace: Option<Trace>,
}

impl Ticket for Observation {
    fn inner(&self) -> Option<&Arc<dyn Ticket>> {
        self.inner.as_ref()
    }

    fn admission(&self) -> Admission {
        Admission::Observed
    }

    fn observation(&self) -> Option<&Observation> {
        Some(self)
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
        let read = || system.0.options.read_trace_id(&self.sender).map(Arc::from);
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

/// At the highest level, so that it is on whenever any log line is.
pub(crate) fn actor_span(node: &Node) -> Span {
    tracing::error_span!(parent: None, "actor", path = %node.path())
}

//! An actor's place in the tree, and the signals that reach it past its mailbox.

use std::any::Any;
use std::collections::VecDeque;
use std::sync::atomic::{AtomicU32, Ordering::*};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use compact_str::CompactString;
use hashbrown::HashSet;
use once_cell::race::OnceBox;
use parking_lot::Mutex;
use quillon_event_stream::Listener;
use tokio::sync::Notify;
use tracing::Span;

use super::{Family, Sleeper};
use crate::envelope::Ticket;
use crate::refs::AnyRef;
use crate::remote::Tenure;
use crate::scheduler::{Shift, Task, Turn};
use crate::{ActorError, ActorPath, ActorSystem, Directive, Supervision};

/// The bits of an actor's status word.
pub(crate) mod signal {
    /// Stop after the current message.
    pub(crate) const STOP_NOW: u32 = 1;
    /// Stop, and drop the current handler at its next `await`.
    pub(crate) const CANCEL: u32 = 1 << 1;
    /// Drop the whole task, hooks and all.
    pub(crate) const KILL: u32 = 1 << 2;
    /// A timer is due, or a watched actor has stopped.
    pub(crate) const NOTICE: u32 = 1 << 3;
    /// An [`Order`](super::Order) waits.
    pub(crate) const ORDER: u32 = 1 << 4;
    /// The actor looks at all of the above between messages.
    pub(crate) const ATTENTION: u32 = STOP_NOW | CANCEL | KILL | NOTICE | ORDER;

    /// The `stopped` hook is under way, which `CANCEL` spares.
    pub(crate) const WINDING_DOWN: u32 = 1 << 5;
    /// Somebody has to be told of the end.
    pub(crate) const WATCHED: u32 = 1 << 6;
    pub(crate) const TERMINATED: u32 = 1 << 7;
    /// Supervision stopped it.
    pub(crate) const FAILED: u32 = 1 << 8;
    /// An entity that passivated: its mail belongs to the next one of its name.
    pub(crate) const RETIRED: u32 = 1 << 9;
    /// Runs on the blocking pool.
    pub(crate) const BLOCKING: u32 = 1 << 10;
    /// Its mailbox is closed and has given its last message.
    pub(crate) const DRAINED: u32 = 1 << 12;
    /// An entity whose shard is being handed over: its mail belongs wherever that goes.
    pub(crate) const MOVING: u32 = 1 << 13;
    /// Stops its children one by one.
    pub(crate) const ORDERED_STOP: u32 = 1 << 11;
}

/// What another actor's failure, or a task's, means for this one.
pub(crate) enum Order {
    /// An all-for-one sibling is restarting, after this delay.
    Restart(Duration),
    /// Fail with this error. A child that escalated it has already looked up the directive.
    Fail(ActorError, Option<Directive>),
}

#[repr(C)]
pub(crate) struct Node {
    pub(crate) parent: Arc<Family>,
    signals: AtomicU32,
    pub(crate) restarts: AtomicU32,
    links: OnceBox<Links>,
    pub(crate) name: CompactString,
    pub(crate) class: fn() -> &'static str,
    /// The order of spawning within the system.
    pub(crate) serial: u64,
}

/// All that most actors never need, kept out of their way.
#[derive(Default)]
pub(crate) struct Links {
    path: OnceLock<ActorPath>,
    span: OnceLock<Span>,
    pub(crate) children: OnceLock<Arc<Family>>,
    pub(super) stash: OnceLock<Box<dyn Any + Send + Sync>>,
    /// For an entity in a cluster.
    pub(crate) tenure: OnceLock<Arc<Tenure>>,
    pub(crate) ended: Notify,
    pub(crate) ties: Mutex<Ties>,
}

/// What ties an actor to others. All of it is let go when the actor stops.
#[derive(Default)]
pub(crate) struct Ties {
    pub(crate) watchers: HashSet<AnyRef>,
    pub(crate) deaths: Vec<AnyRef>,
    /// Failures, oldest first, and then at most one restart.
    pub(crate) orders: VecDeque<Order>,
    pub(crate) subscriptions: Vec<Listener>,
    pub(crate) supervision: Option<Box<Supervision>>,
}

impl Node {
    #[inline]
    pub(crate) fn new(
        parent: Arc<Family>,
        name: CompactString,
        class: fn() -> &'static str,
        serial: u64,
        flags: u32,
    ) -> Self {
        let (signals, restarts) = (AtomicU32::new(flags), AtomicU32::new(0));
        Self {
            parent,
            name,
            class,
            serial,
            signals,
            restarts,
            links: OnceBox::new(),
        }
    }

    #[inline(always)]
    pub(crate) fn system(&self) -> &ActorSystem {
        &self.parent.system
    }

    #[inline(always)]
    pub(crate) fn signals(&self) -> u32 {
        self.signals.load(Acquire)
    }

    #[inline(always)]
    pub(crate) fn has(&self, signals: u32) -> bool {
        self.signals() & signals != 0
    }

    /// Returns the word as it was.
    #[inline]
    pub(crate) fn raise(&self, signals: u32) -> u32 {
        self.signals.fetch_or(signals, AcqRel)
    }

    pub(crate) fn clear(&self, signals: u32) {
        self.signals.fetch_and(!signals, AcqRel);
    }

    #[inline]
    pub(crate) fn links(&self) -> &Links {
        self.links.get_or_init(Box::default)
    }

    #[inline(always)]
    pub(crate) fn existing_links(&self) -> Option<&Links> {
        self.links.get()
    }

    /// Changes the ties of an actor that has not terminated; otherwise returns `None`.
    pub(crate) fn tie<R>(&self, change: impl FnOnce(&mut Ties) -> R) -> Option<R> {
        let mut ties = self.links().ties.lock();
        // One word holds both bits, so either we see the end or the end sees us and takes the lock.
        (self.raise(signal::WATCHED) & signal::TERMINATED == 0).then(|| change(&mut ties))
    }

    #[inline]
    pub(crate) fn path(&self) -> &ActorPath {
        self.links()
            .path
            .get_or_init(|| self.parent.path.child(&self.name))
    }

    pub(crate) fn span(&self) -> &Span {
        self.links()
            .span
            .get_or_init(|| crate::observe::actor_span(self))
    }

    #[inline]
    pub(crate) fn children(&self) -> Option<&Arc<Family>> {
        self.existing_links()?.children.get()
    }

    #[inline(always)]
    pub(crate) fn rouse(&self, sleeper: Option<Sleeper>) {
        if let Some(Sleeper { task, last_sender }) = sleeper {
            self.resume(task, last_sender);
        }
    }

    /// `_unused` is only dropped: here, to keep that code out of every sender.
    #[inline(never)]
    fn resume(&self, task: Task, _unused: Option<Arc<dyn Ticket>>) {
        self.hand_over(task, Turn::Last);
    }

    /// Gives a new actor's task its first turn.
    #[inline(never)]
    pub(crate) fn schedule(&self, task: Task) {
        self.hand_over(task, Turn::Child);
    }

    #[inline(always)]
    fn hand_over(&self, task: Task, turn: Turn) {
        let scheduler = &self.system().0.scheduler;
        if self.has(signal::BLOCKING) {
            scheduler.schedule_blocking(task);
        } else {
            scheduler.schedule(task, turn);
        }
    }

    /// Whether the actor's task may be [given](Shift::schedule) to this shift.
    #[inline(always)]
    pub(crate) fn runs_in(&self, shift: &Shift) -> bool {
        !self.has(signal::BLOCKING) && shift.is_runner_of(&self.system().0.scheduler)
    }

    /// The entity that takes over from this one, if this one passivated.
    pub(crate) fn successor(&self) -> Option<AnyRef> {
        self.parent
            .starts_on_demand()
            .then(|| self.parent.succeed(self))
            .flatten()
    }

    /// Marks the actor as stopped for good, and tells those who wait for that.
    #[inline]
    pub(crate) fn terminate(&self, share: impl Fn() -> AnyRef) {
        if self.raise(signal::TERMINATED) & signal::WATCHED != 0 {
            let links = self.links();
            let ties = std::mem::take(&mut *links.ties.lock());
            let watchers = ties.watchers.clone();
            crate::unwind::discard(ties);
            links.ended.notify_waiters();
            watchers
                .iter()
                .for_each(|watcher| watcher.report_death(share()));
        }
    }

    #[cold]
    pub(super) fn warn_of_backlog(&self, depth: usize, message_type: &str) {
        tracing::warn!(
            actor = %self.path(), message_type, depth,
            "an unbounded mailbox is growing: bound it, or slow its senders with `send`"
        );
    }
}

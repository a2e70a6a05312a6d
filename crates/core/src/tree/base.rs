//! The part of a cell that does not depend on its message type: its place in the tree, and the
//! signals that reach it past its mailbox.

use std::any::Any;
use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::*};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use compact_str::CompactString;
use hashbrown::HashSet;
use once_cell::race::OnceBox;
use parking_lot::Mutex;
use quillon_event_stream::Listener;
use quillon_executor::Executor;
use tokio::sync::Notify;

use super::{CellRef, Children, Leftovers, Suspended, System, Task, Worker, current};
use crate::error::ActorError;
use crate::options::{Directive, Supervision};
use crate::path::ActorPath;
use crate::trace::Trace;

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
    /// A [`SystemMessage`](super::SystemMessage) waits.
    pub(crate) const SYSTEM_MESSAGE: u32 = 1 << 4;
    /// The actor clears it between messages, so one that keeps it is stuck.
    pub(crate) const PING: u32 = 1 << 24;
    /// The same for the [`Watchdog`](crate::spi::Watchdog), so that shutdown does not take its mark for its own.
    pub(crate) const WATCHDOG: u32 = 1 << 26;
    /// The actor looks at all of the above between messages.
    pub(crate) const ATTENTION: u32 =
        STOP_NOW | CANCEL | KILL | NOTICE | SYSTEM_MESSAGE | PING | WATCHDOG;

    /// The `stopped` hook is under way, which `CANCEL` spares.
    pub(crate) const WINDING_DOWN: u32 = 1 << 5;
    /// Somebody has to be told of the end.
    pub(crate) const WATCHED: u32 = 1 << 6;
    pub(crate) const TERMINATED: u32 = 1 << 7;
    /// Supervision stopped it.
    pub(crate) const FAILED: u32 = 1 << 8;
    /// Its mailbox is closed and has given its last message.
    pub(crate) const DRAINED: u32 = 1 << 9;
    /// It stopped for being idle: its mail belongs to the next actor of its name.
    pub(crate) const RETIRED: u32 = 1 << 10;
    /// It is stopping to go on elsewhere: its mail belongs wherever that is.
    pub(crate) const MOVING: u32 = 1 << 11;
    /// It runs on the blocking pool.
    pub(crate) const BLOCKING: u32 = 1 << 12;
    /// It stops its children strictly one by one, or all at once.
    pub(crate) const ORDERED_STOP: u32 = 1 << 13;
    pub(crate) const UNORDERED_STOP: u32 = 1 << 14;
    /// It has a timer that holds a message.
    pub(crate) const HOLDS_MESSAGE: u32 = 1 << 15;
    /// It has failed, and waits for its restart.
    pub(crate) const BACKING_OFF: u32 = 1 << 16;
    /// It is down after a failure, and so has a [cause](super::Base::cause).
    pub(crate) const DOWN: u32 = 1 << 17;
    /// Its state cannot be built again, so it stops where it would restart.
    pub(crate) const ONCE: u32 = 1 << 25;
    /// It waits for a write that its lease's epoch fences.
    pub(crate) const FENCED_WRITE: u32 = 1 << 28;
    /// Its lease is in doubt, so it does not go on after such a write, and its tasks end.
    pub(crate) const SUSPENDED: u32 = 1 << 29;
}

/// What another actor's failure, or a task's, means for this one.
pub(crate) enum SystemMessage {
    /// An all-for-one sibling is restarting, after this delay.
    Restart(Duration),
    /// Fail with this error, within this trace. A child that escalated has looked up the directive.
    Fail(ActorError, Option<Directive>, Option<Trace>),
}

/// In this order so that it ends in what messages do not touch.
#[repr(C)]
pub(crate) struct Base {
    /// Its parent's children, of which it is one.
    pub(crate) siblings: Arc<Children>,
    signals: AtomicU32,
    /// Its task's next turn begins by entering a scope, so the last actor's need not be left for it.
    /// Only the task uses this, which has no spare byte of its own.
    pub(crate) enters_a_scope: AtomicBool,
    rare: OnceBox<Rare>,
    pub(crate) name: CompactString,
    pub(crate) class: fn() -> &'static str,
    /// The order of spawning within the system.
    pub(crate) serial: u64,
}

/// All that most actors never need, which is allocated at its first use.
#[derive(Default)]
pub(crate) struct Rare {
    path: OnceLock<ActorPath>,
    pub(super) children: OnceLock<Arc<Children>>,
    pub(super) stash: OnceLock<Box<dyn Any + Send + Sync>>,
    /// For whatever started the actor on demand.
    pub(crate) extension: OnceLock<Arc<dyn Any + Send + Sync>>,
    pub(super) ended: Notify,
    pub(crate) restarts: AtomicU32,
    /// Why it is not running: the failure that ended its last instance, until another has started.
    pub(crate) cause: Mutex<Option<ActorError>>,
    /// Each of its tasks holds a clone, and so does each message that they made, until it is handled.
    pub(super) work: OnceLock<Arc<()>>,
    pub(crate) relations: Mutex<Relations>,
}

/// What connects an actor with others. All of it is dropped when the actor terminates.
#[derive(Default)]
pub(crate) struct Relations {
    pub(crate) watchers: HashSet<CellRef>,
    /// Watched actors that have terminated.
    pub(crate) deaths: Vec<CellRef>,
    /// Failures, oldest first, and then at most one restart.
    pub(crate) system_messages: VecDeque<SystemMessage>,
    pub(crate) subscriptions: Vec<Listener>,
    pub(crate) supervision: Option<Box<Supervision>>,
}

impl Base {
    #[inline]
    pub(crate) fn new(
        siblings: Arc<Children>,
        name: CompactString,
        class: fn() -> &'static str,
        serial: u64,
        signals: u32,
    ) -> Self {
        Self {
            siblings,
            name,
            class,
            serial,
            signals: AtomicU32::new(signals),
            enters_a_scope: AtomicBool::new(false),
            rare: OnceBox::new(),
        }
    }

    #[inline(always)]
    pub(crate) fn system(&self) -> &System {
        &self.siblings.system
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
    pub(crate) fn rare(&self) -> &Rare {
        self.rare.get_or_init(Box::default)
    }

    #[inline(always)]
    pub(crate) fn existing_rare(&self) -> Option<&Rare> {
        self.rare.get()
    }

    /// Counts as [pending work](super::AnyCell::has_pending_work) while it is held.
    pub(crate) fn pending_work(&self) -> Arc<()> {
        self.rare().work.get_or_init(Arc::default).clone()
    }

    /// Where its unhandled mail goes, if it is moving.
    pub(crate) fn leftovers(&self) -> Option<&Leftovers> {
        let parent = self.has(signal::MOVING).then_some(&self.siblings)?;
        parent.on_demand.get()?.leftovers(self)
    }

    pub(crate) fn cause(&self) -> Option<ActorError> {
        let rare = self.existing_rare().filter(|_| self.has(signal::DOWN))?;
        rare.cause.lock().clone()
    }

    /// Changes the relations of an actor that has not terminated; otherwise returns `None`.
    pub(crate) fn relate<R>(&self, change: impl FnOnce(&mut Relations) -> R) -> Option<R> {
        let mut relations = self.rare().relations.lock();
        // One word holds both bits, so either we see the end or the end sees us and takes the lock.
        (self.raise(signal::WATCHED) & signal::TERMINATED == 0).then(|| change(&mut relations))
    }

    #[inline]
    pub(crate) fn path(&self) -> &ActorPath {
        let path = &self.rare().path;
        path.get_or_init(|| self.siblings.parent_path().child(&self.name))
    }

    #[inline]
    pub(crate) fn children(&self) -> Option<&Arc<Children>> {
        self.existing_rare()?.children.get()
    }

    /// Schedules the actor's task, if the caller has taken it out of the mailbox.
    #[inline(always)]
    pub(crate) fn resume(&self, suspended: Option<Suspended>) {
        if let Some(Suspended { task, last_sender }) = suspended {
            self.resume_task(task, last_sender);
        }
    }

    /// `_unused` is only dropped: here, to keep that code out of every sender.
    #[inline(never)]
    fn resume_task(&self, task: Task, _unused: Option<CellRef>) {
        self.schedule(task, Worker::schedule, |executor, task| {
            // It will mostly run on this thread, and may last have run on another.
            quillon_mailbox::prefetch::<4>(std::ptr::from_ref(&*task.0).cast());
            executor.schedule(task);
        });
    }

    /// Gives a new actor's task its first turn.
    #[inline(never)]
    pub(crate) fn start(&self, task: Task) {
        self.schedule(task, Worker::schedule_new, Executor::schedule_new);
    }

    #[inline(always)]
    fn schedule(
        &self,
        task: Task,
        on_this_worker: impl FnOnce(&Worker, Task),
        from_outside: impl FnOnce(&Executor<Task>, Task),
    ) {
        let executor = &self.system().executor;
        current::with_worker(|worker| match worker {
            _ if self.has(signal::BLOCKING) => executor.schedule_blocking(task),
            Some(worker) if executor.owns(worker) => on_this_worker(worker, task),
            _ => from_outside(executor, task),
        });
    }

    /// Marks the actor as stopped for good, and tells those who wait for that.
    #[inline]
    pub(crate) fn terminate(&self, myself: impl Fn() -> CellRef) {
        if self.raise(signal::TERMINATED) & signal::WATCHED != 0 {
            let rare = self.rare();
            let mut relations = std::mem::take(&mut *rare.relations.lock());
            let watchers = std::mem::take(&mut relations.watchers);
            crate::unwind::discard(relations);
            rare.ended.notify_waiters();
            watchers.iter().for_each(|it| it.report_death(myself()));
        }
    }
}

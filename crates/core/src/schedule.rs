//! Sending later, from anywhere. An actor that sends to itself should use its own timers.

use std::any::TypeId;
use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::task::AbortHandle;
use tokio::time::{Instant, MissedTickBehavior};

use crate::message::{Completion, Loss, Reason};
use crate::refs::Recipient;
use crate::time::{later, period};
use crate::tree::{CellRef, Envelope, Meta, System, current};
use crate::unwind::catch;

/// Sends messages after a delay, or again and again. From [`ActorSystem::scheduler`](crate::ActorSystem::scheduler).
///
/// ```
/// # use quillon_core::*;
/// # use std::time::Duration;
/// # fn run(system: ActorSystem, cache: ActorRef<&'static str>) {
/// let sweeps = system.scheduler().fixed_delay(Duration::from_secs(60), &cache, || "sweep");
/// sweeps.cancel();
/// # }
/// ```
#[derive(Clone, Copy)]
pub struct Scheduler<'a>(pub(crate) &'a System);

/// A scheduled send. Dropping this does not cancel it.
#[derive(Clone)]
pub struct Scheduled {
    jobs: Arc<Jobs>,
    id: u64,
    cancelled: Arc<AtomicBool>,
}

/// Withdraws one message if its schedule is cancelled before a handler gets it. From then on it is
/// the handler's, to stash or forward, whatever becomes of the schedule.
struct Withdrawal(Option<Arc<AtomicBool>>);

impl Completion for Withdrawal {
    fn begin(&mut self) -> bool {
        self.0
            .take()
            .is_none_or(|cancelled| !cancelled.load(Relaxed))
    }

    fn needs_letter(&self) -> bool {
        self.0
            .as_ref()
            .is_none_or(|cancelled| !cancelled.load(Relaxed))
    }
}

fn withdrawable<M>(mut envelope: Envelope<M>, cancelled: &Arc<AtomicBool>) -> Envelope<M> {
    let withdrawal = Withdrawal(Some(cancelled.clone()));
    envelope.meta.attached.boxed().completion = Some(Box::new(withdrawal));
    envelope
}

/// The sends that are still to come. Whoever removes a job decides what becomes of it.
#[derive(Default)]
struct Jobs(Mutex<JobTable>);

#[derive(Default)]
struct JobTable {
    jobs: HashMap<u64, Job>,
    last_id: u64,
    closed: bool,
}

struct Job {
    task: Option<AbortHandle>,
    /// Delivers a single message, or with `false` makes a dead letter of it.
    single: Option<Box<dyn FnOnce(bool) + Send>>,
}

impl Job {
    fn abandon(mut self) {
        self.single
            .take()
            .into_iter()
            .for_each(|single| single(false));
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        self.task.iter().for_each(AbortHandle::abort);
    }
}

impl Jobs {
    fn of(system: &System) -> Arc<Self> {
        let jobs = system.extensions.entry(TypeId::of::<Self>());
        let jobs = jobs.or_insert_with(|| Arc::<Self>::default()).clone();
        jobs.downcast().expect("an extension is of its key's type")
    }

    fn remove(&self, id: u64) -> Option<Job> {
        self.0.lock().jobs.remove(&id)
    }
}

/// Ends repeating sends, and makes dead letters of single messages that were not yet due.
pub(crate) fn close(system: &System) {
    let jobs = Jobs::of(system);
    let mut table = jobs.0.lock();
    table.closed = true;
    let mut jobs = Vec::from_iter(table.jobs.drain());
    drop(table);
    jobs.sort_by_key(|(id, _)| *id);
    jobs.into_iter().for_each(|(_, job)| job.abandon());
}

impl Scheduler<'_> {
    /// Tells `message` after `delay`. If the system shuts down first, it becomes a dead letter.
    pub fn once<M: Send + 'static>(
        &self,
        delay: Duration,
        to: impl Into<Recipient<M>>,
        message: M,
    ) -> Scheduled {
        let (to, cancelled) = (to.into(), Arc::default());
        let mut envelope = withdrawable(self.0.envelope(message), &cancelled);
        let due_at = Timestamp::now()
            .checked_add(delay)
            .unwrap_or(Timestamp::MAX);
        let single = move |is_due| {
            if is_due {
                return to.deliver(envelope);
            }
            envelope.meta.attached.boxed().headers.due_at = Some(due_at);
            to.0.system()
                .lose(envelope, Loss::new(&to.path(), Reason::Cancelled));
        };
        let _clock = self.0.runtime().enter();
        self.start(cancelled, Some(Box::new(single)), tokio::time::sleep(delay))
    }

    /// Tells a message each time `delay` has passed since the last, until the recipient stops.
    pub fn fixed_delay<M: Send + 'static>(
        &self,
        delay: Duration,
        to: impl Into<Recipient<M>>,
        make: impl FnMut() -> M + Send + 'static,
    ) -> Scheduled {
        self.repeat(delay, MissedTickBehavior::Delay, to.into(), make)
    }

    /// Tells one message for each `interval`, making up for late ones, until the recipient stops.
    pub fn fixed_rate<M: Send + 'static>(
        &self,
        interval: Duration,
        to: impl Into<Recipient<M>>,
        make: impl FnMut() -> M + Send + 'static,
    ) -> Scheduled {
        self.repeat(interval, MissedTickBehavior::Burst, to.into(), make)
    }

    fn repeat<M: Send + 'static>(
        &self,
        interval: Duration,
        when_late: MissedTickBehavior,
        to: Recipient<M>,
        mut make: impl FnMut() -> M + Send + 'static,
    ) -> Scheduled {
        let _clock = self.0.runtime().enter();
        let now = Instant::now();
        let first = later(now, period(interval));
        let mut ticks = tokio::time::interval_at(first, first - now);
        ticks.set_missed_tick_behavior(when_late);
        // It outlasts whatever request has started it, and is no part of that trace.
        let (cancelled, sender) = (Arc::<AtomicBool>::default(), current::actor(CellRef::clone));
        self.start(cancelled.clone(), None, async move {
            loop {
                ticks.tick().await;
                let is_there = to.0.clone().locate().is_some_and(|it| !it.is_gone());
                let Some(Ok(message)) = is_there.then(|| catch(&mut make)) else {
                    return;
                };
                let meta = Meta {
                    sender: sender.clone(),
                    ..Meta::default()
                };
                to.deliver(withdrawable(Envelope { message, meta }, &cancelled));
            }
        })
    }

    fn start(
        &self,
        cancelled: Arc<AtomicBool>,
        single: Option<Box<dyn FnOnce(bool) + Send>>,
        run: impl Future<Output = ()> + Send + 'static,
    ) -> Scheduled {
        let jobs = Jobs::of(self.0);
        let mut table = jobs.0.lock();
        table.last_id += 1;
        let id = table.last_id;
        if table.closed {
            drop(table);
            Job { task: None, single }.abandon();
        } else {
            let jobs = jobs.clone();
            let task = self.0.runtime().spawn(async move {
                run.await;
                let single = jobs.remove(id).and_then(|mut job| job.single.take());
                single.into_iter().for_each(|single| single(true));
            });
            let task = Some(task.abort_handle());
            table.jobs.insert(id, Job { task, single });
            drop(table);
        }
        Scheduled {
            jobs,
            id,
            cancelled,
        }
    }
}

impl Scheduled {
    /// Cancels the send. No further message of it is handled, even one that is already queued.
    pub fn cancel(&self) {
        self.cancelled.store(true, Relaxed);
        self.jobs.remove(self.id);
    }
}

impl fmt::Debug for Scheduler<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Scheduler").field(&self.0.name).finish()
    }
}

impl fmt::Debug for Scheduled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scheduled")
            .field("cancelled", &self.cancelled)
            .finish()
    }
}

//! Sending later, from anywhere. An actor that sends to itself should use its own timers.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::task::AbortHandle;
use tokio::time::{Instant, MissedTickBehavior};

use crate::dead_letter::Loss;
use crate::envelope::{Admission, Envelope, Meta, Ticket};
use crate::time::{later, period};
use crate::{ActorSystem, Reason, Recipient};

/// Sends messages after a delay, or again and again. From [`ActorSystem::scheduler`].
///
/// ```
/// # use quillon_core::*;
/// # use std::time::Duration;
/// # fn run(system: ActorSystem, cache: ActorRef<&'static str>) {
/// let sweeps = system.scheduler().fixed_delay(Duration::from_secs(60), &cache, || "sweep");
/// sweeps.cancel();
/// # }
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Scheduler<'a>(&'a ActorSystem);

/// A scheduled send. Dropping this does not cancel it.
#[derive(Clone)]
pub struct Scheduled {
    system: ActorSystem,
    id: u64,
    cancelled: Arc<Cancelled>,
}

#[derive(Default)]
struct Cancelled(AtomicBool);

impl Ticket for Cancelled {
    fn admission(&self) -> Admission {
        if self.0.load(Relaxed) {
            Admission::Withdrawn
        } else {
            Admission::Plain
        }
    }
}

/// The sends that are still to come. Whoever removes a job decides what becomes of it.
#[derive(Default)]
pub(crate) struct Jobs(Mutex<JobTable>);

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
    fn remove(&self, id: u64) -> Option<Job> {
        self.0.lock().jobs.remove(&id)
    }

    /// Ends repeating jobs, and makes dead letters of single messages that were not yet due.
    pub(crate) fn close(&self) {
        let mut table = self.0.lock();
        table.closed = true;
        let mut jobs = Vec::from_iter(table.jobs.drain());
        drop(table);
        jobs.sort_by_key(|(id, _)| *id);
        jobs.into_iter().for_each(|(_, job)| job.abandon());
    }
}

impl ActorSystem {
    /// Sends messages later.
    pub fn scheduler(&self) -> Scheduler<'_> {
        Scheduler(self)
    }
}

impl Scheduler<'_> {
    /// Tells `message` after `delay`. If the system shuts down first, it becomes a dead letter.
    pub fn once<M: Send + 'static>(
        &self,
        delay: Duration,
        to: impl Into<Recipient<M>>,
        message: M,
    ) -> Scheduled {
        let (to, cancelled, system) = (to.into(), Arc::<Cancelled>::default(), self.0.clone());
        let meta = Meta::ticketed(Meta::signed().sender(), cancelled.clone());
        let single = move |due| match due {
            true => to.0.post(Envelope { message, meta }),
            false => system.lose(
                Some(message),
                meta,
                Loss::new(&to.path(), Reason::Cancelled),
            ),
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
        let cancelled = Arc::<Cancelled>::default();
        let meta = Meta::ticketed(Meta::signed().sender(), cancelled.clone());
        self.start(cancelled, None, async move {
            loop {
                ticks.tick().await;
                let stopped = to.locate().map_or(true, |it| {
                    it.0.is_closed() && it.node().successor().is_none()
                });
                let Some(Ok(message)) = (!stopped).then(|| crate::unwind::catch(&mut make)) else {
                    return;
                };
                to.0.post(Envelope {
                    message,
                    meta: meta.clone(),
                });
            }
        })
    }

    fn start(
        &self,
        cancelled: Arc<Cancelled>,
        single: Option<Box<dyn FnOnce(bool) + Send>>,
        run: impl Future<Output = ()> + Send + 'static,
    ) -> Scheduled {
        let system = self.0.clone();
        let mut table = self.0.0.jobs.0.lock();
        table.last_id += 1;
        let id = table.last_id;
        if table.closed {
            drop(table);
            Job { task: None, single }.abandon();
        } else {
            let task = self.0.runtime().spawn(async move {
                run.await;
                let single = system
                    .0
                    .jobs
                    .remove(id)
                    .and_then(|mut job| job.single.take());
                single.into_iter().for_each(|single| single(true));
            });
            table.jobs.insert(
                id,
                Job {
                    task: Some(task.abort_handle()),
                    single,
                },
            );
        }
        Scheduled {
            system: self.0.clone(),
            id,
            cancelled,
        }
    }
}

impl Scheduled {
    /// Cancels the send. No further message of it is handled, even one that is already queued.
    pub fn cancel(&self) {
        self.cancelled.0.store(true, Relaxed);
        self.system.0.jobs.remove(self.id);
    }
}

impl fmt::Debug for Scheduled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scheduled")
            .field("cancelled", &self.cancelled.0)
            .finish()
    }
}

//! The workload's messages and events.

use std::sync::Arc;

use quillon::prelude::*;
use serde::{Deserialize, Serialize};

/// The name of the system, and so of its queue.
pub(crate) const SYSTEM: &str = "soak";

/// The start of every deliberate error and panic. The job's id follows.
pub(crate) const ON_PURPOSE: &str = "on purpose, job ";

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Mail {
    Job(Job),
    /// A timer's tick.
    Tick,
    /// The tick of a timer that was cancelled.
    Cancelled,
    /// The notice for the watch with this id.
    Left(u64),
}

impl Durable for Mail {
    const NAME: &'static str = "soak.Mail";
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Job {
    /// Rises in the order of sending, through all rounds.
    pub(crate) id: u64,
    pub(crate) act: Act,
    pub(crate) reply: Option<Reply<u64>>,
    /// It must not overtake, or be overtaken by, another such job for the same actor.
    #[serde(skip)]
    pub(crate) ordered: bool,
    /// Dropped with the job's last copy.
    #[serde(skip)]
    pub(crate) _witness: Option<Arc<dyn Send + Sync>>,
}

/// What a job has its handler do.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum Act {
    Work,
    Yield,
    /// Sleeps past a timer's deadline, and then cancels the timer.
    Sleep,
    /// Fails on half of its tries.
    Flake,
    /// Panics on half of its tries.
    Panic,
    /// Fails every time.
    Poison,
    Unhandled,
    Passivate,
}

/// The job of a letter: by its payload, or by its error if the handler consumed it.
pub(crate) fn job_of(mail: Option<&Mail>, error: Option<&str>) -> Option<u64> {
    match mail {
        Some(Mail::Job(job)) => Some(job.id),
        Some(_) => None,
        None => error?.split_once(ON_PURPOSE)?.1.parse().ok(),
    }
}

/// The job of a stored letter.
pub(crate) fn job_of_entry(entry: &quillon::dead_letters::Entry) -> Option<u64> {
    let mail = entry.payload.encoded().and_then(|it| it.decode().ok());
    job_of(mail.as_ref(), entry.error.as_deref())
}

/// The event that an account stores for a job.
#[derive(Serialize, Deserialize)]
pub(crate) struct Done(pub(crate) u64);

impl Durable for Done {
    const NAME: &'static str = "soak.Done";
}

/// An account's state, which any lost, repeated or reordered event changes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Tally {
    pub(crate) events: u64,
    digest: u64,
}

impl Durable for Tally {
    const NAME: &'static str = "soak.Tally";
}

impl Tally {
    pub(crate) fn add(&mut self, Done(job): Done) {
        self.events += 1;
        self.digest = self.digest.wrapping_mul(1_000_003).wrapping_add(job);
    }
}

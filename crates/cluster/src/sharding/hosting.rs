//! A shard's time on this node: it opens under an epoch, closes, and ends with its last actor.

use std::pin::pin;
use std::sync::{Arc, Weak};
use std::time::Duration;

use quillon_core::Lease;
use quillon_core::remote::{Admission, Pass, Tenure};
use tokio::time::{Instant, sleep, timeout_at};

use super::{Family, Shard};

#[derive(Default)]
pub(super) enum Hosting {
    #[default]
    No,
    /// The database may have granted it already.
    Acquiring,
    Here(Term),
}

pub(super) struct Term {
    pub(super) epoch: u64,
    /// Gone once the shard has closed.
    open: Option<Pass>,
    /// Alive for as long as anybody may still be posting.
    passes: Weak<Admission>,
    /// When the lease can no longer be counted on. Once that has passed, it is never extended.
    until: Instant,
    /// Once the shard has closed, when its entities must have stopped.
    cutoff: Option<Instant>,
}

impl Term {
    pub(super) fn pass(&self) -> Option<Pass> {
        self.open.clone().filter(|_| Instant::now() < self.until)
    }

    /// Also just after closing, for a message that got in before and found its entity passivated.
    pub(super) fn late_pass(&self) -> Option<Pass> {
        self.passes
            .upgrade()
            .filter(|_| Instant::now() < self.until)
    }

    pub(super) fn close(&mut self, cutoff: Instant, shard: &Shard) {
        self.open = None;
        self.cutoff = Some(self.cutoff.map_or(cutoff, |earlier| earlier.min(cutoff)));
        shard.hurry.notify_one();
    }

    pub(super) fn shorten(&mut self, until: Instant, shard: &Shard) {
        self.until = self.until.min(until);
        shard.hurry.notify_one();
    }
}

/// What to do with a message that another node sent under some epoch.
pub(crate) enum Entrance {
    Open(Pass),
    NotYet,
    /// For good: no later message under that epoch is taken either.
    Closed,
}

impl Family {
    pub(crate) fn entrance(&self, id: &str, epoch: u64) -> Entrance {
        match &self.shards[self.shard_of(id)].state.lock().hosting {
            Hosting::Acquiring => Entrance::NotYet,
            Hosting::Here(term) if term.epoch == epoch => {
                term.pass().map_or(Entrance::Closed, Entrance::Open)
            }
            _ => Entrance::Closed,
        }
    }

    /// Sets when the leases that are still good run out.
    pub(crate) fn extend(&self, until: Instant) {
        for shard in &self.shards {
            match &mut shard.state.lock().hosting {
                Hosting::Here(term) if until < term.until => term.shorten(until, shard),
                Hosting::Here(term) if Instant::now() < term.until => term.until = until,
                _ => {}
            }
        }
    }

    /// Returns the name of its lease.
    pub(crate) fn begin_acquiring(&self, index: usize) -> &str {
        let shard = &self.shards[index];
        shard.state.lock().hosting = Hosting::Acquiring;
        &shard.lease
    }

    pub(crate) fn end_acquiring(&self, index: usize, won: Option<&Lease>, until: Instant) {
        let mut state = self.shards[index].state.lock();
        // Read under the shard's lock, so that a withdrawal either shows here or finds the term.
        let Some(lease) = won.filter(|_| self.withdrawn.lock().is_none()) else {
            state.hosting = Hosting::No;
            return;
        };
        let pass = Tenure::begin(lease.clone());
        let term = Term {
            epoch: lease.epoch,
            open: Some(pass.clone()),
            passes: Arc::downgrade(&pass),
            until,
            cutoff: None,
        };
        let starts_now = self.is_singleton() && term.pass().is_some();
        state.hosting = Hosting::Here(term);
        self.resume(index, state);
        if starts_now {
            self.region.start("", &pass);
        }
        let holding = self
            .share()
            .hold(index, Arc::clone(pass.as_ref()), Arc::downgrade(&pass));
        self.node.system.runtime().spawn(holding);
    }

    fn with_term<R>(&self, index: usize, visit: impl FnOnce(&mut Term) -> R) -> R {
        match &mut self.shards[index].state.lock().hosting {
            Hosting::Here(term) => visit(term),
            _ => unreachable!("only the task that holds a shard ends its term"),
        }
    }

    /// Waits for a time that may be moved meanwhile. With none, the wait is over.
    async fn wait(&self, index: usize, time: fn(&Term) -> Option<Instant>) {
        let next = || self.with_term(index, |term| time(term).filter(|it| Instant::now() < *it));
        while let Some(time) = next() {
            let _ = timeout_at(time, self.shards[index].hurry.notified()).await;
        }
    }

    /// Asks ever less politely: drain, cancel handlers, drop tasks.
    async fn hold(self: Arc<Self>, index: usize, tenure: Arc<Tenure>, passes: Weak<Admission>) {
        self.wait(index, |term| term.open.as_ref().map(|_| term.until))
            .await;
        self.with_term(index, |term| term.open = None);

        let mut drained = pin!(async {
            while passes.strong_count() > 0 {
                sleep(Duration::from_millis(1)).await;
            }
            tenure.drain().await;
        });
        let in_time = tokio::select! {
            biased;
            () = self.wait(index, |term| Some(term.cutoff?.min(term.until))) => false,
            () = &mut drained => true,
        };
        if !in_time {
            tenure.cancel();
            // A task that woke late has used up that much of the grace.
            let began = self.with_term(index, |term| term.until.min(Instant::now()));
            if timeout_at(began + self.node.settings.beat(), &mut drained)
                .await
                .is_err()
            {
                let lease = &*tenure.lease().name;
                tracing::warn!(lease, "entities did not stop in time, and are dropped");
                tenure.kill();
                drained.await;
            }
        }
        let mut state = self.shards[index].state.lock();
        state.hosting = Hosting::No;
        self.resume(index, state);
        self.node.review_now.notify_one();
    }
}

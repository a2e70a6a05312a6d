//! Hosting one shard: it opens under a lease's epoch, closes, and ends with its last entity.

use std::pin::pin;
use std::sync::{Arc, Weak};
use std::time::Duration;

use quillon_core::Lease;
use quillon_core::spi::{LeasedActors, OpenLease};
use tokio::time::{Instant, sleep, timeout_at};

use super::family::Family;
use super::routing::resume;
use super::shard::{HeldLease, Hosting, Shard};

/// A shard that this node means to host.
pub(crate) struct LocalShard {
    pub(super) family: Arc<Family>,
    pub(super) index: usize,
}

impl LocalShard {
    fn shard(&self) -> &Shard {
        &self.family.shards[self.index]
    }

    pub(crate) fn lease_name(&self) -> &str {
        &self.shard().lease
    }

    pub(crate) fn begin_acquiring(&self) {
        self.shard().state.lock().hosting = Hosting::Acquiring;
    }

    /// If the lease was won, opens the shard and starts the task that will close it.
    pub(crate) fn end_acquiring(self, won: Option<&Lease>, until: Instant) {
        let (family, mut state) = (self.family.clone(), self.shard().state.lock());
        // Read under the shard's lock, so that a withdrawal either shows here or finds the lease.
        let Some(lease) = won.filter(|_| !*family.is_withdrawn.lock()) else {
            state.hosting = Hosting::No;
            return;
        };
        let pass = LeasedActors::begin(lease.clone());
        let held = HeldLease {
            epoch: lease.epoch,
            open: Some(pass.clone()),
            passes: Arc::downgrade(&pass),
            until,
            cutoff: None,
        };
        let starts_now = family.is_singleton() && held.pass().is_some();
        state.hosting = Hosting::Here(held);
        resume(&family, self.index, state);
        if starts_now {
            family.region.start("", &pass);
        }
        let task = self.host(Arc::clone(pass.as_ref()), Arc::downgrade(&pass));
        family.local.system.runtime().spawn(task);
    }

    fn with_lease<R>(&self, visit: impl FnOnce(&mut HeldLease) -> R) -> R {
        match &mut self.shard().state.lock().hosting {
            Hosting::Here(held) => visit(held),
            _ => unreachable!("only the task that hosts a shard gives up its lease"),
        }
    }

    /// Waits for a deadline that may be moved meanwhile. If there is none, returns at once.
    async fn wait(&self, deadline: fn(&HeldLease) -> Option<Instant>) {
        let next = || self.with_lease(|held| deadline(held).filter(|it| Instant::now() < *it));
        while let Some(time) = next() {
            let _ = timeout_at(time, self.shard().deadline_moved.notified()).await;
        }
    }

    /// Waits until the shard closes or its lease runs out, and then ends its entities. They may
    /// drain their mailboxes until the cutoff; then their handlers are cancelled; and one heartbeat
    /// later their tasks are dropped.
    async fn host(self, entities: Arc<LeasedActors>, passes: Weak<OpenLease>) {
        self.wait(|it| it.open.as_ref().map(|_| it.until)).await;
        self.with_lease(|held| held.open = None);

        let mut drained = pin!(async {
            while passes.strong_count() > 0 {
                sleep(Duration::from_millis(1)).await;
            }
            entities.drain().await;
        });
        let in_time = tokio::select! {
            biased;
            () = self.wait(|held| Some(held.cutoff?.min(held.until))) => false,
            () = &mut drained => true,
        };
        if !in_time {
            entities.cancel();
            // Counted from the lease's end, in case this task woke long after that.
            let began = self.with_lease(|held| held.until.min(Instant::now()));
            let deadline = began + self.family.local.settings.beat();
            if timeout_at(deadline, &mut drained).await.is_err() {
                let lease = self.lease_name();
                tracing::warn!(lease, "entities did not stop in time, and are dropped");
                entities.kill();
                drained.await;
            }
        }
        let mut state = self.shard().state.lock();
        state.hosting = Hosting::No;
        resume(&self.family, self.index, state);
        self.family.review_now.notify_one();
    }
}

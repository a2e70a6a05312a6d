//! What the writer does between batches, and on an idle queue: limits, claims and gauges.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::time::Instant;

use super::within_limit;
use crate::archive::delete_oldest;
use crate::entry::{now, time_of};
use crate::filter::last_id_at;
use crate::store::{LetterStoreError, Query, Sizes};
use crate::wiring::Shared;
use crate::{Status, Store};

const SWEEP: Duration = Duration::from_secs(1);
const QUIET: Duration = Duration::from_secs(60);

pub(super) struct Upkeep<'a> {
    shared: &'a Shared,
    next_sweep: Instant,
    next_renewal: Instant,
    next_error_log: Instant,
    next_eviction_log: Instant,
    evictions_logged: u64,
}

impl<'a> Upkeep<'a> {
    pub(super) fn new(shared: &'a Shared) -> Self {
        let now = Instant::now();
        Self {
            shared,
            next_sweep: now,
            next_renewal: now,
            next_error_log: now,
            next_eviction_log: now,
            evictions_logged: 0,
        }
    }

    /// Resolves when there is timed work. After shutdown, the store is left to the next system.
    pub(super) async fn due(&self) {
        if self.shared.terminated.load(Relaxed) {
            std::future::pending().await
        }
        tokio::time::sleep_until(self.next_sweep.min(self.next_renewal)).await;
    }

    pub(super) async fn run(&mut self) {
        if let Err(cause) = within_limit(self.try_run()).await {
            self.report(&cause);
        }
        let evictions =
            self.shared.counters.evicted.load(Relaxed) + self.shared.inbox.counts().evicted;
        if self.shared.settings.store == Store::Persistent
            && evictions > self.evictions_logged
            && elapsed(&mut self.next_eviction_log, QUIET)
        {
            tracing::warn!(
                evicted = evictions - self.evictions_logged,
                "dead letters were evicted before anyone replayed them; \
                 raise `quillon.dead-letters.max-entries` or `retention` to keep them"
            );
            self.evictions_logged = evictions;
        }
    }

    pub(super) fn report(&mut self, cause: &LetterStoreError) {
        self.shared.counters.write_errors.fetch_add(1, Relaxed);
        if elapsed(&mut self.next_error_log, QUIET) {
            let backlog = self.shared.inbox.counts().backlog;
            tracing::error!(%cause, backlog, "the dead-letter store failed; retrying");
        }
    }

    async fn try_run(&mut self) -> Result<(), LetterStoreError> {
        let Shared {
            store, settings, ..
        } = self.shared;
        let renew = elapsed(
            &mut self.next_renewal,
            (settings.claim_timeout / 4).min(QUIET),
        );
        let sweep = elapsed(&mut self.next_sweep, SWEEP) && !self.shared.terminated.load(Relaxed);
        if renew {
            self.shared.renew_claims().await?;
        }
        // Ends of replays that wait for a failing store are not lapsed claims.
        let expire = sweep && !self.shared.inbox.counts().failing;
        if (expire && self.shared.expire_claims().await?) | (sweep && self.retain().await?) {
            self.next_sweep = Instant::now();
        }
        let mut sizes = store.sizes().await?;
        self.trim(&mut sizes).await?;
        let oldest = store
            .span(&Query {
                limit: Some(1),
                ..Query::status(Status::Failed)
            })
            .await?;
        *self.shared.gauges.lock() = (sizes, oldest.map(|span| time_of(span.first)));
        Ok(())
    }

    /// Removes one chunk of what is past retention, and says whether to look for more.
    async fn retain(&self) -> Result<bool, LetterStoreError> {
        let retention = self.shared.settings.retention;
        let Some(cutoff) = now()
            .checked_sub(retention)
            .ok()
            .filter(|_| !retention.is_zero())
        else {
            return Ok(false);
        };
        let mut removed = 0;
        for status in [Status::Replayed, Status::Failed] {
            removed += self
                .evict(
                    Query {
                        to: last_id_at(cutoff),
                        ..evictable(status)
                    },
                    u64::MAX,
                )
                .await?;
        }
        Ok(removed > 1_000)
    }

    /// Enforces `max-entries`. Letters that were replayed go first, as nothing is lost with them.
    async fn trim(&self, sizes: &mut Sizes) -> Result<(), LetterStoreError> {
        let max = self.shared.settings.max_entries as u64;
        while let Some(excess @ 1..) = (sizes.failed + sizes.replayed).checked_sub(max) {
            let status = if sizes.replayed > 0 {
                Status::Replayed
            } else {
                Status::Failed
            };
            if self.evict(evictable(status), excess).await? == 0 {
                break;
            }
            *sizes = self.shared.store.sizes().await?;
        }
        Ok(())
    }

    async fn evict(&self, mut query: Query, most: u64) -> Result<u64, LetterStoreError> {
        let removed = delete_oldest(&*self.shared.store, &mut query, most)
            .await?
            .unwrap_or(0);
        if query.status == Some(Status::Failed) {
            self.shared.counters.evicted.fetch_add(removed, Relaxed);
        }
        Ok(removed)
    }
}

/// A parked letter stays until it has been replayed.
fn evictable(status: Status) -> Query {
    Query {
        parked: (status == Status::Failed).then_some(false),
        ..Query::status(status)
    }
}

/// Whether `deadline` has passed; if so, sets it `period` ahead.
fn elapsed(deadline: &mut Instant, period: Duration) -> bool {
    let now = Instant::now();
    let passed = *deadline <= now;
    if passed {
        *deadline = now + period;
    }
    passed
}

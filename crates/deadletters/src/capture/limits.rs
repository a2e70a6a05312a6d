//! Enforces the queue's limits on age, number and size, a bounded piece of work at a time.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use jiff::Timestamp;
use tokio::time::Instant;

use crate::Status;
use crate::archive::delete_oldest;
use crate::entry::now;
use crate::filter::last_id_at;
use crate::store::{LetterStoreError, Query, Sizes};
use crate::wiring::Shared;

/// The letters that are weighed in one call of the store, and the calls between two writes.
const WEIGH_CHUNK: usize = 8_192;
const WEIGH_STEPS: usize = 8;

pub(super) struct Limits<'a> {
    shared: &'a Shared,
    /// What is left of a pass over the replayed letters, and when the next one begins.
    replayed: Option<Query>,
    next_pass: Instant,
    /// At least the bytes that count towards `max-size`, as far as this process has seen. No store
    /// keeps a total, so the letters are weighed when this gets too high. `None` before that.
    weight: Option<u64>,
    weighing: Option<Weighing>,
}

/// A walk from the newest waiting letter to the oldest, and then through the replayed ones.
struct Weighing {
    rest: Query,
    kept: u64,
    /// The letters in `rest` do not fit, and are being removed.
    is_full: bool,
}

impl<'a> Limits<'a> {
    pub(super) fn new(shared: &'a Shared) -> Self {
        Self {
            shared,
            replayed: None,
            next_pass: Instant::now(),
            weight: None,
            weighing: None,
        }
    }

    /// Removes some of what is past `retention`, and says whether to look for more.
    pub(super) async fn expire_old(&self) -> Result<bool, LetterStoreError> {
        let Some(cutoff) = ago(self.shared.settings.retention) else {
            return Ok(false);
        };
        let mut removed = 0;
        for status in [Status::Replayed, Status::Failed] {
            let to = last_id_at(cutoff);
            removed += self
                .evict(
                    Query {
                        to,
                        ..evictable(status)
                    },
                    u64::MAX,
                )
                .await?;
        }
        Ok(removed > 1_000)
    }

    /// Removes some of what is past `replayed-retention`, and says whether to look for more.
    ///
    /// No index has the time of a replay, so this goes through the old replayed letters, seldom.
    pub(super) async fn expire_replayed(&mut self) -> Result<bool, LetterStoreError> {
        let Shared {
            settings, store, ..
        } = self.shared;
        let Some(cutoff) = ago(settings.replayed_retention) else {
            return Ok(false);
        };
        if self.replayed.is_none() && self.next_pass <= Instant::now() {
            self.next_pass = Instant::now() + settings.replayed_retention / 100;
            self.replayed = Some(Query {
                to: last_id_at(cutoff),
                limit: Some(WEIGH_CHUNK),
                ..Query::status(Status::Replayed)
            });
        }
        let Some(rest) = &mut self.replayed else {
            return Ok(false);
        };
        let Some(span) = store.span(rest).await? else {
            self.replayed = None;
            return Ok(false);
        };
        let expired = Query {
            to: span.last,
            replayed_before: Some(cutoff),
            ..rest.clone()
        };
        store.delete(&expired).await?;
        rest.skip_past(span.last);
        Ok(true)
    }

    /// Enforces `max-entries`. Letters that were replayed go first, as nothing is lost with them.
    pub(super) async fn trim(&self, sizes: &mut Sizes) -> Result<(), LetterStoreError> {
        let max = self.shared.settings.max_entries as u64;
        while let Some(excess @ 1..) = (sizes.failed + sizes.replayed).checked_sub(max) {
            let status = match sizes.replayed {
                0 => Status::Failed,
                _ => Status::Replayed,
            };
            if self.evict(evictable(status), excess).await? == 0 {
                break;
            }
            *sizes = self.shared.store.sizes().await?;
        }
        Ok(())
    }

    /// Works on enforcing `max-size`, and says whether there is more to do.
    pub(super) async fn shrink(&mut self) -> Result<bool, LetterStoreError> {
        let max = self.shared.settings.max_size.0;
        if max == 0 {
            return Ok(false);
        }
        for _ in 0..WEIGH_STEPS {
            let mut weighing = match self.weighing.take() {
                Some(weighing) => weighing,
                None if self.is_within(max) => return Ok(false),
                None => Weighing {
                    rest: newest_first(Status::Failed),
                    kept: 0,
                    is_full: false,
                },
            };
            match self.step(&mut weighing, max).await? {
                true => self.weighing = Some(weighing),
                false => self.weight = Some(weighing.kept),
            }
        }
        Ok(true)
    }

    /// Adds what has been written since the last call. The slack spares a full queue a weighing
    /// for every write.
    fn is_within(&mut self, max: u64) -> bool {
        let added = self.shared.counters.unweighed.swap(0, Relaxed);
        self.weight = self.weight.map(|it| it + added);
        self.weight.take_if(|it| *it > max.saturating_add(max / 16));
        self.weight.is_some()
    }

    /// Weighs or removes one chunk, and says whether the walk goes on.
    async fn step(&self, walk: &mut Weighing, max: u64) -> Result<bool, LetterStoreError> {
        let found = if walk.is_full {
            self.evict(walk.rest.clone(), u64::MAX).await? > 0
        } else {
            let weights = self.shared.store.weigh(&walk.rest).await?;
            for &(id, weight) in &weights {
                walk.is_full = walk.kept + weight > max;
                if walk.is_full {
                    walk.rest.to = id;
                    break;
                }
                walk.kept += weight;
                walk.rest.skip_past(id);
            }
            !weights.is_empty()
        };
        let turns = !found && walk.rest.status == Some(Status::Failed);
        if turns {
            walk.rest = newest_first(Status::Replayed);
        }
        Ok(found || turns)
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

/// `None` for zero, which is for ever.
fn ago(age: Duration) -> Option<Timestamp> {
    now().checked_sub(age).ok().filter(|_| !age.is_zero())
}

/// A parked letter stays until it has been replayed.
fn evictable(status: Status) -> Query {
    Query {
        parked: (status == Status::Failed).then_some(false),
        ..Query::status(status)
    }
}

fn newest_first(status: Status) -> Query {
    Query {
        oldest_first: false,
        limit: Some(WEIGH_CHUNK),
        ..evictable(status)
    }
}

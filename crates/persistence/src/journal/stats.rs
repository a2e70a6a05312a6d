//! The journal's counters.

use parking_lot::{Mutex, MutexGuard};
use quillon_core::Histogram;
use tokio::time::Instant;

/// What a system's journal has done since its start, from [`Journal::stats`](crate::Journal::stats).
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct JournalStats {
    /// Whether the database is known not to take reads or writes at present.
    pub failing: bool,
    /// Appends that were committed. The events of one command are one append.
    pub commits: u64,
    /// The events in those appends.
    pub events: u64,
    /// Appends that the database failed, and surely did not commit.
    pub failed_commits: u64,
    /// Appends that the database failed, and may have committed.
    pub commits_in_doubt: u64,
    /// Appends that were refused because their stream had changed.
    pub conflicts: u64,
    /// Appends that were refused because their lease had passed on.
    pub fenced: u64,
    /// Appends that wait for their commit, or are in it.
    pub waiting_commits: u64,
    /// For each batch of appends, the time from the arrival of the first to the answer.
    pub commit_time: Histogram,
    /// Recoveries that succeeded.
    pub recoveries: u64,
    /// Recoveries that the database failed.
    pub failed_recoveries: u64,
    /// Recoveries that met a stream which this build cannot recover.
    pub unrecoverable: u64,
    /// Recoveries that wait for their turn, or are under way.
    pub waiting_recoveries: u64,
    /// The time that each successful recovery took, its wait included.
    pub recovery_time: Histogram,
    /// Snapshots that were not saved.
    pub failed_snapshots: u64,
    /// Streams whose events are to be deleted once the projections have read them.
    pub waiting_deletions: u64,
}

#[derive(Default)]
pub(crate) struct Meter(Mutex<JournalStats>);

impl Meter {
    pub(crate) fn lock(&self) -> MutexGuard<'_, JournalStats> {
        self.0.lock()
    }

    pub(crate) fn begin_recovery(&self) -> RecoveryTimer<'_> {
        self.lock().waiting_recoveries += 1;
        RecoveryTimer(self, Instant::now())
    }
}

/// Counts a recovery as waiting until this is dropped, which a stop may do at any time.
pub(crate) struct RecoveryTimer<'a>(&'a Meter, Instant);

impl RecoveryTimer<'_> {
    pub(crate) fn end(self, error: Option<&crate::JournalError>) {
        let mut stats = self.0.lock();
        match error {
            None => {
                stats.recoveries += 1;
                stats.recovery_time.record(self.1.elapsed());
            }
            Some(error) if error.is_outage() => stats.failed_recoveries += 1,
            Some(_) => stats.unrecoverable += 1,
        }
    }
}

impl Drop for RecoveryTimer<'_> {
    fn drop(&mut self) {
        self.0.lock().waiting_recoveries -= 1;
    }
}

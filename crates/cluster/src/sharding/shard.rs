//! What this node knows of one shard: who hosts it, and the mail that waits for it.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};

use compact_str::CompactString;
use parking_lot::Mutex;
use quillon_core::spi::{Mail, OpenLease, Pass};
use tokio::sync::Notify;
use tokio::time::Instant;

use crate::transport::{Gate, Peer};

#[derive(Default)]
pub(super) struct Shard {
    /// The name of its lease.
    pub(super) lease: Arc<str>,
    pub(super) state: Mutex<State>,
    /// Wakes the task that hosts it, when a deadline has been brought forward.
    pub(super) deadline_moved: Notify,
}

/// No message is posted, encoded or lost under this lock, since each of those runs users' code.
#[derive(Default)]
pub(super) struct State {
    pub(super) hosting: Hosting,
    /// The other node that holds its lease, and the epoch.
    pub(super) owner: Option<(Arc<Peer>, u64)>,
    /// Sent and not yet settled, all under `in_flight_epoch`.
    pub(super) in_flight: usize,
    pub(super) in_flight_epoch: u64,
    /// The last epoch whose host is known to take no more.
    pub(super) closed_epoch: u64,
    /// Sent and not taken. They go before `buffer`, once nothing is in flight.
    pub(super) returned: Vec<Buffered>,
    pub(super) buffer: VecDeque<Buffered>,
    /// Holds back the senders that wait for room in `buffer`.
    pub(super) gate: Option<Gate>,
    pub(super) is_flushing: bool,
    pub(super) is_closed: bool,
}

pub(super) struct Buffered {
    pub(super) id: CompactString,
    pub(super) mail: Mail,
    pub(super) expires: Instant,
}

#[derive(Default)]
pub(super) enum Hosting {
    #[default]
    No,
    /// The database may have granted it already.
    Acquiring,
    Here(HeldLease),
}

pub(super) struct HeldLease {
    pub(super) epoch: u64,
    /// `None` once the shard takes no more mail.
    pub(super) open: Option<Pass>,
    /// Alive for as long as anybody may still be posting.
    pub(super) passes: Weak<OpenLease>,
    /// When the lease can no longer be counted on. Once that has passed, it is never extended.
    pub(super) until: Instant,
    /// Once the shard has closed, when its entities must have stopped.
    pub(super) cutoff: Option<Instant>,
}

impl HeldLease {
    pub(super) fn pass(&self) -> Option<Pass> {
        self.open.clone().filter(|_| Instant::now() < self.until)
    }

    /// Like `pass`, but also just after closing, for a message that was let in before that and
    /// found its entity passivated.
    pub(super) fn late_pass(&self) -> Option<Pass> {
        let pass = self.passes.upgrade();
        pass.filter(|_| Instant::now() < self.until)
    }

    pub(super) fn close(&mut self, cutoff: Instant, shard: &Shard) {
        self.open = None;
        self.cutoff = Some(self.cutoff.map_or(cutoff, |earlier| earlier.min(cutoff)));
        shard.deadline_moved.notify_one();
    }

    pub(super) fn shorten(&mut self, until: Instant, shard: &Shard) {
        self.until = self.until.min(until);
        shard.deadline_moved.notify_one();
    }
}

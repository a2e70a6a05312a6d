//! Timing one message in a few hundred, in the mailbox and in the handler.

use std::cell::Cell;
use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};
use std::time::Instant;

use crate::envelope::{Admission, Meta, Ticket};
use crate::scheduler::{Sharded, current};

/// A prime, so that the sample keeps no step with a workload's cycle.
const ONE_IN: u8 = 251;
/// Stopwatches that a thread keeps for reuse. With them all out, messages go untimed.
const POOL: usize = 256;

thread_local!(static UNTIL_SAMPLE: Cell<u8> = const { Cell::new(0) });

/// Counts a message that this thread sends, unless it is the one to be timed.
#[inline(always)]
pub(crate) fn skip() -> bool {
    UNTIL_SAMPLE
        .get()
        .checked_sub(1)
        .map(|left| UNTIL_SAMPLE.set(left))
        .is_some()
}

/// Nanoseconds on a clock that never reads zero.
fn stamp() -> u64 {
    static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);
    EPOCH.elapsed().as_nanos() as u64 + 1
}

#[derive(Default)]
struct Stopwatch {
    inner: Option<Arc<dyn Ticket>>,
    /// Each is zero once it has been used, so that a message that is passed on counts once.
    sent: AtomicU64,
    begun: AtomicU64,
}

impl Ticket for Stopwatch {
    fn inner(&self) -> Option<&Arc<dyn Ticket>> {
        self.inner.as_ref()
    }

    fn is_timed(&self) -> bool {
        true
    }

    fn admit(&self) -> Admission {
        let (sent, now) = (self.sent.swap(0, Relaxed), stamp());
        if sent != 0 {
            current::shift(|shift| shift.meter.waiting.record(now.saturating_sub(sent)));
        }
        self.begun.store(now, Relaxed);
        self.inner().inspect(|inner| _ = inner.admit());
        self.admission()
    }

    fn handled(&self) {
        self.stop();
        self.inner().inspect(|inner| inner.handled());
    }

    fn lost(&self, loss: &crate::dead_letter::Loss<'_>) {
        if loss.attempts.is_some() {
            self.stop();
        }
        self.inner().inspect(|inner| inner.lost(loss));
    }
}

impl Stopwatch {
    fn stop(&self) {
        let begun = self.begun.swap(0, Relaxed);
        if begun != 0 {
            current::shift(|shift| shift.meter.handling.record(stamp().saturating_sub(begun)));
        }
    }
}

/// Stopwatches, oldest first. Reusing them is what keeps a sampled `tell` from allocating.
pub(crate) struct Stopwatches(Sharded<Option<VecDeque<Arc<Stopwatch>>>>);

impl Stopwatches {
    pub(crate) fn new(workers: usize) -> Self {
        Self(Sharded::new(workers, || Some(VecDeque::new())))
    }

    /// Puts a stopwatch on the message for which [`skip`] was false.
    #[cold]
    pub(crate) fn time(&self, inner: Meta) -> Meta {
        UNTIL_SAMPLE.set(ONE_IN - 1);
        // The chain of a message that is forwarded on and on would otherwise grow without end.
        if inner.ticket().is_some_and(Ticket::is_timed) {
            return inner;
        }
        let pooled = !inner.is_followed();
        let mut fresh = Stopwatch {
            inner: inner.into_ticket(),
            sent: stamp().into(),
            begun: 0.into(),
        };
        // The pool holds on to what a stopwatch wraps, which only a sender can bear.
        if !pooled {
            return Meta::Ticket(Arc::new(fresh));
        }
        let mut shard = self.0.mine().lock();
        let Some(pool) = &mut *shard else {
            return fresh.inner.into();
        };
        if let Some(idle) = pool.front_mut().and_then(Arc::get_mut) {
            std::mem::swap(idle, &mut fresh);
            pool.rotate_left(1);
        } else if pool.len() < POOL {
            pool.push_back(Arc::new(std::mem::take(&mut fresh)));
        } else {
            pool.rotate_left(1);
            return fresh.inner.into();
        }
        let stopwatch = pool.back().cloned();
        drop(shard);
        stopwatch.map(|stopwatch| stopwatch as _).into()
    }

    pub(crate) fn close(&self) {
        for shard in self.0.all() {
            let pool = shard.lock().take();
            drop(pool);
        }
    }
}

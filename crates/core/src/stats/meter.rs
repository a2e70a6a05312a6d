//! Per-message counters. Each worker writes its own, without read-modify-writes; a reader sums them.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;

const BUCKETS: usize = 13;
/// One message in this many is timed. A prime, so that the sample keeps no step with a workload's cycle.
const ONE_IN: u8 = 251;

thread_local!(static UNTIL_SAMPLE: Cell<u8> = const { Cell::new(0) });

/// Whether the next message that this thread sends is to be timed.
#[inline(always)]
pub(crate) fn sample_is_due() -> bool {
    UNTIL_SAMPLE.get() == 0
}

/// Counts a message that this thread has sent, and `is_timed` if a sample was due.
#[inline(always)]
pub(crate) fn count_towards_sample(is_timed: bool) {
    let left = if is_timed { ONE_IN } else { UNTIL_SAMPLE.get() };
    UNTIL_SAMPLE.set(left.wrapping_sub(1));
}

/// Counts of sampled durations, in buckets that grow fourfold from one microsecond.
#[derive(Clone, Debug, Default)]
pub struct Histogram {
    /// The last one has no upper bound.
    counts: [u64; BUCKETS + 1],
    nanos: u64,
}

fn upper_bound_nanos(bucket: usize) -> u64 {
    1_000 << (2 * bucket)
}

fn bucket_of(nanos: u64) -> usize {
    let bucket = (0..BUCKETS).find(|&bucket| nanos <= upper_bound_nanos(bucket));
    bucket.unwrap_or(BUCKETS)
}

impl Histogram {
    /// Adds a sample.
    pub fn record(&mut self, sample: Duration) {
        let nanos = sample.as_nanos() as u64;
        self.counts[bucket_of(nanos)] += 1;
        self.nanos = self.nanos.wrapping_add(nanos);
    }

    /// Each bucket's upper bound, with the number of samples at or below it.
    pub fn buckets(&self) -> impl Iterator<Item = (Duration, u64)> {
        (0..BUCKETS).map(|bucket| {
            (
                Duration::from_nanos(upper_bound_nanos(bucket)),
                self.counts[..=bucket].iter().sum(),
            )
        })
    }

    /// The number of samples.
    pub fn count(&self) -> u64 {
        self.counts.iter().sum()
    }

    /// The sum of the samples.
    pub fn sum(&self) -> Duration {
        Duration::from_nanos(self.nanos)
    }
}

/// Has one writer.
#[derive(Default)]
pub(crate) struct Counter(AtomicU64);

impl Counter {
    #[inline(always)]
    pub(crate) fn add(&self, amount: u64) {
        self.0.store(self.get().wrapping_add(amount), Relaxed);
    }

    #[inline(always)]
    fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

#[derive(Default)]
pub(crate) struct Recorder {
    counts: [Counter; BUCKETS + 1],
    nanos: Counter,
}

impl Recorder {
    pub(crate) fn record(&self, duration: Duration) {
        let nanos = duration.as_nanos() as u64;
        self.counts[bucket_of(nanos)].add(1);
        self.nanos.add(nanos);
    }

    fn add_to(&self, total: &mut Histogram) {
        total
            .counts
            .iter_mut()
            .zip(&self.counts)
            .for_each(|(sum, count)| *sum += count.get());
        total.nanos = total.nanos.wrapping_add(self.nanos.get());
    }
}

#[derive(Default)]
#[repr(align(128))]
pub(crate) struct Meter {
    pub(crate) delivered: Counter,
    pub(crate) terminated: Counter,
    pub(crate) handling: Recorder,
    pub(crate) waiting: Recorder,
}

#[derive(Default)]
pub(crate) struct Meters(Mutex<Pool>);

/// Every meter there ever was, and those of them that no worker is using.
#[derive(Default)]
struct Pool {
    all: Vec<Arc<Meter>>,
    free: Vec<Arc<Meter>>,
}

impl Meters {
    pub(crate) fn open(&self) -> Arc<Meter> {
        let Pool { all, free } = &mut *self.0.lock();
        free.pop().unwrap_or_else(|| {
            let meter = Arc::<Meter>::default();
            all.push(meter.clone());
            meter
        })
    }

    pub(crate) fn close(&self, meter: &Arc<Meter>) {
        self.0.lock().free.push(meter.clone());
    }

    fn sum(&self, counter: fn(&Meter) -> &Counter) -> u64 {
        self.0.lock().all.iter().map(|it| counter(it).get()).sum()
    }

    pub(crate) fn delivered(&self) -> u64 {
        self.sum(|it| &it.delivered)
    }

    pub(crate) fn terminated(&self) -> u64 {
        self.sum(|it| &it.terminated)
    }

    /// The time that sampled messages spent in handlers, and in mailboxes.
    pub(crate) fn histograms(&self) -> (Histogram, Histogram) {
        let (mut handling, mut waiting) = Default::default();
        for meter in &self.0.lock().all {
            meter.handling.add_to(&mut handling);
            meter.waiting.add_to(&mut waiting);
        }
        (handling, waiting)
    }
}

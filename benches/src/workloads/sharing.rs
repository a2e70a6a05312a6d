//! How busy actors share the workers.

use std::{hint::black_box, time::Instant};

use super::{Counter, Finish, nanos_each};
use crate::frameworks::{Behavior, Framework, Scope};

/// Steps of [`compute`] that take about a microsecond: each is five cycles or so.
const MICROSECOND: u64 = 830;

/// A fixed amount of work. Spinning on a clock would count time spent descheduled as work done.
#[inline(never)]
fn compute(seed: u64, steps: u64) {
    let step = |x: u64, _| (x ^ (x >> 29)).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    black_box((0..steps).fold(black_box(seed), step));
}

/// Four stages of about 20 µs of CPU each, in nanoseconds for each item.
pub(crate) async fn pipeline<F: Framework>(framework: F, size: u64) -> f64 {
    const STAGES: usize = 4;
    let (finish, seen) = Finish::new();
    let mut next = None;
    for worker in (0..STAGES).rev() {
        let stage = Stage::<F> {
            next,
            seen: 0,
            expected: size,
            finish: finish.clone(),
        };
        next = Some(framework.spawn_on(worker, stage).await);
    }
    let first = next.expect("there are stages");
    let start = Instant::now();
    for _ in 0..size {
        F::tell::<Stage<F>>(&first, 1);
    }
    assert_eq!(seen.await, size);
    nanos_each(start, size)
}

#[derive(Clone)]
struct Stage<F: Framework> {
    next: Option<F::Ref<Self>>,
    seen: u64,
    expected: u64,
    finish: Finish,
}

impl<F: Framework> Behavior<F> for Stage<F> {
    type Message = u64;

    fn handle(&mut self, item: u64, _: &mut impl Scope<F, Self>) {
        compute(item, 20 * MICROSECOND);
        self.seen += 1;
        match &self.next {
            Some(next) => F::tell::<Self>(next, item),
            None if self.seen == self.expected => self.finish.with(self.seen),
            None => {}
        }
    }
}

/// The 99th percentile, in nanoseconds, of asks to a quiet actor while another is saturated.
pub(crate) async fn latency<F: Framework>(framework: F, size: u64) -> f64 {
    let quiet = framework.spawn(Counter::<1>(1)).await;
    let busy = framework.spawn_on(1, Treadmill(0)).await;
    for _ in 0..1_000 {
        F::tell::<Treadmill>(&busy, ());
    }
    let before = F::ask::<Treadmill>(&busy).await;

    let mut samples = Vec::with_capacity(size as usize);
    for _ in 0..size {
        let start = Instant::now();
        assert_eq!(F::ask::<Counter>(&quiet).await, 1);
        samples.push(start.elapsed());
    }
    assert!(F::ask::<Treadmill>(&busy).await > before);
    let rank = samples.len() * 99 / 100;
    samples.select_nth_unstable(rank).1.as_nanos() as f64
}

/// Works for about a microsecond on each message and sends itself another, so its backlog stays.
#[derive(Clone)]
struct Treadmill(u64);

impl<F: Framework> Behavior<F> for Treadmill {
    type Message = ();

    fn handle(&mut self, (): (), scope: &mut impl Scope<F, Self>) {
        self.0 += 1;
        compute(self.0, MICROSECOND);
        F::tell::<Self>(&scope.myself(), ());
    }

    fn answer(&self) -> u64 {
        self.0
    }
}

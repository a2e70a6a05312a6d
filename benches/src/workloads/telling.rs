//! One-way throughput, in nanoseconds for each message.

use std::{thread, time::Instant};

use super::{Counter, Finish, ask_each, counters, nanos_each};
use crate::frameworks::{Behavior, Bounded, Framework, Scope};

/// One task tells one actor, with an ask after each 10,000 messages.
pub(crate) async fn tell<F: Framework>(framework: F, size: u64) -> f64 {
    tell_words::<F, 1>(framework, size).await
}

/// As [`tell`], with 1 KiB held inline in each message.
pub(crate) async fn tell_1k<F: Framework>(framework: F, size: u64) -> f64 {
    tell_words::<F, 128>(framework, size).await
}

async fn tell_words<F: Framework, const WORDS: usize>(framework: F, size: u64) -> f64 {
    let actor = framework.spawn(Counter::<WORDS>(0)).await;
    let start = Instant::now();
    let mut sent = 0;
    while sent < size {
        let batch = (size - sent).min(10_000);
        for _ in 0..batch {
            F::tell::<Counter<WORDS>>(&actor, [1; WORDS]);
        }
        sent += batch;
        assert_eq!(F::ask::<Counter<WORDS>>(&actor).await, sent);
    }
    nanos_each(start, size)
}

/// Four plain threads tell one actor.
pub(crate) async fn fan_in<F: Framework>(framework: F, size: u64) -> f64 {
    const THREADS: u64 = 4;
    let each = size.div_ceil(THREADS);
    let (tally, total) = Tally::up_to(each * THREADS);
    let actor = framework.spawn(tally).await;
    let start = Instant::now();
    for _ in 0..THREADS {
        let actor = actor.clone();
        thread::spawn(move || (0..each).for_each(|n| F::tell::<Tally>(&actor, n)));
    }
    assert_eq!(total.await, THREADS * (each * (each - 1) / 2));
    nanos_each(start, each * THREADS)
}

/// One task tells 1,000 actors in turn, and asks each after every 100 turns.
pub(crate) async fn fan_out<F: Framework>(framework: F, size: u64) -> f64 {
    const ACTORS: u64 = 1_000;
    let rounds = size.div_ceil(ACTORS);
    let actors = counters(&framework, ACTORS, 0).await;
    ask_each::<F, Counter>(&actors).await;
    let start = Instant::now();
    for round in 1..=rounds {
        for actor in &actors {
            F::tell::<Counter>(actor, [1]);
        }
        if round % 100 == 0 || round == rounds {
            assert_eq!(ask_each::<F, Counter>(&actors).await, round * ACTORS);
        }
    }
    nanos_each(start, rounds * ACTORS)
}

/// One task sends to a mailbox of 64, waiting for room.
pub(crate) async fn bounded<F: Bounded>(framework: F, size: u64) -> f64 {
    let (tally, total) = Tally::up_to(size);
    let actor = framework.spawn_bounded(tally, 64);
    let start = Instant::now();
    for n in 0..size {
        F::send::<Tally>(&actor, n).await;
    }
    assert_eq!(total.await, size * (size - 1) / 2);
    nanos_each(start, size)
}

/// Adds up a known number of messages, then reports the total.
#[derive(Clone)]
struct Tally {
    left: u64,
    total: u64,
    finish: Finish,
}

impl Tally {
    fn up_to(left: u64) -> (Self, impl Future<Output = u64>) {
        let (finish, result) = Finish::new();
        let total = 0;
        (
            Self {
                left,
                total,
                finish,
            },
            result,
        )
    }
}

impl<F: Framework> Behavior<F> for Tally {
    type Message = u64;

    fn handle(&mut self, n: u64, _: &mut impl Scope<F, Self>) {
        self.total += n;
        self.left -= 1;
        if self.left == 0 {
            self.finish.with(self.total);
        }
    }
}

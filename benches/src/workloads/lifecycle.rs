//! The cost of making, keeping and stopping an actor.

use std::time::Instant;

use super::{Counter, Finish, ask_each, counters, nanos_each};
use crate::frameworks::{Behavior, Framework, Scope};

/// Spawn, ask, stop and await, 1,000 actors at a time, in nanoseconds for each actor.
pub(crate) async fn spawn<F: Framework>(framework: F, size: u64) -> f64 {
    const BATCH: u64 = 1_000;
    let batches = size.div_ceil(BATCH);
    let start = Instant::now();
    for _ in 0..batches {
        let actors = counters(&framework, BATCH, 1).await;
        assert_eq!(ask_each::<F, Counter>(&actors).await, BATCH);
        F::stop_all::<Counter>(&actors).await;
    }
    nanos_each(start, batches * BATCH)
}

/// Stops `size` idle actors and awaits them, in nanoseconds for each actor.
pub(crate) async fn stop<F: Framework>(framework: F, size: u64) -> f64 {
    let actors = counters(&framework, size, 1).await;
    assert_eq!(ask_each::<F, Counter>(&actors).await, size);
    let start = Instant::now();
    F::stop_all::<Counter>(&actors).await;
    nanos_each(start, size)
}

/// Resident bytes for each idle actor that has answered one ask, with the ref to it.
pub(crate) async fn idle<F: Framework>(framework: F, size: u64) -> f64 {
    let resident = || {
        let stats = memory_stats::memory_stats().expect("the platform reports memory use");
        stats.physical_mem as f64
    };
    let before = resident();
    let actors = counters(&framework, size, 1).await;
    assert_eq!(ask_each::<F, Counter>(&actors).await, size);
    (resident() - before) / size as f64
}

/// A tree, ten wide, in which `size` leaves send their numbers up to be added. Each actor stops
/// once it has reported. In nanoseconds for each leaf.
pub(crate) async fn skynet<F: Framework>(framework: F, size: u64) -> f64 {
    let (finish, sum) = Finish::new();
    let start = Instant::now();
    let root = framework
        .spawn(Node::<F>::under(Parent::Driver(finish)))
        .await;
    F::tell::<Node<F>>(
        &root,
        Step::Cover {
            first: 0,
            leaves: size,
        },
    );
    assert_eq!(sum.await, size * (size - 1) / 2);
    nanos_each(start, size)
}

#[derive(Clone)]
struct Node<F: Framework> {
    parent: Parent<F>,
    waiting: u64,
    sum: u64,
}

#[derive(Clone)]
enum Parent<F: Framework> {
    Driver(Finish),
    Node(F::Ref<Node<F>>),
}

enum Step {
    Cover { first: u64, leaves: u64 },
    Sum(u64),
}

impl<F: Framework> Node<F> {
    fn under(parent: Parent<F>) -> Self {
        Self {
            parent,
            waiting: 0,
            sum: 0,
        }
    }
}

impl<F: Framework> Behavior<F> for Node<F> {
    type Message = Step;

    fn handle(&mut self, step: Step, scope: &mut impl Scope<F, Self>) {
        match step {
            Step::Cover { first, leaves: 1 } => self.sum = first,
            Step::Cover { first, leaves } => {
                let (share, end) = (leaves.div_ceil(10), first + leaves);
                for first in (first..end).step_by(share as usize) {
                    let leaves = share.min(end - first);
                    let child = Self::under(Parent::Node(scope.myself()));
                    scope.spawn(child, Step::Cover { first, leaves });
                    self.waiting += 1;
                }
            }
            Step::Sum(sum) => {
                self.sum += sum;
                self.waiting -= 1;
            }
        }
        if self.waiting == 0 {
            match &self.parent {
                Parent::Driver(finish) => finish.with(self.sum),
                Parent::Node(parent) => F::tell::<Self>(parent, Step::Sum(self.sum)),
            }
            scope.stop();
        }
    }
}

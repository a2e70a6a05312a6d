//! One token passed from actor to actor, in nanoseconds for each hop.

use std::time::Instant;

use super::{Finish, ask_each, nanos_each};
use crate::frameworks::{Behavior, Framework, Scope};

/// Two actors.
pub(crate) async fn ping_pong<F: Framework>(framework: F, size: u64) -> f64 {
    circulate(framework, 2, size).await
}

/// A ring of 1,000 actors.
pub(crate) async fn ring<F: Framework>(framework: F, size: u64) -> f64 {
    circulate(framework, 1_000, size).await
}

/// 64 pairs that have nothing to do with each other, for each hop of any of them.
pub(crate) async fn pairs<F: Framework>(framework: F, size: u64) -> f64 {
    const PAIRS: u64 = 64;
    let hops = size.div_ceil(PAIRS);
    let start = Instant::now();
    futures::future::join_all((0..PAIRS).map(|_| circulate(framework.clone(), 2, hops))).await;
    nanos_each(start, hops * PAIRS)
}

async fn circulate<F: Framework>(framework: F, actors: usize, hops: u64) -> f64 {
    let (finish, finished) = Finish::new();
    let mut ring = Vec::new();
    for _ in 0..actors {
        let relay = Relay::<F> {
            next: None,
            seen: 0,
            finish: finish.clone(),
        };
        ring.push(framework.spawn(relay).await);
    }
    for (index, relay) in ring.iter().enumerate() {
        F::tell::<Relay<F>>(relay, Pass::Link(ring[(index + 1) % actors].clone()));
    }
    ask_each::<F, Relay<F>>(&ring).await;

    let start = Instant::now();
    F::tell::<Relay<F>>(&ring[0], Pass::Token(hops));
    finished.await;
    let nanos = nanos_each(start, hops);
    assert_eq!(ask_each::<F, Relay<F>>(&ring).await, hops);
    nanos
}

#[derive(Clone)]
struct Relay<F: Framework> {
    next: Option<F::Ref<Self>>,
    seen: u64,
    finish: Finish,
}

enum Pass<F: Framework> {
    Link(F::Ref<Relay<F>>),
    /// Holds the number of hops left, this one included.
    Token(u64),
}

impl<F: Framework> Behavior<F> for Relay<F> {
    type Message = Pass<F>;

    fn handle(&mut self, message: Pass<F>, _: &mut impl Scope<F, Self>) {
        match message {
            Pass::Link(next) => self.next = Some(next),
            Pass::Token(left) => {
                self.seen += 1;
                if left == 1 {
                    self.finish.with(0);
                } else {
                    let next = self.next.as_ref().expect("the ring is linked");
                    F::tell::<Self>(next, Pass::Token(left - 1));
                }
            }
        }
    }

    fn answer(&self) -> u64 {
        self.seen
    }
}

//! Counts primes on a pool of blocking workers.

use std::ops::Range;
use std::time::Duration;

use futures::future::try_join_all;
use quillon::prelude::*;

struct Worker;

struct CountPrimes(Range<u32>, Reply<usize>);

impl Actor for Worker {
    type Message = CountPrimes;

    async fn handle(&mut self, job: CountPrimes, _: &mut Context<Self>) -> ActorResult {
        let CountPrimes(range, reply) = job;
        let is_prime = |n: &u32| *n > 1 && (2..=n.isqrt()).all(|by| !n.is_multiple_of(by));
        reply.send(range.filter(is_prime).count());
        Ok(())
    }
}

#[tokio::main]
async fn main() -> ActorResult {
    let system = ActorSystem::builder("primes").start().await?;
    let blocking = SpawnOptions::new().blocking();
    let pool = Router::pool_with(Routing::smallest_mailbox(), blocking, || Worker);
    let workers = system.spawn_router("workers", pool.size(4))?;

    let counts = (0..100).map(|part| {
        let count = workers.ask(|reply| CountPrimes(part * 1_000..(part + 1) * 1_000, reply));
        count.timeout(Duration::from_secs(60))
    });
    let primes: usize = try_join_all(counts).await?.iter().sum();
    println!("there are {primes} primes below 100,000");
    assert_eq!(primes, 9_592);
    system.terminate().await?;
    Ok(())
}

#[test]
fn the_parts_add_up() -> ActorResult {
    main()
}

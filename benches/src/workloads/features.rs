//! Quillon's features off the tuned path, in nanoseconds for each unit of work. Each runs at one
//! size and at ten times that: the figure should not grow with the size.

use std::time::{Duration, Instant};

use quillon::prelude::*;
use quillon::{Router, Routing, Supervision};
use tokio::sync::mpsc;

use super::nanos_each;
use crate::frameworks::Quillon;

type Script = Box<dyn FnOnce(&mut Context<Worker>) + Send>;

enum Work {
    /// Counted, and prioritized by its number.
    Item(u64),
    Fail,
    Run(Script),
}

/// Reports each time it has counted `quota` items.
#[derive(Clone)]
struct Worker {
    quota: u64,
    seen: u64,
    done: mpsc::UnboundedSender<()>,
}

impl Actor for Worker {
    type Message = Work;

    async fn handle(&mut self, work: Work, ctx: &mut Context<Self>) -> ActorResult {
        match work {
            Work::Item(_) => {
                self.seen += 1;
                if self.seen.is_multiple_of(self.quota) {
                    self.done.send(())?;
                }
            }
            Work::Fail => return Err("on purpose".into()),
            Work::Run(script) => script(ctx),
        }
        Ok(())
    }
}

struct Reports(mpsc::UnboundedReceiver<()>);

impl Reports {
    async fn await_count(&mut self, count: u64) {
        for _ in 0..count {
            self.0.recv().await.expect("the workers live");
        }
    }
}

fn workers(quota: u64) -> (impl Fn() -> Worker + Clone + Send + Sync, Reports) {
    let (done, reports) = mpsc::unbounded_channel();
    let worker = Worker {
        quota,
        seen: 0,
        done,
    };
    (move || worker.clone(), Reports(reports))
}

/// Fills a priority mailbox with `size` messages of scattered priorities, and empties it.
pub(crate) async fn priority(Quillon { system }: Quillon, size: u64) -> f64 {
    let (worker, mut reports) = workers(size);
    let priority = |work: &Work| match work {
        Work::Item(n) => (n.wrapping_mul(0x9E37_79B9) % 1_000) as i64,
        _ => 0,
    };
    let options = SpawnOptions::new().mailbox(Mailbox::priority(priority));
    let actor = system
        .spawn_with("priority", options, worker)
        .expect("it starts");
    let start = Instant::now();
    // From its own handler, so that all of them are queued at once.
    actor.tell(Work::Run(Box::new(move |ctx| {
        let myself = ctx.myself();
        (0..size).for_each(|n| myself.tell(Work::Item(n)));
    })));
    reports.await_count(1).await;
    nanos_each(start, size)
}

/// `size` messages through a round-robin pool with one routee for each thousand of them.
pub(crate) async fn router(Quillon { system }: Quillon, size: u64) -> f64 {
    let (routees, (worker, mut reports)) = (size.div_ceil(1_000), workers(1_000));
    let pool = Router::pool(Routing::round_robin(), worker).size(routees as usize);
    let pool = system.spawn_router("pool", pool).expect("it starts");
    let start = Instant::now();
    (0..routees * 1_000).for_each(|n| pool.tell(Work::Item(n)));
    reports.await_count(routees).await;
    nanos_each(start, routees * 1_000)
}

/// One actor starts `size` timers, and with all of them live, replaces each by one that fires.
pub(crate) async fn timers(Quillon { system }: Quillon, size: u64) -> f64 {
    let (worker, mut reports) = workers(size);
    let actor = system.spawn("timers", worker).expect("it starts");
    let start = Instant::now();
    actor.tell(Work::Run(Box::new(move |ctx| {
        for delay in [Duration::from_secs(3_600), Duration::ZERO] {
            (0..size).for_each(|key| ctx.timers().once(key, delay, Work::Item(key)));
        }
    })));
    reports.await_count(1).await;
    nanos_each(start, size)
}

/// A hundred events to each of `size` subscribed actors, for each delivery.
pub(crate) async fn events(Quillon { system }: Quillon, size: u64) -> f64 {
    const EVENTS: u64 = 100;
    let (worker, mut reports) = workers(EVENTS);
    for _ in 0..size {
        let actor = system.spawn_anonymous(worker.clone()).expect("it starts");
        system.subscribe(actor.map(Work::Item));
    }
    let start = Instant::now();
    (0..EVENTS).for_each(|n| system.event_stream().publish(n));
    reports.await_count(size).await;
    nanos_each(start, size * EVENTS)
}

/// Among `size` siblings, finds each by its path and all by a wildcard, for each actor.
pub(crate) async fn selection(Quillon { system }: Quillon, size: u64) -> f64 {
    let (worker, mut reports) = workers(2);
    for n in 0..size {
        system
            .spawn(format!("worker-{n}"), worker.clone())
            .expect("it starts");
    }
    let start = Instant::now();
    let by_path = (0..size).flat_map(|n| system.select(format!("/user/worker-{n}")).resolve());
    let by_wildcard = system.select("/user/worker-*").resolve();
    by_path
        .chain(by_wildcard)
        .for_each(|actor| actor.tell(Work::Item(0)));
    reports.await_count(size).await;
    nanos_each(start, size)
}

/// One actor fails and is restarted `size` times, with the rest of them queued.
pub(crate) async fn restart(Quillon { system }: Quillon, size: u64) -> f64 {
    let (worker, mut reports) = workers(1);
    let supervision = Supervision::new().max_restarts(size as u32, Duration::from_secs(60));
    let options = SpawnOptions::new().supervision(supervision);
    let actor = system
        .spawn_with("failing", options, worker)
        .expect("it starts");
    let start = Instant::now();
    (0..size).for_each(|_| actor.tell(Work::Fail));
    actor.tell(Work::Item(0));
    reports.await_count(1).await;
    assert_eq!(system.stats().restarted, size);
    nanos_each(start, size)
}

/// A parent spawns and watches `size` children, and is stopped with them, for each child.
pub(crate) async fn children(Quillon { system }: Quillon, size: u64) -> f64 {
    let (worker, _reports) = workers(1);
    let parent = system.spawn("parent", worker.clone()).expect("it starts");
    let start = Instant::now();
    parent.tell(Work::Run(Box::new(move |ctx| {
        for _ in 0..size {
            let child = ctx.spawn_anonymous(worker.clone()).expect("it starts");
            ctx.watch(&child);
        }
    })));
    parent.stop();
    parent.terminated().await;
    assert_eq!(system.stats().terminated, size + 1);
    nanos_each(start, size)
}

/// Starts `size` entities by a message each and sends each nine more, for each message.
pub(crate) async fn entities(Quillon { system }: Quillon, size: u64) -> f64 {
    let (worker, mut reports) = workers(10);
    let entities = system
        .entities("entities", move |_| worker())
        .expect("they start");
    let ids: Vec<_> = (0..size).map(|n| n.to_string()).collect();
    let start = Instant::now();
    for id in ids.iter().cycle().take(ids.len() * 10) {
        entities.tell(id, Work::Item(0));
    }
    reports.await_count(size).await;
    nanos_each(start, size * 10)
}

/// Shuts down a system of `size` idle actors, for each actor.
pub(crate) async fn shutdown(Quillon { system }: Quillon, size: u64) -> f64 {
    let (worker, mut reports) = workers(1);
    for _ in 0..size {
        system
            .spawn_anonymous(worker.clone())
            .expect("it starts")
            .tell(Work::Item(0));
    }
    reports.await_count(size).await;
    let start = Instant::now();
    let report = system.terminate().await.expect("it shuts down");
    assert!(report.is_clean(), "{report}");
    nanos_each(start, size)
}

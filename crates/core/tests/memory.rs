//! What the runtime allocates. A binary of its own, since it replaces the allocator, and one test,
//! since the counts are the whole process's.

use std::alloc::System;
use std::time::Duration;

use quillon_core::*;
use stats_alloc::{INSTRUMENTED_SYSTEM, Region, StatsAlloc};

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

/// Passes each number on, if it has a next.
struct Relay(Option<ActorRef<u64>>);

impl Actor for Relay {
    type Message = u64;

    async fn handle(&mut self, left: u64, _: &mut Context<Self>) -> ActorResult {
        self.0.iter().for_each(|next| next.tell(left));
        Ok(())
    }
}

async fn pause(millis: u64) {
    tokio::time::sleep(Duration::from_millis(millis)).await;
}

fn bytes_kept(region: &Region<'_, System>) -> isize {
    let change = region.change();
    change.bytes_allocated as isize - change.bytes_deallocated as isize
}

#[tokio::test(start_paused = true)]
async fn allocations() {
    let system = ActorSystem::start("memory", SystemOptions::new(), None).unwrap();
    only_the_timed_sample_of_tells_allocates_in_steady_state(&system).await;
    the_memory_of_a_burst_comes_back(&system).await;
    letters_that_nobody_keeps_allocate_no_more_than_that(&system).await;
    stopped_actors_leave_nothing_behind(&system).await;
    a_deep_tree_takes_memory_in_proportion_to_its_actors(&system).await;
}

async fn only_the_timed_sample_of_tells_allocates_in_steady_state(system: &ActorSystem) {
    for (mailbox, burst) in [
        (Mailbox::unbounded(), 1),
        (Mailbox::unbounded(), 5_000),
        (Mailbox::bounded(100), 100),
    ] {
        let last = system.spawn_anonymous(|| Relay(None)).unwrap();
        let options = SpawnOptions::new().mailbox(mailbox);
        let first = system
            .spawn_anonymous_with(options, move || Relay(Some(last.clone())))
            .unwrap();
        let delivered = system.stats().delivered;
        // The relay's batches end where its time slices do, so it varies when every buffer has met its largest.
        let (mut spells, rounds) = (0, (1_000 / burst).max(20));
        loop {
            spells += 1;
            let region = Region::new(ALLOCATOR);
            for _ in 0..rounds {
                (0..burst).for_each(|n| first.tell(n));
                pause(1).await;
            }
            let change = region.change();
            if (change.allocations + change.reallocations) as u64 <= 2 * rounds * burst / 251 + 1 {
                break;
            }
            assert!(spells < 20, "bursts of {burst} still allocate: {change:?}");
        }
        assert_eq!(
            system.stats().delivered - delivered,
            2 * spells * rounds * burst
        );
        pause(1_000).await;
    }
}

async fn the_memory_of_a_burst_comes_back(system: &ActorSystem) {
    for mailbox in [
        Mailbox::unbounded(),
        Mailbox::bounded(1 << 20),
        Mailbox::priority(|_| 0),
    ] {
        let actor = system
            .spawn_anonymous_with(SpawnOptions::new().mailbox(mailbox), || Relay(None))
            .unwrap();
        let region = Region::new(ALLOCATOR);
        (0..200_000).for_each(|n| actor.tell(n));
        assert!(bytes_kept(&region) > 1 << 20);
        pause(250).await;
        assert!(bytes_kept(&region) < 32 << 10, "{}", bytes_kept(&region));
    }
}

async fn letters_that_nobody_keeps_allocate_no_more_than_that(system: &ActorSystem) {
    let actor = system.spawn_anonymous(|| Relay(None)).unwrap();
    actor.stop();
    actor.tell(0);
    let region = Region::new(ALLOCATOR);
    (0..100_000).for_each(|n| actor.tell(n));
    assert!(region.change().allocations <= 100_000 / 251 + 1);
}

async fn stopped_actors_leave_nothing_behind(system: &ActorSystem) {
    let region = Region::new(ALLOCATOR);
    let actors: Vec<_> = (0..100_000)
        .map(|_| system.spawn_anonymous(|| Relay(None)).unwrap())
        .collect();
    pause(1).await;
    actors.into_iter().for_each(|actor| actor.stop());
    pause(1).await;
    assert!(bytes_kept(&region) < 512 << 10, "{}", bytes_kept(&region));
}

/// Has a chain of this many descendants.
struct Nest(u32);

impl Actor for Nest {
    type Message = ();

    async fn started(&mut self, ctx: &mut Context<Self>) -> ActorResult {
        if let Some(left) = self.0.checked_sub(1) {
            let options = SpawnOptions::new().stash_capacity(1);
            ctx.spawn_with("child", options, move || Nest(left))?;
        }
        Ok(())
    }

    async fn handle(&mut self, (): (), _: &mut Context<Self>) -> ActorResult {
        Ok(())
    }
}

async fn a_deep_tree_takes_memory_in_proportion_to_its_actors(system: &ActorSystem) {
    let region = Region::new(ALLOCATOR);
    let root = system.spawn("root", || Nest(30_000)).unwrap();
    pause(1).await;
    assert!(
        bytes_kept(&region) < 30_000 * 3_000,
        "{}",
        bytes_kept(&region)
    );
    let chain = std::iter::successors(Some(root.erase()), |it| it.children().pop());
    let deepest = chain.last().unwrap();
    assert_eq!(deepest.path().as_str().matches("/child").count(), 30_000);
    root.stop();
    root.terminated().await;
    drop((root, deepest));
    assert!(bytes_kept(&region) < 512 << 10, "{}", bytes_kept(&region));
}

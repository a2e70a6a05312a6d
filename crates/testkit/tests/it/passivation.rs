//! An entity's instance ends only when its work is done.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use crate::common::*;

fn family(kit: &TestKit, idle: u64) -> (Entities<Cue>, Probe<u32>) {
    let notes = kit.probe();
    let factory = reporting_to(&notes);
    let options = SpawnOptions::new().passivate_after(secs(idle));
    let rooms = kit.entities_with("rooms", options, move |_| factory());
    (rooms.unwrap(), notes)
}

async fn later(delay: u64, note: u32) -> Cue {
    tokio::time::sleep(secs(delay)).await;
    Cue::Note(note)
}

#[tokio::test(start_paused = true)]
async fn a_request_to_passivate_holds_until_the_pending_work_is_done() {
    let kit = TestKit::new();
    let (rooms, notes) = family(&kit, 0);
    let child = reporting_to(&notes);
    let works = [
        act(|ctx| _ = ctx.pipe_to_self(later(10, 1))),
        act(|ctx| _ = ctx.attach_stream(futures::stream::once(later(10, 1)))),
        act(|ctx| {
            ctx.stash(Cue::Note(1));
            ctx.timers()
                .once("go", secs(10), act(|ctx| ctx.unstash_all()));
        }),
        act(move |ctx| {
            let child = ctx.spawn("child", child).unwrap();
            child.tell(act(|ctx| _ = ctx.pipe_to_self(later(10, 1))));
        }),
    ];
    for work in works {
        rooms.tell("a", work);
        rooms.tell("a", act(|ctx| ctx.passivate()));
        kit.advance(secs(9)).await;
        assert_eq!(rooms.active(), 1);
        kit.advance(secs(2)).await;
        assert_eq!((rooms.active(), notes.drain()), (0, vec![1]));
    }
    kit.expect_no_dead_letters().await;
}

#[tokio::test(start_paused = true)]
async fn a_request_to_passivate_is_met_when_the_work_is_cancelled() {
    let kit = TestKit::new();
    let (rooms, _) = family(&kit, 0);
    let task = rooms.ask("a", |reply| {
        act(|ctx| {
            reply.send(ctx.pipe_to_self(std::future::pending()));
            ctx.passivate();
        })
    });
    let task = task.await.unwrap();
    kit.advance(secs(60)).await;
    assert_eq!(rooms.active(), 1);
    task.abort();
    kit.advance(secs(1)).await;
    assert_eq!(rooms.active(), 0);
}

#[tokio::test(start_paused = true)]
async fn an_idle_stop_waits_for_the_work_of_descendants() {
    let kit = TestKit::new();
    let (rooms, notes) = family(&kit, 10);
    let works = [
        act(|ctx| _ = ctx.pipe_to_self(later(95, 1))),
        act(|ctx| ctx.timers().once("note", secs(95), Cue::Note(1))),
        script(|ctx| Box::pin(async { ctx.myself().tell(later(95, 1).await) })),
    ];
    for work in works {
        let (child, grandchild) = (reporting_to(&notes), reporting_to(&notes));
        let delegate = act(|ctx| ctx.spawn("grandchild", grandchild).unwrap().tell(work));
        rooms.tell(
            "a",
            act(|ctx| ctx.spawn("child", child).unwrap().tell(delegate)),
        );
        kit.advance(secs(101)).await;
        assert_eq!((rooms.active(), notes.drain()), (0, vec![1]));
    }
    kit.expect_no_dead_letters().await;
}

#[tokio::test(start_paused = true)]
async fn a_child_that_cannot_start_holds_up_an_idle_stop_only_with_mail() {
    let kit = TestKit::new();
    let (rooms, _) = family(&kit, 10);
    for (id, mail) in [("without", None), ("with", Some(Cue::Note(1)))] {
        let spawn = act(|ctx| {
            let child = ctx.spawn_try("child", || async { Err::<Puppet, _>("no database") });
            let child = child.unwrap();
            mail.into_iter().for_each(|it| child.tell(it));
        });
        rooms.tell(id, spawn);
    }
    kit.advance(secs(60)).await;
    let left = rooms.parent().children();
    assert_eq!(
        Vec::from_iter(left.iter().map(AnyRef::name)),
        ["entity-with"]
    );
}

/// Finds at its start that it has no reason to stay.
struct Fleeting(Recipient<u32>, Arc<AtomicU32>);

impl Actor for Fleeting {
    type Message = u32;

    async fn started(&mut self, ctx: &mut Context<Self>) -> ActorResult {
        // The bound keeps a loop of starts from hanging the test.
        if self.1.fetch_add(1, Relaxed) < 1_000 {
            ctx.passivate();
        }
        Ok(())
    }

    async fn handle(&mut self, note: u32, _: &mut Context<Self>) -> ActorResult {
        self.0.tell(note);
        Ok(())
    }
}

#[tokio::test(start_paused = true)]
async fn an_entity_that_passivates_at_its_start_handles_its_mail_first() {
    let kit = TestKit::new();
    let (notes, starts) = (kit.probe(), Arc::new(AtomicU32::new(0)));
    let (to, counter) = (notes.recipient(), starts.clone());
    let rooms = kit.entities("rooms", move |_| Fleeting(to.clone(), counter.clone()));
    let rooms = rooms.unwrap();
    (1..=3).for_each(|note| rooms.tell("a", note));
    kit.settle().await;
    assert_eq!(notes.drain(), [1, 2, 3]);
    assert_eq!((starts.load(Relaxed), rooms.active()), (1, 0));
}

#[tokio::test(start_paused = true)]
async fn an_entity_that_passivates_at_its_start_lets_a_waiting_sender_in() {
    let kit = TestKit::new();
    let (notes, starts) = (kit.probe(), Arc::new(AtomicU32::new(0)));
    let (to, counter) = (notes.recipient(), starts.clone());
    let factory = move |_: &str| Fleeting(to.clone(), counter.clone());
    let rooms = kit.entities_with("rooms", bounded(1), factory).unwrap();
    for note in 1..=3 {
        rooms.get("a").send(note).await.unwrap();
    }
    notes.expect_all(1..=3).await;
    assert!(starts.load(Relaxed) < 1_000);
}

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use futures::{StreamExt, stream};
use tokio::time::sleep;

use crate::common::*;

fn later(n: u32) -> impl Future<Output = Cue> {
    let delay = sleep(secs(n.into()));
    async move {
        delay.await;
        Cue::Note(n)
    }
}

#[tokio::test(start_paused = true)]
async fn the_actor_handles_mail_while_piped_futures_run() {
    let kit = TestKit::new();
    let (actor, notes) = puppet(&kit, "a");
    actor.tell(act(|ctx| {
        ctx.pipe_to_self(later(3));
        ctx.pipe_to_self(later(1)).abort();
        ctx.pipe_to_self(later(2));
    }));
    actor.tell(Cue::Note(0));
    notes.expect_all([0, 2, 3]).await;
}

#[tokio::test(start_paused = true)]
async fn a_restart_or_stop_drops_futures_and_streams() {
    let kit = TestKit::new();
    let (actor, notes) = puppet(&kit, "a");
    let resource = Arc::new(());
    for end in [Cue::Fail, act(|ctx| ctx.stop())] {
        let (first, second) = (resource.clone(), resource.clone());
        actor.tell(act(|ctx| {
            ctx.pipe_to_self(async { (later(5).await, first).0 });
            ctx.attach_stream(stream::repeat(second).then(|_| later(5)));
        }));
        kit.advance(secs(1)).await;
        actor.tell(end);
        kit.settle().await;
        assert_eq!(Arc::strong_count(&resource), 1);
    }
    notes.expect_none(secs(60)).await;
}

#[tokio::test(start_paused = true)]
async fn a_panic_in_a_piped_future_restarts_the_actor() {
    let kit = TestKit::new();
    let failures = kit.events::<ActorFailed>();
    let (actor, _) = puppet(&kit, "a");
    actor.tell(act(|ctx| {
        drop(ctx.pipe_to_self(async { panic!("broken") }))
    }));
    let failure = failures.receive().await;
    assert!(failure.error.is_panic() && failure.directive == Directive::Restart);
}

#[tokio::test(start_paused = true)]
async fn a_stream_is_pulled_no_faster_than_it_is_handled_and_each_item_is_accounted_for() {
    for (options, ahead) in [(SpawnOptions::new(), 16), (bounded(2), 4)] {
        let kit = TestKit::new();
        let (actor, notes) = puppet_with(&kit, "a", options);
        let pulled = Arc::new(AtomicU32::new(0));
        let (count, report) = (pulled.clone(), notes.recipient());
        let items = stream::repeat_with(move || {
            let n = count.fetch_add(1, SeqCst);
            let report = report.clone();
            script(move |_| Box::pin(async move { (sleep(secs(1)).await, report.tell(n)).1 }))
        });
        actor.tell(act(|ctx| drop(ctx.attach_stream(items))));
        kit.advance(ms(100_500)).await;
        assert_eq!(notes.drain(), Vec::from_iter(0..100));
        assert_eq!(pulled.load(SeqCst), 100 + ahead);

        actor.stop_now();
        kit.settle().await;
        let accounted = 100 + notes.drain().len() + kit.letters().drain().len();
        assert_eq!(accounted as u32, pulled.load(SeqCst));
    }
}

#[tokio::test]
async fn a_blocking_actor_leaves_the_runtimes_only_thread_free() {
    let kit = TestKit::new();
    let (blocked, notes) = puppet_with(&kit, "a", SpawnOptions::new().blocking());
    let (other, _) = puppet(&kit, "b");
    let (release, wait) = std::sync::mpsc::channel();
    let report = notes.recipient();
    blocked.tell(act(move |ctx| {
        report.tell(1);
        wait.recv_timeout(secs(30)).unwrap();
        ctx.timers().once("t", ms(1), Cue::Note(2));
    }));
    notes.expect(1).await;
    other.tell(act(move |_| release.send(()).unwrap()));
    notes.expect(2).await;
    kit.expect_no_dead_letters().await;
    kit.shutdown().await;
}

#[tokio::test(start_paused = true)]
async fn dropped_sends_and_asks_leak_no_capacity() {
    let kit = TestKit::new();
    let (actor, notes) = puppet_with(&kit, "a", bounded(2));
    let busy = hold(&actor).await;
    drop(actor.ask(|reply| act(|_| reply.send(()))));
    actor.tell(Cue::Note(1));
    let mapped = actor.map(Cue::Note);
    let (mut direct, mut indirect) = (Box::pin(actor.send(Cue::Note(8))), Box::pin(mapped.send(9)));
    assert!(futures::poll!(&mut direct).is_pending() && futures::poll!(&mut indirect).is_pending());
    // Both are granted room, and dropped before they can use it.
    drop(busy);
    notes.expect(1).await;
    drop((direct, indirect));

    let busy = hold(&actor).await;
    assert_eq!(
        [2, 3, 4].map(|n| mapped.try_tell(n).is_ok()),
        [true, true, false]
    );
    drop(busy);
    notes.expect_all([2, 3]).await;
    assert_eq!(kit.stats().late_replies, 1);
}

//! Messages that a handler stashes or forwards.

use futures::{StreamExt, stream};
use quillon_core::*;

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn a_stream_goes_on_past_the_items_that_are_stashed() {
    let ((system, sink), puppet) = (start(), Puppet::default());
    puppet.spawn(&system, "a", plain()).tell(Do::run(|_, ctx| {
        ctx.attach_stream(stream::iter((0..500).map(Do::Stash).chain([Do::Unstash])));
    }));
    settle().await;
    assert_eq!(puppet.noted.all(), Vec::from_iter(0..500));
    assert_eq!(sink.summary(), []);
}

#[tokio::test(start_paused = true)]
async fn streams_wait_rather_than_overflow_the_stash() {
    for streams in 1..4 {
        let ((system, sink), puppet) = (start(), Puppet::default());
        let actor = puppet.spawn(&system, "a", plain().stash_capacity(100));
        actor.tell(Do::run(move |_, ctx| {
            for _ in 0..streams {
                ctx.attach_stream(stream::iter(0..500).map(Do::Stash));
            }
        }));
        settle().await;
        actor.tell(Do::Unstash);
        settle().await;
        assert_eq!(sink.summary(), []);
        assert_eq!(puppet.noted.all().len(), streams * 500);
    }
}

/// Forwards a message to itself until its count runs out.
struct Ring;

impl Actor for Ring {
    type Message = u32;

    async fn handle(&mut self, hops: u32, ctx: &mut Context<Self>) -> ActorResult {
        if hops > 0 {
            ctx.forward(ctx.myself(), hops - 1);
        }
        Ok(())
    }
}

#[tokio::test(start_paused = true)]
async fn a_message_that_is_forwarded_again_and_again_is_timed_once() {
    let (system, _) = start();
    system.spawn("ring", || Ring).unwrap().tell(5_000);
    settle().await;
    let stats = system.stats();
    assert_eq!(stats.delivered, 5_001);
    assert_eq!(
        (stats.mailbox_wait.count(), stats.handler_time.count()),
        (1, 1)
    );
}

#[tokio::test(start_paused = true)]
async fn a_message_whose_conversion_panics_is_a_dead_letter() {
    let ((system, sink), puppet) = (start(), Puppet::default());
    let target = puppet.spawn(&system, "target", plain());
    let broken = target.map(|(): ()| quiet_panic("cannot convert"));
    let (forwarder, onward) = (puppet.spawn(&system, "forwarder", plain()), broken.clone());
    forwarder.tell(Do::run(move |_, ctx| ctx.forward(&onward, ())));
    system.scheduler().once(HOUR, &broken, ());
    tokio::time::sleep(2 * HOUR).await;
    assert_eq!(sink.summary(), [(Reason::HandlerFailed, None); 2]);

    broken.send(()).await.unwrap();
    assert_eq!(sink.summary(), [(Reason::HandlerFailed, None); 3]);
    for letter in sink.letters.all() {
        let payload = format!("{:?}", letter.payload());
        assert!(
            payload.contains("`map`") && !payload.contains("keep_failed"),
            "{payload}"
        );
    }
}

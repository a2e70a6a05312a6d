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

/// Forwards a number of its own, whatever it is sent.
fn forwarding(target: &ActorRef<Do>, number: u32) -> Do {
    let target = target.clone();
    Do::run(move |_, ctx| ctx.forward(&target, Do::Note(number)))
}

#[tokio::test(start_paused = true)]
async fn cancelling_a_schedule_spares_what_its_recipient_has_passed_on() {
    let ((system, sink), puppet) = (start(), Puppet::default());
    let (worker, gate) = held(&system, &puppet, "worker", plain()).await;
    let front = puppet.spawn(&system, "front", plain());
    let (scheduler, target) = (system.scheduler(), worker.clone());
    let schedules = [
        scheduler.once(HOUR, &front, forwarding(&worker, 1)),
        scheduler.fixed_rate(2 * HOUR, &front, move || forwarding(&target, 2)),
        scheduler.once(HOUR, &front, Do::Stash(3)),
        scheduler.once(HOUR, &worker, Do::Note(4)),
    ];
    tokio::time::sleep(3 * HOUR).await;
    schedules.iter().for_each(Scheduled::cancel);
    gate.open();
    settle().await;
    front.tell(Do::Unstash);
    settle().await;
    assert_eq!(
        (puppet.noted.all(), sink.summary()),
        (vec![1, 2, 3], vec![])
    );
}

#[tokio::test(start_paused = true)]
async fn a_stream_goes_on_past_the_items_that_are_forwarded() {
    let ((system, sink), puppet) = (start(), Puppet::default());
    let (worker, _gate) = held(&system, &puppet, "worker", plain()).await;
    let target = worker.clone();
    puppet
        .spawn(&system, "front", plain())
        .tell(Do::run(move |_, ctx| {
            let target = target.clone();
            ctx.attach_stream(stream::iter(0..100).map(move |n| forwarding(&target, n)));
        }));
    settle().await;
    assert_eq!((worker.mailbox_depth(), sink.summary()), (100, vec![]));
}

#[tokio::test(start_paused = true)]
async fn what_a_subscriber_forwards_for_a_dead_letter_is_accounted_for_and_does_not_loop() {
    let ((system, sink), puppet) = (start(), Puppet::default());
    let gone = puppet.spawn(&system, "gone", plain());
    gone.stop();
    let subscriber = puppet.spawn(&system, "subscriber", plain());
    let target = gone.clone();
    system.subscribe(subscriber.map(move |_: DeadLetter| forwarding(&target, 2)));
    gone.tell(Do::Note(1));
    settle().await;
    assert_eq!(
        sink.summary(),
        [(Reason::Stopped, Some(1)), (Reason::Stopped, Some(2))]
    );
}

/// Stands for a store that keeps its message until it is told of the end.
struct Stored(Log<String>);

impl spi::Completion for Stored {
    fn handled(self: Box<Self>) {
        self.0.push("handled".into());
    }

    fn lost(self: Box<Self>, loss: &spi::Loss<'_>) {
        self.0.push(loss.reason.to_string());
    }

    fn needs_letter(&self) -> bool {
        false
    }
}

#[tokio::test(start_paused = true)]
async fn stored_mail_keeps_its_headers_and_its_store_hears_once_how_it_ends() {
    let ((system, sink), puppet, ends) = (start(), Puppet::default(), Log::default());
    let [front, back] = ["front", "back"].map(|name| puppet.spawn(&system, name, plain()));
    let json = r#"{"trace":"00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-00","sender":"/user/shop",
        "delivery":{"id":"00000000-0000-7000-8000-000000000000","attempt":2}}"#;
    let headers: spi::Headers = serde_json::from_str(json).unwrap();
    let written = serde_json::to_value(&headers).unwrap();
    assert_eq!(
        written["trace"],
        "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-00"
    );

    let inspect = Do::run(|puppet, ctx| {
        let attempt = spi::headers(ctx).unwrap().delivery.unwrap().attempt;
        puppet.events.push(format!(
            "{attempt} {} {}",
            ctx.sender().unwrap(),
            current_trace_id().unwrap()
        ));
    });
    let messages = [
        Do::run(move |_, ctx| ctx.forward(&back, inspect.clone())),
        Do::Fail(1),
        Do::run(|_, ctx| {
            spi::take_completion::<Stored>(ctx)
                .unwrap()
                .0
                .push("taken".into())
        }),
    ];
    for message in messages {
        let mail = spi::Mail::new(Box::new(message), "Do", headers.clone());
        mail.completed_by(Stored(ends.clone()))
            .deliver(&front.erase());
        settle().await;
    }
    assert_eq!(ends.all(), ["handled", "handler-failed", "taken"]);
    assert!(
        puppet
            .events
            .all()
            .contains(&"2 /user/shop 0af7651916cd43dd8448eb211c80319c".into())
    );
    assert_eq!(sink.summary(), []);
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

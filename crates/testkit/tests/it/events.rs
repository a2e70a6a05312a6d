use crate::common::*;

#[tokio::test(start_paused = true)]
async fn an_actors_subscription_filters_and_ends_with_the_instance() {
    let kit = TestKit::new();
    let (actor, notes) = puppet(&kit, "a");
    for end in [
        act(|ctx| ctx.unsubscribe::<u32>()),
        Cue::Fail,
        act(|ctx| ctx.stop()),
    ] {
        within(&actor, |ctx| {
            ctx.subscribe(|n: u32| Some(Cue::Note(n + 100)));
            ctx.subscribe(|n: u32| (n > 1).then_some(Cue::Note(n)));
        })
        .await;
        (1..=3_u32).for_each(|n| kit.event_stream().publish(n));
        notes.expect_all([2, 3]).await;
        actor.tell(end);
        kit.settle().await;
        assert!(!kit.event_stream().has_subscribers::<u32>());
    }
}

#[tokio::test(start_paused = true)]
async fn a_subscriber_that_cannot_take_a_letter_causes_no_second_one() {
    for trouble in ["stopping", "stopped", "full", "shedding", "failing"] {
        let kit = TestKit::new();
        let mailbox = match trouble {
            "shedding" => Mailbox::bounded(1)
                .overflow(Overflow::DropHead)
                .dead_letter_drops(true),
            _ => Mailbox::bounded(1),
        };
        let (subscriber, _) = puppet_with(&kit, "a", SpawnOptions::new().mailbox(mailbox));
        kit.subscribe(subscriber.map(|_: DeadLetter| Cue::Fail));
        let mut busy = Some(hold(&subscriber).await);
        match trouble {
            "full" | "shedding" => subscriber.tell(Cue::Note(1)),
            "stopping" => subscriber.stop(),
            "stopped" => {
                busy = None;
                subscriber.stop_within(secs(1)).await;
            }
            _ => {}
        }
        kit.select("/user/nobody").tell(1);
        drop(busy);
        kit.shutdown().await;
        assert_eq!(kit.letters().drain().len(), 1, "{trouble}");
        assert_eq!(kit.stats().dead_letters_total(), 1, "{trouble}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_subscriber_that_passes_letters_on_to_a_dead_actor_does_not_loop() {
    let kit = TestKit::new();
    let (subscriber, _) = puppet(&kit, "a");
    kit.subscribe(
        subscriber.map(|_: DeadLetter| act(|ctx| ctx.system().select("/user/gone").tell(2))),
    );
    kit.select("/user/nobody").tell(1);
    kit.settle().await;
    assert_eq!(kit.stats().dead_letters_total(), 2);
}

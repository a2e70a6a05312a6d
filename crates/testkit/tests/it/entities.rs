use std::sync::Arc;

use crate::common::*;

fn family(kit: &TestKit) -> (Entities<Cue>, Probe<u32>) {
    let notes = kit.probe();
    let factory = reporting_to(&notes);
    (kit.entities("carts", move |_| factory()).unwrap(), notes)
}

#[tokio::test(start_paused = true)]
async fn an_entity_comes_with_its_mail_and_goes_after_two_idle_minutes() {
    let kit = TestKit::new();
    let (carts, notes) = family(&kit);
    let cart = carts.get("a");
    assert_eq!(
        (kit.find_running("/user/carts/entity-a"), carts.active()),
        (None, 0)
    );
    cart.tell(Cue::Note(1));
    assert!(kit.find_running("/user/carts/entity-a").is_some());
    let old: ActorRef<Cue> = kit.lookup("/user/carts/entity-a").unwrap();
    kit.advance(secs(119)).await;
    assert_eq!(carts.active(), 1);
    kit.advance(secs(1)).await;
    assert_eq!(carts.active(), 0);

    cart.send(Cue::Note(2)).await.unwrap();
    kit.advance(secs(120)).await;
    old.tell(Cue::Note(3));
    notes.expect_all([1, 2, 3]).await;
    kit.expect_no_dead_letters().await;
}

#[tokio::test(start_paused = true)]
async fn any_text_is_an_id_with_a_path_of_its_own() {
    struct Named(String);
    impl Actor for Named {
        type Message = Reply<(String, ActorPath)>;
        async fn handle(&mut self, reply: Self::Message, ctx: &mut Context<Self>) -> ActorResult {
            reply.send((self.0.clone(), ctx.path().clone()));
            Ok(())
        }
    }
    let kit = TestKit::new();
    let named = kit.entities("named", |id| Named(id.into())).unwrap();
    let long = "é".repeat(5_000);
    let ids = [
        "",
        " ",
        ".",
        "..",
        "/",
        "a/",
        "%2F",
        "%2f",
        "%",
        "*",
        "$1",
        "a\0\n\u{85}",
        "🦀",
        "A",
        "a",
        &long,
    ];
    for id in ids {
        let (seen, path) = named.ask(id, |reply| reply).await.unwrap();
        assert_eq!(seen, id);
        assert_eq!(path.as_str().parse(), Ok(path.clone()));
        kit.advance(secs(120)).await;
        assert_eq!(named.active(), 0);
        let again = kit
            .select(&path)
            .ask(|reply: Reply<(String, ActorPath)>| reply);
        assert_eq!(again.await.unwrap().0, id);
    }
    for name in ["a", "entity-%2f", "entity-%41", "entity-%FF", "entity-*"] {
        assert_eq!(kit.resolve(format!("/user/named/{name}")), None);
    }
}

#[tokio::test(start_paused = true)]
async fn a_replay_starts_its_entity_and_room_reserved_for_it_survives_passivation() {
    let kit = TestKit::new();
    let (carts, notes) = family(&kit);
    let permit = spi::reserve(&kit.resolve("/user/carts/entity-a").unwrap())
        .await
        .unwrap();
    assert_eq!(carts.active(), 1);
    kit.advance(secs(300)).await;
    let info = ReplayInfo {
        id: spi::next_letter_id(),
        count: 1,
        claim: 1,
    };
    let replayed = act(move |ctx| {
        assert_eq!(ctx.replay(), Some(info));
        ctx.myself().tell(Cue::Note(1));
    });
    let headers = spi::Headers {
        replay: Some(info),
        ..Default::default()
    };
    spi::Mail::new(Box::new(replayed), "Cue", headers).deliver_into(permit);
    notes.expect(1).await;
    kit.expect_no_dead_letters().await;
}

#[tokio::test(start_paused = true)]
async fn an_entity_stays_for_a_piped_future_or_a_single_timer_but_not_a_repeating_one() {
    let kit = TestKit::new();
    let (carts, notes) = family(&kit);
    carts.tell(
        "piping",
        act(|ctx| {
            ctx.pipe_to_self(async { (tokio::time::sleep(secs(500)).await, Cue::Note(1)).1 });
        }),
    );
    carts.tell(
        "waiting",
        act(|ctx| ctx.timers().once("expiry", secs(900), Cue::Note(2))),
    );
    carts.tell(
        "ticking",
        act(|ctx| ctx.timers().fixed_delay("t", secs(7), || act(|_| {}))),
    );
    kit.advance(secs(1_200)).await;
    assert_eq!((notes.drain(), carts.active()), (vec![1, 2], 0));
}

#[tokio::test(start_paused = true)]
async fn a_subscription_and_a_schedule_for_an_id_outlast_passivation() {
    let kit = TestKit::new();
    let (carts, notes) = family(&kit);
    kit.subscribe(carts.get("a").map(Cue::Note));
    kit.scheduler()
        .fixed_delay(secs(200), carts.get("b"), || Cue::Note(1));
    kit.advance(secs(400)).await;
    kit.event_stream().publish(2_u32);
    notes.expect_all([1, 1, 2]).await;
    carts.parent().stop_within(secs(1)).await;
    assert!(!kit.event_stream().has_subscribers::<u32>());
}

#[tokio::test(start_paused = true)]
async fn an_entity_that_stopped_starts_again_until_its_parent_stops() {
    let kit = TestKit::new();
    let notes = kit.probe();
    let (factory, resource) = (reporting_to(&notes), Arc::new(()));
    let held = resource.clone();
    let carts = kit
        .entities("carts", move |_| (factory(), &held).0)
        .unwrap();
    carts.tell("a", act(|ctx| ctx.stop()));
    kit.settle().await;
    carts.tell("a", Cue::Note(1));
    carts.parent().stop();
    notes.expect(1).await;
    kit.expect_no_leaked_actors().await;

    assert!(carts.ask("b", |_: Reply<()>| Cue::Note(2)).await.is_err());
    let letter = kit.expect_dead_letter(Reason::Stopped).await;
    assert_eq!(letter.recipient().local(), "/user/carts/entity-b");
    assert_eq!(Arc::strong_count(&resource), 1, "the factory is freed");
}

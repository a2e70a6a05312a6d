use crate::common::*;

#[tokio::test(start_paused = true)]
async fn a_mapped_recipient_keeps_the_sender_and_hands_back_what_it_was_given() {
    let kit = TestKit::new();
    let (actor, notes) = puppet_with(&kit, "a", bounded(1));
    let lengths = actor.map(Cue::Note).map(|text: &str| text.len() as u32);
    let busy = hold(&actor).await;
    lengths.try_tell("one").unwrap();
    assert_eq!(
        lengths.try_tell("three").unwrap_err().into_message(),
        "three"
    );
    let (sent, ()) = tokio::join!(lengths.send("four"), async { drop(busy) });
    sent.unwrap();
    notes.expect_all([3, 4]).await;
    actor.stop();
    assert_eq!(
        lengths.send("late").await.unwrap_err().failure(),
        SendFailure::Stopped
    );
    kit.expect_no_dead_letters().await;

    let (sender, _) = puppet(&kit, "b");
    sender.tell(act(move |_| lengths.tell("xx")));
    let letter = kit.expect_dead_letter(Reason::Stopped).await;
    assert_eq!(
        (note_in(&letter), letter.sender()),
        (Some(2), Some(sender.path()))
    );
}

#[tokio::test(start_paused = true)]
async fn a_selection_finds_whoever_is_there_when_it_sends() {
    let kit = TestKit::new();
    let workers = kit.select("quillon://test/user/worker-*");
    workers.tell(1_u32);
    kit.expect_dead_letter(Reason::NoSuchActor).await;

    let probes = ["worker-a", "worker-b", "other"].map(|name| kit.probe_named::<u32>(name));
    kit.probe_named::<String>("worker-c");
    workers.tell(2_u32);
    let letter = kit.expect_dead_letter(Reason::WrongType).await;
    assert_eq!(letter.recipient().name(), "worker-c");
    kit.expect_no_dead_letters().await;
    assert_eq!(
        probes.map(|probe| probe.drain()),
        [vec![2], vec![2], vec![]]
    );
}

#[tokio::test(start_paused = true)]
async fn a_wildcard_stays_within_its_segment() {
    let kit = TestKit::new();
    let (parent, notes) = puppet(&kit, "a");
    let factory = reporting_to(&notes);
    let child = within(&parent, |ctx| ctx.spawn("child", factory).unwrap()).await;
    assert_eq!(kit.select("/user/*/c*d").resolve(), [child.erase()]);
    assert_eq!(kit.lookup("/user/a/child"), Some(child));
    for nobody in [
        "/user/a*child",
        "",
        "/user",
        "/user//a",
        "a",
        "quillon://other/user/a",
    ] {
        kit.select(nobody).tell(1);
        kit.expect_dead_letter(Reason::NoSuchActor).await;
    }
}

#[tokio::test(start_paused = true)]
async fn an_ask_through_a_selection_fails_only_when_no_match_can_answer() {
    let kit = TestKit::new();
    let error = kit
        .select("/user/w*")
        .ask(|it: Reply<u32>| it)
        .await
        .unwrap_err();
    assert!(matches!(
        error.failure(),
        AskFailure::Undelivered(Reason::NoSuchActor)
    ));
    kit.probe_named::<String>("w1");
    let able = kit.probe_named::<Reply<u32>>("w2");
    let answer = kit.select("/user/w*").ask(|it: Reply<u32>| it);
    able.receive().await.send(7);
    assert_eq!(answer.await.unwrap(), 7);
}

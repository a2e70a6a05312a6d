//! Refs to actors on other nodes.

use quillon::AskFailure;
use quillon::dead_letters::Status;
use quillon::persistence::store::Membership;
use quillon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::support::*;

/// Two nodes, and `a`'s ref to a clerk on `b`.
async fn pair(site: &Site) -> (ActorSystem, ActorSystem, ActorRef<Command>) {
    let (a, b) = (site.node("a", "").await, site.node("b", "").await);
    b.spawn("clerk", Clerk::default).unwrap();
    let clerk = remote(&a, "b", "clerk").await;
    (a, b, clerk)
}

#[tokio::test(flavor = "multi_thread")]
async fn tells_arrive_once_and_in_order_across_many_windows() {
    let Some(site) = Site::new() else { return };
    let (a, _b, clerk) = pair(&site).await;
    clerk.try_tell(Command::Note(0)).unwrap();
    (1..=30_000).for_each(|n| clerk.tell(Command::Note(n)));
    in_time(clerk.send(Command::Note(30_001))).await.unwrap();
    assert!(
        clerk
            .ask(Command::Notes)
            .await
            .unwrap()
            .into_iter()
            .eq(0..30_002)
    );
    until(async || a.cluster().unwrap().unacknowledged == 0).await;
    assert_eq!(a.stats().dead_letters_total(), 0);
    assert_eq!(clerk.path().node(), Some("b"));
}

#[tokio::test(flavor = "multi_thread")]
async fn each_ask_gets_its_own_answer_alone_or_among_others() {
    let Some(site) = Site::new() else { return };
    let (_a, _b, clerk) = pair(&site).await;
    let ask_in_turn = async |asker: usize| {
        for length in (asker..).take(500) {
            let answer = clerk.ask(|reply| Command::Repeat(length, reply)).await;
            assert_eq!(answer.unwrap().len(), length);
        }
    };
    for askers in [1, 2, 3, 8] {
        futures::future::join_all((0..askers).map(ask_in_turn)).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_ask_fails_with_the_cause_from_the_other_node() {
    let Some(site) = Site::new() else { return };
    let (a, b, clerk) = pair(&site).await;
    let error = clerk.ask(Command::Fail).await.unwrap_err();
    assert!(
        error
            .to_string()
            .ends_with("its handler failed: out of stock"),
        "{error}"
    );
    let error = clerk.ask(Command::Ignore).await.unwrap_err();
    assert!(matches!(error.failure(), AskFailure::ReplyDropped));
    let error = clerk
        .ask(|reply| Command::Repeat(1 << 20, reply))
        .await
        .unwrap_err();
    assert!(
        error.to_string().contains("its answer cannot be sent"),
        "{error}"
    );

    let kept = clerk.ask(Command::Keep);
    clerk.ask(Command::Notes).await.unwrap();
    b.terminate().await.unwrap();
    let error = kept.await.unwrap_err();
    assert!(matches!(
        error.failure(),
        AskFailure::Undelivered(Reason::Unreachable)
    ));
    in_time(clerk.terminated()).await;
    until(async || a.cluster().unwrap().members.len() == 1).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn refs_and_replies_travel_through_a_third_node_and_home() {
    let Some(site) = Site::new() else { return };
    let (a, _b, clerk) = pair(&site).await;
    let c = site.node("c", "").await;
    c.spawn("clerk", Clerk::default).unwrap();
    let far = remote(&a, "c", "clerk")
        .await
        .ask(Command::Myself)
        .await
        .unwrap();
    assert_eq!(far.ask(Command::Myself).await.unwrap(), far);
    let via =
        |target: &ActorRef<Command>, command| Command::Forward(target.clone(), Box::new(command));
    let answer = clerk
        .ask(|reply| via(&far, Command::Where(reply)))
        .await
        .unwrap();
    assert_eq!(answer, (Some("c".into()), None));

    let own = a.spawn("own", Clerk::default).unwrap();
    let back = clerk
        .ask(|reply| via(&own, Command::Myself(reply)))
        .await
        .unwrap();
    assert_eq!(back, own);

    own.tell(via(&clerk, Command::Echo(7)));
    until(async || own.ask(Command::Notes).await.unwrap() == [7]).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_watcher_hears_of_the_end_after_the_last_message() {
    let Some(site) = Site::new() else { return };
    let (a, b, clerk) = pair(&site).await;
    let clerk = clerk.ask(Command::Myself).await.unwrap();
    let own = a.spawn("own", Clerk::default).unwrap();
    own.ask(|reply| Command::Watch(clerk.clone(), reply))
        .await
        .unwrap();
    clerk.tell(Command::LastWords(own.clone(), 500));
    until(async || own.ask(Command::Notes).await.unwrap().len() == 501).await;
    assert!(
        own.ask(Command::Notes)
            .await
            .unwrap()
            .into_iter()
            .eq((0..500).chain([DEATH]))
    );

    // A ref is for one actor, and not for the next of its name.
    let next = b.spawn("clerk", Clerk::default).unwrap();
    assert!(clerk.ask(Command::Notes).await.unwrap_err().is_stopped());
    let found = remote(&a, "b", "clerk");
    let found = found.await.ask(Command::Myself).await.unwrap();
    found.stop();
    in_time(found.terminated()).await;
    assert!(next.is_terminated());
    let nobody = remote::<Command>(&a, "b", "nobody").await;
    in_time(nobody.terminated()).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn what_cannot_be_sent_or_read_is_a_letter_at_its_sender() {
    #[derive(Serialize, Deserialize)]
    struct Novel(u64);
    impl Durable for Novel {
        const NAME: &'static str = "test.Novel";
    }
    #[derive(Serialize, Deserialize)]
    struct Newer(u64);
    impl Durable for Newer {
        const NAME: &'static str = Command::NAME;
        const VERSION: u32 = 2;
    }

    let Some(site) = Site::new() else { return };
    let (a, b, clerk) = pair(&site).await;
    let mut letters = a.event_stream().subscribe::<DeadLetter>();
    clerk.tell(Command::Text("x".repeat(512 << 10)));
    clerk.tell(Command::Text("x".repeat(500 << 10)));
    assert_eq!(next_letter(&mut letters).await.reason(), Reason::Unsendable);

    let c = site
        .builder("c", "")
        .register::<Novel>()
        .register::<Newer>();
    let c = c.start().await.unwrap();
    let mut letters = c.event_stream().subscribe::<DeadLetter>();
    remote(&c, "b", "clerk").await.tell(Novel(1));
    remote(&c, "b", "clerk").await.tell(Newer(2));
    let (first, second) = (
        next_letter(&mut letters).await,
        next_letter(&mut letters).await,
    );
    assert_eq!(
        (first.reason(), first.with(|it: &Novel| it.0)),
        (Reason::Undecodable, Some(1))
    );
    assert_eq!(
        (second.reason(), second.with(|it: &Newer| it.0)),
        (Reason::Undecodable, Some(2))
    );
    assert!(first.error().unwrap().contains("not registered") && !first.in_doubt());

    assert_eq!(clerk.ask(Command::Notes).await.unwrap(), [500 << 10]);
    assert_eq!(b.stats().dead_letters_total(), 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn mail_for_a_silent_node_is_unreachable_and_replays_when_it_is_back() {
    let Some(site) = Site::new() else { return };
    let a = site.node("a", "ack-timeout = 2s").await;
    let silent = stranger("b");
    site.journal
        .renew(&site.name, &silent, PATIENCE)
        .await
        .unwrap();
    let own = a.spawn("own", Clerk::default).unwrap();
    let mut letters = a.event_stream().subscribe::<DeadLetter>();
    // Each time it gives up, it starts afresh, and sends what it is told at once.
    let clerk = remote(&a, "b", "clerk").await;
    let letter = in_time(async {
        loop {
            clerk.tell(Command::Forward(own.clone(), Box::new(Command::Note(7))));
            let letter = next_letter(&mut letters).await;
            assert_eq!(letter.reason(), Reason::Unreachable);
            if letter.in_doubt() {
                break letter;
            }
        }
    })
    .await;

    site.journal.leave(silent.id).await.unwrap();
    in_time(clerk.terminated()).await;
    let b = site.node("b", "").await;
    b.spawn("clerk", Clerk::default).unwrap();
    remote::<Command>(&a, "b", "clerk").await;
    a.dead_letters().flush().await.unwrap();
    assert!(
        a.dead_letters()
            .replay(letter.id())
            .await
            .unwrap()
            .is_replayed()
    );
    until(async || own.ask(Command::Notes).await.unwrap() == [7]).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_replay_that_fails_on_another_node_waits_again_in_that_nodes_own_store() {
    let Some(site) = Site::new() else { return };
    let (a, b) = (site.node("a", "").await, site.node("b", "").await);
    let mut letters = a.event_stream().subscribe::<DeadLetter>();
    let [own, _] = [&a, &b].map(|node| {
        let options = SpawnOptions::new().keep_failed();
        node.spawn_with("clerk", options, Clerk::default).unwrap()
    });
    own.tell(Command::Fail(Reply::detached()));
    let id = next_letter(&mut letters).await.id();
    let waits = async |node: &ActorSystem, count| {
        let entry = node.dead_letters().get(id).await.unwrap();
        entry.is_some_and(|it| (it.status, it.replay_count) == (Status::Failed, count))
    };
    until(async || waits(&a, 0).await).await;
    for (count, from, to, name) in [(1, &a, &b, "b"), (2, &b, &a, "a"), (3, &a, &b, "b")] {
        let clerk = remote::<Command>(from, name, "clerk").await;
        let queue = from.dead_letters();
        assert!(
            queue
                .replay_to(id, clerk.path())
                .await
                .unwrap()
                .is_replayed()
        );
        until(async || waits(to, count).await).await;
    }
}

use std::collections::HashMap;

use crate::common::*;

fn group<M: Send + 'static>(kit: &TestKit, routing: Routing<M>) -> (ActorRef<M>, [Probe<M>; 3]) {
    let probes = [(); 3].map(|()| kit.probe());
    let router = Router::group(routing, probes.iter().map(Probe::actor_ref));
    (kit.spawn_router("router", router).unwrap(), probes)
}

async fn shares(kit: &TestKit, probes: &[Probe<u32>; 3]) -> [Vec<u32>; 3] {
    kit.settle().await;
    probes.each_ref().map(|probe| probe.drain())
}

#[tokio::test(start_paused = true)]
async fn round_robin_passes_over_stopped_routees_until_none_is_left() {
    let kit = TestKit::new();
    let (router, probes) = group(&kit, Routing::round_robin());
    (0..6).for_each(|n| router.tell(n));
    assert_eq!(shares(&kit, &probes).await, [[0, 3], [1, 4], [2, 5]]);
    probes[1].actor_ref().stop();
    (0..4).for_each(|n| router.tell(n));
    assert_eq!(
        shares(&kit, &probes).await,
        [vec![0, 2], vec![], vec![1, 3]]
    );
    probes.iter().for_each(|probe| probe.actor_ref().stop());
    router.tell(9);
    kit.expect_dead_letter(Reason::NoRoutee).await;
}

#[tokio::test(start_paused = true)]
async fn random_uses_every_routee_and_loses_nothing() {
    let kit = TestKit::new();
    let (router, probes) = group(&kit, Routing::random());
    (0..900).for_each(|n| router.tell(n));
    let counts = shares(&kit, &probes).await.map(|share| share.len());
    assert!(counts.iter().sum::<usize>() == 900 && counts.iter().all(|n| *n > 150));
}

#[tokio::test(start_paused = true)]
async fn broadcast_copies_to_each_under_the_original_sender() {
    let kit = TestKit::new();
    let (router, probes) = group(&kit, Routing::broadcast());
    let (sender, _) = puppet(&kit, "sender");
    sender.tell(act(move |_| router.tell(7)));
    assert_eq!(shares(&kit, &probes).await, [[7], [7], [7]]);
    assert_eq!(probes[0].last_sender().as_ref(), Some(sender.path()));
}

#[tokio::test(start_paused = true)]
async fn a_panic_in_the_key_or_in_clone_makes_a_whole_letter() {
    struct Awkward;
    impl Clone for Awkward {
        fn clone(&self) -> Self {
            panic!("no copy")
        }
    }
    for routing in [
        Routing::broadcast(),
        Routing::consistent_hash::<u8>(|_| panic!("no key")),
    ] {
        let kit = TestKit::new();
        group(&kit, routing).0.tell(Awkward);
        let letter = kit.expect_dead_letter(Reason::HandlerFailed).await;
        assert!(letter.with(|_: &Awkward| ()).is_some());
    }
}

#[tokio::test(start_paused = true)]
async fn a_consistent_hash_moves_only_the_keys_of_a_routee_that_left() {
    let kit = TestKit::new();
    let (router, probes) = group(&kit, Routing::consistent_hash(|n: &u32| *n));
    let homes = async || {
        (0..300).for_each(|n| router.tell(n));
        let shares = shares(&kit, &probes).await.into_iter().enumerate();
        HashMap::<_, _>::from_iter(
            shares.flat_map(|(at, keys)| keys.into_iter().map(move |key| (key, at))),
        )
    };
    let before = homes().await;
    assert!((0..3).all(|at| before.values().filter(|it| **it == at).count() > 60));
    probes[0].actor_ref().stop();
    let after = homes().await;
    assert_eq!(after.len(), 300);
    assert!(before.iter().all(|(key, at)| *at == 0 || after[key] == *at));
}

#[tokio::test(start_paused = true)]
async fn smallest_mailbox_avoids_a_busy_routee() {
    let kit = TestKit::new();
    let ((slow, _), (quick, notes)) = (puppet(&kit, "slow"), puppet(&kit, "quick"));
    let router = Router::group(Routing::smallest_mailbox(), [slow.clone(), quick]);
    let router = kit.spawn_router("router", router).unwrap();
    let _busy = hold(&slow).await;
    for n in 0..5 {
        router.tell(Cue::Note(n));
        kit.advance(ms(1)).await;
    }
    assert_eq!(notes.drain(), [0, 1, 2, 3, 4]);
}

#[tokio::test(start_paused = true)]
async fn scatter_gather_takes_the_first_reply_and_fails_when_all_decline() {
    let kit = TestKit::new();
    let (router, probes) = group::<Reply<u32>>(&kit, Routing::scatter_gather());
    let answer = router.ask(|reply| reply);
    drop(probes[0].receive().await);
    probes[2].receive().await.send(2);
    probes[1].receive().await.send(1);
    assert_eq!(answer.await.unwrap(), 2);

    let answer = router.ask(|reply| reply);
    for probe in &probes {
        drop(probe.receive().await);
    }
    assert!(matches!(
        answer.await.unwrap_err().failure(),
        AskFailure::ReplyDropped
    ));
}

#[tokio::test(start_paused = true)]
async fn a_pool_restarts_only_the_routee_that_failed_and_drains_when_stopped() {
    let kit = TestKit::new();
    let notes = kit.probe();
    let pool = Router::pool(Routing::round_robin(), reporting_to(&notes)).size(2);
    let pool = kit.spawn_router("pool", pool).unwrap();
    let error = pool
        .ask(|reply: Reply<()>| act(move |_| panic!("{reply:?}")))
        .await
        .unwrap_err();
    assert!(
        matches!(error.failure(), AskFailure::HandlerFailed(_)),
        "{error}"
    );
    let letter = kit.expect_dead_letter(Reason::HandlerFailed).await;
    assert_eq!(letter.recipient().local(), "/user/pool/routee-0");
    kit.settle().await;
    assert_eq!(
        Vec::from_iter(pool.erase().children().iter().map(AnyRef::restarts)),
        [1, 0]
    );

    (0..100).for_each(|n| pool.tell(Cue::Note(n)));
    pool.stop();
    kit.expect_no_leaked_actors().await;
    assert_eq!(notes.drain().len(), 100);
}

#[tokio::test(start_paused = true)]
async fn a_bounded_router_holds_senders_back_instead_of_overrunning_its_routees() {
    let kit = TestKit::new();
    let notes = kit.probe();
    let pool = Router::pool_with(Routing::round_robin(), bounded(1), reporting_to(&notes));
    let pool = kit
        .spawn_router("pool", pool.size(3).options(bounded(1)))
        .unwrap();
    for n in 0..50 {
        // Longer than the ask timeout, which limits an ordinary handler's wait for room.
        pool.send(nap(secs(7))).await.unwrap();
        pool.send(Cue::Note(n)).await.unwrap();
    }
    notes.receive_n(50).await;
    kit.expect_no_dead_letters().await;
}

#[tokio::test(start_paused = true)]
async fn a_message_that_waits_in_a_router_is_a_letter_when_the_router_is_cut_short() {
    let kit = TestKit::new();
    let (routee, _) = puppet_with(&kit, "routee", bounded(1));
    let router = Router::group(Routing::round_robin(), [routee.clone()]).options(bounded(5));
    let router = kit.spawn_router("router", router).unwrap();
    let _busy = hold(&routee).await;
    (1..=2).for_each(|n| router.tell(Cue::Note(n)));
    assert!(!router.stop_within(secs(1)).await);
    assert_eq!(
        Vec::from_iter(kit.letters().drain().iter().map(note_in)),
        [Some(2)]
    );
}

#[tokio::test(start_paused = true)]
async fn a_group_by_path_follows_joins_and_counts_a_routee_once() {
    let kit = TestKit::new();
    let router = Router::group_at(Routing::broadcast(), ["/user/w*", "/user/*1"]);
    let router = kit.spawn_router("w-router", router).unwrap();
    router.tell(1_u32);
    kit.expect_dead_letter(Reason::NoRoutee).await;
    let worker = kit.probe_named::<u32>("w1");
    router.tell(2);
    kit.settle().await;
    assert_eq!(worker.drain(), [2]);
}

#[tokio::test(start_paused = true)]
async fn a_pools_size_comes_from_its_deployment_and_cannot_be_zero() {
    let options = SystemOptions::new().deployment("/user/pool", Deployment::new().router_size(5));
    let kit = TestKit::with_options(options);
    let pool = || Router::pool(Routing::random(), reporting_to(&kit.probe()));
    let error = kit.spawn_router("pool", pool().size(0)).unwrap_err();
    assert!(error.to_string().contains("at least one routee"));
    let pool = kit.spawn_router("pool", pool()).unwrap();
    kit.settle().await;
    assert_eq!(pool.erase().child_count(), 5);
}

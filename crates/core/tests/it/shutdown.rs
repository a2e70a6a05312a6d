use std::time::Duration;

use quillon_core::*;
use tokio::time::Instant;

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn a_conversation_finishes_before_the_tree_stops() {
    fn bounce(from: ActorRef<Do>, to: ActorRef<Do>, left: u32) -> Do {
        Do::run(move |puppet, _| match left {
            0 => puppet.noted.push(0),
            _ => to.tell(bounce(to.clone(), from.clone(), left - 1)),
        })
    }

    let ((system, sink), puppet) = (start(), Puppet::default());
    let (a, b) = (
        puppet.spawn(&system, "a", plain()),
        puppet.spawn(&system, "b", plain()),
    );
    a.tell(bounce(a.clone(), b, 1_000));
    let (first, second) = tokio::join!(system.terminate(), system.terminate());
    assert!(first.unwrap().is_clean() && second.is_ok());
    assert_eq!((puppet.noted.all(), sink.summary()), (vec![0], vec![]));
    assert!(matches!(
        system.spawn("late", Puppet::default),
        Err(SpawnError::ParentStopped(_))
    ));
}

#[tokio::test(start_paused = true)]
async fn a_handler_that_never_ends_is_cancelled_and_its_mail_kept() {
    let ((system, sink), puppet) = (start(), Puppet::default());
    let actor = puppet.spawn(&system, "stuck", plain());
    [
        Do::Stash(1),
        Do::Wait(Gate::new()),
        Do::Note(2),
        Do::Note(3),
    ]
    .into_iter()
    .for_each(|it| actor.tell(it));
    let begun = Instant::now();
    system.terminate().await.unwrap();

    assert!((2..5).contains(&begun.elapsed().as_secs()));
    let expected = [
        (Reason::Cancelled, None),
        (Reason::StashDiscarded, Some(1)),
        (Reason::Stopped, Some(2)),
        (Reason::Stopped, Some(3)),
    ];
    assert_eq!(sink.summary(), expected);
    assert!(sink.letters.all()[0].in_doubt());
    assert_eq!(puppet.events.all(), ["started stuck", "stopped stuck"]);
}

#[tokio::test(start_paused = true)]
async fn a_stop_hook_that_never_ends_is_dropped_and_named_in_the_report() {
    let (system, _) = start();
    let mut puppet = Puppet::default();
    puppet.stop_gate = Some(Gate::new());
    let actor = puppet.spawn(&system, "clingy", plain());
    let report = system.terminate().await.unwrap();
    assert!(
        actor.is_terminated() && report.to_string().contains("/user/clingy"),
        "{report}"
    );
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn mail_behind_a_handler_that_blocks_its_thread_still_becomes_letters() {
    let last_phase = PhaseOptions::new().timeout(Duration::from_millis(300));
    let shutdown = ShutdownOptions::new().phase(phase::ACTOR_SYSTEM_TERMINATE, last_phase);
    let (system, sink) = start_with(SystemOptions::new().coordinated_shutdown(shutdown));
    let actor = Puppet::default().spawn(&system, "blocked", plain().blocking());
    let (gate, entered, release) = (Gate::new(), Gate::new(), Gate::new());
    let (has_entered, released) = (entered.clone(), release.clone());
    // The gate makes the rest one batch, which the actor has taken out by the time it blocks.
    actor.tell(Do::Wait(gate.clone()));
    actor.tell(Do::Stash(1));
    actor.tell(Do::run(move |_, _| {
        has_entered.open();
        futures::executor::block_on(released.pass());
    }));
    (2..=3).for_each(|n| actor.tell(Do::Note(n)));
    gate.open();
    entered.pass().await;

    let report = system.terminate().await.unwrap();
    let summary = sink.summary();
    release.open();
    assert!(!report.is_clean());
    assert_eq!(
        summary,
        [
            (Reason::StashDiscarded, Some(1)),
            (Reason::Stopped, Some(2)),
            (Reason::Stopped, Some(3))
        ]
    );
}

#[tokio::test(start_paused = true)]
async fn a_handler_can_start_the_shutdown() {
    let (system, _) = start();
    let actor = Puppet::default().spawn(&system, "a", plain());
    actor.tell(Do::run(|_, ctx| {
        ctx.system()
            .begin_shutdown(ShutdownReason::Custom("done".into()))
    }));
    assert_eq!(
        system.terminated().await.unwrap().reason().to_string(),
        "done"
    );
    assert!(actor.is_terminated());
}

#[tokio::test(start_paused = true)]
async fn a_failed_final_task_makes_terminate_an_error() {
    let (system, _) = start();
    system
        .coordinated_shutdown()
        .add_final_task("save", |_| async { Err("disk gone".into()) })
        .unwrap();
    assert!(
        system
            .terminate()
            .await
            .unwrap_err()
            .to_string()
            .contains("disk gone")
    );
}

#[test]
fn dropping_the_runtime_frees_the_actors_and_accounts_for_their_mail() {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .start_paused(true)
        .build()
        .unwrap();
    let (actor, sink) = runtime.block_on(async {
        let (system, sink) = start();
        let (actor, _) = held(&system, &Puppet::default(), "a", plain()).await;
        actor.tell(Do::Note(1));
        (actor, sink)
    });
    drop(runtime);
    assert!(actor.is_terminated());
    assert_eq!(sink.letters.all().len(), 2);
    drop(actor);
    assert_eq!(
        std::sync::Arc::strong_count(&sink),
        1,
        "the system is freed"
    );
}

use std::panic::AssertUnwindSafe;

use futures::FutureExt;
use tokio::time::Instant;

use crate::common::*;

async fn failure<T>(assertion: impl Future<Output = T>) -> String {
    let panic = AssertUnwindSafe(assertion).catch_unwind().await;
    *panic.err().expect("it passed").downcast().unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_failure_names_the_line_the_probe_and_both_values() {
    let kit = TestKit::new();
    let probe = kit.probe_named("orders");
    probe.actor_ref().tell(2);
    let (text, line) = (failure(probe.expect(1)).await, line!());
    assert!(text.contains(&format!("tests/it/kit.rs:{line}:")), "{text}");
    assert!(
        text.ends_with("/user/orders expected 1, but got 2"),
        "{text}"
    );
}

#[tokio::test(start_paused = true)]
async fn each_wait_says_what_it_found_instead() {
    let kit = TestKit::new();
    let probe = kit.probe::<u32>();
    let send = || (1..=2).for_each(|n| probe.actor_ref().tell(n));
    let text = failure(probe.within(secs(2)).receive()).await;
    assert!(text.ends_with("a u32, but none came within 2s"), "{text}");
    send();
    assert!(
        failure(probe.receive_n(3))
            .await
            .contains("after 2 of them")
    );
    send();
    let text = failure(probe.fish(|n| *n == 3)).await;
    assert!(text.contains("after 2 others, the last 2"), "{text}");
    kit.scheduler().once(secs(1), &probe, 9);
    assert!(failure(probe.expect_none(secs(2))).await.ends_with("got 9"));
    probe.actor_ref().stop();
    assert!(failure(probe.receive()).await.contains("it has stopped"));
}

#[tokio::test(start_paused = true)]
async fn an_unexpected_letter_is_shown_with_its_error() {
    let kit = TestKit::new();
    let (actor, _) = puppet(&kit, "a");
    actor.tell(Cue::Fail);
    let text = failure(kit.expect_no_dead_letters()).await;
    assert!(
        text.ends_with("/user/a (handler-failed: told to fail)"),
        "{text}"
    );
    actor.tell(Cue::Fail);
    let text = failure(kit.expect_dead_letter(Reason::Shed)).await;
    assert!(text.contains("expected a shed letter"), "{text}");
}

#[tokio::test(start_paused = true)]
async fn the_leak_check_names_only_actors_that_were_not_allowed() {
    let kit = TestKit::new();
    puppet(&kit, "service");
    kit.allow_running_actors();
    let (session, _) = puppet(&kit, "session");
    let text = failure(kit.expect_no_leaked_actors()).await;
    assert!(text.contains("/user/session") && !text.contains("/user/service"));
    assert!(
        failure(kit.expect_terminated(&session))
            .await
            .contains("Idle")
    );
    session.stop();
    kit.expect_no_leaked_actors().await;
}

#[tokio::test(start_paused = true)]
async fn advance_is_exact_and_settle_moves_no_time() {
    let kit = TestKit::new();
    let (actor, probe) = puppet(&kit, "a");
    let start = Instant::now();
    kit.scheduler().once(secs(60), &actor, Cue::Note(1));
    kit.settle().await;
    kit.advance(secs(60) - ms(1)).await;
    assert!(probe.drain().is_empty());
    kit.advance(ms(1)).await;
    assert_eq!(probe.drain(), [1]);
    assert_eq!(start.elapsed(), secs(60));
    assert_eq!(probe.last_sender().as_ref(), Some(actor.path()));
}

#[tokio::test]
async fn advance_refuses_a_real_clock() {
    let text = failure(TestKit::new().advance(secs(3600))).await;
    assert!(text.contains("start_paused"), "{text}");
}

#[tokio::test(start_paused = true)]
async fn virtual_time_covers_asks_and_backoff() {
    let kit = TestKit::new();
    let silent = kit.probe::<Reply<()>>();
    let start = Instant::now();
    assert!(
        silent
            .actor_ref()
            .ask(|reply| reply)
            .await
            .unwrap_err()
            .is_timeout()
    );
    assert_eq!(start.elapsed(), secs(5));

    let backoff = Supervision::restart().backoff(Backoff::fixed(secs(600)));
    let (actor, probe) = puppet_with(&kit, "a", SpawnOptions::new().supervision(backoff));
    actor.tell(Cue::Fail);
    actor.tell(Cue::Note(1));
    kit.advance(secs(599)).await;
    assert!(probe.drain().is_empty());
    kit.advance(secs(1)).await;
    assert_eq!(probe.drain(), [1]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn settle_waits_for_mail_on_other_threads() {
    let kit = TestKit::new();
    let (actor, probe) = puppet(&kit, "a");
    (0..5_000).for_each(|n| actor.tell(Cue::Note(n)));
    kit.settle().await;
    assert_eq!(probe.drain().len(), 5_000);
}

#[tokio::test(start_paused = true)]
async fn shutdown_fails_the_test_when_a_task_does() {
    let kit = TestKit::new();
    let shutdown = kit.coordinated_shutdown();
    shutdown
        .add_task(phase::SERVICE_STOP, "flush", |_| async {
            Err("no disk".into())
        })
        .unwrap();
    assert!(failure(kit.shutdown()).await.contains("no disk"));
}

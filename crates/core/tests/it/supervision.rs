use std::time::Duration;

use anyhow::Context as _;
use quillon_core::*;
use tokio::time::Instant;

use crate::support::*;

const SECOND: Duration = Duration::from_secs(1);

#[tokio::test(start_paused = true)]
async fn queued_mail_survives_restarts_in_order() {
    let backoff = Supervision::new().backoff(Backoff::exponential(SECOND, 10 * SECOND));
    for supervision in [Supervision::new(), backoff] {
        let ((system, sink), puppet) = (start(), Puppet::default());
        let actor = puppet.spawn(&system, "a", plain().supervision(supervision).keep_failed());
        let fails = |n: &u32| [10, 12].contains(n);
        (1..=100).for_each(|n| actor.tell(if fails(&n) { Do::Panic(n) } else { Do::Note(n) }));
        actor.stop();
        actor.terminated().await;

        assert_eq!(
            puppet.noted.all(),
            Vec::from_iter((1..=100).filter(|n| !fails(n)))
        );
        assert_eq!(
            sink.summary(),
            [10, 12].map(|n| (Reason::HandlerFailed, Some(n)))
        );
        assert_eq!(puppet.events.all(), ["started a", "stopped a"].repeat(3));
    }
}

#[tokio::test(start_paused = true)]
async fn the_error_chooses_the_directive() {
    let (system, _) = start();
    let supervision = Supervision::decide(|error| match error.downcast_ref() {
        Some(Bad(1)) => Directive::Resume,
        Some(Bad(2)) => Directive::Restart,
        _ => Directive::Stop,
    });
    let actor = Puppet::default().spawn(&system, "a", plain().supervision(supervision));
    actor.tell(Do::Note(0));
    actor.tell(Do::Fail(1));
    assert_eq!(actor.ask(Do::Count).await.unwrap(), 1);
    actor.tell(Do::Fail(2));
    assert_eq!(actor.ask(Do::Count).await.unwrap(), 0);
    actor.tell(Do::Fail(3));
    assert!(actor.ask(Do::Count).await.unwrap_err().is_stopped());
}

#[test]
fn an_error_is_found_through_anyhow_and_boxes() {
    let wrapped = ActorError::from(Err::<(), _>(Bad(1)).context("paying").unwrap_err());
    assert_eq!(wrapped.to_string(), "paying: number 1 is bad");
    let boxed: Box<dyn std::error::Error + Send + Sync> = Box::new(Bad(1));
    for error in [
        wrapped,
        anyhow::Error::new(Bad(1)).into(),
        boxed.into(),
        Bad(1).into(),
    ] {
        assert!(matches!(error.downcast_ref(), Some(Bad(1))), "{error:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_limit_on_restarts_counts_those_within_its_time() {
    let (system, _) = start();
    let limited = plain().supervision(Supervision::new().max_restarts(10, 60 * SECOND));
    let actor = Puppet::default().spawn(&system, "a", limited);
    for _ in 0..2 {
        tokio::time::sleep(60 * SECOND).await;
        (0..10).for_each(|n| actor.tell(Do::Fail(n)));
        actor.ask(Do::Count).await.unwrap();
    }
    actor.tell(Do::Fail(11));
    settle().await;
    assert!(actor.erase().is_terminated());
    assert_eq!(
        (actor.erase().restarts(), system.stats().restarted),
        (20, 20)
    );
}

#[tokio::test(start_paused = true)]
async fn backoff_doubles_to_its_limit_and_starts_over_after_a_healthy_spell() {
    let (system, _) = start();
    let supervision =
        Supervision::new().backoff(Backoff::exponential(SECOND, 5 * SECOND).jitter(0.0));
    let actor = Puppet::default().spawn(&system, "a", plain().supervision(supervision));
    let mut pauses = Vec::new();
    for healthy_for in [0, 0, 0, 0, 60] {
        tokio::time::sleep(healthy_for * SECOND).await;
        let begun = Instant::now();
        actor.tell(Do::Fail(0));
        actor.ask(Do::Count).timeout(HOUR).await.unwrap();
        pauses.push(begun.elapsed().as_secs());
    }
    assert_eq!(pauses, [1, 2, 4, 5, 1]);
}

#[tokio::test(start_paused = true)]
async fn a_child_restarts_while_its_parent_is_stuck_in_a_handler() {
    let ((system, _), puppet) = (start(), Puppet::default());
    let parent = puppet.spawn(&system, "parent", plain());
    let child = puppet.spawn_child(&parent, "child", plain()).await;
    parent.tell(Do::Wait(Gate::new()));
    child.tell(Do::Note(1));
    child.tell(Do::Panic(2));
    assert_eq!(child.ask(Do::Count).await.unwrap(), 0);
}

#[tokio::test(start_paused = true)]
async fn all_for_one_restarts_the_siblings_and_not_the_parent() {
    let ((system, _), puppet) = (start(), Puppet::default());
    let parent = puppet.spawn(&system, "parent", plain());
    parent.tell(Do::run(|_, ctx| {
        ctx.supervise_children(Supervision::new().all_for_one())
    }));
    let failing = puppet.spawn_child(&parent, "failing", plain()).await;
    let sibling = puppet.spawn_child(&parent, "sibling", plain()).await;
    failing.tell(Do::Fail(1));
    settle().await;
    assert_eq!(
        [&parent, &failing, &sibling].map(|actor| actor.erase().restarts()),
        [0, 1, 1]
    );
}

#[tokio::test(start_paused = true)]
async fn an_escalated_failure_is_decided_by_the_first_ancestor_that_does_not_escalate() {
    let escalates = || plain().supervision(Supervision::escalate());
    for directive in [
        Directive::Resume,
        Directive::Restart,
        Directive::Stop,
        Directive::Escalate,
    ] {
        let ((system, _), puppet) = (start(), Puppet::default());
        let top = puppet.spawn(
            &system,
            "top",
            plain().supervision(Supervision::always(directive)),
        );
        let middle = puppet.spawn_child(&top, "middle", escalates()).await;
        let leaf = puppet.spawn_child(&middle, "leaf", escalates()).await;
        leaf.tell(Do::Fail(1));
        settle().await;

        let stopped = [&top, &middle, &leaf].map(ActorRef::is_terminated);
        let expected = match directive {
            Directive::Resume => ([false; 3], 0),
            Directive::Restart => ([false, true, true], 1),
            _ => ([true; 3], 0),
        };
        assert_eq!((stopped, top.erase().restarts()), expected, "{directive:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn of_two_failures_that_reach_a_busy_parent_the_milder_does_not_hide_the_other() {
    let decide = Supervision::decide(|error| match error.downcast_ref() {
        Some(Bad(1)) => Directive::Restart,
        Some(_) => Directive::Stop,
        None => Directive::Resume,
    });
    for (numbers, expected) in [(&[1][..], (1, false)), (&[1, 2], (1, true))] {
        let ((system, _), puppet, gate) = (start(), Puppet::default(), Gate::new());
        let parent = puppet.spawn(&system, "parent", plain().supervision(decide.clone()));
        let mut children = Vec::new();
        for name in ["a", "b"] {
            let options = plain().supervision(Supervision::escalate());
            children.push(puppet.spawn_child(&parent, name, options).await);
        }
        parent.tell(Do::run(|_, ctx| {
            ctx.pipe_to_self(async { quiet_panic("resumed") });
        }));
        parent.tell(Do::Wait(gate.clone()));
        for (child, number) in children.iter().zip(numbers) {
            settle().await;
            child.tell(Do::Fail(*number));
        }
        settle().await;
        gate.open();
        settle().await;
        assert_eq!(
            (parent.erase().restarts(), parent.is_terminated()),
            expected
        );
    }
}

#[tokio::test(start_paused = true)]
async fn the_log_has_each_failures_cause_and_outcome_but_no_flood() {
    let (lines, _guard) = capture_logs();
    let (system, _) = start_with(SystemOptions::new().log_dead_letters(0));
    let actor = Puppet::default().spawn(&system, "a", plain());
    (0..1_000).for_each(|n| actor.tell(Do::Fail(n)));
    tokio::time::sleep(2 * SECOND).await;
    actor.tell(Do::Fail(7));
    let once = system.spawn_once("b", Puppet::default()).unwrap();
    settle().await;
    once.tell(Do::Fail(8));
    settle().await;
    let lines = lines();
    assert_eq!(lines.len(), 12, "{lines:?}");
    for (line, parts) in [
        (&lines[0], ["and restarts", "number 0 is bad"]),
        (&lines[10], ["not_logged=990", "number 7 is bad"]),
        (&lines[11], ["and stops", "number 8 is bad"]),
    ] {
        assert!(parts.iter().all(|it| line.contains(it)), "{line}");
    }
}

#[tokio::test(start_paused = true)]
async fn the_log_can_be_kept_to_an_errors_type() {
    let (lines, _guard) = capture_logs();
    let (system, _) = start_with(SystemOptions::new().log_error_text(false));
    Puppet::default()
        .spawn(&system, "a", plain())
        .tell(Do::Fail(1));
    settle().await;
    let log = lines().concat();
    assert!(log.contains("dead letter") && log.contains("Bad"), "{log}");
    assert!(!log.contains("is bad"), "{log}");
}

#[test]
fn an_actors_error_converts_into_anyhow_and_back() {
    let through = |error: ActorError| -> anyhow::Result<()> { Err(error)? };
    let converted = through(Bad(1).into()).unwrap_err();
    assert_eq!(converted.to_string(), "number 1 is bad");
    assert!(ActorError::from(converted).downcast_ref::<Bad>().is_some());

    let original = anyhow::Error::new(Bad(2)).context("while charging");
    let converted = through(original.into()).unwrap_err();
    assert_eq!(format!("{converted:#}"), "while charging: number 2 is bad");
    assert!(converted.is::<Bad>());
}

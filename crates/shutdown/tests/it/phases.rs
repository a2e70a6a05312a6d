use std::time::Duration;

use quillon_shutdown::phase::*;
use quillon_shutdown::{CoordinatedShutdown, PhaseOptions, ShutdownError, ShutdownOptions};

use crate::{Log, run, with_timeout};

fn after(phase: &str) -> PhaseOptions {
    PhaseOptions::new().after(phase)
}

fn refusal(name: &str, phase: PhaseOptions) -> ShutdownError {
    CoordinatedShutdown::new(ShutdownOptions::new().phase(name, phase)).unwrap_err()
}

#[tokio::test(start_paused = true)]
async fn added_phases_run_next_to_the_phase_they_name() {
    let options = ShutdownOptions::new()
        .phase("b", after(SERVICE_UNBIND))
        .phase("a", after("b"))
        .phase("c", PhaseOptions::new().before(SERVICE_STOP));
    let shutdown = CoordinatedShutdown::new(options).unwrap();
    shutdown
        .add_phase("first", PhaseOptions::new().before(BEFORE_SERVICE_UNBIND))
        .unwrap();
    shutdown
        .add_phase("last", after(ACTOR_SYSTEM_TERMINATE))
        .unwrap();
    let start = [
        "first",
        BUILT_IN[0],
        SERVICE_UNBIND,
        "b",
        "a",
        SERVICE_REQUESTS_DONE,
        "c",
    ];
    let expected = [&start[..], &BUILT_IN[3..], &["last"]].concat();
    let log = Log::default();
    for &phase in expected.iter().rev() {
        let log = log.clone();
        let task = move |_| async move {
            log.lock().push(phase);
            Ok(())
        };
        shutdown.add_task(phase, "note", task).unwrap();
    }
    assert!(run(&shutdown).await.is_clean());
    assert_eq!(*log.lock(), expected);
}

#[test]
fn a_cycle_is_named_and_changes_nothing() {
    let shutdown = with_timeout(Duration::from_secs(1));
    let error = shutdown.add_phase("x", after(SERVICE_STOP).before(SERVICE_REQUESTS_DONE));
    let cycle = "service-requests-done -> service-stop -> x -> service-requests-done";
    assert!(error.unwrap_err().to_string().contains(cycle));
    assert_eq!(shutdown.phases(), BUILT_IN);
    assert_eq!(
        refusal("x", after("x")),
        ShutdownError::Cycle(vec!["x".into(), "x".into()])
    );
}

#[test]
fn misspelt_phases_and_zero_timeouts_are_refused() {
    let timeout = |seconds| PhaseOptions::new().timeout(Duration::from_secs(seconds));
    assert_eq!(
        refusal("service-stpo", timeout(1)),
        ShutdownError::Unplaced("service-stpo".into())
    );
    assert!(
        refusal("x", after("nope"))
            .to_string()
            .contains("no shutdown phase \"nope\"")
    );
    assert!(
        refusal(SERVICE_STOP, timeout(0))
            .to_string()
            .contains("phases.service-stop.timeout")
    );
    let task = with_timeout(Duration::MAX).add_task("nope", "t", |_| async { Ok(()) });
    assert!(matches!(task, Err(ShutdownError::UnknownPhase { .. })));
}

#[test]
fn adjusting_a_phase_keeps_its_place() {
    let options = ShutdownOptions::new().phase("x", after(BEFORE_SERVICE_UNBIND));
    let shutdown = CoordinatedShutdown::new(options).unwrap();
    let longer = PhaseOptions::new().timeout(Duration::from_secs(9));
    shutdown.add_phase("x", longer).unwrap();
    assert_eq!(shutdown.phases()[1], "x");
}

#[test]
fn a_long_chain_of_phases_is_ordered_from_either_end() {
    let names = Vec::from_iter((0..20_000).map(|n| format!("p{n}")));
    let mut forward = ShutdownOptions::new().phase("p0", after(BEFORE_SERVICE_UNBIND));
    let last = PhaseOptions::new().before(SERVICE_UNBIND);
    let mut backward = ShutdownOptions::new().phase("p19999", last);
    for two in names.windows(2) {
        forward = forward.phase(&two[1], after(&two[0]));
        backward = backward.phase(&two[0], PhaseOptions::new().before(&two[1]));
    }
    for options in [forward, backward] {
        let phases = CoordinatedShutdown::new(options).unwrap().phases();
        assert!(phases[1..=names.len()] == names);
    }
}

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
fn code_beats_the_file_field_by_field() {
    let file: ShutdownOptions = serde_json::from_value(serde_json::json!({
        "timeout": {"secs": 9, "nanos": 0},
        "phases": {"x": {"after": [SERVICE_STOP], "timeout": {"secs": 1, "nanos": 0}}},
    }))
    .unwrap();
    let two = Duration::from_secs(2);
    let merged = ShutdownOptions::new()
        .phase("x", PhaseOptions::new().timeout(two))
        .or(file);
    let expected = ShutdownOptions::new().timeout(Duration::from_secs(9));
    assert_eq!(
        merged,
        expected.phase("x", after(SERVICE_STOP).timeout(two))
    );
}

use std::future::{Ready, pending};
use std::io;
use std::time::Duration;

use quillon_shutdown::phase::*;
use quillon_shutdown::{
    CoordinatedShutdown, FailureCause, PhaseOptions, ShutdownError, ShutdownOptions,
    ShutdownReason, TaskContext, TaskResult,
};
use tokio::runtime::{Builder, Handle};
use tokio::time::{Instant, advance, sleep, timeout};

use crate::{Log, run, with_timeout};

const SECOND: Duration = Duration::from_secs(1);

/// Adds a task that notes the time it was given, and never ends.
fn hang(shutdown: &CoordinatedShutdown, phase: &str, given: &Log<Duration>) {
    let given = given.clone();
    let task = |task: TaskContext| async move {
        given.lock().push(task.deadline() - Instant::now());
        pending().await
    };
    shutdown.add_task(phase, "hangs", task).unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_hang_and_a_panic_are_reported_and_the_rest_runs_once_in_time() {
    let (shutdown, given, flushes) = (with_timeout(3 * SECOND), Log::default(), Log::default());
    hang(&shutdown, SERVICE_STOP, &given);
    shutdown
        .add_task(SERVICE_STOP, "panics", |_| -> Ready<TaskResult> {
            panic!("boom")
        })
        .unwrap();
    let log = flushes.clone();
    let flush = |task: TaskContext| async move {
        log.lock().push(task.reason().clone());
        Ok(())
    };
    shutdown.add_final_task("flush", flush).unwrap();

    let sigterm = ShutdownReason::Signal("SIGTERM");
    assert!(!shutdown.is_started());
    shutdown.start(sigterm.clone(), &Handle::current());
    assert_eq!(shutdown.started().await, sigterm);
    timeout(SECOND, shutdown.finished()).await.unwrap_err();
    let (report, same) = tokio::join!(run(&shutdown), shutdown.finished());

    assert_eq!(
        report.to_string(),
        "shut down in 2.0s (SIGTERM was received); \
         task \"hangs\" of phase \"service-stop\" ran over its 2.0s and was cancelled; \
         task \"panics\" of phase \"service-stop\" panicked: boom"
    );
    assert_eq!(same.to_string(), report.to_string());
    assert_eq!((given.lock().len(), &*flushes.lock()), (1, &vec![sigterm]));
    assert_eq!(
        std::sync::Arc::strong_count(&given),
        1,
        "the hanging task was dropped"
    );
}

#[tokio::test(start_paused = true)]
async fn the_reserve_goes_to_the_last_two_phases_whatever_hangs() {
    let (shutdown, given) = (with_timeout(12 * SECOND), Log::default());
    shutdown
        .add_phase(
            "between",
            PhaseOptions::new().after(BEFORE_ACTOR_SYSTEM_TERMINATE),
        )
        .unwrap();
    shutdown
        .phases()
        .iter()
        .for_each(|phase| hang(&shutdown, phase, &given));
    let report = run(&shutdown).await;
    assert_eq!(*given.lock(), [5, 3, 1, 2].map(Duration::from_secs));
    assert_eq!(
        report.skipped_phases(),
        [&BUILT_IN[2..10], &["between"]].concat()
    );
    assert_eq!(report.elapsed(), 11 * SECOND);
}

#[tokio::test(start_paused = true)]
async fn the_last_phase_gets_its_share_even_after_the_deadline() {
    let (shutdown, given) = (with_timeout(12 * SECOND), Log::default());
    let stall = |_| async {
        advance(60 * SECOND).await;
        Ok(())
    };
    shutdown
        .add_task(SERVICE_STOP, "stalls the clock", stall)
        .unwrap();
    hang(&shutdown, ACTOR_SYSTEM_TERMINATE, &given);
    run(&shutdown).await;
    assert_eq!(*given.lock(), [2 * SECOND]);
}

#[tokio::test(start_paused = true)]
async fn phase_tasks_overlap_and_final_tasks_take_turns_without_a_timeout() {
    let shutdown = with_timeout(25 * SECOND);
    let slow = |seconds: u32| {
        move |_| async move {
            sleep(seconds * SECOND).await;
            Err(io::Error::from(io::ErrorKind::StorageFull).into())
        }
    };
    for name in ["a", "b"] {
        shutdown.add_task(SERVICE_STOP, name, slow(4)).unwrap();
        shutdown.add_final_task(name, slow(100)).unwrap();
    }
    let report = run(&shutdown).await;
    assert_eq!(report.elapsed(), 204 * SECOND);
    assert_eq!(
        (report.failures().len(), report.final_failures().count()),
        (4, 2)
    );
    let error = report.failures()[3]
        .error()
        .unwrap()
        .downcast_ref::<io::Error>()
        .unwrap();
    assert_eq!(error.kind(), io::ErrorKind::StorageFull);
}

#[tokio::test(start_paused = true)]
async fn tasks_can_be_added_only_while_they_could_still_run() {
    let shutdown = with_timeout(25 * SECOND);
    let inside = shutdown.clone();
    let adder = |_| async move {
        let late = inside.add_task(SERVICE_STOP, "late", |_| async { Ok(()) });
        assert!(matches!(late, Err(ShutdownError::PhaseBegun { .. })));
        Ok(inside.add_task(CLUSTER_LEAVE, "in time", |_| async { Err("ran".into()) })?)
    };
    shutdown.add_task(SERVICE_STOP, "adder", adder).unwrap();
    let report = run(&shutdown).await;
    assert_eq!(
        report
            .failures()
            .iter()
            .map(|f| &f.task)
            .collect::<Vec<_>>(),
        ["in time"]
    );
    shutdown
        .add_final_task("late", |_| async { Ok(()) })
        .unwrap_err();
    shutdown
        .add_phase("late", PhaseOptions::new().after(SERVICE_STOP))
        .unwrap_err();
}

#[tokio::test(start_paused = true)]
async fn huge_timeouts_do_not_overflow() {
    let endless = PhaseOptions::new().timeout(Duration::MAX);
    let options = ShutdownOptions::new()
        .timeout(Duration::MAX)
        .phase(SERVICE_STOP, endless);
    let shutdown = CoordinatedShutdown::new(options).unwrap();
    let slow = |_| async {
        sleep(3_600 * SECOND).await;
        Ok(())
    };
    shutdown.add_task(SERVICE_STOP, "slow", slow).unwrap();
    assert!(run(&shutdown).await.is_clean());
}

#[test]
fn waiters_get_a_report_when_the_runtime_goes_away() {
    let runtime = || Builder::new_current_thread().enable_time().build().unwrap();
    let shutdown = with_timeout(25 * SECOND);
    shutdown
        .add_final_task("flush", |_| async { Ok(()) })
        .unwrap();
    shutdown.start(ShutdownReason::Terminate, runtime().handle());
    let report = runtime().block_on(shutdown.finished());
    assert!(matches!(
        report.final_failures().next().unwrap().cause,
        FailureCause::Interrupted
    ));
}

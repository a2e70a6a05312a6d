use std::collections::BTreeSet;
use std::fs;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use quillon::persistence::ProjectionOptions;
use quillon::prelude::*;
use quillon::{Deployment, PhaseOptions, Router, Routing, ShutdownOptions, SystemBuilder};
use serde_json::json;

use crate::common::*;

fn with_file(text: &str) -> SystemBuilder {
    ActorSystem::builder("shop").config_str(text)
}

fn in_force(builder: SystemBuilder) -> serde_json::Value {
    builder.settings().unwrap().to_masked_json("shop")
}

async fn start(config: &str) -> ActorSystem {
    ActorSystem::builder("test")
        .config_str(config)
        .start()
        .await
        .unwrap()
}

/// On a paused clock, this ends when every actor is idle.
async fn settle() {
    tokio::time::sleep(Duration::from_millis(1)).await;
}

#[tokio::test(start_paused = true)]
async fn a_deployment_bounds_the_mailboxes_that_it_matches() {
    let system = start(
        r#"quillon.deployment {
             "/user/worker-*".mailbox { capacity = 2, overflow = drop-head, dead-letter-drops = on }
             "/user/worker-big".mailbox.capacity = unbounded
           }"#,
    )
    .await;
    let in_code = SpawnOptions::new().mailbox(Mailbox::bounded(3));
    for (name, options, expected) in [
        ("worker-1", SpawnOptions::new(), vec![4, 5]),
        ("worker-2", in_code, vec![3, 4, 5]),
        ("worker-big", SpawnOptions::new(), vec![1, 2, 3, 4, 5]),
        ("other", SpawnOptions::new(), vec![1, 2, 3, 4, 5]),
    ] {
        let seen = Arc::new(Mutex::new(Vec::new()));
        let log = seen.clone();
        let actor = spawn_with(&system, name, options, move |n: u32, _| {
            log.lock().push(n);
            Ok(())
        });
        (1..=5).for_each(|n| actor.tell(n));
        settle().await;
        assert_eq!(*seen.lock(), expected, "{name}");
    }
    assert_eq!(system.stats().dead_letters[&Reason::Shed], 5);
}

#[tokio::test(start_paused = true)]
async fn a_deployment_sizes_a_pool_unless_code_does() {
    let system = start(r#"quillon.deployment."/user/pool-*".router.size = 7"#).await;
    let pool = || Router::pool(Routing::round_robin(), Recorder::default);
    system.spawn_router("pool-a", pool()).unwrap();
    system.spawn_router("pool-b", pool().size(2)).unwrap();
    settle().await;
    assert_eq!(
        Vec::from_iter(system.children().iter().map(|it| it.child_count())),
        [7, 2]
    );
}

#[tokio::test(start_paused = true)]
async fn supervision_and_retries_come_from_the_file() {
    let system = start(
        r#"quillon {
             supervision.max-restarts = 1
             deployment {
               "/user/resumes".supervision.directive = resume
               "/user/patient".supervision { max-restarts = 9, backoff { min = 10s, jitter = 0 } }
               "/user/retries".retry { attempts = 4, backoff.max = 0 }
             }
           }"#,
    )
    .await;
    let tries = Arc::new(Mutex::new(Vec::new()));
    for name in ["plain", "resumes", "patient", "retries"] {
        let (tries, options) = (tries.clone(), SpawnOptions::new().keep_failed());
        let actor = spawn_with(&system, name, options, move |(), _| {
            tries.lock().push(name);
            Err("no".into())
        });
        (0..3).for_each(|_| actor.tell(()));
    }
    let count = |name| tries.lock().iter().filter(|&&it| it == name).count();
    tokio::time::sleep(Duration::from_secs(15)).await;
    assert_eq!(
        ["plain", "resumes", "patient", "retries"].map(count),
        [2, 3, 2, 12]
    );
    let alive = BTreeSet::from_iter(system.children().iter().map(|it| it.name().to_owned()));
    assert_eq!(Vec::from_iter(alive), ["patient", "resumes", "retries"]);
}

#[tokio::test(start_paused = true)]
async fn a_phase_from_the_file_runs_in_its_place_under_its_timeout() {
    let system =
        start("quillon.coordinated-shutdown.phases.flush { after = [service-stop], timeout = 3s }")
            .await;
    let (log, begun) = (
        Arc::new(Mutex::new(Vec::new())),
        tokio::time::Instant::now(),
    );
    for phase in ["before-cluster-shutdown", "flush", "service-stop"] {
        let log = log.clone();
        let task = move |_| async move {
            log.lock().push((phase, begun.elapsed().as_secs()));
            if phase == "flush" {
                std::future::pending::<()>().await;
            }
            Ok(())
        };
        system
            .coordinated_shutdown()
            .add_task(phase, "task", task)
            .unwrap();
    }
    assert!(!system.terminate().await.unwrap().is_clean());
    assert_eq!(
        *log.lock(),
        [
            ("service-stop", 0),
            ("flush", 0),
            ("before-cluster-shutdown", 3)
        ]
    );
}

#[tokio::test]
async fn includes_substitutions_and_the_environment_reach_the_system() {
    let folder = tempfile::tempdir().unwrap();
    let (base, file) = (
        folder.path().join("base.conf"),
        folder.path().join("app.conf"),
    );
    fs::write(
        base,
        "patience = 1.5s\nquillon.dead-letters { max-entries = 7, table = a }",
    )
    .unwrap();
    // Cargo sets the first variable for every test.
    let text = r#"include required("base.conf")
        quillon.ask-timeout = ${patience}
        quillon.dead-letters {
          persistence-id = fallback, persistence-id = ${?CARGO_PKG_NAME}
          max-entries = ${?QUILLON_TEST_NEVER_SET}
          max-payload-size = 2k
        }"#;
    fs::write(&file, text).unwrap();
    let system = ActorSystem::builder("test")
        .config_file(file)
        .start()
        .await
        .unwrap();
    assert_eq!(system.settings().ask_timeout, Duration::from_millis(1_500));
    let queue = system.dead_letters();
    let settings = queue.settings();
    assert_eq!(settings.persistence_id.as_deref(), Some("quillon"));
    assert_eq!(
        (settings.max_entries, settings.max_payload_size.0),
        (7, 2_048)
    );
}

#[tokio::test]
async fn an_error_has_its_file_its_line_its_key_and_what_was_expected() {
    let folder = tempfile::tempdir().unwrap();
    let (inner, outer) = (
        folder.path().join("inner.conf"),
        folder.path().join("outer.conf"),
    );
    fs::write(&outer, r#"quillon { include "inner.conf" }"#).unwrap();
    for (key, value, expected) in [
        ("ask-timeout", "soon", "a duration"),
        ("ask-timeout", "0", "longer than zero"),
        ("ask-timout", "1s", "`ask-timeout`"),
        (
            "supervision.directive",
            "retry",
            "resume, restart, stop, escalate",
        ),
        (
            "supervision.backoff",
            "{ min = 2s, max = 1s }",
            "no longer than max",
        ),
        ("supervision.backoff.jitter", "2", "from 0 to 1"),
        (
            r#"deployment."/user/a".mailbox.capacity"#,
            "0",
            "at least 1",
        ),
        (
            r#"deployment."/user/a".mailbox.capacity"#,
            "-1",
            "or `unbounded`",
        ),
        (
            r#"deployment."/user/a".mailbox.overflow"#,
            "drop",
            "drop-head",
        ),
        (r#"deployment."/user/a".retry.attempts"#, "0", "at least 1"),
        (r#"deployment."/user/a".router.size"#, "0", "at least 1"),
        ("deployment.worker", "{}", "/user/worker-*"),
        ("coordinated-shutdown.timeout", "0", "such as 5s"),
        (
            "coordinated-shutdown.phases.service-stop.timeout",
            "0",
            "such as 5s",
        ),
        (
            "coordinated-shutdown.phases.servce-stop",
            "{ timeout = 1s }",
            "not built in",
        ),
        (
            r#"coordinated-shutdown.phases."a.b".after"#,
            "[nothing]",
            "no shutdown phase",
        ),
        (
            "coordinated-shutdown.phases.service-stop.after",
            "[cluster-leave]",
            "cycle",
        ),
        ("dead-letters.max-entries", "0", "positive"),
        ("dead-letters.table", "dead-letters", "underscores"),
        ("dead-letters.max-size", "1k", "max-payload-size"),
        ("journal.table", r#""""#, "underscores"),
        ("journal.url", "orders.db", "sqlite:orders.db"),
        ("journal.pool-size", "0", "positive"),
        ("dead-letters.claim-timeout", "1ms", "at least 100ms"),
        ("dead-letters.max-payload-size", "1GiB", "256MiB"),
        (
            "admin.listen",
            "8558",
            if cfg!(feature = "admin") {
                "a host and a port"
            } else {
                "feature"
            },
        ),
    ] {
        fs::write(&inner, format!("# first\n\n{key} = {value}\n")).unwrap();
        let started = ActorSystem::builder("test")
            .config_file(&outer)
            .start()
            .await;
        let error = started.expect_err(key).to_string();
        let place = format!("{}:3: quillon.{key}: ", inner.display());
        assert!(
            error.starts_with(&place) && error.contains(expected),
            "{key}: {error}"
        );
    }

    fs::write(&inner, "a = 1\nb = [1, 2}\n").unwrap();
    let started = ActorSystem::builder("test")
        .config_file(&outer)
        .start()
        .await;
    assert!(
        started
            .unwrap_err()
            .to_string()
            .starts_with(&format!("{}:2: ", inner.display()))
    );
}

#[test]
fn the_defaults_of_projections_come_from_code_and_the_file() {
    let builder = with_file("quillon.projections { retries = 1, recovery = skip }");
    let json = in_force(builder.projections(ProjectionOptions::new().retries(9)));
    assert_eq!(json["projections"]["retries"], 9);
    assert_eq!(json["projections"]["recovery"], "skip");
}

#[test]
fn one_end_of_a_backoff_may_lie_beyond_the_default_of_the_other() {
    for (written, both) in [("min = 2m", "2m"), ("max = 500ms", "500ms")] {
        let json = in_force(with_file(&format!("quillon.projections.backoff.{written}")));
        let expected = json!({ "min": both, "max": both, "jitter": 0.2 });
        assert_eq!(json["projections"]["backoff"], expected);
    }
    let crossed = with_file("quillon.projections.backoff { min = 2s, max = 1s }").settings();
    assert_eq!(
        crossed.err().unwrap().key(),
        Some("quillon.projections.backoff")
    );
}

#[tokio::test]
async fn what_code_sets_arrives_unchanged() {
    let odd = "${HOME} \"007\" # a.b";
    let times = SystemOptions::new().ask_timeout(Duration::MAX);
    let builder = with_file("")
        .options(times.drain_timeout(Duration::new(1, 1)))
        .options(SystemOptions::new().stash_capacity(usize::MAX))
        .dead_letters(DeadLetterOptions::new().persistence_id(odd));
    let system = builder.start().await.unwrap();
    let settings = system.settings();
    assert_eq!(
        (
            settings.ask_timeout,
            settings.drain_timeout,
            settings.stash_capacity
        ),
        (Duration::MAX, Duration::new(1, 1), usize::MAX)
    );
    let queue = system.dead_letters();
    assert_eq!(queue.settings().persistence_id.as_deref(), Some(odd));
}

#[test]
fn a_value_of_the_wrong_type_is_refused_even_if_code_overrides_it() {
    for text in ["dead-letters.max-entries = many", "dead-letters = 5"] {
        let code = DeadLetterOptions::new().max_entries(5);
        let settings = with_file(&format!("quillon.{text}"))
            .dead_letters(code)
            .settings();
        assert_eq!(settings.err().unwrap().line(), Some(1), "{text}");
    }
}

#[tokio::test]
async fn the_file_is_not_blamed_for_a_value_from_code() {
    let start = |file: usize, code| {
        ActorSystem::builder("test")
            .config_str(format!("quillon.dead-letters.max-entries = {file}"))
            .dead_letters(DeadLetterOptions::new().max_entries(code))
            .start()
    };
    let error = start(5, 0).await.unwrap_err().to_string();
    assert!(
        error.starts_with("quillon.dead-letters.max-entries: "),
        "{error}"
    );
    assert!(start(0, 5).await.is_ok());
}

#[test]
fn the_settings_in_force_are_code_over_file_over_defaults() {
    let file = with_file(
        r#"quillon {
             ask-timeout = 9s, drain-timeout = 90000, stash-capacity = null
             kafka.replay-secret = hunter2-hunter2-hunter2
             deployment."/user/a".mailbox { capacity = 5, overflow = drop-new }
             coordinated-shutdown.phases.flush.timeout = 1s
           }"#,
    );
    let flush = PhaseOptions::new().after("service-stop");
    let code = SystemOptions::new()
        .ask_timeout(Duration::from_millis(250))
        .deployment("/user/a", Deployment::new().mailbox(Mailbox::bounded(6)))
        .coordinated_shutdown(ShutdownOptions::new().phase("flush", flush));
    let journal = JournalOptions::new().table("events");
    let json = in_force(file.options(code).journal(journal));
    for (pointer, expected) in [
        ("/ask-timeout", json!("250ms")),
        ("/drain-timeout", json!("90s")),
        ("/stash-capacity", json!(1_024)),
        (
            "/deployment/~1user~1a/mailbox",
            json!({ "capacity": 6, "overflow": "drop-new" }),
        ),
        (
            "/coordinated-shutdown/phases/flush",
            json!({ "after": ["service-stop"], "timeout": "1s" }),
        ),
        ("/dead-letters/persistence-id", json!("shop")),
        ("/journal/url", json!("sqlite:shop.db")),
        ("/journal/table", json!("events")),
        ("/kafka/replay-secret", json!("***")),
        ("/kafka/transport-defaults/key-ttl", json!("7d")),
    ] {
        assert_eq!(json.pointer(pointer), Some(&expected), "{pointer}");
    }
}

//! `/ready` and the journal's metrics.

use super::outages::Relay;
use super::*;
use crate::common::until;
use crate::probes::{ANY_PORT, get};

async fn start(builder: SystemBuilder) -> ActorSystem {
    let letters = DeadLetterOptions::new().store(Store::Off);
    builder
        .config_str(ANY_PORT)
        .dead_letters(letters)
        .start()
        .await
        .unwrap()
}

/// Waits until `/ready` gives this status, and says this.
async fn becomes(system: &ActorSystem, status: u16, text: &str) {
    until(async || {
        let answer = get(system.admin_address().unwrap(), "/ready").await;
        answer.0 == status && answer.1.contains(text)
    })
    .await;
}

async fn exposes(system: &ActorSystem, lines: &[&str]) {
    let metrics = system.metrics().render().await.unwrap();
    for line in lines {
        assert!(
            metrics.contains(&format!("\nactor_journal_{line}\n")),
            "no {line} in {metrics}"
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn probes_and_scrapes_do_not_open_a_journal_that_nothing_uses() {
    let place = Place::sqlite();
    let system = start(place.builder()).await;
    becomes(&system, 200, "ready").await;
    exposes(&system, &["commits_total 0", "failing 0"]).await;
    system.terminate().await.unwrap();
    assert!(!std::path::Path::new(&place.url.replace("sqlite:", "")).exists());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_full_disk_ends_readiness_until_it_clears() {
    let folder = tempfile::tempdir().unwrap();
    let database = quillon::sqlite::Database::open(folder.path().join("a.db"))
        .await
        .unwrap();
    let store = database.journal("journal").await.unwrap();
    let system = start(ActorSystem::builder("test").journal_store(store.clone())).await;
    let actor = counter(&system, "a");
    add(&actor, "x").await.unwrap();

    database.limit_size(0).await.unwrap();
    add(&actor, &"x".repeat(200_000)).await.unwrap_err();
    store.check_writes().await.unwrap_err();
    becomes(&system, 503, "cannot be written").await;
    becomes(&system, 503, "full").await;
    let figures = [
        "failing 1",
        "commits_total 1",
        "events_total 2",
        r#"commit_failures_total{reason="unavailable"} 1"#,
        "commit_duration_seconds_count 2",
        "recoveries_total 1",
        "recovery_duration_seconds_count 1",
        "recoveries_waiting 0",
    ];
    exposes(&system, &figures).await;

    database.limit_size(u64::MAX).await.unwrap();
    until(async || !system.journal().stats().failing).await;
    becomes(&system, 200, "ready").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn readiness_follows_postgres_with_no_traffic() {
    let Some(mut place) = Place::postgres() else {
        return;
    };
    let relay = Relay::before(&mut place).await;
    let system = start(place.builder()).await;
    let actor = counter(&system, "a");
    add(&actor, "x").await.unwrap();
    for with_a_command in [false, true] {
        relay.cut.send_replace(true);
        if with_a_command {
            add(&actor, "x").await.unwrap_err();
        }
        becomes(&system, 503, "PostgreSQL at 127.0.0.1").await;
        relay.cut.send_replace(false);
        until(async || !system.journal().stats().failing).await;
        becomes(&system, 200, "ready").await;
    }
    assert_eq!(add(&actor, "x").await.unwrap(), 4);
}

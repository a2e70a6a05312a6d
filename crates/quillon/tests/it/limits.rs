//! What a store keeps, and for how long.

use std::sync::Arc;
use std::time::Duration;

use quillon::dead_letters::Entry;
use quillon::prelude::*;
use quillon::sqlite::Database;
use quillon::{Encoded, SystemBuilder, Timestamp, Uuid};
use serde_json::json;

use crate::common::*;

const DAY: Duration = Duration::from_hours(24);

/// A persistent queue with no limit set but those in `config`.
fn persistent(site: &Site, config: &str) -> SystemBuilder {
    ActorSystem::builder("test")
        .config_str(format!(
            "quillon.dead-letters {{ store = persistent, {config} }}"
        ))
        .journal(JournalOptions::new().sqlite(site.database()))
        .register::<Order>()
}

fn lose_large(system: &ActorSystem, ids: std::ops::Range<u64>) {
    for id in ids {
        let note = "x".repeat(10_000);
        system.select("/user/a").tell(Order { id, note });
    }
}

#[test]
fn the_default_limits_follow_the_store_and_the_limits_that_are_set() {
    for (config, expected) in [
        ("store = memory", json!([1_000, 0, "1h", "0s"])),
        (
            "store = persistent",
            json!([1_000_000, 1 << 30, "0s", "7d"]),
        ),
        (
            "store = persistent, max-entries = 5000000",
            json!([5_000_000, 0, "0s", "7d"]),
        ),
        (
            "store = persistent, retention = 30d",
            json!([1_000_000, 1 << 30, "30d", "0s"]),
        ),
    ] {
        let builder =
            ActorSystem::builder("test").config_str(format!("quillon.dead-letters {{ {config} }}"));
        let json = builder.settings().unwrap().to_masked_json("test");
        let keys = ["max-entries", "max-size", "retention", "replayed-retention"];
        assert_eq!(
            json!(keys.map(|key| &json["dead-letters"][key])),
            expected,
            "{config}"
        );
    }
}

#[tokio::test]
async fn a_persistent_store_keeps_a_whole_flood_by_default() {
    let site = Site::new(Store::Persistent);
    let system = persistent(&site, "").start().await.unwrap();
    lose(&system, "/user/a", 0..50_000);
    system.terminate().await.unwrap();

    let queue = persistent(&site, "").start().await.unwrap().dead_letters();
    assert_eq!(queue.count(Filter::new()).await.unwrap(), 50_000);
}

#[tokio::test]
async fn a_waiting_letter_never_ages_out_and_a_replayed_one_does_a_week_after_its_replay() {
    let entry = |id: u64, replayed_days_ago: Option<u32>| {
        let failed = (Timestamp::now() - 400 * DAY).as_millisecond() as u128;
        let payload = Encoded::new(&order(id)).unwrap().into();
        let uuid = Uuid::from_u128(failed << 80 | u128::from(id));
        let mut entry = Entry::new(
            uuid,
            "/user/a".into(),
            Order::NAME.into(),
            Reason::Stopped,
            payload,
        );
        if let Some(days) = replayed_days_ago {
            (entry.status, entry.replayed_at) =
                (Status::Replayed, Some(Timestamp::now() - days * DAY));
        }
        entry
    };
    let site = Site::new(Store::Persistent);
    let database = Database::open(site.database()).await.unwrap();
    let store = database.dead_letters("dead_letters", "test").await.unwrap();
    let entries = vec![entry(0, None), entry(1, Some(8)), entry(2, Some(6))];
    store.insert(Arc::new(entries)).await.unwrap();

    let queue = persistent(&site, "").start().await.unwrap().dead_letters();
    let all = || Filter::new().any_status().oldest_first();
    until(async || queue.count(all()).await.unwrap() < 3).await;
    assert_eq!(ids(&queue, all()).await, [0, 2]);
}

#[tokio::test]
async fn the_limit_on_size_evicts_replayed_letters_and_then_the_oldest() {
    let site = Site::new(Store::Persistent);
    let system = persistent(&site, "max-size = 1010000, max-payload-size = 20k")
        .start()
        .await
        .unwrap();
    let queue = system.dead_letters();
    lose_large(&system, 0..100);
    Recorder::spawn(&system, "desk");
    for entry in queue.list(Filter::new().limit(20)).await.unwrap() {
        queue.replay_to(entry.id, "/user/desk").await.unwrap();
    }
    settled(&queue).await;

    lose_large(&system, 100..120);
    queue.flush().await.unwrap();
    assert_eq!(queue.count(Filter::new()).await.unwrap(), 100);
    assert_eq!(queue.metrics().evictions, 0);

    lose_large(&system, 120..150);
    queue.flush().await.unwrap();
    let expected = Vec::from_iter((30..80).chain(100..150));
    assert_eq!(
        ids(&queue, Filter::new().any_status().oldest_first()).await,
        expected
    );
    assert_eq!(queue.metrics().evictions, 30);
    system.terminate().await.unwrap();

    // What an earlier process wrote counts too.
    let smaller = persistent(&site, "max-size = 101000, max-payload-size = 20k");
    let queue = smaller.start().await.unwrap().dead_letters();
    queue.flush().await.unwrap();
    assert_eq!(
        ids(&queue, Filter::new().oldest_first()).await,
        Vec::from_iter(140..150)
    );
}

#[tokio::test]
async fn the_letters_that_wait_out_an_outage_are_held_to_the_limit_on_size() {
    let site = Site::new(Store::Persistent);
    let database = Database::open(site.database()).await.unwrap();
    let store = database.dead_letters("dead_letters", "test").await.unwrap();
    let builder = persistent(&site, "max-size = 1MiB").dead_letter_store(store);
    let system = builder.start().await.unwrap();
    let queue = system.dead_letters();

    database.limit_size(0).await.unwrap();
    lose_large(&system, 0..1);
    queue.flush().await.unwrap_err();
    lose_large(&system, 1..1_000);
    until(async || queue.metrics().backlog <= 105).await;

    database.limit_size(u64::MAX).await.unwrap();
    until(async || queue.flush().await.is_ok()).await;
    let (kept, metrics) = (
        ids(&queue, Filter::new().oldest_first()).await,
        queue.metrics(),
    );
    assert!(kept.ends_with(&Vec::from_iter(910..1_000)), "{kept:?}");
    assert_eq!(
        (metrics.size + metrics.evictions, metrics.backlog),
        (1_000, 0)
    );
}

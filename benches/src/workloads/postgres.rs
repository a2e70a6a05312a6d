//! PostgreSQL, beside bare inserts of the same rows, already encoded, into the same tables.

use std::time::Instant;

use quillon::{Uuid, postgres::Database, prelude::*};
use tokio_postgres::{Client, NoTls};

use super::dead_letters::{Order, keep_all, order};
use super::journal::{self, ACTORS, shop_id};
use super::nanos_each;

pub(crate) fn url() -> Option<String> {
    std::env::var("QUILLON_TEST_POSTGRES_URL").ok()
}

/// Runs `measure` with a URL for a schema of its own, and drops that afterwards.
pub(super) async fn in_schema(measure: impl AsyncFnOnce(&str, &Client) -> f64) -> f64 {
    let (server, schema) = (
        url().expect("the row is listed only with a server"),
        Uuid::now_v7().simple(),
    );
    let separator = if server.contains('?') { '&' } else { '?' };
    let url = format!("{server}{separator}options=-csearch_path%3Dbench_{schema}");
    let (client, connection) = tokio_postgres::connect(&url, NoTls).await.unwrap();
    tokio::spawn(connection);
    let fsync = client.query_one("SHOW fsync", &[]).await.unwrap();
    assert_eq!(
        fsync.get::<_, &str>(0),
        "on",
        "the server must have `fsync` on, as users' servers do"
    );
    client
        .batch_execute(&format!("CREATE SCHEMA bench_{schema}"))
        .await
        .unwrap();
    let figure = measure(&url, &client).await;
    client
        .batch_execute(&format!("DROP SCHEMA bench_{schema} CASCADE"))
        .await
        .unwrap();
    figure
}

fn payload(id: u64) -> Vec<u8> {
    serde_json::to_vec(&order(id)).unwrap()
}

pub(crate) async fn append(size: u64) -> f64 {
    in_schema(async |url, _| journal::append(JournalOptions::new().url(url), ACTORS, size).await)
        .await
}

/// One event of each actor in a commit, which is the most that they can share.
pub(crate) async fn bare_append(size: u64) -> f64 {
    in_schema(async |url, client| {
        Database::connect(url, 1).await.unwrap().journal("journal").await.unwrap();
        let ids: Vec<_> = (0..ACTORS).map(shop_id).collect();
        let payloads: Vec<_> = (0..size).map(payload).collect();
        let sql = "INSERT INTO journal_events (persistence_id, payload, sequence, token, written_at, event_type, version, codec)
                   SELECT unnest($1::text[]), unnest($2::bytea[]), $3, 0, now(), 'bench.Order', 1, 'json'";
        let insert = client.prepare(sql).await.unwrap();
        let (start, mut inserted) = (Instant::now(), 0);
        for (sequence, batch) in (1_i64..).zip(payloads.chunks(ids.len())) {
            inserted += client.execute(&insert, &[&&ids[..batch.len()], &batch, &sequence]).await.unwrap();
        }
        assert_eq!(inserted, size);
        nanos_each(start, size)
    })
    .await
}

pub(crate) async fn recovery(size: u64) -> f64 {
    in_schema(async |url, _| {
        journal::recover(JournalOptions::new().url(url), size)
            .await
            .0
    })
    .await
}

/// Nanoseconds for each letter, from the first `tell` until the last is committed.
pub(crate) async fn capture(size: u64) -> f64 {
    in_schema(async |url, _| {
        let builder = ActorSystem::builder("bench")
            .config_str("")
            .dead_letters(keep_all());
        let builder = builder
            .journal(JournalOptions::new().url(url))
            .register::<Order>();
        let (system, checkout) = (
            builder.start().await.unwrap(),
            "/user/checkout".parse().unwrap(),
        );
        let start = Instant::now();
        (0..size).for_each(|id| system.dead_letter(&checkout, order(id), Reason::Stopped));
        system.dead_letters().flush().await.unwrap();
        let nanos = nanos_each(start, size);
        assert_eq!(
            system.dead_letters().count(Filter::new()).await.unwrap(),
            size
        );
        nanos
    })
    .await
}

/// With the writer's batch size.
pub(crate) async fn bare_capture(size: u64) -> f64 {
    in_schema(async |url, client| {
        Database::connect(url, 1).await.unwrap().dead_letters("letters", "bench").await.unwrap();
        let (ids, payloads): (Vec<_>, Vec<_>) = (0..size).map(|id| (Uuid::now_v7(), payload(id))).unzip();
        let sql = "INSERT INTO letters (id, payload, persistence_id, failed_at, revision, replay_count, weight, parked,
                       in_doubt, redacted, status, recipient, message_type, reason, payload_codec, payload_version)
                   SELECT unnest($1::uuid[]), unnest($2::bytea[]), 'bench', now(), 1, 0, 150, false,
                       false, false, 'failed', '/user/checkout', 'bench.Order', 'stopped', 'json', 1";
        let insert = client.prepare(sql).await.unwrap();
        let (start, mut inserted) = (Instant::now(), 0);
        for (ids, payloads) in ids.chunks(8_192).zip(payloads.chunks(8_192)) {
            inserted += client.execute(&insert, &[&ids, &payloads]).await.unwrap();
        }
        assert_eq!(inserted, size);
        nanos_each(start, size)
    })
    .await
}

use std::sync::Arc;
use std::time::Duration;

use futures::TryStreamExt;
use quillon::dead_letters::Entry;
use quillon::prelude::*;
use quillon::{Timestamp, Uuid};

use crate::common::*;

#[tokio::test]
async fn off_and_metrics_keep_no_payload() {
    for (store, captured) in [(Store::Off, 0), (Store::Metrics, 1)] {
        let site = Site::new(store);
        let (system, queue) = site.start().await;
        let payload = Arc::new(());
        system.select("/user/a").tell(payload.clone());
        queue.flush().await.unwrap();
        assert_eq!(Arc::strong_count(&payload), 1);
        assert_eq!((queue.metrics().captured, queue.capacity()), (captured, 0));
        assert!(oldest_first(&queue).await.is_empty());
        assert_eq!(
            queue.replay(Uuid::now_v7()).await.unwrap(),
            Replay::UnknownEntry
        );
        assert!(!site.database().exists());
    }
}

#[tokio::test]
async fn filters_combine_and_a_cursor_pages() {
    for site in Site::both() {
        let (system, queue) = site.start().await;
        lose(&system, "/user/a", 0..3);
        lose(&system, "/user/a/b", 3..5);
        lose(&system, "/user/ab", 5..7);
        let all = Filter::new;
        assert_eq!(ids(&queue, all()).await, [6, 5, 4, 3, 2, 1, 0]);
        assert_eq!(
            ids(&queue, all().recipient("quillon://test/user/a/").limit(3)).await,
            [4, 3, 2]
        );
        assert_eq!(ids(&queue, all().reason(Reason::Shed)).await, [0_u64; 0]);
        assert_eq!(
            queue
                .count(all().message_type("test.Order").recipient("/user/ab"))
                .await
                .unwrap(),
            2
        );
        assert!(
            queue
                .list(all().recipient("checkout"))
                .await
                .unwrap_err()
                .to_string()
                .contains("/user/checkout")
        );

        let entries = oldest_first(&queue).await;
        assert_eq!(
            ids(&queue, all().after(entries[4].id).limit(2)).await,
            [3, 2]
        );
        assert_eq!(
            ids(&queue, all().after(entries[4].id).oldest_first()).await,
            [5, 6]
        );
        assert_eq!(
            ids(&queue, all().id(entries[2].id).recipient("/user/other")).await,
            [2]
        );
        let (first, last) = (entries[0].failed_at, entries[6].failed_at);
        assert_eq!(
            queue.count(all().since(first).until(last)).await.unwrap(),
            7
        );
        assert_eq!(
            queue
                .count(all().since(last + Duration::from_millis(1)))
                .await
                .unwrap(),
            0
        );
        assert_eq!(
            queue
                .count(all().until(first - Duration::from_millis(1)))
                .await
                .unwrap(),
            0
        );
        assert_eq!(
            queue
                .count(all().since(Timestamp::MIN).until(Timestamp::MAX))
                .await
                .unwrap(),
            7
        );

        let stats = queue.stats(all()).await.unwrap();
        let groups: Vec<_> = stats
            .groups
            .iter()
            .map(|group| (&*group.recipient, group.count))
            .collect();
        assert_eq!(groups, [("/user/a", 3), ("/user/a/b", 2), ("/user/ab", 2)]);
        assert_eq!(
            stats
                .histogram
                .iter()
                .map(|bucket| bucket.count)
                .sum::<u64>(),
            7
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_flood_keeps_the_newest_and_counts_the_rest() {
    for site in Site::both() {
        let (system, queue) = site
            .start_with(DeadLetterOptions::new().max_entries(100))
            .await;
        lose(&system, "/user/a", 0..50);
        queue.flush().await.unwrap();
        lose(&system, "/user/a", 50..20_000);
        queue.flush().await.unwrap();
        assert_eq!(
            ids(&queue, Filter::new().oldest_first()).await,
            Vec::from_iter(19_900..20_000)
        );
        let metrics = queue.metrics();
        assert_eq!(
            (
                metrics.captured,
                metrics.evictions,
                metrics.size,
                metrics.backlog
            ),
            (20_000, 19_900, 100, 0)
        );
        assert!(metrics.oldest_age.is_some());
    }
}

#[tokio::test(start_paused = true)]
async fn retention_is_enforced_on_an_idle_queue() {
    for site in Site::both() {
        let (system, queue) = site
            .start_with(DeadLetterOptions::new().retention(Duration::from_millis(30)))
            .await;
        lose(&system, "/user/a", 0..3);
        until(async || queue.metrics().evictions == 3).await;
        assert!(oldest_first(&queue).await.is_empty());
    }
}

#[tokio::test]
async fn a_payload_that_cannot_be_stored_says_how_to_fix_that() {
    let site = Site::new(Store::Persistent);
    let (system, queue) = site.start().await;
    system.select("/user/a").tell(7_u8);
    system.select("/user/a").tell(Order {
        id: 1,
        note: "x".repeat(50 << 20),
    });
    spawn(&system, "a", |_: Order, _| Err("declined".into())).tell(Order {
        id: 2,
        note: "x".repeat(2 << 20),
    });
    until(async || queue.metrics().captured == 3).await;

    let entries = oldest_first(&queue).await;
    for (entry, advice) in
        entries
            .iter()
            .zip([".register::<T>()", "max-payload-size", "max-payload-size"])
    {
        assert!(degraded(entry).contains(advice), "{entry:?}");
        assert_eq!(
            queue.replay(entry.id).await.unwrap(),
            Replay::DegradedPayload
        );
    }
    assert_eq!(
        (&*entries[2].message_type, entries[2].error.as_deref()),
        ("test.Order", Some("declined"))
    );
}

#[tokio::test]
async fn an_export_streams_what_matched_when_it_began() {
    for site in Site::both() {
        let (system, queue) = site.start().await;
        lose(&system, "/user/a", (0..5_000).map(|n| u64::MAX - n));
        let export = queue.export(Filter::new().oldest_first()).await.unwrap();
        lose(&system, "/user/a", 0..10);
        queue.flush().await.unwrap();
        let entries: Vec<Entry> = export.try_collect().await.unwrap();
        assert_eq!(entries.len(), 5_000);
        assert!(entries.is_sorted_by(|a, b| a.id < b.id));
        let line = serde_json::to_string(&entries[0]).unwrap();
        assert!(
            line.contains(r#""json":{"id":18446744073709551615,"note":""}"#),
            "{line}"
        );

        let some: Vec<Entry> = queue
            .export(Filter::new().limit(2_500))
            .await
            .unwrap()
            .try_collect()
            .await
            .unwrap();
        assert_eq!(some.len(), 2_500);
    }
}

#[tokio::test]
async fn a_purge_takes_only_what_was_previewed() {
    for site in Site::both() {
        let (system, queue) = site.start().await;
        lose(&system, "/user/a", 0..12);
        let preview = queue
            .select(Filter::new().recipient("/user/a"))
            .await
            .unwrap();
        assert_eq!(preview.count(), 12);
        lose(&system, "/user/a", 12..1_012);
        queue.flush().await.unwrap();

        let confirmed = serde_json::from_str(&serde_json::to_string(&preview).unwrap()).unwrap();
        assert_eq!(queue.purge(&confirmed).await.unwrap(), 12);
        assert_eq!(
            ids(&queue, Filter::new().oldest_first()).await,
            Vec::from_iter(12..1_012)
        );

        let newest = queue.select(Filter::new().limit(990)).await.unwrap();
        assert_eq!(queue.purge(&newest).await.unwrap(), 990);
        assert_eq!(
            ids(&queue, Filter::new().oldest_first()).await,
            Vec::from_iter(12..22)
        );
        assert_eq!(queue.clear().await.unwrap(), 10);
    }
}

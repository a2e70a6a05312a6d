use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::Duration;

use futures::TryStreamExt;
use quillon::dead_letters::{DeadLetters, Entry, ReplayJob};
use quillon::prelude::*;
use quillon::{DurableError, Encoded};
use serde::{Deserialize, Serialize};

use crate::common::*;

async fn replay_all(queue: &DeadLetters, options: ReplayOptions) -> ReplayJob {
    queue
        .replay_all(&queue.select(Filter::new()).await.unwrap(), options)
        .unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn it_keeps_order_and_waits_for_room() {
    for site in Site::both() {
        let (system, queue) = site.start().await;
        for id in 0..5_000 {
            lose(
                &system,
                if id % 50 == 0 {
                    "/user/small"
                } else {
                    "/user/large"
                },
                [id],
            );
        }
        let small = SpawnOptions::new().mailbox(Mailbox::bounded(2).overflow(Overflow::DropHead));
        let (small, large) = (
            Recorder::spawn_with(&system, "small", small),
            Recorder::spawn(&system, "large"),
        );
        let dry = replay_all(&queue, ReplayOptions::new().dry_run(true))
            .await
            .finish()
            .await
            .unwrap();
        assert_eq!(
            (dry.replayed, queue.count(Filter::new()).await.unwrap()),
            (5_000, 5_000)
        );

        let summary = replay_all(&queue, ReplayOptions::new())
            .await
            .finish()
            .await
            .unwrap();
        assert_eq!((summary.replayed, summary.remaining), (5_000, 0));
        settled(&queue).await;
        assert_eq!(
            (small.ids(), large.ids()),
            (0..5_000).partition(|id| id % 50 == 0)
        );
    }
}

#[tokio::test]
async fn letters_that_fail_again_are_tried_once_each() {
    for site in Site::both() {
        let (system, queue) = site.start().await;
        lose(&system, "/user/a", 0..50);
        let attempts = Arc::new(AtomicU32::new(0));
        let counter = attempts.clone();
        spawn_with(
            &system,
            "a",
            SpawnOptions::new().supervision(Supervision::resume()),
            move |_: Order, _| {
                counter.fetch_add(1, SeqCst);
                Err("declined".into())
            },
        );
        let selection = queue.select(Filter::new()).await.unwrap();
        let run = async || {
            queue
                .replay_all(&selection, ReplayOptions::new())
                .unwrap()
                .finish()
                .await
                .unwrap()
        };
        assert_eq!(run().await.replayed, 50);
        settled(&queue).await;
        assert_eq!(
            run().await.remaining,
            50,
            "a selection that is confirmed twice acts once"
        );
        let counts: Vec<_> = oldest_first(&queue)
            .await
            .iter()
            .map(|entry| entry.replay_count)
            .collect();
        assert_eq!((attempts.load(SeqCst), counts), (50, vec![1; 50]));
    }
}

#[tokio::test]
async fn an_interrupted_job_leaves_each_letter_handled_or_stored() {
    for (site, by_dropping) in Site::both()
        .into_iter()
        .chain(Site::both())
        .zip([false, false, true, true])
    {
        let (system, queue) = site.start().await;
        lose(&system, "/user/a", 0..1_000);
        let before = oldest_first(&queue).await;
        let recorder = Recorder::spawn_with(
            &system,
            "a",
            SpawnOptions::new().mailbox(Mailbox::bounded(10)),
        );
        let mut job = replay_all(&queue, ReplayOptions::new()).await;
        while job.summary().replayed < 100 {
            job.next().await.unwrap();
        }
        if by_dropping {
            drop(job);
        } else {
            job.canceller().cancel();
            assert!(job.finish().await.unwrap().remaining > 0);
        }
        system.terminate().await.unwrap();

        let handled = recorder.ids().len();
        assert!((100..1_000).contains(&handled));
        assert_eq!(recorder.ids(), Vec::from_iter(0..handled as u64));
        assert!(
            oldest_first(&queue)
                .await
                .iter()
                .map(|e| e.id)
                .eq(before[handled..].iter().map(|e| e.id))
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_rate_paces_it() {
    let site = Site::new(Store::Persistent);
    let (system, queue) = site.start().await;
    lose(&system, "/user/a", 0..101);
    Recorder::spawn(&system, "a");
    let began = tokio::time::Instant::now();
    replay_all(&queue, ReplayOptions::new().rate(10.0))
        .await
        .finish()
        .await
        .unwrap();
    assert_eq!(began.elapsed().as_secs_f64().round(), 10.0);

    let selection = queue.select(Filter::new().any_status()).await.unwrap();
    for bad in [0.0, -1.0, f64::NAN] {
        assert!(
            queue
                .replay_all(&selection, ReplayOptions::new().rate(bad))
                .is_err()
        );
    }
    assert!(
        queue
            .replay_all(&selection, ReplayOptions::new().payload("{}"))
            .is_err()
    );
}

#[tokio::test(start_paused = true)]
async fn a_slow_actor_is_not_sent_the_whole_store() {
    let site = Site::new(Store::Memory);
    let (system, queue) = site.start().await;
    (0..1_000).for_each(|id| {
        system.select("/user/a").tell(Order {
            id,
            note: "x".repeat(64 << 10),
        })
    });
    let recorder = Recorder::spawn(&system, "a");
    recorder.pause(true);
    let job = tokio::spawn(replay_all(&queue, ReplayOptions::new()).await.finish());
    tokio::time::sleep(Duration::from_secs(5)).await;
    assert!((1..600).contains(&queue.metrics().replayed));
    recorder.pause(false);
    assert_eq!(job.await.unwrap().unwrap().replayed, 1_000);
}

#[tokio::test]
async fn bad_letters_show_their_bytes_and_do_not_hold_up_the_rest() {
    macro_rules! durable {
        ($type:ident($shape:ty), $name:literal, $version:literal $(, $upgrade:item)?) => {
            #[derive(Clone, Serialize, Deserialize)]
            struct $type($shape);
            impl Durable for $type {
                const NAME: &'static str = $name;
                const VERSION: u32 = $version;
                $($upgrade)?
            }
        };
    }
    durable!(Retired(u8), "test.Retired", 1);
    durable!(Euros(serde_json::Value), "test.Price", 1);
    durable!(
        Cents(u64),
        "test.Price",
        2,
        fn upgrade(old: &Encoded) -> Result<Self, DurableError> {
            Ok(Self(old.read::<u64>()? * 100))
        }
    );

    let site = Site::new(Store::Persistent);
    let builder = || site.builder(DeadLetterOptions::new());
    let old = builder()
        .register::<Retired>()
        .register::<Euros>()
        .start()
        .await
        .unwrap();
    old.select("/user/a").tell(Retired(9));
    old.select("/user/a").tell(Euros("corrupt".into()));
    old.select("/user/a").tell(Euros(3.into()));
    lose(&old, "/user/b", [1]);
    old.terminate().await.unwrap();

    let system = builder().register::<Cents>().start().await.unwrap();
    let queue = system.dead_letters();
    let export = async || {
        let entries: Vec<Entry> = queue
            .export(Filter::new().oldest_first())
            .await
            .unwrap()
            .try_collect()
            .await
            .unwrap();
        serde_json::to_string(&entries).unwrap()
    };
    let first = export().await;
    assert!(first.contains(r#""json":9"#) && first.contains(r#""json":"corrupt""#));
    assert_eq!(oldest_first(&queue).await.len(), 4);
    assert_eq!(export().await, first);

    let cents = Arc::new(AtomicU32::new(0));
    let total = cents.clone();
    spawn(&system, "a", move |price: Cents, _| {
        total.fetch_add(price.0 as u32, SeqCst);
        Ok(())
    });
    let recorder = Recorder::spawn(&system, "b");
    let mut job = replay_all(&queue, ReplayOptions::new()).await;
    for expected in [
        "no type named `test.Retired`",
        "cannot decode `test.Price` version 1",
        "replayed to /user/a",
        "replayed to /user/b",
    ] {
        let outcome = job.next().await.unwrap().unwrap().replay.to_string();
        assert!(outcome.contains(expected), "{outcome}");
    }
    settled(&queue).await;
    assert_eq!(
        (
            cents.load(SeqCst),
            recorder.ids(),
            oldest_first(&queue).await.len()
        ),
        (300, vec![1], 2)
    );
}

#[tokio::test(start_paused = true)]
async fn shutdowns_during_a_replay_do_not_count_against_letters_that_no_handler_saw() {
    let site = Site::new(Store::Persistent);
    let (system, queue) = site.start().await;
    let options = SpawnOptions::new()
        .keep_failed()
        .supervision(Supervision::resume());
    let picky = spawn_with(&system, "a", options, |_: Order, _| Err("declined".into()));
    (0..200).for_each(|id| picky.tell(order(id)));
    until(async || queue.metrics().captured == 200).await;
    system.terminate().await.unwrap();

    for run in 0..5 {
        let (system, queue) = site.start().await;
        Recorder::spawn(&system, "a").pause(true);
        let summary = replay_all(&queue, ReplayOptions::new())
            .await
            .finish()
            .await
            .unwrap();
        // Each shutdown cuts one handler short, and so leaves that letter in doubt.
        assert_eq!(
            (summary.replayed, summary.in_doubt, summary.refused),
            (200 - run, run, 0)
        );
        system.terminate().await.unwrap();
    }
    let (_system, queue) = site.start().await;
    let entries = oldest_first(&queue).await;
    assert_eq!(entries.len(), 200);
    assert!(entries[..5].iter().all(|entry| entry.replay_count == 1));
    for entry in &entries[5..] {
        assert_eq!(
            (
                entry.replay_count,
                entry.in_doubt,
                entry.reason,
                entry.error.as_deref()
            ),
            (0, false, Reason::HandlerFailed, Some("declined"))
        );
    }
}

#[tokio::test(start_paused = true)]
async fn only_a_window_of_letters_is_claimed_at_a_time() {
    let wider = ReplayOptions::new().window(600);
    for (options, window) in [(ReplayOptions::new(), 256), (wider, 600)] {
        let site = Site::new(Store::Memory);
        let (system, queue) = site.start().await;
        lose(&system, "/user/a", 0..2_000);
        let desk = Recorder::spawn(&system, "a");
        desk.pause(true);
        let job = tokio::spawn(replay_all(&queue, options).await.finish());
        tokio::time::sleep(Duration::from_secs(5)).await;
        let claimed = queue.count(Filter::new().status(Status::Replaying)).await;
        assert_eq!(claimed.unwrap(), window);
        desk.pause(false);
        assert_eq!(job.await.unwrap().unwrap().replayed, 2_000);
    }
}

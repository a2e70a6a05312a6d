use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use quillon::dead_letters::EventKind;
use quillon::prelude::*;

use crate::common::*;

fn replayed(path: &str) -> Replay {
    Replay::Replayed {
        recipient: path.into(),
    }
}

#[tokio::test]
async fn a_letter_is_replayed_once_and_marked_when_it_is_handled() {
    for site in Site::both() {
        let (system, queue) = site.start().await;
        lose(&system, "/user/a", [1]);
        let id = oldest_first(&queue).await[0].id;
        let recorder = Recorder::spawn(&system, "a");
        recorder.pause(true);
        assert_eq!(queue.replay(id).await.unwrap(), replayed("/user/a"));
        assert!(queue.get(id).await.unwrap().is_none());
        assert_eq!(
            queue.find(id).await.unwrap().unwrap().status,
            Status::Replaying
        );
        assert_eq!(queue.replay(id).await.unwrap(), Replay::InProgress);

        recorder.pause(false);
        settled(&queue).await;
        assert_eq!(
            ids(&queue, Filter::new().status(Status::Replayed)).await,
            [1]
        );
        assert_eq!(queue.replay(id).await.unwrap(), Replay::UnknownEntry);
        assert_eq!((recorder.ids(), queue.metrics().replayed), (vec![1], 1));
    }
}

#[tokio::test]
async fn a_refusal_leaves_the_entry_as_it_was() {
    for site in Site::both() {
        let (system, queue) = site.start().await;
        lose(&system, "/user/a", [1]);
        let before = oldest_first(&queue).await.remove(0);
        spawn(&system, "numbers", |_: u8, _| Ok(()));
        let full = Recorder::spawn_with(
            &system,
            "full",
            SpawnOptions::new().mailbox(Mailbox::bounded(1)),
        );
        full.pause(true);
        let _room = quillon_core::spi::try_reserve(&system.resolve("/user/full").unwrap()).unwrap();

        assert_eq!(
            queue.replay(before.id).await.unwrap(),
            Replay::UnresolvedRecipient
        );
        assert_eq!(
            queue.replay_to(before.id, "/user/numbers").await.unwrap(),
            Replay::WrongType
        );
        assert_eq!(
            queue.replay_to(before.id, "/user/full").await.unwrap(),
            Replay::MailboxFull
        );
        let to_full = ReplayOptions::new().to("/user/full");
        let bad_edit = queue
            .replay_with(before.id, to_full.clone().payload("{}"))
            .await
            .unwrap();
        assert!(
            matches!(bad_edit, Replay::Undecodable { cause } if cause.contains("missing field `id`"))
        );
        assert_eq!(
            queue
                .replay_with(before.id, to_full.dry_run(true))
                .await
                .unwrap(),
            replayed("/user/full")
        );
        assert_eq!(
            format!("{:?}", oldest_first(&queue).await),
            format!("{:?}", [before])
        );
    }
}

#[tokio::test]
async fn a_redirected_letter_keeps_its_sender_and_identity() {
    let site = Site::new(Store::Persistent);
    let (system, queue) = site.start().await;
    let replies = Arc::new(Mutex::new(Vec::new()));
    let seen = replies.clone();
    let client = spawn(&system, "client", move |text: String, ctx| {
        match &*text {
            "go" => ctx.system().select("/user/old").tell(order(1)),
            _ => seen.lock().push(text),
        }
        Ok(())
    });
    spawn(&system, "new", |_: Order, ctx| {
        let replay = ctx.replay().unwrap();
        ctx.reply(format!("{} {}", replay.id, replay.count));
        Ok(())
    });
    client.tell("go".into());
    until(async || queue.metrics().captured == 1).await;
    let id = oldest_first(&queue).await[0].id;
    assert_eq!(
        queue.replay_to(id, "/user/new").await.unwrap(),
        replayed("/user/new")
    );
    until(async || !replies.lock().is_empty()).await;
    assert_eq!(*replies.lock(), [format!("{id} 1")]);
}

#[tokio::test]
async fn a_letter_that_keeps_failing_is_quarantined_across_restarts() {
    let site = Site::new(Store::Persistent);
    let (system, queue) = site.start().await;
    lose(&system, "/user/a", [1]);
    let id = oldest_first(&queue).await[0].id;
    spawn(&system, "fails", |_: Order, _| Err("declined".into()));
    spawn(&system, "ignores", |order: Order, ctx| {
        ctx.unhandled(order);
        Ok(())
    });
    let hoarder = spawn(&system, "hoards", |order: Order, ctx| {
        ctx.stash(order);
        Ok(())
    });
    let attempts = [
        (1, "/user/fails", Reason::HandlerFailed),
        (2, "/user/ignores", Reason::Unhandled),
        // Putting a message off is no try.
        (2, "/user/hoards", Reason::StashDiscarded),
        (3, "/user/fails", Reason::HandlerFailed),
    ];
    for (count, path, reason) in attempts {
        assert_eq!(queue.replay_to(id, path).await.unwrap(), replayed(path));
        if reason == Reason::StashDiscarded {
            hoarder.stop();
        }
        settled(&queue).await;
        let [entry] = &oldest_first(&queue).await[..] else {
            panic!("there must be one entry")
        };
        assert_eq!(
            (
                entry.id,
                entry.replay_count,
                &*entry.recipient,
                entry.reason
            ),
            (id, count, path, reason)
        );
        assert_eq!(entry.payload.cloned(), Some(order(1)));
    }
    assert_eq!(
        (queue.metrics().captured, queue.metrics().replay_failed),
        (1, 4)
    );
    system.terminate().await.unwrap();

    let (system, queue) = site.start().await;
    Recorder::spawn(&system, "a");
    assert_eq!(
        queue.replay_to(id, "/user/a").await.unwrap(),
        Replay::Quarantined
    );
}

#[tokio::test]
async fn an_unregistered_value_moves_out_of_the_memory_store() {
    #[derive(Clone)]
    struct Ticket(u8);

    let site = Site::new(Store::Memory);
    let (system, queue) = site.start().await;
    system.select("/user/a").tell(Ticket(7));
    let id = oldest_first(&queue).await[0].id;
    spawn(&system, "a", |ticket: Ticket, ctx| {
        ctx.unhandled(ticket);
        Ok(())
    });
    spawn(&system, "b", |_: Ticket, _| Err("consumed".into()));

    assert!(queue.replay(id).await.unwrap().is_replayed());
    settled(&queue).await;
    let EntryPayload::Captured(kept) = oldest_first(&queue).await.remove(0).payload else {
        panic!("degraded")
    };
    assert_eq!(kept.with(|ticket: &Ticket| ticket.0), Some(7));
    assert!(queue.replay_to(id, "/user/b").await.unwrap().is_replayed());
    settled(&queue).await;
    assert!(degraded(&oldest_first(&queue).await[0]).contains("consumed"));
}

#[tokio::test]
async fn an_edit_is_delivered_exactly_and_the_original_is_kept() {
    for site in Site::both() {
        let (system, queue) = site.start().await;
        lose(&system, "/user/a", [u64::MAX]);
        let before = oldest_first(&queue).await.remove(0);
        let recorder = Recorder::spawn(&system, "a");
        let edit = "\u{feff}{\r\n \"id\": 18446744073709551615, \"note\": \"fixed\" }\r\n";
        let options = ReplayOptions::new().payload(edit).via("cli");
        assert!(
            queue
                .replay_with(before.id, options)
                .await
                .unwrap()
                .is_replayed()
        );
        assert_eq!(
            recorder.received(1).await,
            [Order {
                id: u64::MAX,
                note: "fixed".into()
            }]
        );

        settled(&queue).await;
        let after = queue.find(before.id).await.unwrap().unwrap();
        assert_eq!(after.original.unwrap().bytes(), before.payload.bytes());
        let history: Vec<_> = after
            .history
            .iter()
            .map(|event| (event.kind, event.via.as_deref()))
            .collect();
        assert_eq!(
            history,
            [
                (EventKind::Edited, Some("cli")),
                (EventKind::Replayed, Some("cli")),
                (EventKind::Handled, None)
            ]
        );
    }
}

#[tokio::test]
async fn an_entry_stays_small_however_often_it_fails() {
    let site = Site::new(Store::Persistent);
    let (system, queue) = site
        .start_with(DeadLetterOptions::new().max_replays(200))
        .await;
    lose(&system, "/user/a", [1]);
    let before = oldest_first(&queue).await.remove(0);
    let resume = SpawnOptions::new().supervision(Supervision::resume());
    spawn_with(&system, "a", resume, |_: Order, _| {
        Err("e".repeat(1 << 20).into())
    });
    for _ in 0..200 {
        assert!(queue.replay(before.id).await.unwrap().is_replayed());
        settled(&queue).await;
    }
    let after = oldest_first(&queue).await.remove(0);
    assert_eq!(
        (after.replay_count, after.payload.bytes()),
        (200, before.payload.bytes())
    );
    assert!(serde_json::to_vec(&after).unwrap().len() < 8_000);
}

#[tokio::test(flavor = "multi_thread")]
async fn rivals_for_one_letter_make_one_delivery() {
    let site = Site::new(Store::Persistent);
    let ((system, queue), (rival_system, rival)) = (site.start().await, site.start().await);
    lose(&system, "/user/a", 0..200);
    let entries = oldest_first(&queue).await;
    let recorders = [
        Recorder::spawn(&system, "a"),
        Recorder::spawn(&rival_system, "a"),
    ];
    let one_by_one = |queue: &quillon::dead_letters::DeadLetters| {
        let replays = entries.iter().map(|entry| {
            let (queue, id) = (queue.clone(), entry.id);
            tokio::spawn(async move { queue.replay(id).await.unwrap() })
        });
        futures::future::try_join_all(replays)
    };
    let selection = queue.select(Filter::new()).await.unwrap();
    let (ours, theirs) = (one_by_one(&queue), one_by_one(&rival));
    let bulk = rival
        .replay_all(&selection, ReplayOptions::new())
        .unwrap()
        .finish()
        .await
        .unwrap();
    let singles = [ours.await.unwrap(), theirs.await.unwrap()].concat();
    assert_eq!(
        singles.iter().filter(|replay| replay.is_replayed()).count() as u64 + bulk.replayed,
        200
    );

    settled(&queue).await;
    let mut delivered = recorders.map(|recorder| recorder.ids()).concat();
    delivered.sort_unstable();
    assert_eq!(delivered, Vec::from_iter(0..200));
}

#[tokio::test]
async fn a_claim_is_renewed_and_never_evicted() {
    let site = Site::new(Store::Persistent);
    let options = DeadLetterOptions::new()
        .max_entries(2)
        .claim_timeout(Duration::from_millis(200));
    let (system, queue) = site.start_with(options).await;
    lose(&system, "/user/a", [1]);
    let id = oldest_first(&queue).await[0].id;
    let recorder = Recorder::spawn(&system, "a");
    recorder.pause(true);
    queue.replay(id).await.unwrap();
    lose(&system, "/user/b", 2..10);
    let expiry = async || queue.find(id).await.unwrap().unwrap().claim.unwrap().until;
    let first = expiry().await;
    until(async || expiry().await > first + Duration::from_millis(300)).await;

    recorder.pause(false);
    settled(&queue).await;
    assert_eq!(recorder.ids(), [1]);
    assert_eq!(
        ids(&queue, Filter::new().any_status()).await,
        [9, 8],
        "what was replayed makes room first"
    );
}

#[tokio::test]
async fn a_letter_that_is_purged_on_its_way_and_fails_again_returns() {
    for site in Site::both() {
        let (system, queue) = site.start().await;
        lose(&system, "/user/a", [1]);
        let id = oldest_first(&queue).await[0].id;
        let hoarder = spawn(&system, "a", |order: Order, ctx| {
            ctx.stash(order);
            Ok(())
        });
        queue.replay(id).await.unwrap();
        assert_eq!(queue.clear().await.unwrap(), 1);
        hoarder.stop();
        hoarder.terminated().await;
        let entry = queue.get(id).await.unwrap().unwrap();
        assert_eq!(
            (entry.replay_count, entry.payload.cloned()),
            (0, Some(order(1)))
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_dry_run_checks_an_entity_without_starting_it() {
    let site = Site::new(Store::Memory);
    let (system, queue) = site.start().await;
    lose(&system, "/user/shops/entity-1", [1]);
    system.select("/user/shops/entity-2").tell("no order");
    lose(&system, "/user/shops/no-entity", [3]);
    lose(&system, "/user/shops/entity-4/child", [4]);
    let _shops = system.entities("shops", |_| Recorder::default()).unwrap();

    let (entries, mut outcomes) = (oldest_first(&queue).await, Vec::new());
    for entry in &entries {
        let dry_run = ReplayOptions::new().dry_run(true);
        outcomes.push(queue.replay_with(entry.id, dry_run).await.unwrap());
    }
    let (first, nobody) = (
        replayed("/user/shops/entity-1"),
        Replay::UnresolvedRecipient,
    );
    assert_eq!(
        outcomes,
        [first.clone(), Replay::WrongType, nobody.clone(), nobody]
    );
    let shops = system.find_running("/user/shops").unwrap();
    assert_eq!(shops.child_count(), 0);

    assert_eq!(queue.replay(entries[0].id).await.unwrap(), first);
    assert_eq!(shops.child_count(), 1);
}

#[tokio::test]
async fn the_letter_of_a_scheduled_send_is_not_replayed_before_it_is_due() {
    let site = Site::new(Store::Persistent);
    let (system, _) = site.start().await;
    let month = std::time::Duration::from_hours(30 * 24);
    let actor = system.spawn("a", Recorder::default).unwrap();
    let earliest = quillon::Timestamp::now() + month;
    let _scheduled = system.scheduler().once(month, actor, order(1));
    system.terminate().await.unwrap();

    let (system, queue) = site.start().await;
    let recorder = Recorder::spawn(&system, "a");
    let entry = oldest_first(&queue).await.remove(0);
    let due_at = entry.due_at.unwrap();
    assert!((earliest..=quillon::Timestamp::now() + month).contains(&due_at));
    assert_eq!(
        queue.replay(entry.id).await.unwrap(),
        Replay::NotDue { due_at }
    );

    let early = ReplayOptions::new().allow_early(true);
    assert!(
        queue
            .replay_with(entry.id, early)
            .await
            .unwrap()
            .is_replayed()
    );
    assert_eq!(recorder.received(1).await, [order(1)]);
}

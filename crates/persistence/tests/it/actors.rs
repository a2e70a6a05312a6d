use std::time::Duration;

use futures::future::join_all;
use futures::{StreamExt, TryStreamExt};
use quillon_core::*;
use quillon_persistence::store::{JournalStore, Snapshot};
use quillon_persistence::*;

use crate::support::*;

fn plain(system: &ActorSystem, id: &'static str) -> ActorRef<Note> {
    notebook(system, id, Snapshots::default())
}

#[tokio::test(start_paused = true)]
async fn the_reply_waits_for_the_commit_and_recovery_precedes_commands() {
    let (disk, system) = Disk::start();
    disk.conditions.lock().commit_time = Duration::from_secs(1);
    let (actor, numbers) = (plain(&system, "a"), Vec::from_iter(2_000..5_000));
    assert_eq!(note(&actor, &numbers).await.unwrap(), numbers);
    assert_eq!(disk.head("a").await, 3_000);
    system.terminate().await.unwrap();
    assert_eq!(
        note(&plain(&disk.system(), "a"), &[5_000]).await.unwrap(),
        Vec::from_iter(2_000..=5_000)
    );
}

#[tokio::test(start_paused = true)]
async fn entities_share_commits_and_recover_after_passivation() {
    let (disk, system) = Disk::start();
    disk.conditions.lock().commit_time = Duration::from_millis(5);
    let books = system
        .entities("books", |id| Persistent::new(id, Notebook::default()))
        .unwrap();
    for round in 1..=2 {
        let asks =
            (0..500).map(|number| books.ask(number.to_string(), |reply| Note(vec![number], reply)));
        for (number, notes) in (0..).zip(join_all(asks).await) {
            assert_eq!(notes.unwrap(), vec![number; round]);
        }
        tokio::time::sleep(Duration::from_secs(600)).await;
        assert_eq!(books.active(), 0);
    }
    assert!(disk.conditions.lock().commits <= 6);
}

#[tokio::test(start_paused = true)]
async fn a_conflict_fails_the_command_and_the_actor_recovers_for_the_mail_behind_it() {
    for form in FORMS {
        let (disk, system) = Disk::start();
        let mut letters = system.event_stream().subscribe::<DeadLetter>();
        let actor = form.spawn(&system, SpawnOptions::new(), Notebook::default());
        let note = |number| actor.ask(move |reply| Note(vec![number], reply));
        note(1).await.unwrap();
        disk.plant("a", 2, "2").await;
        let (refused, behind) = tokio::join!(note(3), note(4));
        assert!(refused.unwrap_err().to_string().contains("another writer"));
        assert_eq!(behind.unwrap(), [1, 2, 4], "{form:?}");
        assert_eq!(
            (
                drain(&mut letters).len(),
                system.journal().stats().conflicts
            ),
            (1, 1)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn supervision_can_stop_the_second_writer() {
    let (disk, system) = Disk::start();
    let supervision = Supervision::decide(|error| match error.downcast_ref() {
        Some(JournalError::Conflict { .. }) => Directive::Stop,
        _ => Directive::Restart,
    });
    let options = SpawnOptions::new().supervision(supervision);
    let new = || Persistent::new("a", Notebook::default());
    let actor = system.spawn_with("a", options, new).unwrap();
    note(&actor, &[1]).await.unwrap();
    disk.plant("a", 2, "2").await;
    note(&actor, &[3]).await.unwrap_err();
    tokio::time::sleep(Duration::from_secs(60)).await;
    assert!(actor.is_terminated());
}

#[tokio::test(start_paused = true)]
async fn recovery_reads_only_what_follows_the_snapshot() {
    for (snapshots, first_kept) in [
        (Snapshots::every(10), 1),
        (Snapshots::every(10).delete_events(), 21),
    ] {
        let (disk, system) = Disk::start();
        let actor = notebook(&system, "a", snapshots);
        (1..=23).for_each(|number| tell(&actor, number));
        system.terminate().await.unwrap();
        assert_eq!(
            note(&plain(&disk.system(), "a"), &[24]).await.unwrap(),
            Vec::from_iter(1..=24)
        );
        assert_eq!(disk.conditions.lock().events_read, 3);
        assert_eq!(
            disk.read("a", 0).await.unwrap().events[0].sequence,
            first_kept
        );
    }
}

#[tokio::test(start_paused = true)]
async fn an_unusable_snapshot_is_passed_over_only_while_its_events_exist() {
    let (disk, system) = Disk::start();
    note(&plain(&system, "a"), &[1, 2, 3]).await.unwrap();
    disk.save_snapshot(
        "a",
        Snapshot {
            sequence: 2,
            state: Encoded::json("test.Notes", 1, "{"),
        },
        None,
    )
    .await
    .unwrap();
    assert_eq!(note(&plain(&system, "a"), &[]).await.unwrap(), [1, 2, 3]);
    for deleted in [2, 3] {
        system.journal().delete_to("a", deleted).await.unwrap();
        assert!(matches!(
            failed_recovery(&system, "a").await,
            JournalError::UnusableSnapshot { sequence: 2, .. }
        ));
    }
    disk.save_snapshot(
        "a",
        Snapshot {
            sequence: 7,
            state: Encoded::json("test.Notes", 1, "[]"),
        },
        None,
    )
    .await
    .unwrap();
    assert!(matches!(
        failed_recovery(&system, "a").await,
        JournalError::Gap { sequence: 4, .. }
    ));
}

#[tokio::test(start_paused = true)]
async fn old_events_are_upgraded_and_undecodable_ones_are_never_skipped() {
    let (disk, system) = Disk::start();
    disk.plant("a", 1, r#""three""#).await;
    assert_eq!(note(&plain(&system, "a"), &[6]).await.unwrap(), [5, 6]);
    let history: Vec<_> = system
        .journal()
        .events::<Noted>("a", 0)
        .map_ok(|it| (it.sequence, it.event.0))
        .try_collect()
        .await
        .unwrap();
    assert_eq!(history, [(1, 5), (2, 6)]);

    disk.plant("a", 3, "7").await;
    disk.plant("a", 2, "8").await;
    assert!(matches!(
        failed_recovery(&system, "a").await,
        JournalError::Undecodable { sequence: 3, .. }
    ));
    assert!(
        Box::pin(system.journal().events::<Noted>("a", 2))
            .next()
            .await
            .unwrap()
            .is_err()
    );
    assert_eq!(disk.head("a").await, 4);
}

#[tokio::test(start_paused = true)]
async fn a_bad_persistence_id_is_refused() {
    let (_, system) = Disk::start();
    for id in ["", "é".repeat(300).leak()] {
        assert!(
            failed_recovery(&system, id)
                .await
                .to_string()
                .contains("1 to 512 bytes")
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_command_that_panics_after_its_commit_is_in_doubt_and_not_retried() {
    let retry = SpawnOptions::new().retry(Retry::fixed(3, Duration::from_millis(1)));
    for options in [
        retry,
        SpawnOptions::new().supervision(Supervision::resume()),
    ] {
        let (_, system) = Disk::start();
        let mut letters = system.event_stream().subscribe::<DeadLetter>();
        let actor = system
            .spawn_with("a", options, || Persistent::new("a", Notebook::default()))
            .unwrap();
        tell(&actor, UNLUCKY);
        assert_eq!(note(&actor, &[1]).await.unwrap(), [UNLUCKY, 1]);
        assert_eq!(
            drain(&mut letters)
                .iter()
                .map(DeadLetter::in_doubt)
                .collect::<Vec<_>>(),
            [true]
        );
    }
}

#[tokio::test(start_paused = true)]
async fn shutdown_waits_for_a_commit_that_outlasts_its_actor() {
    let (disk, system) = Disk::start();
    disk.conditions.lock().commit_time = Duration::from_secs(28);
    let mut letters = system.event_stream().subscribe::<DeadLetter>();
    tell(&plain(&system, "a"), 1);
    system.terminate().await.unwrap();
    assert_eq!(disk.head("a").await, 1);
    assert!(drain(&mut letters)[0].in_doubt());
}

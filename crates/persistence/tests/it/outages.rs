use std::time::Duration;

use quillon_core::*;
use quillon_persistence::*;

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn an_outage_makes_letters_and_stops_no_actor() {
    let (disk, system) = Disk::start();
    let mut letters = system.event_stream().subscribe::<DeadLetter>();
    let before = notebook(&system, "a", Snapshots::default());
    note(&before, &[1]).await.unwrap();

    disk.conditions.lock().down = true;
    let during = system
        .spawn("b", || Persistent::new("b", Notebook::default()))
        .unwrap();
    for actor in [&before, &during] {
        for _ in 0..30 {
            assert!(
                note(actor, &[2])
                    .await
                    .unwrap_err()
                    .to_string()
                    .contains("the disk is away")
            );
        }
    }
    let letters = drain(&mut letters);
    assert_eq!(letters.len(), 60);
    assert!(
        letters
            .iter()
            .all(|letter| letter.with(|note: &Note| note.0 == [2]) == Some(true))
    );
    assert_eq!(note(&before, &[]).await.unwrap(), [1]);

    disk.conditions.lock().down = false;
    assert_eq!(note(&before, &[3]).await.unwrap(), [1, 3]);
    assert_eq!(note(&during, &[3]).await.unwrap(), [3]);
}

#[tokio::test(start_paused = true)]
async fn a_commit_whose_answer_is_lost_is_settled_by_asking_again() {
    let (disk, system) = Disk::start();
    disk.conditions.lock().lost_answers = 2;
    assert_eq!(
        note(&notebook(&system, "a", Snapshots::default()), &[1])
            .await
            .unwrap(),
        [1]
    );
    assert_eq!(disk.head("a").await, 1);
}

#[tokio::test(start_paused = true)]
async fn only_a_commit_that_stays_unanswered_is_in_doubt() {
    let (disk, system) = Disk::start();
    let mut letters = system.event_stream().subscribe::<DeadLetter>();
    let actor = notebook(&system, "a", Snapshots::default());
    note(&actor, &[]).await.unwrap();
    disk.conditions.lock().down = true;
    tell(&actor, 1);
    assert!(!letters.recv().await.unwrap().unwrap().in_doubt());

    *disk.conditions.lock() = Conditions {
        lost_answers: usize::MAX,
        ..Conditions::default()
    };
    tell(&actor, 2);
    assert!(letters.recv().await.unwrap().unwrap().in_doubt());
    disk.conditions.lock().lost_answers = 0;
    assert_eq!(note(&actor, &[3]).await.unwrap(), [2, 3]);
}

#[tokio::test(start_paused = true)]
async fn a_stop_during_a_snapshot_makes_no_letter_of_the_committed_command() {
    for by_shutdown in [false, true] {
        let (disk, system) = Disk::start();
        disk.conditions.lock().snapshot_time = Duration::from_secs(3_600);
        let actor = notebook(&system, "a", Snapshots::every(1));
        assert_eq!(note(&actor, &[1]).await.unwrap(), [1]);
        if by_shutdown {
            let _ = system.terminate().await;
        } else {
            actor.stop_within(Duration::from_millis(1)).await;
        }
        actor.terminated().await;
        assert_eq!(system.stats().dead_letters_total(), 0);
        assert_eq!(disk.head("a").await, 1);
    }
}

#[tokio::test(start_paused = true)]
async fn commits_side_by_side_keep_each_streams_order_and_end_before_shutdown() {
    let (disk, system) = Disk::start();
    let commit_time = std::time::Duration::from_millis(10);
    *disk.conditions.lock() = Conditions {
        lanes: 4,
        commit_time,
        ..Conditions::default()
    };
    let journal = system.journal();
    journal.open().await.unwrap();
    let append = |n: u64| {
        let event = store::NewEvent {
            payload: Encoded::json("Event", 1, "1"),
            tags: Vec::new(),
        };
        journal.append((n % 1_000).to_string(), n / 1_000, vec![event])
    };
    let began = tokio::time::Instant::now();
    let appends = async {
        let results = futures::future::join_all((0..3_000).map(append)).await;
        (results, began.elapsed())
    };
    let terminate = async {
        tokio::time::sleep(commit_time / 2).await;
        system.terminate().await
    };
    let ((results, took), report) = tokio::join!(appends, terminate);
    report.unwrap();
    assert!(
        results
            .into_iter()
            .map(Result::unwrap)
            .eq((0..3_000).map(|n| n / 1_000 + 1))
    );
    assert!(
        took < commit_time * disk.conditions.lock().commits as u32,
        "no commits overlapped"
    );
}

#[tokio::test(start_paused = true)]
async fn a_lost_answer_stays_in_doubt_if_its_events_are_deleted_before_the_next_try() {
    let (disk, system) = Disk::start();
    let journal = system.journal();
    disk.conditions.lock().lost_answers = 1;
    let event = store::NewEvent {
        payload: Encoded::json("Event", 1, "1"),
        tags: Vec::new(),
    };
    let successor = async {
        while disk.head("a").await == 0 {
            tokio::time::sleep(std::time::Duration::from_millis(1)).await;
        }
        journal.delete_to("a", 1).await.unwrap();
    };
    let (result, ()) = tokio::join!(journal.append("a", 0, vec![event]), successor);
    assert!(result.unwrap_err().in_doubt());
}

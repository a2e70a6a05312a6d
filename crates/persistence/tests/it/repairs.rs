//! Inspecting and repairing a stream.

use std::sync::Arc;

use futures::TryStreamExt;
use quillon_core::*;
use quillon_persistence::store::{JournalStore, Snapshot};
use quillon_persistence::*;

use crate::support::*;

async fn stream(events: &[&str]) -> (Arc<Disk>, ActorSystem) {
    let (disk, system) = Disk::start();
    for json in events {
        disk.plant("a", 2, json).await;
    }
    (disk, system)
}

fn notes(json: &str) -> Encoded {
    Encoded::json(Notes::NAME, 1, json)
}

async fn snapshot(disk: &Disk, sequence: u64, json: &str) {
    let snapshot = Snapshot {
        sequence,
        state: notes(json),
    };
    disk.save_snapshot("a", snapshot, None).await.unwrap();
}

/// Makes the repair, checks that it did what its preview showed and no harm, and gives the state.
async fn repair(system: &ActorSystem, repair: Repair) -> Vec<u64> {
    let journal = system.journal();
    let before = journal.stored_events("a", 0).await.unwrap();
    let plan = journal.plan_repair("a", repair).await.unwrap();
    let preview = plan.preview::<Notebook>().await.unwrap().0;
    assert_eq!(journal.stored_events("a", 0).await.unwrap(), before);
    plan.apply().await.unwrap();
    assert!(
        journal
            .stored_events("a", 0)
            .await
            .unwrap()
            .starts_with(&before)
    );
    let actor = notebook(system, "a", Snapshots::default());
    assert_eq!(note(&actor, &[]).await.unwrap(), preview);
    preview
}

#[tokio::test(start_paused = true)]
async fn a_bad_event_is_named_and_can_be_skipped_replaced_or_overruled() {
    for bad in ["not json", &POISON.to_string()] {
        let repairs = [
            (Repair::Skip(2..=2), vec![1, 3]),
            (
                Repair::Replace(2, Encoded::new(&Noted(7)).unwrap()),
                vec![1, 7, 3],
            ),
            (Repair::SetState(notes("[8]")), vec![8]),
        ];
        for (change, mut expected) in repairs {
            let (_, system) = stream(&["1", bad, "3"]).await;
            let error = failed_recovery(&system, "a").await.to_string();
            assert!(error.contains(r#"event 2 of "a""#), "{error}");
            assert_eq!(repair(&system, change).await, expected);

            // It lasts, through later events and a snapshot.
            for snapshots in [
                Snapshots::default(),
                Snapshots::every(1),
                Snapshots::default(),
            ] {
                expected.push(9);
                let actor = notebook(&system, "a", snapshots);
                assert_eq!(note(&actor, &[9]).await.unwrap(), expected);
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_later_repair_beats_an_earlier_one_and_a_snapshot() {
    let (disk, system) = stream(&["1", "2", "3"]).await;
    snapshot(&disk, 3, "[0]").await;
    assert_eq!(repair(&system, Repair::Skip(1..=2)).await, [3]);
    let original = Encoded::new(&Noted(2)).unwrap();
    assert_eq!(repair(&system, Repair::Replace(2, original)).await, [2, 3]);
    let report = system.journal().inspect("a").await.unwrap();
    assert_eq!(report.repairs()[0], (4, "leave out events 1 to 2".into()));
    assert_eq!((report.head, report.events), (5, 3));
}

#[tokio::test(start_paused = true)]
async fn missing_events_are_reported_and_can_be_given_up() {
    let (disk, system) = stream(&["1", "2", "3"]).await;
    disk.delete_to("a", 2, None).await.unwrap();
    let journal = system.journal();
    let report = journal.inspect("a").await.unwrap();
    assert_eq!(
        (report.first_lacking(), &report.missing[..]),
        (Some(1), &[1..=2][..])
    );
    let partial = journal.plan_repair("a", Repair::Skip(1..=1)).await.unwrap();
    assert!(partial.to_string().contains("Event 2 is missing"));
    assert!(partial.preview::<Notebook>().await.is_err());
    assert_eq!(repair(&system, Repair::Skip(1..=2)).await, [3]);
}

#[tokio::test(start_paused = true)]
async fn a_snapshot_beyond_the_last_event_can_be_kept_or_left_and_no_number_is_used_twice() {
    for (change, expected) in [
        (Repair::AcceptSnapshot(1), &[1, 2, 3, 4][..]),
        (Repair::IgnoreSnapshot, &[1, 2]),
    ] {
        let (disk, system) = stream(&["1", "2"]).await;
        snapshot(&disk, 4, "[1,2,3,4]").await;
        assert!(matches!(
            failed_recovery(&system, "a").await,
            JournalError::Gap { sequence: 3, .. }
        ));
        assert_eq!(repair(&system, change).await, expected);
        assert_eq!(disk.head("a").await, 5);
    }
}

#[tokio::test(start_paused = true)]
async fn a_repair_that_makes_no_sense_or_would_break_the_stream_is_refused() {
    let (disk, system) = stream(&["1", "2", "3"]).await;
    snapshot(&disk, 2, "[1,2]").await;
    disk.delete_to("a", 2, None).await.unwrap();
    let journal = system.journal();
    for (id, change, cause) in [
        ("b", Repair::Skip(1..=1), "no such stream"),
        ("a", Repair::Skip(0..=1), "it has events 1 to 3"),
        ("a", Repair::Skip(3..=4), "it has events 1 to 3"),
        ("a", Repair::Skip(2..=2), "event 1 is missing"),
        ("a", Repair::IgnoreSnapshot, "event 1 is missing"),
        ("a", Repair::SetState(notes("[")), "is not JSON"),
    ] {
        let refusal = journal
            .plan_repair(id, change)
            .await
            .unwrap_err()
            .to_string();
        assert!(refusal.contains(cause), "{refusal}");
    }
    let outdated = journal
        .plan_repair("a", Repair::SetState(notes("[]")))
        .await
        .unwrap();
    disk.plant("a", 2, "4").await;
    assert!(matches!(
        outdated.apply().await,
        Err(JournalError::Conflict { .. })
    ));
    assert_eq!(
        journal.state_of::<Notebook>("a").await.unwrap().0,
        [1, 2, 3, 4]
    );
}

#[tokio::test(start_paused = true)]
async fn readers_see_the_events_as_written_and_no_record_of_a_repair() {
    struct Reader;
    impl Projection for Reader {
        type Event = Noted;
        async fn handle(&mut self, _: Recorded<Noted>) -> ActorResult {
            Ok(())
        }
    }
    let (disk, system) = stream(&["1", "2"]).await;
    repair(&system, Repair::Skip(2..=2)).await;
    disk.plant("a", 2, "4").await;
    let events = system
        .journal()
        .events::<Noted>("a", 0)
        .map_ok(|it| it.sequence);
    assert_eq!(events.try_collect::<Vec<_>>().await.unwrap(), [1, 2, 4]);
    let projection = system.project("reader", EventSource::persistence_id("a"), Reader);
    projection.unwrap().caught_up().await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn recorded_repairs_stay_readable() {
    let (_, system) = stream(&["0", "0", "0"]).await;
    let body = |name, version, text| {
        format!(r#"{{"name":"{name}","version":{version},"codec":"json","bytes":"{text}"}}"#)
    };
    let records = [
        r#""rebuild""#.into(),
        format!(
            r#"{{"state":{{"sequence":1,"state":{}}}}}"#,
            body("test.Notes", 1, "[5]")
        ),
        format!(
            r#"{{"replace":{{"sequence":2,"event":{}}}}}"#,
            body("test.Noted", 2, "6")
        ),
        r#"{"skip":{"first":3,"last":3}}"#.into(),
    ];
    let record = |json: String| store::NewEvent {
        payload: Encoded::json("quillon.Repair", 1, json),
        tags: Vec::new(),
    };
    let journal = system.journal();
    journal
        .append("a", 3, records.map(record).into())
        .await
        .unwrap();
    assert_eq!(journal.state_of::<Notebook>("a").await.unwrap().0, [5, 6]);
}

//! A store that loses its latest commits, as in a failover, and says so.

use std::sync::Arc;
use std::time::Duration;

use quillon_persistence::store::JournalStore;
use quillon_persistence::*;
use tokio::time::sleep;

use crate::deletion::View;
use crate::support::*;

/// Puts a journal that has only these events in the place of the disk's.
async fn rewind(disk: &Disk, events: &[&str]) {
    *disk.journal.lock() = Arc::default();
    for json in events {
        disk.plant("a", 2, json).await;
    }
    disk.conditions.lock().rewinds += 1;
}

#[tokio::test(start_paused = true)]
async fn an_actor_does_not_answer_from_lost_events_and_a_projection_misses_no_new_one() {
    let ((disk, system), view) = (Disk::start(), View::default());
    let projection = system
        .project("view", EventSource::persistence_id("a"), view.clone())
        .unwrap();
    let actor = notebook(&system, "a", Snapshots::default());
    note(&actor, &[1, 2, 3]).await.unwrap();
    projection.caught_up().await.unwrap();

    rewind(&disk, &["1"]).await;
    assert_eq!(note(&actor, &[]).await.unwrap(), [1]);
    assert_eq!(note(&actor, &[4]).await.unwrap(), [1, 4]);
    projection.caught_up().await.unwrap();
    assert_eq!(*view.0.lock(), [1, 2, 3, 1, 2]);
}

#[tokio::test(start_paused = true)]
async fn a_deletion_that_waits_is_called_off_if_its_snapshot_is_lost() {
    let (disk, system) = Disk::start();
    disk.save_offset("/user/away", "tag:notes", 0)
        .await
        .unwrap();
    let actor = notebook(&system, "a", Snapshots::every(2).delete_events());
    note(&actor, &[1, 2]).await.unwrap();
    sleep(Duration::from_secs(5)).await;
    rewind(&disk, &["1", "2"]).await;
    sleep(Duration::from_secs(120)).await;
    assert_eq!(note(&actor, &[]).await.unwrap(), [1, 2]);
}

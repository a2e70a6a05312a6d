//! Appends that run side by side, and the hints by which they find a stream's head.

use std::sync::Arc;

use quillon_core::Encoded;
use quillon_persistence::store::{Append, Appended, JournalStore, NewEvent};
use quillon_postgres::Database;

use crate::{Site, site};

async fn journal(site: &Site) -> Arc<dyn JournalStore> {
    let database = Database::connect(&site.url, 4).await.unwrap();
    database.journal("journal").await.unwrap()
}

pub(crate) async fn write(journal: &dyn JournalStore, id: &str, expected: u64) -> Appended {
    let event = NewEvent {
        payload: Encoded::json("Event", 1, "1"),
        tags: vec!["tag".into()],
    };
    let append = Append::new(id, expected, vec![event]);
    journal.append(Arc::new(vec![append])).await.unwrap()[0]
}

#[tokio::test]
async fn a_head_that_was_moved_is_found_and_one_that_was_lost_leaves_no_gap() {
    let Some(site) = site().await else { return };
    let journal = &*journal(&site).await;
    write(journal, "a", 0).await;
    site.sql
        .batch_execute("UPDATE journal_events SET version = 2")
        .await
        .unwrap();
    assert_eq!(write(journal, "a", 1).await, Appended::Written);

    // As after a failover to a standby that lagged. Other streams' events take the same places.
    site.sql
        .batch_execute("TRUNCATE journal_events")
        .await
        .unwrap();
    for expected in 0..5 {
        write(journal, "b", expected).await;
    }
    assert_eq!(write(journal, "a", 2).await, Appended::Conflict { head: 0 });
}

#[tokio::test]
async fn an_append_that_waits_holds_up_no_other_and_sees_what_was_deleted_meanwhile() {
    let Some(site) = site().await else { return };
    let journal = &*journal(&site).await;
    write(journal, "a", 0).await;
    let rival = "BEGIN; INSERT INTO journal_events SELECT n, 0, now(), 1, 'a', 'Event', 'json', '' FROM generate_series(2, 3) n";
    site.sql.batch_execute(rival).await.unwrap();
    let meanwhile = async {
        let waiting =
            "SELECT FROM pg_locks WHERE NOT granted AND transactionid = pg_current_xact_id()::xid";
        while site.sql.query(waiting, &[]).await.unwrap().is_empty() {}
        assert_eq!(write(journal, "b", 0).await, Appended::Written);
        site.sql
            .batch_execute(
                "DELETE FROM journal_events WHERE persistence_id = 'a' AND sequence < 3; COMMIT",
            )
            .await
            .unwrap();
    };
    let (outcome, ()) = tokio::join!(write(journal, "a", 1), meanwhile);
    assert_eq!(outcome, Appended::Conflict { head: 3 });
}

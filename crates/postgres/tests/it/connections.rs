//! Hosts that do not answer, and statements that are given up on.

use std::net::TcpListener;
use std::time::Duration;

use quillon_postgres::Database;
use tokio::time::{sleep, timeout};

use crate::site;

/// Like a frozen server: the system takes connections for it, and it says nothing.
fn frozen() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    (listener, address)
}

#[tokio::test]
async fn a_frozen_host_is_passed_over_and_not_asked_again() {
    let Some(site) = site().await else { return };
    let (listener, address) = frozen();
    let url = site.url.replacen('@', &format!("@{address},"), 1);
    let url = format!("{url}&connect_timeout=2&target_session_attrs=read-write");
    let database = Database::connect(&url, 1).await.unwrap();

    // A statement that fails costs its connection, so the next one needs another.
    site.sql
        .batch_execute("CREATE TABLE theirs ()")
        .await
        .unwrap();
    assert!(database.dead_letters("theirs", "test").await.is_err());
    database.journal("journal").await.unwrap();
    listener.set_nonblocking(true).unwrap();
    assert_eq!(listener.incoming().map_while(Result::ok).count(), 1);
}

#[tokio::test]
async fn the_error_says_what_became_of_each_host() {
    let ((_one, first), (_other, second)) = (frozen(), frozen());
    let url = format!("postgres://me@{first},{second}/x?connect_timeout=1");
    let error = Database::connect(&url, 1).await.unwrap_err().to_string();
    for host in [first, second] {
        assert!(
            error.contains(&format!("{host}: it did not answer")),
            "{error}"
        );
    }
}

#[tokio::test]
async fn a_statement_that_is_given_up_on_stops_waiting_on_the_server() {
    let Some(site) = site().await else { return };
    let database = Database::connect(&site.url, 1).await.unwrap();
    let journal = database.journal("journal").await.unwrap();
    site.sql
        .batch_execute("BEGIN; LOCK journal_offsets")
        .await
        .unwrap();
    let until_waiting = async |count: i64| {
        let sql = "SELECT count(*) FROM pg_locks WHERE relation = 'journal_offsets'::regclass AND NOT granted";
        while site.sql.query_one(sql, &[]).await.unwrap().get::<_, i64>(0) != count {
            sleep(Duration::from_millis(20)).await;
        }
    };
    tokio::select! {
        result = journal.save_offset("view", "tag", 7) => panic!("it did not wait: {result:?}"),
        () = until_waiting(1) => {}
    }
    let ended = timeout(Duration::from_secs(60), until_waiting(0)).await;
    ended.expect("the server has ended the statement");
    site.sql.batch_execute("COMMIT").await.unwrap();
    assert_eq!(journal.offset("view", "tag").await.unwrap(), 0);
}

//! Three processes on real servers, through each kind of fault. Every test ends in an audit of the
//! journal and the dead letters.

mod drill;
mod ledger;

use std::time::{Duration, Instant};

use quillon::prelude::*;
use tokio::task::block_in_place;
use xtask::servers::{nats, postgres};

use crate::support::{server, until};
use drill::{Audit, Drill};

const ALL: [&str; 3] = ["a", "b", "c"];

fn servers() -> Option<(String, String)> {
    server("QUILLON_TEST_NATS_URL").zip(server("QUILLON_TEST_POSTGRES_URL"))
}

fn without(name: &str) -> Vec<&'static str> {
    ALL.into_iter().filter(|it| *it != name).collect()
}

/// The last worker's own posts have nowhere to go, and a slow machine can overrun a hand-over.
fn assert_orderly(audit: &Audit) {
    assert!(audit.missing == 0 && !audit.overlapped, "{audit:?}");
    let is_orderly = |(reason, _): &(Reason, bool)| {
        matches!(reason, Reason::NoHost | Reason::Stopped | Reason::Cancelled)
    };
    assert!(audit.letters.keys().all(is_orderly), "{audit:?}");
}

#[tokio::test(flavor = "multi_thread")]
async fn instances_that_stop_slowly_never_overlap_as_they_move() {
    let Some((nats, postgres)) = servers() else {
        return;
    };
    let mut drill = Drill::start(&nats, &postgres, "lease = 30s", &["a"]).await;
    drill.launch("b");
    drill.launch("c");
    drill.works_on(&ALL).await;
    drill.terminate("a").await;
    drill.works_on(&["b", "c"]).await;

    let audit = drill.audit().await;
    assert_orderly(&audit);
    assert_eq!(audit.moved as u64, ledger::LEDGERS);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_rolling_restart_under_load_accounts_for_every_number() {
    let Some((nats, postgres)) = servers() else {
        return;
    };
    let mut drill = Drill::start(&nats, &postgres, "lease = 30s", &ALL).await;
    for name in ALL {
        drill.terminate(name).await;
        drill.launch(name);
        drill.works_on(&ALL).await;
    }
    assert_orderly(&drill.audit().await);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_others_take_over_from_a_killed_node() {
    let Some((nats, postgres)) = servers() else {
        return;
    };
    let mut drill = Drill::start(&nats, &postgres, "lease = 5s", &ALL).await;
    let victim = drill.chief();
    drill.kill(victim);
    drill.works_on(&without(victim)).await;
    drill.launch(victim);
    drill.works_on(&ALL).await;

    // What its mailboxes held is missing.
    let audit = drill.audit().await;
    assert!(
        audit.letters.contains_key(&(Reason::Unreachable, true)),
        "{audit:?}"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_node_that_was_frozen_for_thirty_seconds_writes_nothing_stale_and_returns() {
    let Some((nats, postgres)) = servers() else {
        return;
    };
    let drill = Drill::start(&nats, &postgres, "", &ALL).await;
    let (victim, began) = (drill.chief(), Instant::now());
    drill.signal(victim, "STOP");
    drill.works_on(&without(victim)).await;
    tokio::time::sleep(Duration::from_secs(30).saturating_sub(began.elapsed())).await;
    drill.signal(victim, "CONT");
    drill.works_on(&ALL).await;

    let audit = drill.audit().await;
    assert!(audit.missing == 0 && audit.moved > 0, "{audit:?}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_restart_of_nats_loses_and_repeats_nothing() {
    let Some((_, postgres)) = servers() else {
        return;
    };
    let program = nats::find().expect("this test restarts a nats-server of its own");
    let (mut server, nats) = block_in_place(|| nats::start(&program)).unwrap();
    let drill = Drill::start(&nats, &postgres, "lease = 30s, ack-timeout = 2m", &ALL).await;
    block_in_place(|| server.stop());
    until(async || {
        let cluster = drill.app.system.cluster().unwrap();
        !cluster.connected && cluster.unacknowledged > 200
    })
    .await;
    block_in_place(|| server.restart()).unwrap();
    drill.works_on(&ALL).await;
    assert_orderly(&drill.audit().await);
}

#[tokio::test(flavor = "multi_thread")]
async fn nodes_stop_their_actors_while_postgresql_is_away_and_resume_after() {
    let Some((nats, _)) = servers() else { return };
    let programs = postgres::find().expect("this test restarts a PostgreSQL of its own");
    let (mut server, postgres) = block_in_place(|| postgres::start(&programs)).unwrap();
    let drill = Drill::start(&nats, &postgres, "lease = 5s", &ALL).await;
    block_in_place(|| server.restart()).unwrap();
    drill.works_on(&ALL).await;

    block_in_place(|| server.stop());
    until(async || {
        drill.no_ledger_is_running() && !drill.app.system.cluster().unwrap().lease_valid
    })
    .await;
    block_in_place(|| server.restart()).unwrap();
    drill.works_on(&ALL).await;

    let audit = drill.audit().await;
    assert!(audit.missing == 0 && !audit.overlapped, "{audit:?}");
}

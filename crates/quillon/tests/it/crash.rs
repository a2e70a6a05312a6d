//! Each test runs itself again as a child process, to kill it or to read its log.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use quillon::prelude::*;

use crate::common::*;

const DATABASE: &str = "QUILLON_TEST_CHILD_DATABASE";

/// In the child, a system on its parent's database.
async fn child_system() -> Option<ActorSystem> {
    let database = std::env::var_os(DATABASE)?;
    // The child ends with its parent, even if the parent fails first.
    std::thread::spawn(|| std::process::exit(std::io::stdin().lines().count() as i32));
    let options = DeadLetterOptions::new()
        .store(Store::Persistent)
        .max_entries(10_000_000);
    let builder = ActorSystem::builder("test")
        .dead_letters(options.claim_timeout(Duration::from_millis(200)));
    Some(
        builder
            .journal(JournalOptions::new().sqlite(database))
            .register::<Order>()
            .start()
            .await
            .unwrap(),
    )
}

fn child(test: &str, database: &Path) -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command
        .args(["--exact", test, "--nocapture"])
        .env(DATABASE, database);
    command
}

/// Kills the child when it has reported `wanted` numbers, and returns all that it reported.
fn run_and_kill(test: &str, database: &Path, wanted: usize) -> Vec<u64> {
    let mut child = child(test, database)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let lines = BufReader::new(child.stdout.take().unwrap()).lines();
    let mut reports = lines.filter_map(|line| line.unwrap().split_once("report ")?.1.parse().ok());
    let mut numbers: Vec<u64> = reports.by_ref().take(wanted).collect();
    child.kill().unwrap();
    child.wait().unwrap();
    numbers.extend(reports);
    assert!(numbers.len() >= wanted, "the child ended early");
    numbers
}

#[tokio::test(flavor = "multi_thread")]
async fn a_killed_process_leaves_all_that_it_flushed() {
    if let Some(system) = child_system().await {
        for start in (0..).step_by(500) {
            lose(&system, "/user/a", start..start + 500);
            system.dead_letters().flush().await.unwrap();
            println!("report {}", start + 500);
        }
    }
    let site = Site::new(Store::Persistent);
    let flushed = run_and_kill(
        "crash::a_killed_process_leaves_all_that_it_flushed",
        &site.database(),
        5,
    );
    let (_system, queue) = site.start().await;
    let stored = ids(&queue, Filter::new().oldest_first()).await;
    assert!(stored.len() as u64 >= *flushed.last().unwrap());
    assert_eq!(
        stored,
        Vec::from_iter(0..queue.count(Filter::new()).await.unwrap())
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_kill_during_a_replay_leaves_each_letter_handled_or_stored() {
    struct Stalls;
    impl Actor for Stalls {
        type Message = Order;
        async fn handle(&mut self, order: Order, _: &mut Context<Self>) -> ActorResult {
            if order.id == 300 {
                std::future::pending::<()>().await;
            }
            println!("report {}", order.id);
            Ok(())
        }
    }
    if let Some(system) = child_system().await {
        system
            .spawn_with(
                "a",
                SpawnOptions::new().mailbox(Mailbox::bounded(64)),
                || Stalls,
            )
            .unwrap();
        let queue = system.dead_letters();
        let selection = queue.select(Filter::new()).await.unwrap();
        queue
            .replay_all(&selection, ReplayOptions::new())
            .unwrap()
            .finish()
            .await
            .unwrap();
        unreachable!("the actor stalls");
    }
    let site = Site::new(Store::Persistent);
    let (system, queue) = site.start().await;
    lose(&system, "/user/a", 0..1_000);
    let before = oldest_first(&queue).await;
    system.terminate().await.unwrap();

    let test = "crash::a_kill_during_a_replay_leaves_each_letter_handled_or_stored";
    let handled = run_and_kill(test, &site.database(), 300);
    let (_system, queue) = site.start().await;
    settled(&queue).await;
    let after = queue
        .list(Filter::new().any_status().oldest_first())
        .await
        .unwrap();
    assert!(
        after
            .iter()
            .map(|entry| entry.id)
            .eq(before.iter().map(|entry| entry.id))
    );
    for (id, entry) in (0..).zip(&after) {
        match entry.status {
            Status::Replayed => assert!(handled.contains(&id)),
            _ => assert!(
                entry.in_doubt || !handled.contains(&id),
                "{id} could be handled twice unawares"
            ),
        }
    }
    assert!(!after[999].in_doubt);
}

#[tokio::test]
async fn unregistered_types_and_evictions_warn_once() {
    if let Some(database) = std::env::var_os(DATABASE) {
        tracing_subscriber::fmt().init();
        let options = DeadLetterOptions::new()
            .store(Store::Persistent)
            .max_entries(1);
        let builder = ActorSystem::builder("test")
            .dead_letters(options)
            .journal(JournalOptions::new().sqlite(database));
        let system = builder.register::<Order>().start().await.unwrap();
        Recorder::spawn(&system, "registered");
        for name in ["a", "b", "c"] {
            spawn(&system, name, |_: u8, _| Ok(()));
            lose(&system, "/user/nobody", 0..5);
            system.dead_letters().flush().await.unwrap();
        }
        return;
    }
    let site = Site::new(Store::Persistent);
    let output = child(
        "crash::unregistered_types_and_evictions_warn_once",
        &site.database(),
    )
    .output()
    .unwrap();
    let log = String::from_utf8(output.stdout).unwrap();
    assert_eq!(
        log.matches("stored without their payload").count(),
        1,
        "{log}"
    );
    assert_eq!(log.matches("were evicted").count(), 1, "{log}");
}

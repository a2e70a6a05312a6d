//! The dead-letter queue, with orders of about 150 bytes told to a stopped actor.

use std::{
    borrow::Cow,
    ops::Range,
    path::Path,
    time::{Duration, Instant},
};

use futures::StreamExt;
use quillon::{Uuid, prelude::*, sqlite::Database};
use serde::{Deserialize, Serialize};
use tempfile::tempdir;

use super::nanos_each;

/// Single operations are timed this often, and the median counts.
const REPEATS: usize = 51;
const PAGE: usize = 20;

/// Its text is borrowed, so that making one is not part of the figure.
#[derive(Serialize, Deserialize)]
pub(super) struct Order {
    id: u64,
    cents: u64,
    customer: Cow<'static, str>,
    address: Cow<'static, str>,
}

impl Durable for Order {
    const NAME: &'static str = "bench.Order";
}

pub(super) fn order(id: u64) -> Order {
    Order {
        id,
        cents: 1_000 + id % 9_000,
        customer: "customer-20481@shop.example".into(),
        address: "Flat 12, 140 Harbour Street, North Quay, Port Example, PE1 2AB".into(),
    }
}

struct Checkout;

impl Actor for Checkout {
    type Message = Order;

    async fn handle(&mut self, _: Order, _: &mut Context<Self>) -> ActorResult {
        Ok(())
    }
}

/// A system, and a stopped actor in it.
async fn start(options: DeadLetterOptions, database: &Path) -> (ActorSystem, ActorRef<Order>) {
    let builder = ActorSystem::builder("bench")
        .config_str("")
        .dead_letters(options);
    let builder = builder
        .journal(JournalOptions::new().sqlite(database))
        .register::<Order>();
    let system = builder.start().await.expect("the system starts");
    let stopped = system
        .spawn("checkout", || Checkout)
        .expect("the actor starts");
    stopped.stop();
    stopped.terminated().await;
    (system, stopped)
}

pub(super) fn keep_all() -> DeadLetterOptions {
    DeadLetterOptions::new()
        .store(Store::Persistent)
        .max_entries(usize::MAX)
}

async fn lose(system: &ActorSystem, stopped: &ActorRef<Order>, ids: Range<u64>) {
    ids.for_each(|id| stopped.tell(order(id)));
    system
        .dead_letters()
        .flush()
        .await
        .expect("the letters are written");
}

/// Nanoseconds for each letter, from the first `tell` until the last is committed.
async fn capture(options: DeadLetterOptions, size: u64) -> f64 {
    let folder = tempdir().expect("a temporary folder");
    let (system, stopped) = start(options, &folder.path().join("bench.db")).await;
    let start = Instant::now();
    lose(&system, &stopped, 0..size).await;
    let nanos = nanos_each(start, size);
    let queue = system.dead_letters();
    assert_eq!(system.stats().dead_letters_total(), size);
    assert_eq!(
        queue.count(Filter::new()).await.unwrap(),
        size.min(queue.capacity() as u64)
    );
    nanos
}

pub(crate) async fn off(size: u64) -> f64 {
    capture(DeadLetterOptions::new(), size).await
}

/// With the default limit, so all but the newest thousand are evicted.
pub(crate) async fn memory(size: u64) -> f64 {
    capture(DeadLetterOptions::new().store(Store::Memory), size).await
}

pub(crate) async fn persistent(size: u64) -> f64 {
    capture(keep_all(), size).await
}

/// The same rows, already encoded, put straight into the same table with the writer's settings and
/// batch size.
pub(crate) async fn bare_insert(size: u64) -> f64 {
    let folder = tempdir().expect("a temporary folder");
    let path = folder.path().join("bench.db");
    Database::open(&path)
        .await
        .unwrap()
        .dead_letters("letters", "bench")
        .await
        .unwrap();
    let rows: Vec<_> = (0..size)
        .map(|id| (Uuid::now_v7(), serde_json::to_vec(&order(id)).unwrap()))
        .collect();
    let mut connection = rusqlite::Connection::open(&path).unwrap();
    let settings =
        "PRAGMA synchronous = FULL; PRAGMA secure_delete = ON; PRAGMA cache_size = -16384";
    connection.execute_batch(settings).unwrap();
    let sql = "INSERT INTO letters (queue, id, status, parked, revision, failed_at, recipient, message_type,
                   reason, replay_count, in_doubt, redacted, payload_codec, payload_version, payload)
               VALUES (1, ?, 'failed', 0, 1, ?, '/user/checkout', 'bench.Order', 'stopped', 0, 0, 0, 'json', 1, ?)";

    let (start, mut inserted) = (Instant::now(), 0);
    for batch in rows.chunks(8_192) {
        let transaction = connection.transaction().unwrap();
        let mut insert = transaction.prepare_cached(sql).unwrap();
        for (id, payload) in batch {
            inserted += insert
                .execute((id.as_bytes(), (id.as_u128() >> 80) as i64, payload))
                .unwrap();
        }
        drop(insert);
        transaction.commit().unwrap();
    }
    assert_eq!(inserted as u64, size);
    nanos_each(start, size)
}

/// A database of `size` letters, closed.
struct Filled(tempfile::TempDir);

impl Filled {
    async fn with(size: u64) -> Self {
        let filled = Self(tempdir().expect("a temporary folder"));
        let (system, stopped) = filled.start().await;
        lose(&system, &stopped, 0..size).await;
        system.terminate().await.expect("the system stops");
        filled
    }

    async fn start(&self) -> (ActorSystem, ActorRef<Order>) {
        start(keep_all(), &self.0.path().join("bench.db")).await
    }

    /// A system whose checkout works, and ids from all over its queue.
    async fn serve(&self, size: u64) -> (ActorSystem, Vec<Uuid>) {
        let (system, _) = self.start().await;
        system
            .spawn("checkout", || Checkout)
            .expect("the actor starts");
        let all = system.dead_letters().export(Filter::new()).await.unwrap();
        let ids = all.map(|entry| entry.unwrap().id).collect::<Vec<_>>().await;
        assert_eq!(ids.len() as u64, size);
        let step = (ids.len() / (REPEATS + 1)).max(1);
        (
            system,
            ids.into_iter().step_by(step).take(REPEATS).collect(),
        )
    }
}

fn median(mut times: Vec<Duration>) -> f64 {
    times.sort();
    times[times.len() / 2].as_secs_f64() * 1e6
}

/// Microseconds for `operation`, given one of `size` stored letters.
async fn time_each<F: Future<Output = bool>>(
    size: u64,
    operation: impl Fn(ActorSystem, Uuid) -> F,
) -> f64 {
    let filled = Filled::with(size).await;
    let (system, ids) = filled.serve(size).await;
    let mut times = Vec::new();
    for id in ids {
        let start = Instant::now();
        assert!(operation(system.clone(), id).await);
        times.push(start.elapsed());
        system.dead_letters().flush().await.unwrap();
    }
    median(times)
}

pub(crate) async fn list(size: u64) -> f64 {
    time_each(size, |system, cursor| async move {
        let page = system
            .dead_letters()
            .list(Filter::new().after(cursor).limit(PAGE))
            .await;
        !page.unwrap().is_empty()
    })
    .await
}

pub(crate) async fn get(size: u64) -> f64 {
    time_each(size, |system, id| async move {
        system.dead_letters().get(id).await.unwrap().is_some()
    })
    .await
}

pub(crate) async fn replay(size: u64) -> f64 {
    time_each(size, |system, id| async move {
        system
            .dead_letters()
            .replay(id)
            .await
            .unwrap()
            .is_replayed()
    })
    .await
}

/// Microseconds from the builder until the queue has answered.
pub(crate) async fn start_up(size: u64) -> f64 {
    let filled = Filled::with(size).await;
    let mut times = Vec::new();
    for _ in 0..REPEATS {
        let start = Instant::now();
        let (system, _) = filled.start().await;
        assert_eq!(
            system.dead_letters().count(Filter::new()).await.unwrap(),
            size
        );
        times.push(start.elapsed());
        system.terminate().await.expect("the system stops");
    }
    median(times)
}

/// Nanoseconds for each letter, from selecting them until all are stored as replayed.
pub(crate) async fn bulk_replay(size: u64) -> f64 {
    let filled = Filled::with(size).await;
    let (system, _) = filled.serve(size).await;
    let queue = system.dead_letters();
    let start = Instant::now();
    let selection = queue.select(Filter::new()).await.unwrap();
    queue
        .replay_all(&selection, ReplayOptions::new())
        .unwrap()
        .finish()
        .await
        .unwrap();
    system.terminate().await.expect("the system stops");
    let nanos = nanos_each(start, size);
    assert_eq!(
        queue
            .count(Filter::new().status(Status::Replayed))
            .await
            .unwrap(),
        size
    );
    nanos
}

/// `tell` of a registered type with a persistent store, so that each message is kept while it is
/// handled. The last one fails, to show that it was.
pub(crate) async fn kept_tell(size: u64) -> f64 {
    #[derive(Serialize, Deserialize)]
    enum Command {
        Place(Order),
        Count(Reply<u64>),
    }

    impl Durable for Command {
        const NAME: &'static str = "bench.Command";
    }

    struct Till(u64);

    impl Actor for Till {
        type Message = Command;

        async fn handle(&mut self, command: Command, _: &mut Context<Self>) -> ActorResult {
            match command {
                Command::Place(order) if order.id == u64::MAX => return Err("declined".into()),
                Command::Place(_) => self.0 += 1,
                Command::Count(reply) => reply.send(self.0),
            }
            Ok(())
        }
    }

    let folder = tempdir().expect("a temporary folder");
    let journal = JournalOptions::new().sqlite(folder.path().join("bench.db"));
    let builder =
        ActorSystem::builder("bench").config_str("quillon.dead-letters.store = persistent");
    let system = builder.journal(journal).register::<Command>().start();
    let system = system.await.expect("the system starts");
    let till = system.spawn("till", || Till(0)).expect("the actor starts");
    let (start, mut sent) = (Instant::now(), 0);
    while sent < size {
        let end = size.min(sent + 10_000);
        (sent..end).for_each(|id| till.tell(Command::Place(order(id))));
        sent = end;
        assert_eq!(till.ask(Command::Count).await.unwrap(), sent);
    }
    let nanos = nanos_each(start, size);

    till.tell(Command::Place(order(u64::MAX)));
    till.ask(Command::Count).await.unwrap();
    let letters = system.dead_letters().list(Filter::new()).await.unwrap();
    assert!(letters[0].payload.bytes().len() >= 150);
    nanos
}

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use parking_lot::Mutex;
use quillon::SystemBuilder;
use quillon::dead_letters::{DeadLetters, Entry};
use quillon::prelude::*;
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Order {
    pub(crate) id: u64,
    pub(crate) note: String,
}

impl Durable for Order {
    const NAME: &'static str = "test.Order";
}

pub(crate) fn order(id: u64) -> Order {
    Order {
        id,
        note: String::new(),
    }
}

/// An actor made of a closure.
pub(crate) struct With<M: Send + 'static>(Arc<Handler<M>>);
type Handler<M> = dyn Fn(M, &mut Context<With<M>>) -> ActorResult + Send + Sync;

impl<M: Send + 'static> Actor for With<M> {
    type Message = M;

    async fn handle(&mut self, message: M, ctx: &mut Context<Self>) -> ActorResult {
        self.0(message, ctx)
    }
}

pub(crate) fn spawn_with<M: Send + 'static>(
    system: &ActorSystem,
    name: &str,
    options: SpawnOptions<M>,
    handle: impl Fn(M, &mut Context<With<M>>) -> ActorResult + Send + Sync + 'static,
) -> ActorRef<M> {
    let handle: Arc<Handler<M>> = Arc::new(handle);
    system
        .spawn_with(name, options, move || With(handle.clone()))
        .unwrap()
}

pub(crate) fn spawn<M: Send + 'static>(
    system: &ActorSystem,
    name: &str,
    handle: impl Fn(M, &mut Context<With<M>>) -> ActorResult + Send + Sync + 'static,
) -> ActorRef<M> {
    spawn_with(system, name, SpawnOptions::new(), handle)
}

/// Records the orders that it gets, and takes none while it is paused.
#[derive(Clone, Default)]
pub(crate) struct Recorder {
    orders: Arc<Mutex<Vec<Order>>>,
    paused: Arc<AtomicBool>,
}

impl Actor for Recorder {
    type Message = Order;

    async fn handle(&mut self, order: Order, _: &mut Context<Self>) -> ActorResult {
        while self.paused.load(SeqCst) {
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
        self.orders.lock().push(order);
        Ok(())
    }
}

impl Recorder {
    pub(crate) fn spawn(system: &ActorSystem, name: &str) -> Self {
        Self::spawn_with(system, name, SpawnOptions::new())
    }

    pub(crate) fn spawn_with(
        system: &ActorSystem,
        name: &str,
        options: SpawnOptions<Order>,
    ) -> Self {
        let recorder = Self::default();
        let shared = recorder.clone();
        system
            .spawn_with(name, options, move || shared.clone())
            .unwrap();
        recorder
    }

    pub(crate) fn pause(&self, paused: bool) {
        self.paused.store(paused, SeqCst);
    }

    pub(crate) fn ids(&self) -> Vec<u64> {
        self.orders.lock().iter().map(|order| order.id).collect()
    }

    pub(crate) async fn received(&self, count: usize) -> Vec<Order> {
        until(async || self.orders.lock().len() >= count).await;
        self.orders.lock().clone()
    }
}

/// A store, with a folder for its database that outlives the systems started on it.
pub(crate) struct Site {
    pub(crate) folder: TempDir,
    store: Store,
}

impl Site {
    pub(crate) fn new(store: Store) -> Self {
        Self {
            folder: tempfile::tempdir().unwrap(),
            store,
        }
    }

    pub(crate) fn both() -> [Self; 2] {
        [Store::Memory, Store::Persistent].map(Self::new)
    }

    pub(crate) fn database(&self) -> std::path::PathBuf {
        self.folder.path().join("test.db")
    }

    pub(crate) fn builder(&self, options: DeadLetterOptions) -> SystemBuilder {
        let defaults = DeadLetterOptions::new()
            .store(self.store)
            .max_entries(100_000);
        ActorSystem::builder("test")
            .dead_letters(defaults)
            .dead_letters(options)
            .journal(JournalOptions::new().sqlite(self.database()))
            .register::<Order>()
    }

    pub(crate) async fn start_with(
        &self,
        options: DeadLetterOptions,
    ) -> (ActorSystem, DeadLetters) {
        let system = self.builder(options).start().await.unwrap();
        (system.clone(), system.dead_letters())
    }

    pub(crate) async fn start(&self) -> (ActorSystem, DeadLetters) {
        self.start_with(DeadLetterOptions::new()).await
    }
}

/// Makes a letter of each order, for a path at which no actor lives yet.
pub(crate) fn lose(system: &ActorSystem, path: &str, ids: impl IntoIterator<Item = u64>) {
    ids.into_iter()
        .for_each(|id| system.select(path).tell(order(id)));
}

pub(crate) async fn oldest_first(queue: &DeadLetters) -> Vec<Entry> {
    queue.list(Filter::new().oldest_first()).await.unwrap()
}

pub(crate) async fn ids(queue: &DeadLetters, filter: Filter) -> Vec<u64> {
    let entries = queue.list(filter).await.unwrap();
    entries
        .iter()
        .map(|entry| entry.payload.cloned::<Order>().unwrap().id)
        .collect()
}

/// Waits until every replay has ended and been written down.
pub(crate) async fn settled(queue: &DeadLetters) {
    until(async || {
        queue
            .count(Filter::new().status(Status::Replaying))
            .await
            .unwrap()
            == 0
    })
    .await;
}

pub(crate) fn degraded(entry: &Entry) -> &str {
    match &entry.payload {
        EntryPayload::Degraded { reason, .. } => reason,
        EntryPayload::Captured(_) => panic!("the payload was kept"),
    }
}

pub(crate) async fn until(condition: impl AsyncFn() -> bool) {
    let deadline = std::time::Instant::now() + Duration::from_secs(120);
    while !condition().await {
        assert!(
            std::time::Instant::now() < deadline,
            "the condition never held"
        );
        tokio::time::sleep(Duration::from_millis(2)).await;
    }
}

//! A process of its own, because ids rise throughout a process and this moves them ahead.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use jiff::Timestamp;
use quillon_config::Config;
use quillon_config::spi::Options;
use quillon_core::{ActorSystem, Reason, Registry, SystemOptions};
use quillon_deadletters::spi::Wiring;
use quillon_deadletters::store::{LetterStore, MemoryStore};
use quillon_deadletters::{DeadLetterOptions, DeadLettersExt, Entry, EntryPayload, Filter, Store};
use uuid::Uuid;

/// Fills the queue as a process would whose clock is this far ahead.
async fn fill(store: &MemoryStore, ahead: Duration) {
    let millisecond = (Timestamp::now() + ahead).as_millisecond() as u64;
    let entry = |n| {
        let id = uuid::Builder::from_unix_timestamp_millis(millisecond, &[n; 10]).into_uuid();
        stored(id)
    };
    store
        .insert(Arc::new([1, 2, 255].map(entry).into()))
        .await
        .unwrap();
}

fn stored(id: Uuid) -> Entry {
    let payload = EntryPayload::degraded("old", "not kept");
    Entry::new(
        id,
        "/user/old".into(),
        "old".into(),
        Reason::Stopped,
        payload,
    )
}

#[tokio::test(start_paused = true)]
async fn new_letters_follow_the_stored_ones_when_the_clock_is_behind() {
    let store = Arc::new(MemoryStore::default());
    fill(&store, Duration::from_secs(60)).await;
    let options = DeadLetterOptions::new()
        .store(Store::Persistent)
        .max_entries(3);
    let settings = options.resolve(&Config::default()).unwrap();
    let wiring = Wiring::open(settings, Registry::new(), Some(store.clone()))
        .await
        .unwrap();
    let system = ActorSystem::start("test", SystemOptions::new(), wiring.sink()).unwrap();
    wiring.attach(&system).unwrap();
    let lose_two = async || {
        system.select("/user/a").tell(());
        system.select("/user/b").tell(());
        let queue = system.dead_letters();
        let entries = queue
            .export(Filter::new().oldest_first())
            .await
            .unwrap()
            .take(10);
        entries
            .map(|entry| entry.unwrap().recipient)
            .collect::<Vec<_>>()
            .await
    };
    assert_eq!(lose_two().await, ["/user/old", "/user/a", "/user/b"]);

    // Another process shares the queue.
    fill(&store, Duration::from_secs(120)).await;
    tokio::time::sleep(Duration::from_secs(2)).await;
    assert_eq!(lose_two().await, ["/user/old", "/user/a", "/user/b"]);

    // A damaged id, which no other could follow, is passed over.
    store
        .insert(Arc::new(vec![stored(Uuid::max())]))
        .await
        .unwrap();
    tokio::time::sleep(Duration::from_secs(2)).await;
    assert_eq!(lose_two().await, ["/user/a", "/user/b", "/user/old"]);
}

//! What recoveries, deletions and health checks ask of a store.

use std::sync::Arc;

use quillon_core::Encoded;

use super::{run, stream, tagged, write};
use crate::store::{
    Append, JournalStore, LOAD_BYTES, Loaded, NewEvent, PAGE_BYTES, PAGE_EVENTS, Snapshot,
};

pub(super) async fn check(store: &dyn JournalStore) {
    a_load_agrees_with_snapshot_and_read(store).await;
    a_load_is_bounded_in_bytes(store).await;
    the_first_tagged_event_after_an_offset_is_found(store).await;
    checking_writes_leaves_no_trace(store).await;
}

/// Loads all of `ids`, in as many calls as the store needs, each of a bounded size.
async fn load_all(store: &dyn JournalStore, ids: &[Arc<str>]) -> Vec<Loaded> {
    let mut all = Vec::new();
    while all.len() < ids.len() {
        let rest = &ids[all.len()..];
        let asked = &rest[..rest.len().min(store.load_limits().streams)];
        let loaded = store.load(asked).await.unwrap();
        assert!((1..=asked.len()).contains(&loaded.len()));
        let before_last = loaded.iter().rev().skip(1);
        assert!(before_last.map(Loaded::bytes).sum::<usize>() < 2 * LOAD_BYTES);
        all.extend(loaded);
    }
    all
}

async fn save(store: &dyn JournalStore, id: &str, sequence: u64, bytes: usize) {
    let state = Encoded::raw("state\0", vec![sequence as u8; bytes]);
    let snapshot = Snapshot { sequence, state };
    store.save_snapshot(id, snapshot, None).await.unwrap();
}

async fn a_load_agrees_with_snapshot_and_read(store: &dyn JournalStore) {
    // The events, the snapshot's number, and how many are deleted.
    let cases = [
        (0, None, 0),
        (3, None, 0),
        (3_000, None, 0),
        (5, Some(3), 0),
        (5, Some(5), 0),
        (5, Some(3), 3),
        (5, Some(5), 5),
        (5, None, 2),
        (5, None, 5),
        (2, Some(7), 0),
        (0, Some(7), 0),
    ];
    let mut ids = Vec::<Arc<str>>::new();
    for (events, snapshot, deleted) in cases {
        let id = format!("load\0'{}", cases.len() - ids.len());
        if events > 0 {
            write(store, run(&id, 0, events, &[])).await;
        }
        if let Some(sequence) = snapshot {
            save(store, &id, sequence, 4).await;
        }
        store.delete_to(&id, deleted, None).await.unwrap();
        ids.push(id.into());
    }
    // Two actors may ask for one stream.
    ids.push(ids[1].clone());
    for (id, Loaded { snapshot, page }) in ids.iter().zip(load_all(store, &ids).await) {
        assert_eq!(snapshot, store.snapshot(id).await.unwrap(), "{id:?}");
        let after = snapshot.map_or(0, |snapshot| snapshot.sequence);
        assert_eq!(page.head, store.read(id, 0).await.unwrap().head, "{id:?}");
        assert!(page.events.len() <= PAGE_EVENTS);
        assert!(
            stream(store, id, after).await.starts_with(&page.events),
            "{id:?}"
        );
    }
}

async fn a_load_is_bounded_in_bytes(store: &dyn JournalStore) {
    let ids = Vec::from_iter((0..12).map(|number| Arc::from(format!("heavy-{number}"))));
    for id in &ids {
        let event = NewEvent {
            payload: Encoded::raw("big", vec![7; PAGE_BYTES]),
            tags: Vec::new(),
        };
        write(store, Append::new(Arc::clone(id), 0, vec![event; 2])).await;
        save(store, id, 1, 2 * PAGE_BYTES).await;
    }
    let loaded = load_all(store, &ids).await;
    assert!(
        loaded
            .iter()
            .all(|it| it.snapshot.is_some() && it.page.head == 2)
    );
}

async fn the_first_tagged_event_after_an_offset_is_found(store: &dyn JournalStore) {
    let (id, tag) = ("first\0", "wanted\0");
    write(store, run(id, 0, 2, &[tag])).await;
    write(store, run("first-other", 0, 1, &[tag])).await;
    write(store, run(id, 2, 2_000, &["unwanted"])).await;
    write(store, run(id, 2_002, 1, &[tag])).await;
    let offsets = tagged(store, tag, 0).await.into_iter().map(|it| it.offset);
    let firsts = [Some(1), Some(2), Some(2_003), Some(2_003), None];
    for (after, first) in [0].into_iter().chain(offsets).zip(firsts) {
        assert_eq!(store.first_tagged(id, tag, after).await.unwrap(), first);
    }
    store.delete_to(id, 1, None).await.unwrap();
    assert_eq!(store.first_tagged(id, tag, 0).await.unwrap(), Some(2));
    assert_eq!(store.first_tagged("nobody", tag, 0).await.unwrap(), None);
}

async fn checking_writes_leaves_no_trace(store: &dyn JournalStore) {
    for _ in 0..2 {
        store.check_writes().await.unwrap();
    }
    let id = crate::store::PROBE_ID;
    assert_eq!(store.read(id, 0).await.unwrap().head, 0);
    assert_eq!(store.snapshot(id).await.unwrap(), None);
}

/// Apart from the rest, since the default methods cannot meet it.
pub async fn check_offsets(store: &dyn JournalStore) {
    let listed = async || {
        let offsets = store.offsets().await.unwrap().into_iter();
        let ours = offsets.filter(|it| it.projection == "listed\0");
        let mut ours = Vec::from_iter(ours.map(|it| (it.source, it.offset)));
        ours.sort();
        ours
    };
    for (source, offset) in [("a\0", 0), ("b", 5)] {
        store.save_offset("listed\0", source, offset).await.unwrap();
    }
    assert_eq!(listed().await, [("a\0".into(), 0), ("b".into(), 5)]);
    for source in ["a\0", "absent"] {
        store.delete_offset("listed\0", source).await.unwrap();
    }
    assert_eq!(listed().await, [("b".into(), 5)]);
}

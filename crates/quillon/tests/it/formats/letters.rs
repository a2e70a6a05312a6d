//! The samples' dead letters: every status, and every field at least once.

use std::sync::Arc;
use std::time::Duration;

use quillon::dead_letters::{Claim, Entry, EventKind, Header, Source};
use quillon::prelude::*;
use quillon::{Codec, Encoded, Timestamp, Uuid};
use serde_json::{Value, json};

use super::{Stores, builder};
use crate::common::{order, spawn};

/// 1 January 2026, in milliseconds.
const EPOCH: i64 = 1_767_225_600_000;

fn id(n: u8) -> Uuid {
    uuid::Builder::from_unix_timestamp_millis(EPOCH as u64 + u64::from(n), &[n; 10]).into_uuid()
}

fn at(second: i64) -> Timestamp {
    Timestamp::from_millisecond(EPOCH + second * 1_000).unwrap()
}

fn payload(n: u8) -> EntryPayload {
    Encoded::new(&order(n.into())).unwrap().into()
}

fn letter(n: u8, reason: Reason, history: &[EventKind], change: impl FnOnce(&mut Entry)) -> Entry {
    let mut entry = Entry::new(
        id(n),
        "/user/desk".into(),
        "test.Order".into(),
        reason,
        payload(n),
    );
    let event = |(second, kind)| json!({"at": at(second), "kind": kind, "via": "cli", "detail": "/user/desk"});
    let history = (1..).zip(history).map(event).collect();
    entry.history = serde_json::from_value(history).unwrap();
    change(&mut entry);
    entry
}

fn letters() -> Vec<Entry> {
    use EventKind::*;
    let header = |name: &str, value: Option<&[u8]>| Header {
        name: name.into(),
        value: value.map(Into::into),
    };
    vec![
        letter(1, Reason::MailboxFull, &[], |_| {}),
        letter(
            2,
            Reason::HandlerFailed,
            &[
                Released,
                Replayed,
                ClaimExpired,
                Edited,
                Replayed,
                FailedAgain,
            ],
            |it| {
                it.sender = Some("quillon://sample/user/shop".into());
                (it.error, it.error_type) = (
                    Some("déclinée: \"card\" \\ 卡".into()),
                    Some("Declined".into()),
                );
                (it.attempts, it.trace_id) = (Some(3), Some("4bf92f3577b34da6".into()));
                (it.replay_count, it.replayed_at) = (2, Some(at(5)));
                (it.in_doubt, it.redacted) = (true, true);
                it.original = Some(Box::new(payload(200)));
            },
        ),
        letter(3, Reason::Shed, &[Replayed], |it| {
            (it.status, it.replayed_at) = (Status::Replaying, Some(at(1)));
            it.claim = Some(Claim {
                owner: id(100),
                until: at(31),
            });
        }),
        letter(4, Reason::Stopped, &[Replayed, Handled], |it| {
            (it.status, it.replay_count, it.replayed_at) = (Status::Replayed, 1, Some(at(1)));
        }),
        letter(5, Reason::HandlerFailed, &[], |it| {
            it.payload = EntryPayload::degraded("test.Order", "its handler consumed it");
        }),
        letter(6, Reason::NoSuchActor, &[], |it| {
            let bytes = vec![0, 1, 254, 255];
            it.payload = Encoded {
                codec: Codec::Bincode,
                name: "test.Other".into(),
                version: 7,
                bytes,
            }
            .into();
        }),
        letter(7, Reason::Undecodable, &[], |it| {
            it.payload = Encoded::raw("test.Order", b"\xff\0not json").into();
            it.source = Some(Box::new(Source {
                position: "orders/3/1042".into(),
                transport: Some("kafka".into()),
                handler: Some("billing".into()),
                event_id: Some("event-7".into()),
                key: Some(b"\0key".into()),
                tombstone: false,
                headers: vec![
                    header("a", Some(b"\xfe")),
                    header("a", Some(b"")),
                    header("b", None),
                ],
            }));
        }),
        letter(8, Reason::RetriesExhausted, &[], |it| {
            it.payload = Encoded::raw("test.Order", b"").into();
            let position = "orders/3/1043".into();
            it.source = Some(Box::new(Source {
                position,
                tombstone: true,
                ..Source::default()
            }));
        }),
    ]
}

pub(super) async fn write(stores: &Stores) {
    for entry in letters() {
        match entry.source {
            Some(_) => drop(stores.letters.insert_once(entry).await.unwrap()),
            None => stores.letters.insert(Arc::new(vec![entry])).await.unwrap(),
        }
    }
}

pub(super) async fn check(stores: &Stores) {
    let archive = quillon::open_dead_letters(&stores.url, "dead_letters", None)
        .await
        .unwrap();
    let stored = archive
        .list(Filter::new().any_status().oldest_first())
        .await
        .unwrap();
    let mut expected = letters();
    (1..)
        .zip(&mut expected)
        .for_each(|(revision, entry)| entry.revision = revision);
    let as_json = |entries: &[Entry]| -> Value { serde_json::to_value(entries).unwrap() };
    assert_eq!(as_json(&stored), as_json(&expected));
    let sizes = stores.letters.sizes().await.unwrap();
    assert_eq!(
        [sizes.failed, sizes.parked, sizes.replaying, sizes.replayed],
        [4, 2, 1, 1]
    );

    let mut parked_again = expected[6].clone();
    parked_again.id = id(9);
    assert_eq!(
        stores.letters.insert_once(parked_again).await.unwrap(),
        id(7)
    );

    let system = builder(&stores.url, Store::Persistent)
        .start()
        .await
        .unwrap();
    let (queue, (handled, mut orders)) = (
        system.dead_letters(),
        tokio::sync::mpsc::unbounded_channel(),
    );
    spawn(&system, "desk", move |order, _| Ok(handled.send(order)?));
    // The third was claimed by a process that is long gone.
    while queue.get(id(3)).await.unwrap().is_none() {
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    for n in [1, 3] {
        assert!(queue.replay(id(n)).await.unwrap().is_replayed());
        assert_eq!(orders.recv().await, Some(order(n.into())));
    }
    system.terminate().await.unwrap();
    assert_eq!(stores.letters.sizes().await.unwrap().replayed, 3);
}

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use quillon::dead_letters::store::async_trait;
use quillon::dead_letters::{
    Entry, Header, Outgoing, Parked, QueueError, Source, Transport, TransportError,
};
use quillon::prelude::*;
use quillon::{Encoded, ReplayInfo};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use crate::common::*;

pub(crate) fn parked(offset: u64, reason: Reason, payload: &[u8], headers: Vec<Header>) -> Parked {
    let (transport, handler) = (Some("orders".into()), Some("billing".into()));
    let source = Source {
        position: format!("orders/0/{offset}"),
        transport,
        handler,
        headers,
        ..Source::default()
    };
    Parked::new(
        &"/user/billing".parse().unwrap(),
        reason,
        Encoded::raw("OrderPlaced", payload),
        source,
    )
}

fn failed(offset: u64, payload: &[u8]) -> Parked {
    parked(offset, Reason::RetriesExhausted, payload, Vec::new())
}

#[derive(Default)]
struct Broker(Mutex<Vec<Outgoing>>);

#[async_trait]
impl Transport for Broker {
    fn check(&self, _: &Entry, payload: &[u8], _: bool) -> Result<(), String> {
        if payload == b"retired" {
            Err("no handler".into())
        } else {
            Ok(())
        }
    }

    async fn send(&self, letters: &[Outgoing]) -> Vec<Result<(), TransportError>> {
        let send = |letter: &Outgoing| {
            if letter.payload == b"timeout" {
                return Err(TransportError {
                    cause: "no answer".into(),
                    in_doubt: true,
                });
            }
            self.0.lock().push(letter.clone());
            Ok(())
        };
        letters.iter().map(send).collect()
    }
}

#[tokio::test(start_paused = true)]
async fn parked_letters_outlive_every_limit() {
    let site = Site::new(Store::Persistent);
    let limits = DeadLetterOptions::new()
        .max_entries(2)
        .retention(Duration::from_millis(1))
        .max_payload_size(64);
    let (system, queue) = site.start_with(limits).await;
    for offset in 0..10 {
        let id = queue.park(failed(offset, &[7; 100])).await.unwrap();
        assert_eq!(queue.park(failed(offset, &[7; 100])).await.unwrap(), id);
    }
    lose(&system, "/user/a", 0..5);
    until(async || queue.metrics().evictions == 5).await;
    let entries = queue
        .list(Filter::new().transport("orders").handler("billing"))
        .await
        .unwrap();
    assert_eq!(
        entries
            .iter()
            .map(|entry| entry.payload.bytes())
            .collect::<Vec<_>>(),
        [[7; 100]; 10]
    );
    assert_eq!(
        (
            queue.count(Filter::new()).await.unwrap(),
            queue.metrics().captured
        ),
        (10, 15)
    );
}

#[tokio::test]
async fn parking_needs_a_persistent_store() {
    let (_system, queue) = Site::new(Store::Memory).start().await;
    assert!(matches!(
        queue.park(failed(0, b"x")).await,
        Err(QueueError::NotParked(_))
    ));
}

#[tokio::test]
async fn a_parked_letter_is_published_and_its_key_is_sanitized() {
    let site = Site::new(Store::Persistent);
    let masking = DeadLetterOptions::new().mask_fields(["card"]);
    let (system, queue) = site.start_with(masking).await;
    let mut published = system.event_stream().subscribe::<DeadLetter>();
    let keys = [
        ("order-7", "order-7"),
        ("card-4111", "***"),
        ("paid/4111", "***"),
        (r#"{"card":"5500"}"#, r#"{"card":"***"}"#),
    ];
    for (key, stored) in keys {
        let source = Source {
            position: key.into(),
            key: Some(key.into()),
            ..Source::default()
        };
        let payload = Encoded::raw("Paid", r#"{"card":"4111"}"#);
        let letter = Parked::new(
            &"/user/a".parse().unwrap(),
            Reason::Undecodable,
            payload.clone(),
            source,
        );
        let id = queue.park(letter).await.unwrap();
        let source = queue.get(id).await.unwrap().unwrap().source.unwrap();
        assert_eq!(source.key.unwrap(), stored.as_bytes());
        let news = published.recv().await.unwrap().unwrap();
        assert_eq!((news.id(), news.with(Encoded::clone)), (id, Some(payload)));
    }
    assert_eq!(system.stats().dead_letters_total(), 4);
}

#[tokio::test]
async fn awkward_bytes_come_back_exactly() {
    let site = Site::new(Store::Persistent);
    let (system, queue) = site.start().await;
    let payloads: [&[u8]; 6] = [
        b"a\0b",
        b"\xff\xfe\xe2\x82",
        b"",
        b"null",
        b"{ \"b\" : 1.0e0,\"a\":2}",
        b" [\n1]\n",
    ];
    let headers = vec![Header {
        name: "h\0".into(),
        value: Some(b"\0\xff".into()),
    }];
    let error = format!("a\0b\x1b{}", "€".repeat(3_000));
    for (offset, payload) in (0..).zip(payloads) {
        queue
            .park(parked(offset, Reason::Undecodable, payload, headers.clone()).error("E", &error))
            .await
            .unwrap();
    }
    let text = Order {
        id: 1,
        note: "nul \0 and 🦀".into(),
    };
    system.select("/user/a").tell(text.clone());
    system.terminate().await.unwrap();

    let (_system, queue) = site.start().await;
    let entries = oldest_first(&queue).await;
    assert_eq!(entries[6].payload.cloned(), Some(text));
    for (entry, payload) in entries.iter().zip(payloads) {
        let line = serde_json::to_string(entry).unwrap();
        assert!(!line.contains('\n'));
        let exported: Entry = serde_json::from_str(&line).unwrap();
        assert_eq!(exported.payload.bytes(), payload);
        assert_eq!(exported.source.unwrap().headers, headers);
        assert_eq!(exported.error.unwrap(), format!("ab{}", "€".repeat(1_998)));
    }
}

#[tokio::test]
async fn a_transport_replays_its_own_letters_under_the_queues_rules() {
    let site = Site::new(Store::Persistent);
    let (_system, queue) = site
        .start_with(DeadLetterOptions::new().max_replays(1))
        .await;
    let good = queue.park(failed(0, b"good")).await.unwrap();
    queue.park(failed(1, b"retired")).await.unwrap();
    let timeout = queue.park(failed(2, b"timeout")).await.unwrap();
    let relay = queue
        .park(parked(3, Reason::RelayFailed, b"relay", Vec::new()))
        .await
        .unwrap();
    assert!(
        queue
            .replay(good)
            .await
            .unwrap()
            .to_string()
            .contains("no transport named \"orders\"")
    );

    let broker = Arc::new(Broker::default());
    queue.register_transport("orders", broker.clone()).unwrap();
    let mut job = queue
        .replay_all(
            &queue.select(Filter::new()).await.unwrap(),
            ReplayOptions::new(),
        )
        .unwrap();
    for expected in ["replayed", "no handler", "no answer", "relay-failed"] {
        assert!(
            job.next()
                .await
                .unwrap()
                .unwrap()
                .replay
                .to_string()
                .contains(expected)
        );
    }
    settled(&queue).await;
    let unsent = queue.get(timeout).await.unwrap().unwrap();
    assert_eq!((unsent.in_doubt, unsent.replay_count), (true, 0));
    assert_eq!(
        queue.find(good).await.unwrap().unwrap().status,
        Status::Replayed
    );

    let sent = broker.0.lock().pop().unwrap();
    for _ in 0..2 {
        assert_eq!(
            queue
                .park(failed(9, b"good").replay_of(sent.replay))
                .await
                .unwrap(),
            good
        );
    }
    assert_eq!(queue.get(good).await.unwrap().unwrap().replay_count, 1);
    assert_eq!(queue.replay(good).await.unwrap(), Replay::Quarantined);
    assert!(queue.replay(relay).await.unwrap().is_replayed());
}

/// Takes every letter, and answers only when the test has given it an answer.
struct SlowBroker {
    taken: Mutex<Vec<ReplayInfo>>,
    answers: tokio::sync::Mutex<UnboundedReceiver<Result<(), TransportError>>>,
}

#[async_trait]
impl Transport for SlowBroker {
    fn check(&self, _: &Entry, _: &[u8], _: bool) -> Result<(), String> {
        Ok(())
    }

    async fn send(&self, letters: &[Outgoing]) -> Vec<Result<(), TransportError>> {
        self.taken.lock().push(letters[0].replay);
        Vec::from_iter(self.answers.lock().await.recv().await)
    }
}

#[tokio::test]
async fn a_late_failure_from_a_broker_leaves_a_later_replay_alone() {
    for in_one_process in [true, false] {
        let site = Site::new(Store::Persistent);
        let ((_a, first), (_b, other)) = (site.start().await, site.start().await);
        let (answer, answers) = unbounded_channel();
        let broker = Arc::new(SlowBroker {
            taken: Mutex::default(),
            answers: answers.into(),
        });
        for queue in [&first, &other] {
            queue.register_transport("orders", broker.clone()).unwrap();
        }
        let second = if in_one_process { &first } else { &other };
        let id = first.park(failed(0, b"x")).await.unwrap();
        let state = async || {
            second.flush().await.unwrap();
            let entry = second.find(id).await.unwrap().unwrap();
            (entry.status, entry.replay_count)
        };
        let fail = async |delivery: usize| {
            let replay = broker.taken.lock()[delivery];
            first.park(failed(1, b"x").replay_of(replay)).await.unwrap();
            state().await
        };

        // The broker has the first, though its sender cannot know that.
        let (cause, in_doubt) = ("no answer".into(), true);
        let silence = TransportError { cause, in_doubt };
        answer.send(Err(silence)).unwrap();
        assert!(!first.replay(id).await.unwrap().is_replayed());
        first.flush().await.unwrap();

        let meanwhile = async {
            until(async || broker.taken.lock().len() == 2).await;
            let state = fail(0).await;
            answer.send(Ok(())).unwrap();
            state
        };
        let (replay, meanwhile) = tokio::join!(second.replay(id), meanwhile);
        assert!(replay.unwrap().is_replayed());
        assert_eq!(meanwhile, (Status::Replaying, 0));
        assert_eq!(state().await, (Status::Replayed, 1));
        assert_eq!(fail(0).await, (Status::Replayed, 1));
        assert_eq!(fail(1).await, (Status::Failed, 1));

        // A broker may deliver a record twice.
        answer.send(Ok(())).unwrap();
        assert!(second.replay(id).await.unwrap().is_replayed());
        assert_eq!(state().await, (Status::Replayed, 2));
        assert_eq!(fail(1).await, (Status::Replayed, 2));
        assert_eq!(fail(2).await, (Status::Failed, 2));
    }
}

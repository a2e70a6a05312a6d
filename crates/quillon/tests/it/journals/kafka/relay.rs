//! From the journal, through a topic, to a handler.

use quillon::kafka::Versioned;
use quillon::kafka::rdkafka::types::{RDKafkaApiKey, RDKafkaRespErr};

use super::*;

struct Collect(Arc<Mutex<Vec<(String, String)>>>);

impl Handler for Collect {
    type Event = Versioned<Added>;

    async fn handle(
        &mut self,
        Versioned(added): Versioned<Added>,
        record: Record<'_>,
    ) -> ActorResult {
        self.0.lock().push((record.event_id().into(), added.text));
        Ok(())
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_relay_sends_events_in_order_and_parks_those_that_are_refused() {
    on_each(async |place| {
        let kafka = Kafka::mock(1);
        let transport = kafka.transport();
        let builder = with_transport(place.builder(), transport)
            .config_str("quillon.projections.retries = 0");
        let system = builder.start().await.unwrap();
        let (actor, queue, seen) = (
            counter(&system, "c"),
            system.dead_letters(),
            Arc::<Mutex<Vec<_>>>::default(),
        );
        let shared = seen.clone();
        let consumer =
            system
                .kafka_consumer("events")
                .handler("collect", &[Added::NAME], move || Collect(shared.clone()));
        consumer.start().await.unwrap();
        let relay = system
            .kafka_relay("outbox", EventSource::tag("added"), "events")
            .await
            .unwrap();

        add(&actor, "x").await.unwrap();
        relay.caught_up().await.unwrap();
        kafka.cluster().request_errors(
            RDKafkaApiKey::Produce,
            &[RDKafkaRespErr::RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE],
        );
        add(&actor, "y").await.unwrap();
        relay.caught_up().await.unwrap();
        let [letter] = &oldest_first(&queue).await[..] else {
            panic!("one event was refused")
        };
        assert_eq!(
            (letter.reason, &*letter.recipient),
            (Reason::RelayFailed, "/user/outbox")
        );

        for (filter, replayed) in [
            (Filter::new(), 0),
            (Filter::new().reason(Reason::RelayFailed), 1),
        ] {
            let job = queue.replay_all(&queue.select(filter).await.unwrap(), ReplayOptions::new());
            assert_eq!(
                in_time(job.unwrap().finish()).await.unwrap().replayed,
                replayed
            );
        }
        until(async || seen.lock().len() == 4).await;
        let expected = [(1, "x"), (2, "x"), (4, "y"), (3, "y")]
            .map(|(n, text)| (format!("test/c/{n}"), text.to_owned()));
        assert_eq!(*seen.lock(), expected);
        assert_eq!(kafka.read("")[0].key(), Some(&b"c"[..]));
        system.terminate().await.unwrap();
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_handler_gets_the_events_that_take_the_numbers_of_those_lost_in_a_failover() {
    let Some(mut pair) = failover::pair() else {
        return;
    };
    let (kafka, place) = (Kafka::mock(1), Place::at(&pair.url(), "journal"));
    let start = async || {
        with_transport(place.builder(), kafka.transport())
            .start()
            .await
            .unwrap()
    };
    let relay = async |system: &ActorSystem, text| {
        let relay = system
            .kafka_relay("outbox", EventSource::tag("added"), "events")
            .await
            .unwrap();
        add(&counter(system, "c"), text).await.unwrap();
        in_time(relay.caught_up()).await.unwrap();
    };
    let (consumer, seen) = (start().await, Arc::<Mutex<Vec<_>>>::default());
    let shared = seen.clone();
    let collect = consumer
        .kafka_consumer("events")
        .handler("collect", &[Added::NAME], move || Collect(shared.clone()));
    collect.start().await.unwrap();

    tokio::task::block_in_place(|| pair.hold_back()).unwrap();
    let before = start().await;
    relay(&before, "lost").await;
    before.terminate().await.unwrap();
    tokio::task::block_in_place(|| pair.fail_over()).unwrap();
    let after = start().await;
    relay(&after, "new").await;

    until(async || seen.lock().iter().filter(|it| it.1 == "new").count() == 2).await;
    let ids = BTreeSet::from_iter(seen.lock().iter().map(|it| it.0.clone()));
    let ids = Vec::from_iter(ids.iter().map(|id| id.split_inclusive('@').next().unwrap()));
    assert_eq!(ids, ["test/c/1", "test/c/1@", "test/c/2", "test/c/2@"]);
    for system in [after, consumer] {
        system.terminate().await.unwrap();
    }
}

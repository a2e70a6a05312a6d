//! Settings, and what a start refuses.

use std::io::Read;

use quillon::kafka::rdkafka::types::RDKafkaRespErr;

use super::*;

#[test]
fn a_bad_setting_is_named_with_its_line_and_no_password() {
    for (setting, expected) in [
        ("topic = \"a b\"", "events.topic"),
        ("topic = a, dead-letter-topic = a", "is also the `topic`"),
        ("key-lease = 5ms", "at least 1s"),
        ("id-header = event-type", "a header of their own"),
        ("retry.attempts = 0", "at least 1"),
        ("topik = a", "topic"),
        ("properties.sasl.password = 007", "put it in quotes"),
        (
            "properties.enable.auto.offset.store = true",
            "handled or parked",
        ),
        (
            "properties { \"topic.acks\" = 0 }",
            "`topic.acks` cannot be set",
        ),
        ("properties.sasl.pasword = hunter2", "sasl.pasword"),
        ("properties.security.protocol = tsl", "security.protocol"),
    ] {
        let error = ActorSystem::builder("test")
            .config_str(format!("quillon.kafka.transports.events {{ {setting} }}"))
            .settings()
            .err()
            .expect(setting)
            .to_string();
        assert!(
            error.contains(expected) && error.contains("line 1") && !error.contains("hunter2"),
            "{error}"
        );
    }
}

#[test]
fn code_beats_the_file_property_by_property_and_secrets_are_masked() {
    let file = r#"quillon.kafka {
        replay-secret = hunter2-hunter2-hunter2
        transport-defaults { key-lease = 5s, properties { "sasl.username" = all, client.rack = west } }
        transports.events {
            topic = a, group = b
            properties { sasl.username = "007", sasl.password = hunter2, "ssl.key.pem" = hunter2, "client.id" = file, fetch.min.bytes = 2 }
        }
    }"#;
    let code = KafkaOptions::new().transport(
        "events",
        TransportOptions::new()
            .group("c")
            .property("client.id", "code"),
    );
    let builder = ActorSystem::builder("test").config_str(file).kafka(code);
    let json = builder.settings().unwrap().to_masked_json("test");
    let events = &json["kafka"]["transports"]["events"];
    let properties =
        ["client.id", "sasl.username", "fetch.min.bytes"].map(|name| &events["properties"][name]);
    assert_eq!([&events["topic"], &events["group"]], ["a", "c"]);
    assert_eq!(properties, ["code", "007", "2"]);
    assert!(!json.to_string().contains("hunter2"));
    assert_eq!([&events["key-lease"], &events["key-ttl"]], ["5s", "7d"]);
    assert_eq!(events["properties"]["client.rack"], "west");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_start_that_could_lose_messages_is_refused() {
    let (kafka, place) = (Kafka::mock(1), Place::sqlite());
    let refuses = async |builder, transport, ids: &[&'static str], expected: &str| {
        let app = App::new(builder, transport).await;
        let error = app.consumer(ids).start().await.unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
        assert!(app.system.children().is_empty());
        app.system
    };
    let forgetful = place
        .builder()
        .dead_letters(DeadLetterOptions::new().store(Store::Memory));
    let system = refuses(forgetful, kafka.transport(), &["a"], "store = persistent").await;
    let relay = system
        .kafka_relay("outbox", EventSource::tag("added"), "events")
        .await;
    assert!(
        relay
            .unwrap_err()
            .to_string()
            .contains("store = persistent")
    );
    let error = system.kafka_consumer("event").start().await.unwrap_err();
    assert!(error.to_string().contains("[\"events\"]"), "{error}");

    refuses(
        place.builder(),
        kafka.transport().group(""),
        &["a"],
        "events.group",
    )
    .await;
    refuses(place.builder(), kafka.transport(), &[], "no handler").await;
    refuses(
        place.builder(),
        kafka.transport(),
        &["a", "a"],
        "two handlers",
    )
    .await;
    refuses(place.builder(), kafka.transport(), &["a/b"], "\"a/b\"").await;
    kafka
        .cluster()
        .topic_error(
            "missing",
            RDKafkaRespErr::RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART,
        )
        .unwrap();
    refuses(
        place.builder(),
        kafka.transport().dead_letter_topic("missing"),
        &["a"],
        "events.dead-letter-topic",
    )
    .await;
}

/// The mock cluster speaks neither TLS nor SASL, so this goes as far as the first byte.
#[tokio::test(flavor = "multi_thread")]
async fn tls_and_each_sasl_mechanism_are_built_in() {
    const TLS_HANDSHAKE: u8 = 22;
    let case = async |mechanism| {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let transport = transport(&listener.local_addr().unwrap().to_string(), "events")
            .broker_timeout(Duration::from_secs(3))
            .property("security.protocol", "sasl_ssl")
            .property("sasl.mechanism", mechanism)
            .property("sasl.username", "user")
            .property("sasl.password", "hunter2");
        let (sender, first_byte) = std::sync::mpsc::channel();
        std::thread::spawn(move || {
            let (mut client, mut byte) = (listener.accept().unwrap().0, [0]);
            client.read_exact(&mut byte).unwrap();
            sender.send(byte[0])
        });
        let place = Place::sqlite();
        let app = App::new(place.builder(), transport).await;
        let error = app.consumer(&["a"]).start().await.unwrap_err().to_string();
        assert!(
            error.contains("sasl_ssl://127.0.0.1") && !error.contains("hunter2"),
            "{error}"
        );
        assert_eq!(first_byte.recv_timeout(PATIENCE), Ok(TLS_HANDSHAKE));
    };
    futures::future::join_all(["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"].map(case)).await;
}

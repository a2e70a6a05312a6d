//! Kills, rebalances and outages. No offset may pass a message that is neither handled nor parked.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use quillon::kafka::rdkafka::types::{RDKafkaApiKey, RDKafkaRespErr};

use super::super::outages::Relay;
use super::*;

const CHILD: &str = "QUILLON_TEST_CHILD_CONSUMER";

/// Says what it does on standard output, which outlives a kill. Every fifth number fails.
struct Loud;

impl Handler for Loud {
    type Event = u64;

    async fn handle(&mut self, number: u64, _: Record<'_>) -> ActorResult {
        println!("step began {number}");
        tokio::time::sleep(Duration::from_millis(2)).await;
        if number.is_multiple_of(5) {
            return Err("it is broken".into());
        }
        println!("step handled {number}");
        Ok(())
    }
}

async fn be_the_child(setup: &str) {
    // The child ends with its parent, even if the parent fails first.
    std::thread::spawn(|| std::process::exit(std::io::stdin().lines().count() as i32));
    // Its parent reads until it ends, so it must end even if it never reaches the step to be killed at.
    std::thread::spawn(|| {
        std::thread::sleep(2 * PATIENCE);
        std::process::exit(1)
    });
    tracing_subscriber::fmt().with_ansi(false).init();
    let [brokers, name, table, url] = Vec::from_iter(setup.splitn(4, ' '))[..] else {
        panic!("{setup}")
    };
    let transport = transport(brokers, name)
        .dead_letter_topic(format!("{name}-dead"))
        .key_lease(Duration::from_secs(1))
        .property("auto.commit.interval.ms", "5");
    let app = App::new(Place::at(url, table).builder(), transport).await;
    let mut letters = app.system.event_stream().subscribe::<DeadLetter>();
    app.system
        .kafka_consumer("events")
        .handler("loud", &["Number"], || Loud)
        .start()
        .await
        .unwrap();
    while letters.recv().await.is_some() {
        println!("step parked 0");
    }
}

/// Runs a consumer, kills it at the `count`th `step`, and returns the numbers that it handled.
fn run_and_kill(setup: String, step: &str, mut count: usize) -> Vec<u64> {
    let mut child = Command::new(std::env::current_exe().unwrap())
        .args([
            "--exact",
            "journals::kafka::faults::a_kill_at_any_step_loses_no_message",
            "--nocapture",
        ])
        .env(CHILD, setup)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let (mut handled, mut alerts) = (Vec::new(), Vec::new());
    for line in BufReader::new(child.stdout.take().unwrap())
        .lines()
        .map(Result::unwrap)
    {
        assert!(!line.contains("Durable"), "{line}");
        alerts.extend(line.contains("dead-lettered").then(|| line.clone()));
        let Some((what, number)) = line.split_once("step ").and_then(|it| it.1.split_once(' '))
        else {
            continue;
        };
        handled.extend(number.parse::<u64>().ok().filter(|_| what == "handled"));
        if what == step && count > 0 {
            count -= 1;
            if count == 0 {
                child.kill().unwrap();
            }
        }
    }
    child.wait().unwrap();
    for part in [
        "ERROR",
        "transport=\"events\"",
        "message_type=\"Number\"",
        "attempts=3",
    ] {
        assert!(alerts[0].contains(part), "{alerts:?}");
    }
    assert_eq!(count, 0, "the child ended by itself");
    handled
}

#[tokio::test(flavor = "multi_thread")]
async fn a_kill_at_any_step_loses_no_message() {
    if let Ok(setup) = std::env::var(CHILD) {
        return be_the_child(&setup).await;
    }
    const TOTAL: u64 = 150;
    let places = || Place::each().into_iter();
    // In a handler or its retry, before its key is written, and before the copy and the commit.
    let kills = [("began", 40), ("handled", 31), ("parked", 6)];
    let cases = kills
        .into_iter()
        .flat_map(|kill| places().map(move |place| (place, kill)));
    let case = async |(place, (step, count)): (Place, (&'static str, usize))| {
        let kafka = Kafka::new(1).await;
        kafka.send(0, 0..TOTAL);
        let setup = format!(
            "{} {} {} {}",
            kafka.brokers, kafka.name, place.table, place.url
        );
        let before = tokio::task::spawn_blocking(move || run_and_kill(setup, step, count))
            .await
            .unwrap();

        let app = App::new(
            place.builder(),
            kafka.transport().dead_letter_topic(kafka.topic("-dead")),
        )
        .await;
        let numbers = |letters: Vec<Entry>| {
            Vec::from_iter(
                letters
                    .iter()
                    .map(|it| serde_json::from_slice::<u64>(it.payload.bytes()).unwrap()),
            )
        };
        let parked = numbers(oldest_first(&app.queue).await);
        let committed = kafka.committed(0).await as u64;
        assert!((0..committed).all(|it| before.contains(&it) || parked.contains(&it)));

        app.log
            .set_broken((0..TOTAL).step_by(5).map(|it| ("loud", it)));
        app.consume(&["loud"]).await;
        kafka.until_committed(0, TOTAL as i64).await;
        let handled = BTreeSet::from_iter(before.into_iter().chain(app.log.handled("loud")));
        assert!(handled.into_iter().eq((0..TOTAL).filter(|it| it % 5 > 0)));
        let failing = Vec::from_iter((0..TOTAL).step_by(5));
        assert_eq!(numbers(app.letters(failing.len()).await), failing);
        let copies =
            BTreeSet::from_iter(kafka.read("-dead").iter().map(|it| header(it, "event-id")));
        assert_eq!(copies.len(), failing.len());
        app.stop().await;
    };
    futures::future::join_all(cases.map(case)).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_rebalance_during_a_retry_hands_the_message_on() {
    let strategies = ["range", "cooperative-sticky"].into_iter();
    let cases = strategies.flat_map(|it| Place::each().into_iter().map(move |place| (place, it)));
    let case = async |(place, strategy): (Place, &str)| {
        let kafka = Kafka::new(2).await;
        let transport = kafka
            .transport()
            .retry(Retry::fixed(u32::MAX, Duration::from_millis(50)))
            // Shorter than the retries go on, so the member must poll meanwhile.
            .property("max.poll.interval.ms", "6000")
            .property("partition.assignment.strategy", strategy);
        let (first, second) = (
            App::new(place.builder(), transport.clone()).await,
            App::new(place.builder(), transport).await,
        );
        first.log.set_broken([("b", 1), ("b", 11)]);
        kafka.send(0, 0..3);
        kafka.send(1, 10..13);
        first.consume(&["a", "b"]).await;
        for partition in 0..2 {
            kafka.until_committed(partition, 1).await;
        }
        second.consume(&["a", "b"]).await;
        until(async || second.log.handled("b").len() == 2).await;
        let kept = if second.log.handled("b") == [1, 2] {
            1
        } else {
            0
        };
        assert_eq!(kafka.committed(kept).await, 1);

        first.log.set_broken([]);
        for partition in 0..2 {
            kafka.until_committed(partition, 3).await;
        }
        for id in ["a", "b"] {
            let mut handled = [first.log.handled(id), second.log.handled(id)].concat();
            handled.sort();
            assert_eq!(handled, [0, 1, 2, 10, 11, 12], "{id} under {strategy}");
        }
        first.letters(0).await;
        let _ = tokio::join!(first.system.terminate(), second.system.terminate());
    };
    futures::future::join_all(cases.map(case)).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_live_claim_is_waited_for_beyond_its_first_lease() {
    on_each(async |place| {
        let kafka = Kafka::new(2).await;
        let lease = Duration::from_secs(5);
        let app = App::new(place.builder(), kafka.transport().key_lease(lease)).await;
        app.log.held.send_replace(Some(1));
        app.log.set_broken([("a", 1)]);
        kafka.send(0, [1]);
        app.consume(&["a"]).await;
        app.log.until_tried("a", 1).await;
        kafka.send(1, [0, 1, 2]);
        kafka.until_committed(1, 1).await;
        // The database's clock ends a lease, so this cannot be virtual time.
        tokio::time::sleep(lease + Duration::from_secs(1)).await;
        assert_eq!(
            (app.log.tried("a"), kafka.committed(1).await),
            (vec![1, 0], 1)
        );

        // The holder fails, so the one that waited has its turn.
        app.log.held.send_replace(None);
        kafka.until_committed(1, 3).await;
        assert_eq!(app.log.tried("a"), [1, 0, 1, 1, 1, 1, 1, 2]);
        let letters = app.letters(2).await;
        let all_handlers = ReplayOptions::new().all_handlers(true);
        app.log.set_broken([]);
        assert!(
            app.queue
                .replay_with(letters[0].id, all_handlers)
                .await
                .unwrap()
                .is_replayed()
        );
        app.log.until_handled("a", 1).await;
        app.letters(0).await;
        app.stop().await;
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_broker_outage_loses_no_message_and_no_letter() {
    on_each(async |place| {
        let kafka = Kafka::mock(1);
        let transport = kafka
            .transport()
            .dead_letter_topic(kafka.topic("-dead"))
            .broker_timeout(Duration::from_secs(3))
            .property("session.timeout.ms", "120000");
        let app = App::new(place.builder(), transport).await;
        app.log.set_broken([("a", 1), ("a", 3)]);
        app.log.held.send_replace(Some(1));
        kafka.send(0, 0..3);
        kafka.flush();
        app.consume(&["a"]).await;
        app.log.until_tried("a", 1).await;

        kafka.cluster().broker_down(1).unwrap();
        app.log.held.send_replace(None);
        let letter = app.letters(1).await.remove(0);
        let outcome = app.queue.replay(letter.id).await.unwrap();
        assert!(
            matches!(outcome, Replay::TransportFailed { .. }),
            "{outcome}"
        );
        // The copy for the dead-letter topic fails too, and the letter stays.
        app.log.until_handled("a", 2).await;
        assert_eq!(app.letters(1).await[0].replay_count, 0);

        kafka.cluster().broker_up(1).unwrap();
        kafka.cluster().request_errors(
            RDKafkaApiKey::OffsetCommit,
            &[RDKafkaRespErr::RD_KAFKA_RESP_ERR_COORDINATOR_LOAD_IN_PROGRESS; 3],
        );
        app.log.set_broken([]);
        kafka.send(0, [3]);
        app.log.until_handled("a", 3).await;
        until(async || {
            !matches!(
                app.queue.replay(letter.id).await.unwrap(),
                Replay::TransportFailed { .. }
            )
        })
        .await;
        app.log.until_handled("a", 1).await;
        kafka.until_committed(0, 5).await;
        let mut handled = app.log.handled("a");
        handled.sort();
        assert_eq!(handled, [0, 1, 2, 3]);
        app.stop().await;
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn an_outage_that_outlasts_the_session_repeats_no_keyed_handler() {
    on_each(async |place| {
        let kafka = Kafka::mock(1);
        let app = App::new(place.builder(), kafka.transport()).await;
        app.log.set_broken([("a", 1)]);
        app.log.held.send_replace(Some(0));
        kafka.send(0, 0..3);
        kafka.flush();
        app.consume(&["a"]).await;
        app.log.until_tried("a", 0).await;
        let instance = app.system.resolve("/user/kafka-events/a/0").unwrap();

        // All three end while no offset can be committed, and then the partition is lost.
        kafka.cluster().broker_down(1).unwrap();
        app.log.held.send_replace(None);
        in_time(instance.terminated()).await;
        kafka.cluster().broker_up(1).unwrap();
        kafka.send(0, [3]);
        kafka.until_committed(0, 4).await;
        assert_eq!(app.log.handled("a"), [0, 2, 3]);
        app.letters(1).await;
        app.stop().await;
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_store_outage_pauses_the_partitions_that_need_it() {
    on_each(async |mut place| {
        let file = place
            .url
            .strip_prefix("sqlite:")
            .map(|it| [it.to_owned(), format!("{it}.away")]);
        let relay = match file {
            Some(_) => None,
            None => Some(Relay::before(&mut place).await),
        };
        let set_down = |down: bool| match (&file, &relay) {
            (Some(names), _) => {
                std::fs::rename(&names[usize::from(!down)], &names[usize::from(down)]).unwrap()
            }
            (_, relay) => drop(relay.as_ref().unwrap().cut.send_replace(down)),
        };
        let kafka = Kafka::new(4).await;
        let app = App::new(place.builder(), kafka.transport()).await;
        let log = app.log.clone();
        let free = move || Probe::<true>("free", log.clone());
        let send_free = |partition, payload: &str| {
            kafka.send_raw(
                partition,
                Some(payload.as_bytes()),
                &[("event-type", Some(b"Free"))],
            )
        };
        app.log.set_broken([("free", 20)]);
        app.log.held.send_replace(Some(0));
        kafka.send(0, [0]);
        app.consumer(&["a"])
            .handler("free", &["Free"], free)
            .start()
            .await
            .unwrap();
        app.log.until_tried("a", 0).await;

        // The partitions wait to record a success, to claim a key and to park. The last needs no store.
        set_down(true);
        app.log.held.send_replace(None);
        kafka.send(1, [10]);
        send_free(2, "20");
        send_free(2, "21");
        until(async || app.log.tried("free").len() == 3).await;
        send_free(3, "30");
        kafka.until_committed(3, 1).await;
        for partition in 0..3 {
            assert_eq!(kafka.committed(partition).await, 0);
        }
        assert_eq!(
            (app.log.tried("a"), app.log.handled("free")),
            (vec![0], vec![30])
        );

        set_down(false);
        for (partition, end) in [(0, 1), (1, 1), (2, 2)] {
            kafka.until_committed(partition, end).await;
        }
        assert_eq!(
            (app.log.tried("a"), app.log.handled("free")),
            (vec![0, 10], vec![30, 21])
        );
        assert_eq!(app.letters(1).await[0].payload.bytes(), b"20");
        app.stop().await;
    })
    .await;
}

//! One command each to many entities that must first recover, on a PostgreSQL 2 ms away.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use quillon::{Encoded, postgres::Database, prelude::*};
use serde::{Deserialize, Serialize};
use tokio_postgres::config::{Config, Host};

use super::dead_letters::{Order, order};
use super::nanos_each;
use super::postgres::in_schema;

const ONE_WAY: Duration = Duration::from_millis(1);
/// The events that each entity has stored before the start.
const HISTORY: u64 = 3;

#[derive(Default, Serialize, Deserialize)]
struct Orders(u64);

impl Durable for Orders {
    const NAME: &'static str = "bench.Orders";
}

/// Stores an order, and answers with how many it has.
struct Account;

impl EventSourced for Account {
    type Command = Reply<u64>;
    type Event = Order;
    type State = Orders;

    async fn handle(
        &mut self,
        orders: &Orders,
        reply: Reply<u64>,
        _: &mut Context<Persistent<Self>>,
    ) -> Result<Effect<Self>, ActorError> {
        Ok(Effect::persist(order(orders.0)).then_reply(reply, |orders: &Orders| orders.0))
    }

    fn apply(orders: &mut Orders, _: Order) {
        orders.0 += 1;
    }
}

/// Nanoseconds for each entity, from the first ask until the last is answered.
pub(crate) async fn each(size: u64) -> f64 {
    run(size, |each, _| each).await
}

/// The 99th percentile of a running entity's commands meanwhile, in nanoseconds.
pub(crate) async fn warm_p99(size: u64) -> f64 {
    run(size, |_, mut waits| {
        waits.sort_unstable();
        waits[waits.len() * 99 / 100].as_nanos() as f64
    })
    .await
}

async fn run(size: u64, figure: fn(f64, Vec<Duration>) -> f64) -> f64 {
    in_schema(async |url, client| {
        Database::connect(url, 1).await.unwrap().journal("journal").await.unwrap();
        let Encoded { name, bytes, .. } = Encoded::new(&order(0)).unwrap();
        let fill = "INSERT INTO journal_events (persistence_id, sequence, token, written_at, event_type, version, codec, payload)
                    SELECT id::text, n, id, now(), $3, 1, 'json', $4 FROM generate_series(1, $2::bigint) n, generate_series(1, $1::bigint) id";
        client.execute(fill, &[&(size as i64), &(HISTORY as i64), &name, &bytes]).await.unwrap();
        client.batch_execute("VACUUM ANALYZE journal_events").await.unwrap();

        let journal = JournalOptions::new().url(format!("{url}&host=127.0.0.1&port={}", delay(url)));
        let system = ActorSystem::builder("bench").config_str("").journal(journal).start().await.unwrap();
        let accounts = system.entities("accounts", |id| Persistent::new(id, Account)).unwrap();
        let ask = move |id: String| accounts.ask(id, |reply| reply).timeout(Duration::from_secs(600));
        ask("warm".into()).await.unwrap();

        let (ask_cold, start) = (ask.clone(), Instant::now());
        let cold = tokio::spawn(async move {
            let mut asks = Vec::new();
            for id in 1..=size {
                asks.push(ask_cold(id.to_string()));
                tokio::task::coop::consume_budget().await;
            }
            for ask in asks {
                assert_eq!(ask.await.unwrap(), HISTORY + 1);
            }
            nanos_each(start, size)
        });
        // Asks go out on a schedule, whatever became of the last, so a stall counts for each one that it holds up.
        let (mut warm, mut ticks) = (Vec::new(), tokio::time::interval(Duration::from_millis(50)));
        loop {
            let (due, answer) = (ticks.tick().await, ask("warm".into()));
            warm.push(tokio::spawn(async move { answer.await.map(|_| due.elapsed()).unwrap() }));
            if cold.is_finished() {
                break;
            }
        }
        let waits = futures::future::try_join_all(warm).await.unwrap();
        assert_eq!(system.stats().dead_letters_total(), 0);
        figure(cold.await.unwrap(), waits)
    })
    .await
}

/// Starts a proxy that delays the traffic to and from the server at `url`, and returns its port.
///
/// It runs on threads, since tokio's timers round up to a whole millisecond.
fn delay(url: &str) -> u16 {
    let config: Config = url.parse().unwrap();
    let [Host::Tcp(host)] = config.get_hosts() else {
        panic!("the server needs one TCP host")
    };
    let server = (host.clone(), config.get_ports()[0]);
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let port = listener.local_addr().unwrap().port();
    thread::spawn(move || {
        for client in listener.incoming().map(Result::unwrap) {
            let server = TcpStream::connect(&server).unwrap();
            forward(client.try_clone().unwrap(), server.try_clone().unwrap());
            forward(server, client);
        }
    });
    port
}

fn forward(mut from: TcpStream, mut to: TcpStream) {
    to.set_nodelay(true).unwrap();
    let (sender, in_flight) = mpsc::channel();
    thread::spawn(move || {
        let mut buffer = vec![0; 1 << 16];
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            let _ = sender.send((Instant::now() + ONE_WAY, buffer[..length].to_vec()));
        }
    });
    thread::spawn(move || {
        for (due, bytes) in in_flight {
            thread::sleep(due.saturating_duration_since(Instant::now()));
            if to.write_all(&bytes).is_err() {
                break;
            }
        }
        let _ = to.shutdown(Shutdown::Both);
    });
}

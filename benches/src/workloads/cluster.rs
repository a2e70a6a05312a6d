//! Two nodes in this process, beside two bare clients of the same NATS server. The bare ones send
//! bytes that are already encoded, and acknowledge nothing.

use std::{sync::Arc, time::Instant};

use async_nats::{Client, ConnectOptions, ServerAddr, Subject};
use futures::StreamExt;
use quillon::{Uuid, persistence::store::MemoryJournal, prelude::*};
use serde::{Deserialize, Serialize};

use super::nanos_each;

const ENTITIES: u64 = 1_000;

pub(crate) fn url() -> Option<String> {
    std::env::var("QUILLON_TEST_NATS_URL").ok()
}

#[derive(Serialize, Deserialize)]
enum Command {
    Add(u64),
    Total(Reply<u64>),
}

impl Durable for Command {
    const NAME: &'static str = "bench.Command";
}

#[derive(Default)]
struct Counter(u64);

impl Actor for Counter {
    type Message = Command;

    async fn handle(&mut self, command: Command, _: &mut Context<Self>) -> ActorResult {
        match command {
            Command::Add(n) => self.0 += n,
            Command::Total(reply) => reply.send(self.0),
        }
        Ok(())
    }
}

/// Runs `measure` on one node, with counters that are all on the other and have all answered once.
async fn across(is_sharded: bool, measure: impl AsyncFnOnce(&[Recipient<Command>]) -> f64) -> f64 {
    let (name, journal) = (
        Uuid::now_v7().to_string(),
        Arc::new(MemoryJournal::default()),
    );
    let node = async |node: &str, host| {
        let cluster = ClusterOptions::new().url(url().unwrap()).node_name(node);
        let builder = ActorSystem::builder(&name).config_str("quillon.ask-timeout = 60s");
        let builder = builder.cluster(cluster.host(host)).register::<Command>();
        let system = builder
            .journal_store(journal.clone())
            .start()
            .await
            .unwrap();
        let counters = system.entities("counters", |_| Counter::default());
        (system, counters.unwrap())
    };
    let (far, _) = node("far", true).await;
    far.spawn("counter", Counter::default).unwrap();
    let (near, entities) = node("near", false).await;
    let counter = near.lookup(format!("quillon://{name}@far/user/counter"));
    let counters = match is_sharded {
        true => Vec::from_iter((0..ENTITIES).map(|id| entities.get(id.to_string()))),
        false => vec![counter.unwrap().recipient()],
    };
    total(&counters).await;
    let figure = measure(&counters).await;
    near.terminate().await.unwrap();
    far.terminate().await.unwrap();
    figure
}

async fn total(counters: &[Recipient<Command>]) -> u64 {
    let asks = Vec::from_iter(counters.iter().map(|it| it.ask(Command::Total)));
    let totals = futures::future::try_join_all(asks).await;
    totals.unwrap().into_iter().sum()
}

async fn tells(counters: &[Recipient<Command>], size: u64) -> f64 {
    let start = Instant::now();
    for counter in counters.iter().cycle().take(size as usize) {
        counter.tell(Command::Add(1));
        tokio::task::coop::consume_budget().await;
    }
    assert_eq!(total(counters).await, size);
    nanos_each(start, size)
}

async fn asks(counters: &[Recipient<Command>], size: u64) -> f64 {
    let start = Instant::now();
    for counter in counters.iter().cycle().take(size as usize) {
        assert_eq!(counter.ask(Command::Total).await.unwrap(), 0);
    }
    nanos_each(start, size)
}

pub(crate) async fn tell(size: u64) -> f64 {
    across(false, async |counters| tells(counters, size).await).await
}

pub(crate) async fn tell_sharded(size: u64) -> f64 {
    across(true, async |counters| tells(counters, size).await).await
}

pub(crate) async fn ask(size: u64) -> f64 {
    across(false, async |counters| asks(counters, size).await).await
}

pub(crate) async fn ask_sharded(size: u64) -> f64 {
    across(true, async |counters| asks(counters, size).await).await
}

/// Its subscriptions hold `room` messages, so that they drop none.
async fn client(room: u64) -> Client {
    let server: ServerAddr = url().unwrap().parse().unwrap();
    let options = ConnectOptions::with_token(server.username().unwrap_or_default().into());
    let options = options.subscription_capacity(room as usize + 1);
    options.connect(server).await.unwrap()
}

/// A request that nobody answers comes back only when the server has read all before it.
async fn round_trip(client: &Client) {
    client.request("nobody", "".into()).await.unwrap_err();
}

fn subject() -> Subject {
    format!("{:08x}", Uuid::now_v7().as_u128() as u32).into()
}

async fn publish(client: &Client, subject: &Subject, size: u64) {
    for _ in 0..size {
        let published = client.publish(subject.clone(), r#"{"Add":1}"#.into());
        published.await.unwrap();
    }
}

pub(crate) async fn bare_tell(size: u64) -> f64 {
    let (near, far, subject) = (client(1).await, client(size).await, subject());
    let messages = far.subscribe(subject.clone()).await.unwrap();
    round_trip(&far).await;
    let received = tokio::spawn(messages.take(size as usize).count());
    let start = Instant::now();
    publish(&near, &subject, size).await;
    assert_eq!(received.await.unwrap() as u64, size);
    nanos_each(start, size)
}

/// The server drops each message, so this is half of the way.
pub(crate) async fn bare_publish(size: u64) -> f64 {
    let near = client(1).await;
    let start = Instant::now();
    publish(&near, &subject(), size).await;
    round_trip(&near).await;
    nanos_each(start, size)
}

pub(crate) async fn bare_ask(size: u64) -> f64 {
    let (near, far, subject) = (client(16).await, client(16).await, subject());
    let mut requests = far.subscribe(subject.clone()).await.unwrap();
    round_trip(&far).await;
    tokio::spawn(async move {
        while let Some(request) = requests.next().await {
            let answered = far.publish(request.reply.unwrap(), "0".into());
            answered.await.unwrap();
        }
    });
    let start = Instant::now();
    for _ in 0..size {
        let answer = near.request(subject.clone(), r#"{"Total":0}"#.into()).await;
        assert_eq!(answer.unwrap().payload, "0");
    }
    nanos_each(start, size)
}

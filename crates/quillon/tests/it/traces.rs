//! Tracing as an application meets it: a global subscriber, on several threads.

use std::process::Command;

use quillon::prelude::*;
use quillon::{Router, Routing};
use tracing::{Instrument, info, info_span};

use crate::common::*;

const CHILD: &str = "QUILLON_TEST_TRACED";

struct Front(ActorRef<Order>);

impl Actor for Front {
    type Message = Reply<()>;

    async fn started(&mut self, _: &mut Context<Self>) -> ActorResult {
        info!("front started");
        Ok(())
    }

    async fn handle(&mut self, reply: Reply<()>, _: &mut Context<Self>) -> ActorResult {
        tokio::task::yield_now().await;
        info!("front handles");
        self.0.send(order(1)).await.map_err(|_| "refused")?;
        reply.send(());
        Ok(())
    }
}

struct Back;

impl Actor for Back {
    type Message = Order;

    async fn handle(&mut self, _: Order, _: &mut Context<Self>) -> ActorResult {
        info!("back handles");
        Err("declined".into())
    }
}

async fn application() {
    tracing_subscriber::fmt()
        .with_ansi(false)
        .map_writer(quillon::name_actors)
        .init();
    let site = Site::new(Store::Persistent);
    let (system, queue) = site.start().await;
    let pool = Router::pool_with(
        Routing::round_robin(),
        SpawnOptions::new().blocking(),
        || Back,
    );
    let pool = system.spawn_router("pool", pool.size(1)).unwrap();
    let front = system.spawn("front", move || Front(pool.clone())).unwrap();
    for _ in 0..2 {
        let request = async { front.ask(|reply| reply).await.unwrap() };
        request.instrument(info_span!("request")).await;
    }
    while oldest_first(&queue).await.len() < 2 {
        tokio::time::sleep(std::time::Duration::from_millis(5)).await;
    }
    for letter in oldest_first(&queue).await {
        println!("stored {}", letter.trace_id.unwrap());
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_request_is_followed_through_an_ask_a_router_and_a_blocking_actor_into_the_store() {
    // A global subscriber needs a process of its own.
    if std::env::var_os(CHILD).is_some() {
        return application().await;
    }
    let output = Command::new(std::env::current_exe().unwrap())
        .args(["traces::a_request_is_followed", "--nocapture"])
        .env(CHILD, "1")
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    let log = String::from_utf8(output.stdout).unwrap();
    let count = |parts: &[&str]| {
        log.lines()
            .filter(|line| parts.iter().all(|it| line.contains(it)))
            .count()
    };

    assert_eq!(count(&["/user/front", "front started"]), 1, "{log}");
    let ids = Vec::from_iter(log.lines().filter_map(|line| line.strip_prefix("stored ")));
    assert!(ids.len() == 2 && ids[0] != ids[1], "{log}");
    for id in ids {
        assert_eq!(count(&["/user/front", id, "front handles"]), 1, "{log}");
        assert_eq!(count(&["/user/pool/", id, "back handles"]), 1, "{log}");
    }
}

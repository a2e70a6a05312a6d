//! What is left of a message whose handler fails, when the actor was spawned with no options.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;
use quillon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::common::*;

/// Not `Clone`.
#[derive(Serialize, Deserialize)]
struct Charge {
    card: String,
    receipt_to: ActorRef<Order>,
    reply: Reply<()>,
}

impl Durable for Charge {
    const NAME: &'static str = "test.Charge";
}

fn charge(system: &ActorSystem, reply: Reply<()>) -> Charge {
    Charge {
        card: "made-up-number".into(),
        receipt_to: system.lookup("/user/receipts").unwrap(),
        reply,
    }
}

#[tokio::test]
async fn a_registered_type_is_kept_unasked_and_replays() {
    for site in Site::both() {
        let builder = site.builder(DeadLetterOptions::new()).register::<Charge>();
        let system = builder.start().await.unwrap();
        let (queue, receipts) = (system.dead_letters(), Recorder::spawn(&system, "receipts"));
        let is_up = AtomicBool::new(false);
        let gateway = spawn(&system, "gateway", move |charge: Charge, _| {
            if !is_up.swap(true, Relaxed) {
                return Err("declined".into());
            }
            charge.receipt_to.tell(order(charge.card.len() as u64));
            Ok(())
        });
        gateway.ask(|it| charge(&system, it)).await.unwrap_err();
        let letter = oldest_first(&queue).await.remove(0);
        assert!(queue.replay(letter.id).await.unwrap().is_replayed());
        assert_eq!(receipts.received(1).await, [order(14)]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_dry_run_starts_no_entity_that_the_message_names() {
    let site = Site::new(Store::Memory);
    let builder = site.builder(DeadLetterOptions::new()).register::<Charge>();
    let system = builder.start().await.unwrap();
    let shops = system.entities("shops", |_| Recorder::default()).unwrap();
    let gateway = spawn(&system, "gateway", |_: Charge, _| Err("declined".into()));
    gateway.tell(Charge {
        card: String::new(),
        receipt_to: system.lookup("/user/shops/entity-1").unwrap(),
        reply: Reply::detached(),
    });
    tokio::time::sleep(std::time::Duration::from_secs(300)).await;
    let queue = system.dead_letters();
    let (letter, dry_run) = (
        oldest_first(&queue).await.remove(0),
        ReplayOptions::new().dry_run(true),
    );
    assert!(
        queue
            .replay_with(letter.id, dry_run)
            .await
            .unwrap()
            .is_replayed()
    );
    assert_eq!(shops.active(), 0);
}

#[tokio::test]
async fn children_routees_entities_and_singletons_keep_it_too() {
    struct Failing;
    impl Actor for Failing {
        type Message = Order;
        async fn handle(&mut self, order: Order, ctx: &mut Context<Self>) -> ActorResult {
            match order.id {
                0 => ctx.spawn("child", || Self)?.tell(super::common::order(1)),
                5 => ctx.reject("refused"),
                _ => return Err("declined".into()),
            }
            Ok(())
        }
    }
    let site = Site::new(Store::Persistent);
    let (system, queue) = site.start().await;
    let parent = system.spawn("parent", || Failing).unwrap();
    parent.tell(order(0));
    let pool = Router::pool(Routing::round_robin(), || Failing);
    system.spawn_router("pool", pool).unwrap().tell(order(2));
    system
        .entities("e", |_| Failing)
        .unwrap()
        .tell("a", order(3));
    system.singleton("s", || Failing).unwrap().tell(order(4));
    parent.tell(order(5));
    until(async || queue.metrics().captured == 5).await;
    let mut kept = ids(&queue, Filter::new()).await;
    kept.sort_unstable();
    assert_eq!(kept, [1, 2, 3, 4, 5]);
}

#[tokio::test]
async fn an_actor_a_deployment_or_the_system_can_opt_out() {
    for (config, options) in [
        ("", SpawnOptions::new().forget_failed()),
        ("quillon.keep-failed = false", SpawnOptions::new()),
        (
            r#"quillon.deployment."/user/a".keep-failed = false"#,
            SpawnOptions::new(),
        ),
    ] {
        let site = Site::new(Store::Memory);
        let builder = site.builder(DeadLetterOptions::new()).config_str(config);
        let system = builder.start().await.unwrap();
        spawn_with(&system, "a", options, |_: Order, _| Err("declined".into())).tell(order(1));
        let queue = system.dead_letters();
        until(async || queue.metrics().captured == 1).await;
        assert!(degraded(&oldest_first(&queue).await[0]).contains("keep_failed"));
    }
}

#[tokio::test]
async fn the_log_and_the_asker_get_the_cause_masked_as_the_letter_is() {
    #[derive(Clone, Default)]
    struct Log(Arc<Mutex<Vec<u8>>>);
    impl std::io::Write for Log {
        fn write(&mut self, line: &[u8]) -> std::io::Result<usize> {
            self.0.lock().write(line)
        }
        fn flush(&mut self) -> std::io::Result<()> {
            Ok(())
        }
    }

    // With one subscriber alone, a callsite that another test's thread meets first is cached as off.
    let _second = tracing::Dispatch::new(tracing_subscriber::registry());
    for store in [Store::Off, Store::Memory] {
        let log = Log::default();
        let writer = log.clone();
        let subscriber = tracing_subscriber::fmt().with_ansi(false);
        let subscriber = subscriber.with_writer(move || writer.clone()).finish();
        let _guard = tracing::subscriber::set_default(subscriber);

        let site = Site::new(store);
        let builder = site.builder(DeadLetterOptions::new().mask_fields(["card", "cvv"]));
        let system = builder.register::<Charge>().start().await.unwrap();
        Recorder::spawn(&system, "receipts");
        let gateway = spawn(&system, "gateway", |charge: Charge, _| {
            Err(format!("{} is declined\n, cvv=987", charge.card).into())
        });
        let error = gateway.ask(|it| charge(&system, it)).await.unwrap_err();
        until(async || gateway.erase().restarts() == 1).await;

        let log = String::from_utf8(log.0.lock().clone()).unwrap();
        assert_eq!(log.matches("*** is declined , cvv=***").count(), 2, "{log}");
        let error = error.to_string();
        assert!(
            error.contains("*** is declined") && !error.contains("987"),
            "{error}"
        );
        assert!(!log.contains("made-up"), "{log}");
    }
}

//! Sharded, event-sourced tills, and a singleton that takes a payment at one of them each second.
//!
//! `cargo xtask cluster-demo` runs three nodes of this on NATS and PostgreSQL. With no
//! configuration the same code runs on its own, with its journal in `tills.db`.

use std::time::Duration;

use quillon::SystemBuilder;
use quillon::prelude::*;
use serde::{Deserialize, Serialize};

#[derive(Clone, Serialize, Deserialize)]
struct Pay {
    cents: u64,
    total: Reply<u64>,
}

#[derive(Serialize, Deserialize)]
struct Paid(u64);

#[derive(Default, Serialize, Deserialize)]
struct Takings(u64);

#[derive(Clone, Serialize, Deserialize)]
struct NextCustomer;

impl Durable for Pay {
    const NAME: &'static str = "tills.Pay";
}

impl Durable for Paid {
    const NAME: &'static str = "tills.Paid";
}

impl Durable for Takings {
    const NAME: &'static str = "tills.Takings";
}

impl Durable for NextCustomer {
    const NAME: &'static str = "tills.NextCustomer";
}

struct Till;

impl EventSourced for Till {
    type Command = Pay;
    type Event = Paid;
    type State = Takings;

    async fn handle(
        &mut self,
        _: &Takings,
        pay: Pay,
        _: &mut Context<Persistent<Self>>,
    ) -> Result<Effect<Self>, ActorError> {
        Ok(Effect::persist(Paid(pay.cents)).then_reply(pay.total, |takings: &Takings| takings.0))
    }

    fn apply(takings: &mut Takings, Paid(cents): Paid) {
        takings.0 += cents;
    }
}

struct Usher {
    tills: Entities<Pay>,
    customers: u64,
}

impl Actor for Usher {
    type Message = NextCustomer;

    async fn started(&mut self, ctx: &mut Context<Self>) -> ActorResult {
        println!("the usher is on this node");
        ctx.timers()
            .fixed_delay("customer", Duration::from_secs(1), || NextCustomer);
        Ok(())
    }

    async fn handle(&mut self, _: NextCustomer, _: &mut Context<Self>) -> ActorResult {
        self.customers += 1;
        let till = (self.customers % 12).to_string();
        match self
            .tills
            .ask(&till, |total| Pay { cents: 100, total })
            .await
        {
            Ok(total) => println!("till {till} has taken {total}"),
            Err(error) => println!("{error}"),
        }
        Ok(())
    }
}

async fn start(
    builder: SystemBuilder,
) -> Result<(ActorSystem, Entities<Pay>), Box<dyn std::error::Error>> {
    let system = builder
        .register::<Pay>()
        .register::<NextCustomer>()
        .start()
        .await?;
    let tills = system.entities("tills", |id| Persistent::new(format!("till-{id}"), Till))?;
    let handle = tills.clone();
    system.singleton("usher", move || Usher {
        tills: handle.clone(),
        customers: 0,
    })?;
    Ok((system, tills))
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    tracing_subscriber::fmt()
        .with_ansi(false)
        .map_writer(quillon::name_actors)
        .init();
    let (system, _) = start(ActorSystem::builder("tills")).await?;
    println!("{}", system.run_until_terminated().await?);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn it_runs_on_its_own() {
    let builder = ActorSystem::builder("tills").config_str(r#"quillon.journal.url = "memory:""#);
    let (system, tills) = start(builder).await.unwrap();
    let pay = |total| Pay { cents: 7, total };
    assert_eq!(tills.ask("kiosk", pay).await.unwrap(), 7);
    system.terminate().await.unwrap();
}

//! Event-sourced bank accounts that survive a restart, and a projection that reports on them.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, Mutex};

use quillon::prelude::*;
use serde::{Deserialize, Serialize};

type Result<T, E = Box<dyn std::error::Error>> = std::result::Result<T, E>;

#[derive(Clone, Serialize, Deserialize)]
enum Command {
    Deposit(u64, Reply<Answer>),
    Withdraw(u64, Reply<Answer>),
    Balance(Reply<Answer>),
}

/// The balance in cents.
type Answer = Result<u64, Refusal>;

#[derive(Debug, PartialEq, thiserror::Error, Serialize, Deserialize)]
enum Refusal {
    #[error("only {0} cents are left")]
    Overdrawn(u64),
    #[error("the account cannot hold that much")]
    TooLarge,
}

#[derive(Debug, Serialize, Deserialize)]
enum Event {
    Deposited { cents: u64 },
    Withdrawn { cents: u64 },
}

#[derive(Default, Serialize, Deserialize)]
struct Balance {
    cents: u64,
}

impl Durable for Command {
    const NAME: &'static str = "bank.Command";
}

impl Durable for Event {
    const NAME: &'static str = "bank.Event";
}

impl Durable for Balance {
    const NAME: &'static str = "bank.Balance";
}

struct Account;

impl EventSourced for Account {
    type Command = Command;
    type Event = Event;
    type State = Balance;

    async fn handle(
        &mut self,
        balance: &Balance,
        command: Command,
        _: &mut Context<Persistent<Self>>,
    ) -> Result<Effect<Self>, ActorError> {
        let (event, reply) = match command {
            Command::Balance(reply) => return Ok(Effect::reply(reply, Ok(balance.cents))),
            Command::Deposit(cents, reply) if balance.cents.checked_add(cents).is_none() => {
                return Ok(Effect::reply(reply, Err(Refusal::TooLarge)));
            }
            Command::Withdraw(cents, reply) if cents > balance.cents => {
                return Ok(Effect::reply(reply, Err(Refusal::Overdrawn(balance.cents))));
            }
            Command::Deposit(cents, reply) => (Event::Deposited { cents }, reply),
            Command::Withdraw(cents, reply) => (Event::Withdrawn { cents }, reply),
        };
        Ok(Effect::persist(event).then_reply(reply, |balance: &Balance| Ok(balance.cents)))
    }

    fn apply(balance: &mut Balance, event: Event) {
        match event {
            Event::Deposited { cents } => balance.cents += cents,
            Event::Withdrawn { cents } => balance.cents -= cents,
        }
    }

    fn tags(&self, _: &Event) -> Vec<String> {
        vec!["accounts".into()]
    }

    fn snapshots(&self) -> Snapshots {
        Snapshots::every(100)
    }
}

/// Stands in for a reporting database. Its key makes an event that comes twice harmless.
#[derive(Clone, Default)]
struct Statements(Arc<Mutex<BTreeMap<(String, u64), Event>>>);

impl Projection for Statements {
    type Event = Event;

    async fn handle(&mut self, recorded: Recorded<Event>) -> ActorResult {
        let mut lines = self.0.lock().expect("no holder panics");
        lines.insert((recorded.persistence_id, recorded.sequence), recorded.event);
        Ok(())
    }
}

async fn open(database: &Path) -> Result<(ActorSystem, Entities<Command>)> {
    let system = ActorSystem::builder("bank")
        .dead_letters(DeadLetterOptions::new().store(Store::Persistent))
        .journal(JournalOptions::new().sqlite(database))
        .register::<Command>()
        .start()
        .await?;
    // `Command` is registered, so one that cannot be committed is kept, to be replayed.
    let accounts = system.entities("accounts", |id| {
        Persistent::new(format!("account-{id}"), Account)
    })?;
    Ok((system, accounts))
}

#[tokio::main]
async fn main() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let database = folder.path().join("bank.db");

    let (system, accounts) = open(&database).await?;
    accounts
        .ask("1", |reply| Command::Deposit(10_000, reply))
        .await??;
    accounts
        .ask("2", |reply| Command::Deposit(2_500, reply))
        .await??;
    let balance = accounts
        .ask("1", |reply| Command::Withdraw(1_250, reply))
        .await??;
    println!("Account 1 holds {balance} cents.");
    if let Err(refusal) = accounts
        .ask("2", |reply| Command::Withdraw(9_000, reply))
        .await?
    {
        println!("Account 2 refuses to pay 9000: {refusal}.");
    }
    system.terminate().await?;

    let (system, accounts) = open(&database).await?;
    let recovered = accounts.ask("1", Command::Balance).await??;
    println!("After a restart, account 1 holds {recovered} cents.\n");
    assert_eq!(recovered, balance);

    let statements = Statements::default();
    system
        .project(
            "statements",
            EventSource::tag("accounts"),
            statements.clone(),
        )?
        .caught_up()
        .await?;
    system.terminate().await?;
    let lines = statements.0.lock().expect("no holder panics");
    for ((account, sequence), event) in lines.iter() {
        println!("{account} #{sequence}: {event:?}");
    }
    assert_eq!(lines.len(), 3);
    Ok(())
}

#[test]
fn the_accounts_survive_a_restart() -> Result<()> {
    main()
}

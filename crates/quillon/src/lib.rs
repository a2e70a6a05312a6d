//! An actor framework on tokio in which every message is accounted for.
//!
//! ```
//! use quillon::prelude::*;
//!
//! #[derive(Default)]
//! struct Counter { total: u64 }
//!
//! enum Command { Add(u64), Total(Reply<u64>) }
//!
//! impl Actor for Counter {
//!     type Message = Command;
//!
//!     async fn handle(&mut self, message: Command, _ctx: &mut Context<Self>) -> ActorResult {
//!         match message {
//!             Command::Add(n) => self.total += n,
//!             Command::Total(reply) => reply.send(self.total),
//!         }
//!         Ok(())
//!     }
//! }
//!
//! #[tokio::main]
//! async fn main() -> Result<(), Box<dyn std::error::Error>> {
//!     let system = ActorSystem::builder("demo").start().await?;
//!     let counter: ActorRef<Command> = system.spawn("counter", Counter::default)?;
//!     counter.tell(Command::Add(2));
//!     assert_eq!(counter.ask(Command::Total).await?, 2);
//!     system.terminate().await?;
//!     Ok(())
//! }
//! ```
//!
//! | Feature | Default | Adds |
//! |---|---|---|
//! | `sqlite` | yes | the embedded journal database |
//! | `admin` | no | HTTP endpoints for metrics, health and the dead-letter queue |
//! | `postgres` | no | the journal and the dead letters on PostgreSQL |
//! | `kafka` | no | Kafka consumers and the outbox relay |
//! | `cluster` | no | remote refs, singletons and sharding across nodes; turns on `postgres` |
//! | `bincode` | no | [`Codec::Bincode`] |
//! | `testkit` | no | probes, virtual time and leak checks, as `quillon::testkit` |

mod builder;
#[cfg(feature = "cluster")]
mod clustering;
mod database;
mod journal;
#[cfg(doctest)]
mod manual;
mod parking;
mod settings;

pub use builder::{ActorSystemExt, StartError, SystemBuilder};
pub use database::open_dead_letters;
pub use jiff::Timestamp;
pub use journal::JournalOptions;
#[cfg(feature = "admin")]
pub use quillon_admin as admin;
#[cfg(feature = "cluster")]
pub use quillon_cluster as cluster;
pub use quillon_config::{ByteSize, Config, ConfigError};
pub use quillon_core::*;
pub use quillon_deadletters as dead_letters;
pub use quillon_kafka as kafka;
pub use quillon_metrics as metrics;
pub use quillon_persistence as persistence;
#[cfg(feature = "postgres")]
pub use quillon_postgres as postgres;
#[cfg(feature = "sqlite")]
pub use quillon_sqlite as sqlite;
#[cfg(feature = "testkit")]
pub use quillon_testkit as testkit;
pub use settings::Settings;
pub use uuid::Uuid;

/// What most programs need: `use quillon::prelude::*`.
pub mod prelude {
    #[cfg(feature = "admin")]
    pub use crate::admin::{AdminExt, AdminOptions};
    #[cfg(feature = "cluster")]
    pub use crate::cluster::{ClusterExt, ClusterOptions};
    pub use crate::dead_letters::{
        DeadLetterOptions, DeadLettersExt, EntryPayload, Filter, Replay, ReplayOptions, Status,
        Store,
    };
    #[cfg(feature = "kafka")]
    pub use crate::kafka::KafkaExt;
    pub use crate::metrics::MetricsExt;
    pub use crate::persistence::{
        Effect, EventSource, EventSourced, PersistenceExt, Persistent, Projection,
        ProjectionOptions, Recorded, Recovery, Snapshots,
    };
    pub use crate::{
        Actor, ActorError, ActorPath, ActorRef, ActorResult, ActorSystem, ActorSystemExt, Backoff,
        Context, DeadLetter, Directive, Durable, Entities, JournalOptions, Mailbox, Overflow,
        Payload, Reason, Recipient, Reply, Retry, Router, Routing, SpawnOptions, Supervision,
        SystemOptions, Terminated,
    };
}

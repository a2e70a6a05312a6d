//! Quillon on Kafka: a consumer that retries, parks and replays, and an outbox relay.
//!
//! The path of one record: the `member` is assigned its partition and opens a `feed`; that
//! partition's `lane` reads it, finds its handlers by `routing`, takes their `claims` and has each
//! `host` actor run it; what fails for good goes to `parking`; and then the offset may pass it.

#[cfg(feature = "client")]
mod client;
#[cfg(feature = "client")]
mod consumer;
mod error;
#[cfg(feature = "client")]
mod handler;
mod options;
#[cfg(feature = "client")]
mod record;
#[cfg(feature = "client")]
mod relay;
#[cfg(feature = "client")]
mod system;

pub use error::KafkaError;
pub use options::{KafkaOptions, KafkaSettings, TransportOptions};
#[cfg(feature = "client")]
pub use {
    consumer::{ConsumerBuilder, ConsumerHandle},
    handler::{FromRecord, Handler, Raw, Versioned},
    rdkafka,
    record::Record,
    system::KafkaExt,
};

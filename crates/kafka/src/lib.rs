//! Quillon on Kafka: a consumer that retries, parks and replays, and an outbox relay.
//!
//! The modules are layers, lowest first. Each uses only those before it.
//!
//! 1. `error` and `options` are the settings, and `transports` finds them in a running system.
//! 2. `record` and `handler` are what an application sees, and `client` sets librdkafka up.
//! 3. `consumer` and `relay` do the work, and `system` adds them to `ActorSystem`.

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
#[cfg(feature = "client")]
mod transports;

pub use error::KafkaError;
pub use options::{KafkaOptions, TransportOptions};
#[cfg(feature = "client")]
pub use {
    consumer::{ConsumerBuilder, ConsumerHandle},
    handler::{FromRecord, Handler, Raw, Versioned},
    rdkafka,
    record::Record,
    system::KafkaExt,
};

/// What the `quillon` builder needs of this crate. It is not for applications, and changes freely.
#[doc(hidden)]
pub mod spi {
    pub use crate::options::KafkaSettings;
}

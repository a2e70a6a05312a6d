//! The ways in from an [`ActorSystem`].

use std::sync::Arc;

use quillon_config::spi::Options;
use quillon_core::ActorSystem;
use quillon_deadletters::{DeadLettersExt, Store};
use quillon_persistence::{EventSource, ProjectionHandle};

use crate::options::{KafkaSettings, Settings};
use crate::{ConsumerBuilder, KafkaError, KafkaOptions};

/// Adds Kafka to [`ActorSystem`]. A consumer or relay needs `quillon.dead-letters.store = persistent`.
pub trait KafkaExt {
    /// Begins to build the consumer of the transport of this name.
    fn kafka_consumer(&self, transport: &str) -> ConsumerBuilder;

    /// Starts a projection at `/user/<name>` that sends each event of `source` to the transport's
    /// topic, at least once. It retries as `quillon.projections` says, and then parks the event as
    /// `relay-failed`.
    fn kafka_relay(
        &self,
        name: &str,
        source: EventSource,
        transport: &str,
    ) -> impl Future<Output = Result<ProjectionHandle, KafkaError>> + Send;
}

impl KafkaExt for ActorSystem {
    fn kafka_consumer(&self, transport: &str) -> ConsumerBuilder {
        ConsumerBuilder::new(self.clone(), transport.into())
    }

    async fn kafka_relay(
        &self,
        name: &str,
        source: EventSource,
        transport: &str,
    ) -> Result<ProjectionHandle, KafkaError> {
        crate::relay::start(self, name, source, settings(self, transport)?).await
    }
}

pub(crate) fn all_settings(system: &ActorSystem) -> Arc<KafkaSettings> {
    system
        .extension()
        .unwrap_or_else(|| KafkaOptions::defaults().into())
}

/// The settings of a transport that this system is able to use.
pub(crate) fn settings(system: &ActorSystem, name: &str) -> Result<Arc<Settings>, KafkaError> {
    let settings = all_settings(system).find(name)?;
    for (key, value) in [("brokers", &settings.brokers), ("topic", &settings.topic)] {
        if value.is_empty() {
            return Err(KafkaError::setting(name, key, "it is required"));
        }
    }
    if system.dead_letters().store() != Store::Persistent {
        return Err(KafkaError::Invalid(format!(
            "the Kafka transport {name:?} has nowhere to park what fails; set `quillon.dead-letters.store = persistent`"
        )));
    }
    Ok(settings.into())
}

//! What the parts of one consumer share.

use std::sync::{Arc, OnceLock};

use quillon_core::{ActorPath, ActorRef, ActorSystem};
use quillon_deadletters::DeadLetters;
use quillon_persistence::Journal;
use rdkafka::error::{KafkaError as ClientError, RDKafkaErrorCode as Code};
use tokio_util::sync::CancellationToken;

use super::actors::Task;
use super::routing::Routing;
use crate::KafkaError;
use crate::client::Producer;
use crate::options::Settings;

pub(super) struct Shared {
    pub(super) system: ActorSystem,
    pub(super) queue: DeadLetters,
    pub(super) keys: Journal,
    pub(super) settings: Arc<Settings>,
    pub(super) routing: Arc<Routing>,
    pub(super) producer: Producer,
    pub(super) path: ActorPath,
    /// The parent of each handler's instances.
    pub(super) parents: Vec<ActorRef<Task>>,
    pub(super) halt: CancellationToken,
    pub(super) failure: OnceLock<KafkaError>,
}

impl Shared {
    /// Ends the consumer, since to go on would pass over a record.
    pub(super) fn fail(&self, error: KafkaError) {
        if !self.halt.is_cancelled() && self.failure.set(error.clone()).is_ok() {
            tracing::error!(transport = self.settings.name, %error, "a Kafka consumer failed, and stops");
        }
        self.halt.cancel();
    }

    /// Logs an error that librdkafka recovers from by itself. Returns one after which it cannot go
    /// on, or would skip records.
    pub(super) fn check_error(&self, error: &ClientError) -> Result<(), KafkaError> {
        let unreadable = matches!(
            error.rdkafka_error_code(),
            Some(
                Code::BadMessage
                    | Code::BadCompression
                    | Code::NotImplemented
                    | Code::AutoOffsetReset
            )
        );
        if unreadable || matches!(error, ClientError::MessageConsumptionFatal(_)) {
            return Err(self
                .settings
                .broker_error(format!("cannot be read: {error}")));
        }
        if !matches!(error, ClientError::PartitionEOF(_)) {
            tracing::warn!(transport = self.settings.name, %error, "a Kafka consumer had an error, and goes on");
        }
        Ok(())
    }
}

use quillon_core::{ShutdownError, SpawnError};

/// Why a consumer or relay did not start, or did not end well. No message quotes a record or a password.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message describes its fields")]
pub enum KafkaError {
    #[error("quillon.kafka.{key}: {problem}")]
    Setting { key: String, problem: String },
    #[error("{0}")]
    Invalid(String),
    #[error("the Kafka transport {transport:?} {problem}")]
    Broker { transport: String, problem: String },
    #[error("the journal is unavailable: {0}")]
    Journal(String),
    #[error("a handler's actor is gone, so its consumer has stopped: {0}")]
    HandlerStopped(String),
    #[error(transparent)]
    Spawn(#[from] SpawnError),
    #[error(transparent)]
    Shutdown(#[from] ShutdownError),
}

#[cfg(feature = "client")]
impl KafkaError {
    pub(crate) fn setting(transport: &str, key: &str, problem: impl Into<String>) -> Self {
        Self::Setting {
            key: format!("transports.{transport}.{key}"),
            problem: problem.into(),
        }
    }
}

/// What is wrong with a property, without its value, which may be a password under a misspelt name.
#[cfg(feature = "client")]
pub(crate) fn config_problem(error: rdkafka::error::KafkaError) -> String {
    match error {
        rdkafka::error::KafkaError::ClientConfig(_, problem, ..) => problem,
        other => other.to_string(),
    }
}

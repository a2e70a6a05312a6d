//! A transport's settings, as a running system has them.

use std::sync::Arc;

use quillon_config::spi::Options;
use quillon_core::ActorSystem;
use quillon_deadletters::{DeadLettersExt, Store};

use crate::options::{KafkaSettings, Settings};
use crate::{KafkaError, KafkaOptions};

pub(crate) fn all_settings(system: &ActorSystem) -> Arc<KafkaSettings> {
    let defaults = || KafkaOptions::defaults().into();
    system.extension().unwrap_or_else(defaults)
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

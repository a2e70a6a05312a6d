//! One entry of `quillon.kafka.transports`.

use std::time::Duration;

use quillon_core::{Backoff, Retry};
use serde::{Deserialize, Serialize};

use super::name_problem;
use super::properties::Properties;
use crate::KafkaError;

/// Declares each setting once: its field, setter, fallback and default.
macro_rules! settings {
    ($($(#[$doc:meta])* $field:ident: $ty:ty, from $given:ty = $default:expr;)*) => {
        /// Binds a topic and a consumer group.
        ///
        /// ```
        /// use quillon_kafka::TransportOptions;
        ///
        /// let options = TransportOptions::new()
        ///     .brokers("kafka-1:9093,kafka-2:9093")
        ///     .topic("orders")
        ///     .group("billing")
        ///     .property("security.protocol", "ssl");
        /// ```
        #[derive(Clone, Debug, Default, Serialize, Deserialize)]
        #[serde(default, rename_all = "kebab-case", deny_unknown_fields)]
        #[must_use]
        pub struct TransportOptions {
            $($field: Option<$ty>,)*
            ignore_types: Option<Vec<String>>,
            retry: Retry,
            properties: Properties,
        }

        /// A transport with its defaults filled in. Empty text is a setting that is off.
        #[cfg_attr(not(feature = "client"), allow(dead_code))]
        pub(crate) struct Settings {
            pub(crate) name: String,
            $(pub(crate) $field: $ty,)*
            pub(crate) ignore_types: Vec<String>,
            pub(crate) retry: Retry,
            pub(crate) properties: Properties,
        }

        impl TransportOptions {
            $(
                $(#[$doc])*
                pub fn $field(mut self, $field: $given) -> Self {
                    self.$field = Some($field.into());
                    self
                }
            )*

            /// Takes each field and property that is not set here from `fallback`.
            pub fn or(self, mut fallback: Self) -> Self {
                fallback.properties.0.extend(self.properties.0);
                Self {
                    $($field: self.$field.or(fallback.$field),)*
                    ignore_types: self.ignore_types.or(fallback.ignore_types),
                    retry: self.retry.or(fallback.retry),
                    properties: fallback.properties,
                }
            }

            pub(super) fn with_defaults(self) -> Self {
                self.or(Self {
                    $($field: Some($default),)*
                    ignore_types: Some(Vec::new()),
                    retry: Retry::new(4, Backoff::default()),
                    properties: Properties::default(),
                })
            }

            pub(crate) fn settings(&self, name: &str) -> Settings {
                let filled = self.clone().with_defaults();
                Settings {
                    name: name.into(),
                    $($field: filled.$field.unwrap_or_default(),)*
                    ignore_types: filled.ignore_types.unwrap_or_default(),
                    retry: filled.retry,
                    properties: filled.properties,
                }
            }
        }
    };
}

settings! {
    /// The brokers to ask first, as `host:port` with commas between. Required.
    brokers: String, from impl Into<String> = String::new();
    /// The topic that is consumed, or that a relay writes to. Required.
    topic: String, from impl Into<String> = String::new();
    /// The consumer group. Required for a consumer.
    group: String, from impl Into<String> = String::new();
    /// A topic that gets a copy of each parked letter. Default: none.
    dead_letter_topic: String, from impl Into<String> = String::new();
    /// A topic for replays, which the consumer then reads too. Default: replays go to `topic`.
    replay_topic: String, from impl Into<String> = String::new();
    /// The header that names an event's type. Default: `event-type`.
    type_header: String, from impl Into<String> = "event-type".into();
    /// The header that identifies an event. Default: `event-id`.
    id_header: String, from impl Into<String> = "event-id".into();
    /// The type of a record that has no type header. Default: none, so such a record is parked.
    default_type: String, from impl Into<String> = String::new();
    /// How long the idempotency keys of a member that died stay claimed. At least 1 s. Default: 30 s.
    key_lease: Duration, from Duration = Duration::from_secs(30);
    /// How long a handler's success is remembered. Default: 7 days.
    key_ttl: Duration, from Duration = Duration::from_hours(7 * 24);
    /// How long to wait for the brokers at the start, and for each acknowledgement. Default: 10 s.
    broker_timeout: Duration, from Duration = Duration::from_secs(10);
    /// How long a rebalance waits for the handlers that are running. Default: 30 s.
    revoke_timeout: Duration, from Duration = Duration::from_secs(30);
}

impl TransportOptions {
    /// Options with nothing set.
    pub fn new() -> Self {
        Self::default()
    }

    /// Event types that are passed over, where an unknown type would be parked.
    pub fn ignore_types(mut self, types: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.ignore_types = Some(types.into_iter().map(Into::into).collect());
        self
    }

    /// How a failing handler is tried. Default: 4 attempts, with pauses that double from 100 ms.
    pub fn retry(self, retry: Retry) -> Self {
        Self { retry, ..self }
    }

    /// Passes one of librdkafka's own properties, such as those for TLS and SASL, to its clients.
    pub fn property(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.properties.0.insert(name.into(), value.into());
        self
    }

    /// A setting that is missing is no fault yet, since code may add it to what a file says.
    pub(super) fn check(&self, name: &str) -> Result<(), KafkaError> {
        if let Some(problem) = name_problem(name) {
            let key = "transports".into();
            return Err(KafkaError::Setting { key, problem });
        }
        let it = self.settings(name);
        let refuse = |key, problem: String| Err(KafkaError::setting(name, key, problem));
        let topics = [
            ("topic", &it.topic),
            ("replay-topic", &it.replay_topic),
            ("dead-letter-topic", &it.dead_letter_topic),
        ];
        for (place, &(key, topic)) in topics.iter().enumerate() {
            let legal = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
            if !topic.bytes().all(legal) || topic.len() > 249 {
                return refuse(
                    key,
                    format!("{topic:?} is not up to 249 ASCII letters, digits, `.`, `_` and `-`"),
                );
            }
            if let Some((other, _)) = topics[..place]
                .iter()
                .find(|it| it.1 == topic && !topic.is_empty())
            {
                return refuse(
                    key,
                    format!("{topic:?} is also the `{other}`; name another, or leave it empty"),
                );
            }
        }
        for (key, given) in [
            ("type-header", &self.type_header),
            ("id-header", &self.id_header),
        ] {
            if let Some(header) = given
                && (header.is_empty() || it.type_header == it.id_header)
            {
                return refuse(
                    key,
                    format!(
                        "it is {header:?}; the type and the id each need a header of their own"
                    ),
                );
            }
        }
        let (second, day) = (Duration::from_secs(1), Duration::from_hours(24));
        for (key, value, range) in [
            ("key-lease", it.key_lease, second..=day),
            ("key-ttl", it.key_ttl, second..=Duration::MAX),
            ("broker-timeout", it.broker_timeout, second..=day),
            ("revoke-timeout", it.revoke_timeout, Duration::ZERO..=day),
        ] {
            if !range.contains(&value) {
                let limit = if value < second {
                    "at least 1s"
                } else {
                    "at most 24h"
                };
                return refuse(key, format!("it is {value:?}, and must be {limit}"));
            }
        }
        if let Some(problem) = it.properties.reserved() {
            return refuse("properties", problem);
        }
        #[cfg(feature = "client")]
        crate::client::check_properties(&it)?;
        Ok(())
    }
}

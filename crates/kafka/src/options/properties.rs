//! librdkafka's own settings.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// What the promises of this crate rest on, and what to do instead.
const RESERVED: &[(&[&str], &str)] = &[
    (
        &["bootstrap.servers", "metadata.broker.list"],
        "set `brokers` instead",
    ),
    (&["group.id"], "set `group` instead"),
    (
        &["message.timeout.ms", "delivery.timeout.ms"],
        "set `broker-timeout` instead",
    ),
    (
        &[
            "enable.auto.offset.store",
            "enable.auto.commit",
            "auto.commit.enable",
        ],
        "an offset is committed only when its message is handled or parked",
    ),
    (
        &[
            "acks",
            "request.required.acks",
            "delivery.report.only.error",
            "transactional.id",
        ],
        "a message counts as sent only when every replica in sync has it",
    ),
];

/// How the names end of the properties that are text, and may well be all digits.
const TEXTS: &[&str] = &[
    "username",
    "password",
    "passphrase",
    "secret",
    ".id",
    ".rack",
];

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(try_from = "Map<String, Value>")]
pub(crate) struct Properties(pub(crate) BTreeMap<String, String>);

impl Properties {
    /// The first property that may not be set, and why.
    pub(super) fn reserved(&self) -> Option<String> {
        self.0.keys().find_map(|name| {
            // librdkafka also takes a topic's properties with this prefix.
            let bare = name.strip_prefix("topic.").unwrap_or(name);
            let (_, why) = RESERVED.iter().find(|(names, _)| names.contains(&bare))?;
            Some(format!("`{name}` cannot be set: {why}"))
        })
    }

    /// Why librdkafka refuses them, if it does.
    #[cfg(feature = "client")]
    pub(super) fn refused(&self) -> Option<String> {
        let native = rdkafka::ClientConfig::from_iter(self.0.clone()).create_native_config();
        native.err().map(crate::error::config_problem)
    }

    /// HOCON reads `sasl.username` without quotes as a block within a block.
    fn flatten(&mut self, prefix: &str, block: Map<String, Value>) -> Result<(), String> {
        for (key, value) in block {
            let name = format!("{prefix}{key}");
            match value {
                Value::Null => {}
                Value::Object(block) => self.flatten(&format!("{name}."), block)?,
                Value::Array(_) => {
                    return Err(format!(
                        "`{name}` is a list; write it as one string, with commas"
                    ));
                }
                // As a number, `007` has already become `7`.
                Value::Number(_) if TEXTS.iter().any(|ending| name.ends_with(ending)) => {
                    return Err(format!("`{name}` reads as a number; put it in quotes"));
                }
                Value::String(text) => drop(self.0.insert(name, text)),
                scalar => drop(self.0.insert(name, scalar.to_string())),
            }
        }
        Ok(())
    }
}

impl TryFrom<Map<String, Value>> for Properties {
    type Error = String;

    fn try_from(block: Map<String, Value>) -> Result<Self, String> {
        let mut properties = Self::default();
        properties.flatten("", block).map(|()| properties)
    }
}

//! The settings in force, written out as the configuration that would give them.

use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::Settings;

impl Settings {
    /// The `quillon` block that is in force for the system of this name: these settings, with the
    /// defaults filled in and secrets masked. Functions that were given in code are left out.
    pub fn to_masked_json(&self, system: &str) -> Value {
        let mut json = self.to_json(system);
        quillon_config::mask_secrets(&mut json);
        json
    }

    pub(crate) fn to_json(&self, system: &str) -> Value {
        let mut json = json!(self.system.clone().with_defaults());
        let queue = &self.dead_letters;
        json["dead-letters"] = json!({
            "store": queue.get_store(),
            "max-entries": queue.get_max_entries(),
            "retention": queue.get_retention(),
            "max-replays": queue.get_max_replays(),
            "max-payload-size": queue.get_max_payload_size(),
            "persistence-id": queue.get_persistence_id(system),
            "table": queue.get_table(),
            "claim-timeout": queue.get_claim_timeout(),
            "mask-fields": queue.get_mask_fields(),
        });
        json["journal"] = json!({
            "url": self.journal.get_url(system),
            "table": self.journal.get_table(),
            "pool-size": self.journal.get_pool_size(),
        });
        json["kafka"] = json!(self.kafka.clone().with_defaults());
        json["projections"] = json!(self.projections.clone().with_defaults());
        #[cfg(feature = "admin")]
        {
            json["admin"] = json!({
                "listen": self.admin.get_listen().unwrap_or_default(),
                "token": self.admin.get_token().unwrap_or_default(),
                "token-file": self.admin.get_token_file().map(|it| it.to_string_lossy()).unwrap_or_default(),
                "read-only": self.admin.get_read_only(),
            });
        }
        #[cfg(feature = "cluster")]
        {
            let cluster = &self.cluster;
            json["cluster"] = json!({
                "url": cluster.get_url().unwrap_or_default(),
                "credentials-file": cluster.get_credentials_file().map(|it| it.to_string_lossy()).unwrap_or_default(),
                "ca-file": cluster.get_ca_file().map(|it| it.to_string_lossy()).unwrap_or_default(),
                "node-name": cluster.get_node_name().unwrap_or_default(),
                "host": cluster.get_host(),
                "lease": cluster.get_lease(),
                "ack-timeout": cluster.get_ack_timeout(),
                "hand-over-timeout": cluster.get_hand_over_timeout(),
                "buffer-size": cluster.get_buffer_size(),
                "buffer-timeout": cluster.get_buffer_timeout(),
                "max-message-size": cluster.get_max_message_size(),
            });
        }
        tidy(&mut json);
        json
    }
}

/// Writes durations as people do, and leaves out what is not set.
fn tidy(json: &mut Value) {
    let Value::Object(fields) = json else { return };
    if let Ok(duration) = Duration::deserialize(&*fields) {
        *json = written(duration).into();
        return;
    }
    fields.retain(|_, value| {
        tidy(value);
        !value.is_null()
    });
}

/// In the largest unit that loses nothing.
fn written(duration: Duration) -> String {
    const SECOND: u128 = 1_000_000_000;
    let units = [
        ("h", 3_600 * SECOND),
        ("m", 60 * SECOND),
        ("s", SECOND),
        ("ms", 1_000_000),
    ];
    let nanos = duration.as_nanos();
    match units.iter().find(|(_, size)| nanos.is_multiple_of(*size)) {
        _ if nanos == 0 => "0s".into(),
        Some((unit, size)) => format!("{}{unit}", nanos / size),
        None => format!("{nanos}ns"),
    }
}

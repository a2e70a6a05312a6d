//! The `quillon.cluster` block.

use std::path::PathBuf;
use std::time::Duration;

use async_nats::ServerAddr;
use quillon_config::spi::{Invalid, Layers, Options, Overrides, unless_empty};
use quillon_config::{ByteSize, ConfigError};
use serde::{Deserialize, Serialize};

const SHORTEST: Duration = Duration::from_millis(100);
const LONGEST: Duration = Duration::from_secs(24 * 3_600);

/// What code sets for joining a cluster. The rest comes from the config file, and then from the
/// defaults in `reference.conf`.
///
/// ```
/// let options = quillon_cluster::ClusterOptions::new().url("nats://127.0.0.1:4222").node_name("a");
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct ClusterOptions(Overrides);

impl ClusterOptions {
    /// Options with nothing set.
    pub fn new() -> Self {
        Self::default()
    }

    /// The NATS servers, separated by commas: `nats://host:4222`, or `tls://` for TLS, with
    /// `user:password@` or `token@` if need be. Empty is no cluster.
    pub fn url(self, url: impl Into<String>) -> Self {
        self.set("url", url.into())
    }

    /// A NATS `.creds` file to log in with.
    pub fn credentials_file(self, path: impl Into<PathBuf>) -> Self {
        self.set("credentials-file", path.into())
    }

    /// The PEM certificates to trust for NATS, instead of the machine's.
    pub fn ca_file(self, path: impl Into<PathBuf>) -> Self {
        self.set("ca-file", path.into())
    }

    /// This node's name in paths and listings. A node that restarts under its name gets the same
    /// shards. Empty takes a random one.
    pub fn node_name(self, name: impl Into<String>) -> Self {
        self.set("node-name", name.into())
    }

    /// Whether entities and singletons may run on this node.
    pub fn host(self, on: bool) -> Self {
        self.set("host", on)
    }

    /// How long the others wait for a silent node before they take its shards.
    pub fn lease(self, lease: Duration) -> Self {
        self.set("lease", lease)
    }

    /// How long a node may acknowledge nothing before its mail becomes dead letters.
    pub fn ack_timeout(self, timeout: Duration) -> Self {
        self.set("ack-timeout", timeout)
    }

    /// How long an entity that is to move may go on with its mailbox.
    pub fn hand_over_timeout(self, timeout: Duration) -> Self {
        self.set("hand-over-timeout", timeout)
    }

    /// The most messages that wait for a singleton, or a shard, that has no host.
    pub fn buffer_size(self, messages: usize) -> Self {
        self.set("buffer-size", messages)
    }

    /// How long they wait.
    pub fn buffer_timeout(self, timeout: Duration) -> Self {
        self.set("buffer-timeout", timeout)
    }

    /// The most bytes of one encoded message, with its paths, or of one answer.
    pub fn max_message_size(self, bytes: usize) -> Self {
        self.set("max-message-size", bytes)
    }
}

impl Options for ClusterOptions {
    type Settings = ClusterSettings;
    const KEY: Option<&str> = Some("cluster");

    fn overrides(&mut self) -> &mut Overrides {
        &mut self.0
    }

    /// The ack timeout outlasts the lease, so that a dead node is evicted first and its entities'
    /// mail finds their next host.
    fn derived_defaults(block: &Layers) -> Result<Overrides, ConfigError> {
        let lease: Duration = block.get("lease")?;
        let timeout = (lease.saturating_mul(3) / 2).min(LONGEST);
        Ok(Overrides::default().with("ack-timeout", timeout))
    }

    fn check(settings: &ClusterSettings) -> Result<(), Invalid> {
        settings
            .servers()
            .map_err(|problem| Invalid::new("url", problem))?;
        let in_name = |c: char| c.is_ascii_alphanumeric() || matches!(c, '.' | '-' | '_');
        if let Some(name) = &settings.node_name
            && (name.len() > 255 || !name.chars().all(in_name))
        {
            let problem = format!(
                "expected up to 255 ASCII letters, digits, `.`, `-` and `_`, found {name:?}"
            );
            return Err(Invalid::new("node-name", problem));
        }
        let times = [
            ("lease", settings.lease),
            ("ack-timeout", settings.ack_timeout),
            ("hand-over-timeout", settings.hand_over_timeout),
            ("buffer-timeout", settings.buffer_timeout),
        ];
        for (key, time) in times {
            if !(SHORTEST..=LONGEST).contains(&time) {
                let problem = format!("expected from 100ms to 24h, found {time:?}");
                return Err(Invalid::new(key, problem));
            }
        }
        match settings.max_message_size.0 {
            1_024.. => Ok(()),
            size => Err(Invalid::new(
                "max-message-size",
                format!("expected at least 1KiB, found {size} bytes"),
            )),
        }
    }
}

/// The `quillon.cluster` block in force.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
#[allow(missing_docs, reason = "each field's setter describes it")]
#[non_exhaustive]
pub struct ClusterSettings {
    #[serde(with = "unless_empty")]
    pub url: Option<String>,
    #[serde(with = "unless_empty")]
    pub credentials_file: Option<PathBuf>,
    #[serde(with = "unless_empty")]
    pub ca_file: Option<PathBuf>,
    #[serde(with = "unless_empty")]
    pub node_name: Option<String>,
    pub host: bool,
    pub lease: Duration,
    pub ack_timeout: Duration,
    pub hand_over_timeout: Duration,
    pub buffer_size: usize,
    pub buffer_timeout: Duration,
    pub max_message_size: ByteSize,
}

impl ClusterSettings {
    pub(crate) fn servers(&self) -> Result<Vec<ServerAddr>, &'static str> {
        // The URL is not quoted, since it can hold a password.
        let problem = "write it like `nats://host:4222` or `tls://user:password@host:4222`, with commas between servers";
        let parse = |url: &str| {
            let has_scheme = url.starts_with("nats://") || url.starts_with("tls://");
            let server = url.parse::<ServerAddr>().ok().filter(|_| has_scheme);
            let server = server.filter(|it| it.clone().into_inner().has_host());
            server.ok_or(problem)
        };
        let urls = self.url.iter().flat_map(|it| it.split(','));
        urls.map(str::trim).map(parse).collect()
    }

    /// `max_message_size`, to compare lengths with.
    pub(crate) fn max_message_len(&self) -> usize {
        self.max_message_size.0.try_into().unwrap_or(usize::MAX)
    }

    /// How often a node renews its membership and looks at the others'.
    pub(crate) fn beat(&self) -> Duration {
        self.lease / 10
    }
}

//! The `quillon.cluster` block.

use std::path::{Path, PathBuf};
use std::time::Duration;

use async_nats::ServerAddr;
use quillon_config::ByteSize;
use serde::Deserialize;

use crate::ClusterError;

const SHORTEST: Duration = Duration::from_millis(100);
const LONGEST: Duration = Duration::from_secs(24 * 3_600);

/// How a system joins a cluster. What is not set comes from the config file.
///
/// ```
/// let options = quillon_cluster::ClusterOptions::new().url("nats://127.0.0.1:4222").node_name("a");
/// assert!(options.check().is_ok());
/// ```
#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "kebab-case", deny_unknown_fields)]
#[must_use]
pub struct ClusterOptions {
    url: Option<String>,
    credentials_file: Option<PathBuf>,
    ca_file: Option<PathBuf>,
    node_name: Option<String>,
    host: Option<bool>,
    lease: Option<Duration>,
    ack_timeout: Option<Duration>,
    hand_over_timeout: Option<Duration>,
    buffer_size: Option<usize>,
    buffer_timeout: Option<Duration>,
    max_message_size: Option<ByteSize>,
}

macro_rules! plain_options {
    ($($(#[$doc:meta])* $field:ident, $get:ident: $type:ty = $default:expr;)*) => {$(
        $(#[$doc])*
        pub fn $field(mut self, value: $type) -> Self {
            self.$field = Some(value);
            self
        }

        #[doc = concat!("The effective [`", stringify!($field), "`](Self::", stringify!($field), ").")]
        pub fn $get(&self) -> $type {
            self.$field.unwrap_or($default)
        }
    )*};
}

impl ClusterOptions {
    /// Options with nothing set.
    pub fn new() -> Self {
        Self::default()
    }

    /// The NATS servers, separated by commas: `nats://host:4222`, or `tls://` for TLS, with
    /// `user:password@` or `token@` if need be. Default: empty, for no cluster.
    pub fn url(mut self, url: impl Into<String>) -> Self {
        self.url = Some(url.into());
        self
    }

    /// A NATS `.creds` file to log in with.
    pub fn credentials_file(mut self, path: impl Into<PathBuf>) -> Self {
        self.credentials_file = Some(path.into());
        self
    }

    /// The PEM certificates to trust for NATS, instead of the machine's.
    pub fn ca_file(mut self, path: impl Into<PathBuf>) -> Self {
        self.ca_file = Some(path.into());
        self
    }

    /// This node's name in paths and listings. A node that restarts under its name gets the same
    /// shards. Default: a random one.
    pub fn node_name(mut self, name: impl Into<String>) -> Self {
        self.node_name = Some(name.into());
        self
    }

    plain_options! {
        /// Whether entities and singletons may run on this node. Default: true.
        host, get_host: bool = true;
        /// How long the others wait for a silent node before they take its shards. Default: 10 s.
        lease, get_lease: Duration = Duration::from_secs(10);
        /// How long an entity that is to move may go on with its mailbox. Default: 10 s.
        hand_over_timeout, get_hand_over_timeout: Duration = Duration::from_secs(10);
        /// The most messages that wait for a singleton, or a shard, that has no host. Default: 1,000.
        buffer_size, get_buffer_size: usize = 1_000;
        /// How long they wait. Default: 30 s.
        buffer_timeout, get_buffer_timeout: Duration = Duration::from_secs(30);
    }

    /// How long a node may acknowledge nothing before its mail becomes dead letters. Default: one
    /// and a half leases, so that a dead node is evicted first and its entities' mail finds their next host.
    pub fn ack_timeout(mut self, timeout: Duration) -> Self {
        self.ack_timeout = Some(timeout);
        self
    }

    /// The effective [`ack_timeout`](Self::ack_timeout).
    pub fn get_ack_timeout(&self) -> Duration {
        self.ack_timeout
            .unwrap_or_else(|| (self.get_lease().saturating_mul(3) / 2).min(LONGEST))
    }

    /// The most bytes of one encoded message, with its paths, or of one answer. Default: 512 KiB.
    pub fn max_message_size(mut self, bytes: usize) -> Self {
        self.max_message_size = Some(ByteSize(bytes as u64));
        self
    }

    /// The effective [`max_message_size`](Self::max_message_size).
    pub fn get_max_message_size(&self) -> usize {
        let bytes = self.max_message_size.map_or(512 << 10, |size| size.0);
        bytes.try_into().unwrap_or(usize::MAX)
    }

    /// Takes each field that is not set here from `fallback`.
    pub fn or(self, fallback: Self) -> Self {
        Self {
            url: self.url.or(fallback.url),
            credentials_file: self.credentials_file.or(fallback.credentials_file),
            ca_file: self.ca_file.or(fallback.ca_file),
            node_name: self.node_name.or(fallback.node_name),
            host: self.host.or(fallback.host),
            lease: self.lease.or(fallback.lease),
            ack_timeout: self.ack_timeout.or(fallback.ack_timeout),
            hand_over_timeout: self.hand_over_timeout.or(fallback.hand_over_timeout),
            buffer_size: self.buffer_size.or(fallback.buffer_size),
            buffer_timeout: self.buffer_timeout.or(fallback.buffer_timeout),
            max_message_size: self.max_message_size.or(fallback.max_message_size),
        }
    }

    /// The effective [`url`](Self::url), if there is to be a cluster.
    pub fn get_url(&self) -> Option<&str> {
        self.url.as_deref().filter(|it| !it.is_empty())
    }

    /// The effective [`credentials_file`](Self::credentials_file).
    pub fn get_credentials_file(&self) -> Option<&Path> {
        named(&self.credentials_file)
    }

    /// The effective [`ca_file`](Self::ca_file).
    pub fn get_ca_file(&self) -> Option<&Path> {
        named(&self.ca_file)
    }

    /// The [`node_name`](Self::node_name), if one is set.
    pub fn get_node_name(&self) -> Option<&str> {
        self.node_name.as_deref().filter(|it| !it.is_empty())
    }

    /// Refuses settings that cannot work, without connecting.
    pub fn check(&self) -> Result<(), ClusterError> {
        self.servers()?;
        let in_name = |c: char| c.is_ascii_alphanumeric() || matches!(c, '.' | '-' | '_');
        if let Some(name) = self.get_node_name()
            && (name.len() > 255 || !name.chars().all(in_name))
        {
            let problem = format!(
                "expected up to 255 ASCII letters, digits, `.`, `-` and `_`, found {name:?}"
            );
            return Err(ClusterError::invalid("node-name", problem));
        }
        let times = [
            ("lease", self.get_lease()),
            ("ack-timeout", self.get_ack_timeout()),
            ("hand-over-timeout", self.get_hand_over_timeout()),
            ("buffer-timeout", self.get_buffer_timeout()),
        ];
        for (key, time) in times {
            if !(SHORTEST..=LONGEST).contains(&time) {
                let problem = format!("expected from 100ms to 24h, found {time:?}");
                return Err(ClusterError::invalid(key, problem));
            }
        }
        match self.get_max_message_size() {
            1_024.. => Ok(()),
            size => Err(ClusterError::invalid(
                "max-message-size",
                format!("expected at least 1KiB, found {size} bytes"),
            )),
        }
    }

    pub(crate) fn servers(&self) -> Result<Vec<ServerAddr>, ClusterError> {
        // The URL is not quoted, since it can hold a password.
        let problem = "write it like `nats://host:4222` or `tls://user:password@host:4222`, with commas between servers";
        let parse = |url: &str| {
            let has_scheme = url.starts_with("nats://") || url.starts_with("tls://");
            let server = url.parse::<ServerAddr>().ok().filter(|_| has_scheme);
            let server = server.filter(|it| it.clone().into_inner().has_host());
            server.ok_or_else(|| ClusterError::invalid("url", problem))
        };
        let urls = self.get_url().into_iter().flat_map(|it| it.split(','));
        urls.map(str::trim).map(parse).collect()
    }

    /// How often a node renews its membership and looks at the others'.
    pub(crate) fn beat(&self) -> Duration {
        self.get_lease() / 10
    }
}

fn named(path: &Option<PathBuf>) -> Option<&Path> {
    path.as_deref().filter(|it| !it.as_os_str().is_empty())
}

/// Leaves out the URL, which can hold a password.
impl std::fmt::Debug for ClusterOptions {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("ClusterOptions").finish_non_exhaustive()
    }
}

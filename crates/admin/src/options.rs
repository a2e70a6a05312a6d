//! The `quillon.admin` block.

use std::net::SocketAddr;
use std::path::PathBuf;

use quillon_config::spi::{Invalid, Options, Overrides, unless_empty};
use serde::{Deserialize, Serialize};

use crate::token::Token;

/// What code sets for the HTTP endpoints. The rest comes from the config file, and then from the
/// defaults in `reference.conf`.
///
/// ```
/// let options = quillon_admin::AdminOptions::new().listen("127.0.0.1:8558");
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct AdminOptions(Overrides);

impl AdminOptions {
    /// Options with nothing set.
    pub fn new() -> Self {
        Self::default()
    }

    /// Serves the endpoints on this `host:port`. Port 0 takes any free one. Empty
    /// opens no port.
    pub fn listen(self, address: impl Into<String>) -> Self {
        self.set("listen", address.into())
    }

    /// What the API asks of its clients: at least 16 characters of printable ASCII. Empty
    /// leaves it to [`token_file`](Self::token_file).
    pub fn token(self, token: impl Into<String>) -> Self {
        self.set("token", token.into())
    }

    /// The file that holds the token. If it is missing, it is created with a random one, readable by
    /// its owner only. With none, it is a file
    /// in `~/.quillon` that lasts as long as the server.
    pub fn token_file(self, path: impl Into<PathBuf>) -> Self {
        self.set("token-file", path.into())
    }

    /// Refuses every replay and purge.
    pub fn read_only(self, read_only: bool) -> Self {
        self.set("read-only", read_only)
    }
}

impl Options for AdminOptions {
    type Settings = AdminSettings;
    const KEY: Option<&str> = Some("admin");

    fn overrides(&mut self) -> &mut Overrides {
        &mut self.0
    }

    fn check(settings: &AdminSettings) -> Result<(), Invalid> {
        if let Some(token) = &settings.token {
            Token::parse(token).map_err(|problem| Invalid::new("token", problem))?;
        }
        match &settings.listen {
            Some(address) if !is_host_and_port(address) => Err(Invalid::new(
                "listen",
                format!(
                    "expected a host and a port such as \"127.0.0.1:8558\", or \"\" for none, found {address:?}"
                ),
            )),
            _ => Ok(()),
        }
    }
}

/// The `quillon.admin` block in force.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
#[allow(missing_docs, reason = "each field's setter describes it")]
#[non_exhaustive]
pub struct AdminSettings {
    #[serde(with = "unless_empty")]
    pub listen: Option<String>,
    #[serde(with = "unless_empty")]
    pub token: Option<String>,
    #[serde(with = "unless_empty")]
    pub token_file: Option<PathBuf>,
    pub read_only: bool,
}

impl Default for AdminSettings {
    fn default() -> Self {
        AdminOptions::defaults()
    }
}

fn is_host_and_port(address: &str) -> bool {
    let in_name = |c: char| c.is_ascii_alphanumeric() || matches!(c, '.' | '-' | '_');
    address.parse::<SocketAddr>().is_ok()
        || address.split_once(':').is_some_and(|(host, port)| {
            !host.is_empty() && host.chars().all(in_name) && port.parse::<u16>().is_ok()
        })
}

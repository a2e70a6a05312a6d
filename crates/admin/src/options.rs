//! The `quillon.admin` block.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::AdminError;

/// The settings of the HTTP endpoints. What is not set comes from the config file.
///
/// ```
/// let options = quillon_admin::AdminOptions::new().listen("127.0.0.1:8558");
/// assert_eq!(options.get_listen(), Some("127.0.0.1:8558"));
/// ```
#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "kebab-case", deny_unknown_fields)]
#[must_use]
pub struct AdminOptions {
    listen: Option<String>,
    token: Option<String>,
    token_file: Option<PathBuf>,
    read_only: Option<bool>,
}

impl AdminOptions {
    /// Options with nothing set.
    pub fn new() -> Self {
        Self::default()
    }

    /// Serves the endpoints on this `host:port`. Port 0 takes any free one. Default: empty, which
    /// opens no port.
    pub fn listen(mut self, address: impl Into<String>) -> Self {
        self.listen = Some(address.into());
        self
    }

    /// What the API asks of its clients: at least 16 characters of printable ASCII. Default:
    /// empty, which leaves it to [`token_file`](Self::token_file).
    pub fn token(mut self, token: impl Into<String>) -> Self {
        self.token = Some(token.into());
        self
    }

    /// The file that holds the token. If it is missing, it is created with a random one, readable by
    /// its owner only. Default: a file in `~/.quillon` that lasts as long as the server.
    pub fn token_file(mut self, path: impl Into<PathBuf>) -> Self {
        self.token_file = Some(path.into());
        self
    }

    /// Refuses every replay and purge. Default: `false`.
    pub fn read_only(mut self, read_only: bool) -> Self {
        self.read_only = Some(read_only);
        self
    }

    /// Takes each field that is not set here from `fallback`.
    pub fn or(self, fallback: Self) -> Self {
        Self {
            listen: self.listen.or(fallback.listen),
            token: self.token.or(fallback.token),
            token_file: self.token_file.or(fallback.token_file),
            read_only: self.read_only.or(fallback.read_only),
        }
    }

    /// The effective [`listen`](Self::listen), if a port is to be opened.
    pub fn get_listen(&self) -> Option<&str> {
        self.listen.as_deref().filter(|it| !it.is_empty())
    }

    /// The effective [`token`](Self::token), if one is set.
    pub fn get_token(&self) -> Option<&str> {
        self.token.as_deref().filter(|it| !it.is_empty())
    }

    /// The effective [`token_file`](Self::token_file), if one is set.
    pub fn get_token_file(&self) -> Option<&Path> {
        self.token_file.as_deref().filter(|it| *it != Path::new(""))
    }

    /// The effective [`read_only`](Self::read_only).
    pub fn get_read_only(&self) -> bool {
        self.read_only.unwrap_or(false)
    }

    /// Refuses settings that cannot work, without opening a port.
    pub fn check(&self) -> Result<(), AdminError> {
        self.configured_token()?;
        match self.get_listen() {
            Some(address) if !is_host_and_port(address) => Err(AdminError::Invalid {
                key: "listen",
                problem: format!(
                    "expected a host and a port such as \"127.0.0.1:8558\", or \"\" for none, found {address:?}"
                ),
            }),
            _ => Ok(()),
        }
    }
}

fn is_host_and_port(address: &str) -> bool {
    let in_name = |c: char| c.is_ascii_alphanumeric() || matches!(c, '.' | '-' | '_');
    address.parse::<SocketAddr>().is_ok()
        || address.split_once(':').is_some_and(|(host, port)| {
            !host.is_empty() && host.chars().all(in_name) && port.parse::<u16>().is_ok()
        })
}

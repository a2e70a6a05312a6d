//! The `quillon.admin` block.

use std::net::SocketAddr;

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

    /// Takes each field that is not set here from `fallback`.
    pub fn or(self, fallback: Self) -> Self {
        Self {
            listen: self.listen.or(fallback.listen),
        }
    }

    /// The effective [`listen`](Self::listen), if a port is to be opened.
    pub fn get_listen(&self) -> Option<&str> {
        self.listen.as_deref().filter(|it| !it.is_empty())
    }

    /// Refuses settings that cannot work, without opening a port.
    pub fn check(&self) -> Result<(), AdminError> {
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

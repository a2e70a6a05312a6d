//! The `quillon.admin` block.

use std::net::SocketAddr;
use std::path::PathBuf;

use quillon_config::spi::{Invalid, Options, Overrides, unless_empty};

use crate::token::Token;

quillon_config::settings! {
    /// What code sets for the HTTP endpoints.
    ///
    /// ```
    /// let options = quillon_admin::AdminOptions::new().listen("127.0.0.1:8558");
    /// ```
    pub struct AdminOptions {}

    /// The `quillon.admin` block in force.
    pub struct AdminSettings {
        /// Serves the endpoints on this `host:port`. Port 0 takes any free one. Empty opens no port.
        #[serde(with = "unless_empty")]
        pub listen: Option<String> as text,
        /// What the API asks of its clients: at least 16 characters of printable ASCII. Empty
        /// leaves it to [`token_file`](Self::token_file).
        #[serde(with = "unless_empty")]
        pub token: Option<String> as text,
        /// The file that holds the token. If it is missing, it is created with a random one, readable
        /// by its owner only. With none, it is a file in `~/.quillon` that lasts as long as the server.
        #[serde(with = "unless_empty")]
        pub token_file: Option<PathBuf> as path,
        /// Refuses every replay and purge.
        pub read_only: bool,
    }
}

impl Options for AdminOptions {
    type Settings = AdminSettings;
    const KEY: Option<&str> = Some("admin");

    fn overrides(&mut self) -> &mut Overrides {
        &mut self.overrides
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

//! A `postgres://` URL as settings. The driver reads all of it but the TLS parameters.

use std::time::Duration;

use percent_encoding::percent_decode_str;
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode};

use crate::error::describe;
use crate::tls::{Check, Tls};

pub(crate) struct Address {
    pub(crate) config: Config,
    pub(crate) tls: Tls,
}

impl Address {
    /// No error quotes a part of the URL that could belong to the password.
    pub(crate) fn parse(url: &str) -> Result<Self, String> {
        if !url.starts_with("postgres://") && !url.starts_with("postgresql://") {
            return Err("it must look like `postgres://user:password@host:5432/database`".into());
        }
        // The driver would take the rest of such a password for the host, which errors do quote.
        if url
            .rsplit_once('@')
            .is_some_and(|(before, _)| before.contains(['@', '?']))
        {
            return Err(
                "in a user name, password or parameter, write `@` as `%40` and `?` as `%3F`".into(),
            );
        }
        let (base, query) = url.split_once('?').unwrap_or((url, ""));
        let (mut tls, mut mode, mut others) = (Tls::default(), None, Vec::new());
        for parameter in query.split('&').filter(|parameter| !parameter.is_empty()) {
            let (key, value) = parameter.split_once('=').unwrap_or_default();
            let value = Some(percent_decode_str(value).decode_utf8_lossy().into_owned());
            match key {
                "sslmode" => mode = value,
                "sslrootcert" => tls.roots = value,
                "sslcert" => tls.certificate = value,
                "sslkey" => tls.key = value,
                _ => others.push(parameter),
            }
        }
        let mut config: Config = format!("{base}?{}", others.join("&")).parse().map_err(|error| {
            // What looks like an unknown parameter may be the end of a password.
            match query.contains("password=") {
                true => "it is not valid; check its port and parameters, and write `&` in a password as `%26`".into(),
                false => describe(&error),
            }
        })?;
        if config.get_hosts().is_empty() && config.get_hostaddrs().is_empty() {
            return Err("it names no host; write it like `postgres://user@host/database`".into());
        }

        let public_roots = tls.roots.take_if(|roots| roots == "system").is_some();
        let ssl_mode;
        (ssl_mode, tls.check) = match (mode.as_deref(), tls.roots.is_some()) {
            (Some("verify-full"), _) => (SslMode::Require, Check::ChainAndName),
            (None, _) if public_roots => (SslMode::Require, Check::ChainAndName),
            _ if public_roots => {
                return Err("`sslrootcert=system` needs `sslmode=verify-full`".into());
            }
            (Some("disable"), _) => (SslMode::Disable, Check::Nothing),
            (None | Some("prefer"), false) => (SslMode::Prefer, Check::Nothing),
            (None | Some("prefer"), true) => (SslMode::Prefer, Check::Chain),
            (Some("require"), false) => (SslMode::Require, Check::Nothing),
            (Some("require" | "verify-ca"), true) => (SslMode::Require, Check::Chain),
            (Some("verify-ca"), false) => {
                return Err("`sslmode=verify-ca` needs `sslrootcert=FILE`".into());
            }
            (Some(other), _) => {
                return Err(format!(
                    "`sslmode` is {other:?}; use disable, prefer, require, verify-ca or verify-full"
                ));
            }
        };
        config.ssl_mode(ssl_mode);

        if config.get_password().is_none()
            && let Ok(password) = std::env::var("PGPASSWORD")
        {
            config.password(password);
        }
        if config.get_application_name().is_none() {
            config.application_name("quillon");
        }
        if config.get_connect_timeout().is_none() {
            config.connect_timeout(Duration::from_secs(5));
        }
        Ok(Self { config, tls })
    }

    /// Names the server in errors.
    pub(crate) fn place(&self) -> String {
        let host = match self.config.get_hosts().first() {
            Some(Host::Tcp(name)) => name.clone(),
            #[cfg(unix)]
            Some(Host::Unix(folder)) => folder.display().to_string(),
            None => self.config.get_hostaddrs()[0].to_string(),
        };
        let port = self.config.get_ports().first().unwrap_or(&5432);
        format!(
            "at {host}:{port}/{}",
            self.config.get_dbname().unwrap_or_default()
        )
    }
}

//! A `postgres://` URL as settings. The driver reads all of it but the TLS parameters, a part at a time.

use std::time::Duration;

use percent_encoding::percent_decode_str;
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode};

use crate::error::describe;
use crate::tls::{Check, Tls};

pub(crate) struct Address {
    /// The settings for each host, and at least one.
    pub(crate) hosts: Vec<Config>,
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
        let mut places = Vec::new();
        for parameter in query.split('&').filter(|parameter| !parameter.is_empty()) {
            let (key, value) = parameter.split_once('=').unwrap_or_default();
            let value = Some(percent_decode_str(value).decode_utf8_lossy().into_owned());
            match key {
                "sslmode" => mode = value,
                "sslrootcert" => tls.roots = value,
                "sslcert" => tls.certificate = value,
                "sslkey" => tls.key = value,
                "host" | "hostaddr" | "port" => places.push(parameter),
                _ => others.push(parameter),
            }
        }
        let parse = |base: &str, parameters: &[&str]| {
            format!("{base}?{}", parameters.join("&")).parse::<Config>().map_err(|error| {
                // What looks like an unknown parameter may be the end of a password.
                match query.contains("password=") {
                    true => "it is not valid; check its port and parameters, and write `&` in a password as `%26`".into(),
                    false => describe(&error),
                }
            })
        };
        let login = base
            .find('@')
            .unwrap_or(base.find('/').unwrap_or_default() + 1);
        let (login, rest) = base.split_at(login + 1);
        let database = rest.find('/').map_or("", |at| &rest[at..]);
        let (listed, named) = (parse(base, &[])?, parse("postgres://", &places)?);
        let mut config = parse(&format!("{login}{database}"), &others)?;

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
        // Left alone, the system waits two hours on a server that has vanished, or a route that a
        // firewall has forgotten.
        if config.get_keepalives_idle() == Config::new().get_keepalives_idle() {
            config.keepalives_idle(Duration::from_secs(15));
        }
        if config.get_keepalives_interval().is_none() {
            config.keepalives_interval(Duration::from_secs(5));
        }
        if config.get_tcp_user_timeout().is_none() {
            config.tcp_user_timeout(Duration::from_secs(30));
        }
        let hosts = for_each_host(&config, &listed, &named)?;
        Ok(Self { hosts, tls })
    }

    /// Names the database in errors.
    pub(crate) fn place(&self) -> String {
        let hosts = Vec::from_iter(self.hosts.iter().map(host_and_port)).join(",");
        format!(
            "at {hosts}/{}",
            self.hosts[0].get_dbname().unwrap_or_default()
        )
    }
}

/// As in libpq, hosts and ports that are `named` in parameters replace those `listed` before the path.
fn for_each_host(shared: &Config, listed: &Config, named: &Config) -> Result<Vec<Config>, String> {
    fn either<'a, T>(first: &'a [T], second: &'a [T]) -> &'a [T] {
        if first.is_empty() { second } else { first }
    }
    let hosts = either(named.get_hosts(), listed.get_hosts());
    let ports = either(named.get_ports(), listed.get_ports());
    let addresses = named.get_hostaddrs();
    let count = hosts.len().max(addresses.len());
    if count == 0 || hosts.contains(&Host::Tcp(String::new())) {
        return Err("it names no host; write it like `postgres://user@host/database`".into());
    }
    let fits = |length| length == 0 || length == count;
    if !(fits(hosts.len()) && fits(addresses.len()) && (fits(ports.len()) || ports.len() == 1)) {
        return Err("its numbers of hosts, ports and `hostaddr` addresses differ".into());
    }
    let one = |at: usize| {
        let mut config = shared.clone();
        match hosts.get(at) {
            Some(Host::Tcp(name)) => config.host(name),
            #[cfg(unix)]
            Some(Host::Unix(folder)) => config.host_path(folder),
            // The driver starts no TLS without a name.
            None => config.host(addresses[at].to_string()),
        };
        if let Some(&address) = addresses.get(at) {
            config.hostaddr(address);
        }
        config.port(*ports.get(at).or(ports.first()).unwrap_or(&5432));
        config
    };
    Ok((0..count).map(one).collect())
}

/// For one of [`Address::hosts`].
pub(crate) fn host_and_port(config: &Config) -> String {
    let port = config.get_ports()[0];
    match &config.get_hosts()[0] {
        Host::Tcp(name) => format!("{name}:{port}"),
        #[cfg(unix)]
        Host::Unix(folder) => format!("{}:{port}", folder.display()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_host_gets_its_own_port_and_the_shared_settings() {
        for (url, place) in [
            ("postgres://me:a/b@one,[::1]:6432/x", "one:5432,::1:6432/x"),
            ("postgresql://one/x?user=me&port=6432", "one:6432/x"),
            ("postgres://me@one:7?host=two&host=three", "two:7,three:7/"),
            ("postgres://me@/x?host=%2Frun%2Fdb", "/run/db:5432/x"),
            ("postgres://me@/x?hostaddr=127.0.0.1", "127.0.0.1:5432/x"),
        ] {
            let address = Address::parse(url).unwrap();
            assert_eq!(address.place(), format!("at {place}"));
            assert!(address.hosts.iter().all(|it| it.get_user() == Some("me")));
        }
    }

    #[test]
    fn a_silent_network_is_noticed_in_half_a_minute_unless_the_url_says_otherwise() {
        let seconds = |url| {
            let config = Address::parse(url).unwrap().hosts.remove(0);
            let limit = config.get_tcp_user_timeout().unwrap();
            (config.get_keepalives_idle().as_secs(), limit.as_secs())
        };
        assert_eq!(seconds("postgres://db/x"), (15, 30));
        assert_eq!(
            seconds("postgres://db/x?keepalives_idle=60&tcp_user_timeout=90000"),
            (60, 90)
        );
    }
}

//! Where the database is and how to log in, from a URL and the environment, as libpq reads them.
//!
//! The driver's own parser knows only some of libpq's keywords, and reads no variable or file.

mod keywords;
mod options;
mod passfile;
mod security;
#[cfg(all(test, unix))]
mod tests;
mod url;

use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tokio_postgres::Config;
use tokio_postgres::config::{ChannelBinding, SslNegotiation};

use crate::tls::{Mode, Tls};
use keywords::{Environment, Keywords, users_file};

pub(crate) struct Address {
    /// At least one.
    pub(crate) hosts: Vec<Host>,
    pub(crate) tls: Tls,
    /// The kinds of server to look for among the hosts, the best first.
    pub(crate) targets: &'static [Target],
    pub(crate) is_balanced: bool,
    /// The `options` parameter.
    pub(crate) options: Option<String>,
    /// The settings in `options`, by name.
    pub(crate) settings: Vec<(String, String)>,
    /// What is the same for all hosts.
    shared: Config,
    passfile: Option<PathBuf>,
}

pub(crate) struct Host {
    /// A name, an address, or the folder of a Unix socket.
    name: String,
    /// If it is given, `name` serves only to check the certificate.
    address: Option<IpAddr>,
    port: u16,
}

/// A kind of server, in the words of `target_session_attrs`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Target {
    Any,
    ReadWrite,
    ReadOnly,
    Primary,
    Standby,
}

impl Address {
    pub(crate) fn parse(url: &str) -> Result<Self, String> {
        let variable = |name: &str| Some(std::env::var_os(name)?.to_string_lossy().into_owned());
        Self::parse_in(url, &variable)
    }

    fn parse_in(url: &str, environment: Environment) -> Result<Self, String> {
        let mut keywords = url::parse(url)?;
        keywords.complete(environment)?;
        let (hosts, tls) = (hosts(&keywords)?, security::read(&keywords, environment)?);
        let shared = shared(&keywords)?;
        if shared.get_ssl_negotiation() == SslNegotiation::Direct && tls.mode != Mode::Require {
            return Err("`sslnegotiation=direct` needs `sslmode=require` or stricter".into());
        }
        if keywords.text("requirepeer").is_some() && hosts.iter().any(Host::is_socket) {
            return Err(format!(
                "{} is not supported; keep the socket in a folder that only the server can write to",
                keywords.name("requirepeer")
            ));
        }
        let targets: &[(_, &'static [_])] = &[
            ("any", &[Target::Any]),
            ("read-write", &[Target::ReadWrite]),
            ("read-only", &[Target::ReadOnly]),
            ("primary", &[Target::Primary]),
            ("standby", &[Target::Standby]),
            ("prefer-standby", &[Target::Standby, Target::Any]),
        ];
        // libpq's default is `any`, which could leave a journal on a standby beside a live primary.
        let default: &[_] = match hosts.len() {
            1 => &[Target::Any],
            _ => &[Target::ReadWrite, Target::Any],
        };
        let balances = [("disable", false), ("random", true)];
        let passfile = keywords.text("passfile").map(PathBuf::from);
        Ok(Self {
            targets: keywords
                .choice("target_session_attrs", targets)?
                .unwrap_or(default),
            is_balanced: keywords.choice("load_balance_hosts", &balances)? == Some(true),
            options: keywords.text("options").map(String::from),
            settings: options::settings(keywords.text("options").unwrap_or_default()),
            passfile: passfile.or_else(|| users_file(environment, ".pgpass", "pgpass.conf")),
            hosts,
            tls,
            shared,
        })
    }

    /// The driver's settings for one host, but for `sslmode` and `options`. It reads the password
    /// file each time, so that a changed password needs no restart.
    pub(crate) fn config(&self, host: &Host) -> Config {
        let mut config = self.shared.clone();
        config.port(host.port);
        match host.address {
            // The driver starts no TLS without a name.
            Some(address) if host.name.starts_with('/') => config.host(address.to_string()),
            _ => config.host(&host.name),
        };
        if let Some(address) = host.address {
            config.hostaddr(address);
        }
        if let (None, Some(path)) = (config.get_password(), &self.passfile) {
            let name = if host.name == default_host() {
                "localhost"
            } else {
                &host.name
            };
            let user = self.shared.get_user().unwrap_or_default();
            let login = [name, &host.port.to_string(), self.database(), user];
            if let Some(password) = passfile::find(path, login) {
                config.password(password);
            }
        }
        config
    }

    fn database(&self) -> &str {
        self.shared.get_dbname().unwrap_or_default()
    }

    /// Names the database in errors.
    pub(crate) fn place(&self) -> String {
        let hosts = Vec::from_iter(self.hosts.iter().map(Host::to_string)).join(",");
        format!("at {hosts}/{}", self.database())
    }
}

impl Host {
    pub(crate) fn is_socket(&self) -> bool {
        self.address.is_none() && self.name.starts_with('/')
    }
}

impl std::fmt::Display for Host {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}:{}", self.name, self.port)
    }
}

/// libpq's is chosen when it is built: the first folder by most Linux distributions, else the second.
fn default_host() -> &'static str {
    match "/var/run/postgresql" {
        _ if cfg!(windows) => "localhost",
        folder if Path::new(folder).is_dir() => folder,
        _ => "/tmp",
    }
}

fn hosts(keywords: &Keywords) -> Result<Vec<Host>, String> {
    let [names, addresses, ports] = ["host", "hostaddr", "port"].map(|it| keywords.list(it));
    let count = names.len().max(addresses.len()).max(1);
    let fits = |list: &[&str]| list.is_empty() || list.len() == count;
    if !(fits(&names) && fits(&addresses) && (fits(&ports) || ports.len() == 1)) {
        return Err("its numbers of hosts, ports and `hostaddr` addresses differ".into());
    }
    let host = |at: usize| {
        let [name, address, port] = [
            names.get(at),
            addresses.get(at),
            ports.get(at).or(ports.first()),
        ]
        .map(|item| item.copied().filter(|item| !item.is_empty()));
        let problem = |keyword, kind| format!("{} must be {kind}", keywords.name(keyword));
        if name.is_some_and(|name| name.starts_with('@')) {
            return Err(problem(
                "host",
                "a name, an address or a folder, and not an abstract socket",
            ));
        }
        Ok(Host {
            name: name.or(address).unwrap_or_else(|| default_host()).into(),
            address: (address.map(str::parse).transpose())
                .map_err(|_| problem("hostaddr", "an IP address"))?,
            port: (port.unwrap_or("5432").trim().parse().ok())
                .filter(|&port| port > 0)
                .ok_or_else(|| problem("port", "a number from 1 to 65535"))?,
        })
    };
    (0..count).map(host).collect()
}

fn shared(keywords: &Keywords) -> Result<Config, String> {
    keywords.choice(
        "replication",
        &["false", "off", "no", "0"].map(|no| (no, ())),
    )?;
    let user = match keywords.text("user") {
        Some(user) => user.into(),
        None => whoami::username()
            .map_err(|_| "it names no user, and this process's user has no name")?,
    };
    let name = keywords.text("application_name");
    let name = name.or(keywords.text("fallback_application_name"));
    let seconds = |keyword, default| {
        let seconds = keywords.positive(keyword)?.unwrap_or(default);
        Ok::<_, String>(Duration::from_secs(seconds.into()))
    };
    let unanswered = keywords.positive("tcp_user_timeout")?.unwrap_or(30_000);
    let mut config = Config::new();
    config
        .dbname(keywords.text("dbname").unwrap_or(&user))
        .user(user)
        .application_name(name.unwrap_or("quillon"))
        .connect_timeout(seconds("connect_timeout", 5)?)
        // Left alone, the system waits two hours on a server that has vanished, or a route that a
        // firewall has forgotten.
        .keepalives(
            keywords.text("keepalives").is_none() || keywords.positive("keepalives")?.is_some(),
        )
        .keepalives_idle(seconds("keepalives_idle", 15)?)
        .keepalives_interval(seconds("keepalives_interval", 5)?)
        .tcp_user_timeout(Duration::from_millis(unanswered.into()));
    if let Some(count) = keywords.positive("keepalives_count")? {
        config.keepalives_retries(count);
    }
    if let Some(password) = keywords.text("password") {
        config.password(password);
    }
    let bindings = [
        ("disable", ChannelBinding::Disable),
        ("prefer", ChannelBinding::Prefer),
        ("require", ChannelBinding::Require),
    ];
    if let Some(binding) = keywords.choice("channel_binding", &bindings)? {
        config.channel_binding(binding);
    }
    let negotiations = [
        ("postgres", SslNegotiation::Postgres),
        ("direct", SslNegotiation::Direct),
    ];
    if let Some(negotiation) = keywords.choice("sslnegotiation", &negotiations)? {
        config.ssl_negotiation(negotiation);
    }
    Ok(config)
}

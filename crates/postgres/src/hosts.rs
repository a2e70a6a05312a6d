//! Makes the pool's connections, to the first of a URL's hosts that will have one.
//!
//! The driver can go through hosts too, but its timeout ends with the TCP handshake. A frozen server
//! completes that, and would keep it from ever trying the next.

use std::error::Error as _;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use deadpool::managed::{Manager, Metrics, RecycleError, RecycleResult};
use futures::FutureExt;
use tokio_postgres::config::SslMode;
use tokio_postgres::error::SqlState;
use tokio_postgres::{Config, Error};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::address::{Address, Host, Target};
use crate::connection::Connection;
use crate::error::describe;
use crate::tls::{Check, Mode};

pub(crate) struct Hosts {
    address: Address,
    /// Where the search for a primary begins.
    primary: AtomicUsize,
    /// Set once a pooler has refused `options`. Each transaction then makes those settings itself.
    withholds_options: AtomicBool,
}

/// Stored when it is dropped, because a caller may give up on a frozen host before its time is over.
struct NextPrimary<'a>(&'a AtomicUsize, usize);

impl Drop for NextPrimary<'_> {
    fn drop(&mut self) {
        self.0.store(self.1, Relaxed);
    }
}

impl Hosts {
    pub(crate) fn new(address: Address) -> Self {
        Self {
            address,
            primary: AtomicUsize::new(0),
            withholds_options: AtomicBool::new(false),
        }
    }

    /// A connection to `host`, and the kinds of server that it is.
    async fn connect(&self, host: &Host) -> Result<(Connection, [Target; 3]), String> {
        let config = self.address.config(host);
        // Twice, so that a name's second address has time after its first has used up the driver's.
        let each = config.get_connect_timeout().copied().unwrap_or_default();
        let patience = each.saturating_mul(2);
        let session = async {
            let connection = self.negotiate_tls(host, config).await?;
            let kinds = match self.address.targets {
                [Target::Any] => [Target::Any; 3],
                _ => kinds(&connection).await.map_err(|error| describe(&error))?,
            };
            Ok((connection, kinds))
        };
        let late = |_| Err(format!("it did not answer within {patience:?}"));
        tokio::time::timeout(patience, session)
            .await
            .unwrap_or_else(late)
    }

    /// Under `allow` and `prefer`, a login that is refused is tried the other way too.
    async fn negotiate_tls(&self, host: &Host, mut config: Config) -> Result<Connection, String> {
        let tls = &self.address.tls;
        let mode = if host.is_socket() {
            Mode::Disable
        } else {
            tls.mode
        };
        let connector = || tls.connector().map(Some);
        let first = match mode {
            Mode::Disable | Mode::Allow => None,
            Mode::Prefer | Mode::Require => connector()?,
        };
        config.ssl_mode(if mode == Mode::Prefer {
            SslMode::Prefer
        } else {
            SslMode::Require
        });
        let error = match self.negotiate_options(&config, first).await {
            Ok(connection) => return Ok(connection),
            Err(error) => error,
        };
        // `pg_hba.conf` gives the first code, and PgBouncer the second.
        let refusals = [
            SqlState::INVALID_AUTHORIZATION_SPECIFICATION,
            SqlState::PROTOCOL_VIOLATION,
        ];
        let is_refused = error.code().is_some_and(|code| refusals.contains(code));
        let (second, way) = match mode {
            Mode::Allow if is_refused => (connector()?, "with"),
            // Unlike libpq, a certificate that fails its check never leads to plain text.
            Mode::Prefer if is_refused || (tls.check == Check::Nothing && is_from_tls(&error)) => {
                (None, "without")
            }
            _ => return Err(describe(&error)),
        };
        let outcome = self.negotiate_options(&config, second).await;
        outcome.map_err(|again| match (describe(&error), describe(&again)) {
            (first, again) if first == again => first,
            (first, again) => format!("{first}; and {way} TLS: {again}"),
        })
    }

    async fn negotiate_options(
        &self,
        config: &Config,
        tls: Option<MakeRustlsConnect>,
    ) -> Result<Connection, Error> {
        if let Some(options) = &self.address.options
            && !self.withholds_options.load(Relaxed)
        {
            match self
                .log_in(config.clone().options(options), tls.clone())
                .await
            {
                Err(error) if describe(&error).contains("unsupported startup parameter") => {
                    self.withholds_options.store(true, Relaxed)
                }
                outcome => return outcome,
            }
        }
        self.log_in(&mut config.clone(), tls).await
    }

    async fn log_in(
        &self,
        config: &mut Config,
        tls: Option<MakeRustlsConnect>,
    ) -> Result<Connection, Error> {
        let settings = &self.address.settings;
        // Boxed, since the driver's future is so deeply nested that callers would meet the recursion limit.
        match tls {
            Some(tls) => {
                let (client, driver) = config.connect(tls).boxed().await?;
                Connection::new(client, driver, settings).await
            }
            None => {
                let plain = config
                    .ssl_mode(SslMode::Disable)
                    .connect(tokio_postgres::NoTls);
                let (client, driver) = plain.boxed().await?;
                Connection::new(client, driver, settings).await
            }
        }
    }
}

fn is_from_tls(error: &Error) -> bool {
    let cause = error
        .source()
        .and_then(|it| it.downcast_ref::<std::io::Error>()?.get_ref());
    cause.is_some_and(|cause| cause.is::<rustls::Error>())
}

async fn kinds(connection: &Connection) -> Result<[Target; 3], Error> {
    let sql = "SELECT pg_is_in_recovery(), current_setting('transaction_read_only')::boolean";
    let row = connection.client.query_typed_one(sql, &[]).await?;
    Ok([
        if row.try_get(0)? {
            Target::Standby
        } else {
            Target::Primary
        },
        if row.try_get(1)? {
            Target::ReadOnly
        } else {
            Target::ReadWrite
        },
        Target::Any,
    ])
}

impl Manager for Hosts {
    type Type = Connection;
    type Error = String;

    async fn create(&self) -> Result<Connection, String> {
        let Address {
            hosts,
            targets,
            is_balanced,
            ..
        } = &self.address;
        let first = if *is_balanced {
            fastrand::usize(..hosts.len())
        } else if matches!(targets[0], Target::ReadWrite | Target::Primary) {
            self.primary.load(Relaxed)
        } else {
            0
        };
        let (mut failures, mut second_best) = (Vec::new(), None);
        for at in (first..hosts.len()).chain(0..first) {
            let mut next = NextPrimary(&self.primary, (at + 1) % hosts.len());
            let cause = match self.connect(&hosts[at]).boxed().await {
                Ok((connection, kinds)) if kinds.contains(&targets[0]) => {
                    next.1 = at;
                    drop(next);
                    return Ok(connection);
                }
                Ok((connection, kinds)) if targets.iter().any(|it| kinds.contains(it)) => {
                    second_best.get_or_insert(connection);
                    continue;
                }
                Ok(_) => match targets[0] {
                    Target::ReadWrite => "it does not allow writes",
                    Target::ReadOnly => "it is not read-only",
                    Target::Primary => "it is a standby",
                    Target::Standby | Target::Any => "it is not a standby",
                }
                .into(),
                Err(cause) => cause,
            };
            failures.push(match hosts.len() {
                1 => cause,
                _ => format!("{}: {cause}", hosts[at]),
            });
        }
        second_best.ok_or_else(|| failures.join("; "))
    }

    async fn recycle(&self, connection: &mut Connection, _: &Metrics) -> RecycleResult<String> {
        match connection.client.is_closed() {
            true => Err(RecycleError::message("it is closed")),
            false => Ok(()),
        }
    }
}

//! Makes the pool's connections, to the first of a URL's hosts that will have one.
//!
//! The driver can go through hosts too, but its timeout ends with the TCP handshake. A frozen server
//! completes that, and would keep it from ever trying the next.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use deadpool::managed::{Manager, Metrics, RecycleError, RecycleResult};
use deadpool_postgres::ClientWrapper;
use futures::FutureExt;
use tokio_postgres::Config;
use tokio_postgres::config::{LoadBalanceHosts, TargetSessionAttrs};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::address::host_and_port;
use crate::error::describe;

/// - Each statement of a function must see what was committed while it waited for a lock.
/// - A plan that is cached while a table is small must still be good when it is large.
/// - A page must be read in index order. With stale statistics, a bitmap scan sorts all that follows it.
/// - An acknowledged write must be on disk, but a stricter setting for replicas stays.
/// - A statement that was given up on must end, or retries behind a lock would use up the server's
///   connections. A server on Windows cannot check for that.
const SESSION: &str = "
    SET default_transaction_isolation = 'read committed';
    SET enable_seqscan = off;
    SET enable_bitmapscan = off;
    SET jit = off;
    SET idle_in_transaction_session_timeout = '10s';
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off';
    DO $$ BEGIN SET client_connection_check_interval = '1s'; EXCEPTION WHEN OTHERS THEN END $$";

pub(crate) struct Hosts {
    /// One for each host.
    configs: Vec<Config>,
    tls: MakeRustlsConnect,
    /// Where the search for a primary begins.
    primary: AtomicUsize,
}

/// Stored when it is dropped, because a caller may give up on a frozen host before its time is over.
struct NextPrimary<'a>(&'a AtomicUsize, usize);

impl Drop for NextPrimary<'_> {
    fn drop(&mut self) {
        self.0.store(self.1, Relaxed);
    }
}

impl Hosts {
    pub(crate) fn new(configs: Vec<Config>, tls: MakeRustlsConnect) -> Self {
        Self {
            configs,
            tls,
            primary: AtomicUsize::new(0),
        }
    }

    async fn connect(&self, config: &Config) -> Result<ClientWrapper, String> {
        let session = async {
            let (client, connection) = config.connect(self.tls.clone()).await?;
            // Its error reaches whoever is using it.
            let client = ClientWrapper::new(client, tokio::spawn(async { drop(connection.await) }));
            client.batch_execute(SESSION).await.map(|()| client)
        };
        // Twice, so that a name's second address has time after its first has used up the driver's.
        let each = config.get_connect_timeout().copied().unwrap_or_default();
        let patience = each.saturating_mul(2);
        match tokio::time::timeout(patience, session).await {
            Ok(result) => result.map_err(|error| describe(&error)),
            Err(_) => Err(format!("it did not answer within {patience:?}")),
        }
    }
}

impl Manager for Hosts {
    type Type = ClientWrapper;
    type Error = String;

    async fn create(&self) -> Result<ClientWrapper, String> {
        let (count, shared) = (self.configs.len(), &self.configs[0]);
        let first = if shared.get_target_session_attrs() == TargetSessionAttrs::ReadWrite {
            self.primary.load(Relaxed)
        } else if shared.get_load_balance_hosts() == LoadBalanceHosts::Random {
            fastrand::usize(..count)
        } else {
            0
        };
        let mut failures = Vec::new();
        for at in (first..count).chain(0..first) {
            let mut next = NextPrimary(&self.primary, (at + 1) % count);
            // Boxed, since its future is so deeply nested that callers would meet the recursion limit.
            match self.connect(&self.configs[at]).boxed().await {
                Ok(client) => {
                    next.1 = at;
                    drop(next);
                    return Ok(client);
                }
                Err(cause) if count == 1 => return Err(cause),
                Err(cause) => {
                    failures.push(format!("{}: {cause}", host_and_port(&self.configs[at])))
                }
            }
        }
        Err(failures.join("; "))
    }

    async fn recycle(&self, client: &mut ClientWrapper, _: &Metrics) -> RecycleResult<String> {
        match client.is_closed() {
            true => Err(RecycleError::message("it is closed")),
            false => Ok(()),
        }
    }
}

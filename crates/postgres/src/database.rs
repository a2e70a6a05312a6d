//! One database and its pool of connections. It knows nothing of what the tables hold.

use std::sync::Arc;
use std::time::Duration;

use deadpool_postgres::{Client, Hook, HookError, Manager, Pool, PoolError, Runtime};
use tokio_postgres::Row;
use tokio_postgres::types::ToSql;

use crate::PostgresError;
use crate::address::Address;
use crate::error::describe;

/// - Each statement of a function must see what was committed while it waited for a lock.
/// - A plan that is cached while a table is small must still be good when it is large.
/// - A page must be read in index order. With stale statistics, a bitmap scan sorts all that follows it.
/// - An acknowledged write must be on disk, but a stricter setting for replicas stays.
const SESSION: &str = "
    SET default_transaction_isolation = 'read committed';
    SET enable_seqscan = off;
    SET enable_bitmapscan = off;
    SET jit = off;
    SET idle_in_transaction_session_timeout = '10s';
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'";

pub(crate) type Parameters<'a> = [&'a (dyn ToSql + Sync)];

/// A pool of connections to one database, which replaces those that break. Clones share it.
#[derive(Clone)]
pub struct Database {
    pool: Pool,
    place: Arc<str>,
}

impl Database {
    /// Connects to `postgres://user:password@host:port/database?parameters`, with up to `pool_size`
    /// connections. It creates nothing.
    pub async fn connect(url: &str, pool_size: usize) -> Result<Self, PostgresError> {
        let address = Address::parse(url).map_err(|cause| PostgresError::new("URL", cause))?;
        let place = address.place();
        let tls = address
            .tls
            .connector()
            .map_err(|cause| PostgresError::new(&place, cause))?;
        // The driver's own timeout is for each host, and does not cover the handshakes.
        let each = address
            .config
            .get_connect_timeout()
            .copied()
            .unwrap_or_default();
        let patience = each.saturating_mul(address.config.get_hosts().len() as u32 + 1);
        let prepare = Hook::async_fn(|client, _| {
            Box::pin(async {
                client
                    .batch_execute(SESSION)
                    .await
                    .map_err(HookError::Backend)
            })
        });
        let pool = Pool::builder(Manager::new(address.config, tls))
            .max_size(pool_size.max(1))
            .runtime(Runtime::Tokio1)
            .create_timeout(Some(patience.max(Duration::from_secs(1))))
            .post_create(prepare)
            .build()
            .map_err(|error| PostgresError::new(&place, error))?;
        let database = Self {
            pool,
            place: place.into(),
        };
        let settings = database
            .query("SELECT current_setting('server_encoding')", &[])
            .await?;
        match settings[0].get(0) {
            "UTF8" | "SQL_ASCII" => Ok(database),
            other => Err(database.error(format!(
                "its encoding is {other}, which cannot hold all text; use a UTF8 database"
            ))),
        }
    }

    /// Finds what is wrong with a URL, without connecting.
    pub fn check_url(url: &str) -> Result<(), PostgresError> {
        Address::parse(url)
            .map(drop)
            .map_err(|cause| PostgresError::new("URL", cause))
    }

    /// Runs one statement, planned for these very parameters.
    pub(crate) async fn query(
        &self,
        sql: &str,
        parameters: &Parameters<'_>,
    ) -> Result<Vec<Row>, PostgresError> {
        let mut lease = self.lease().await?;
        let result = lease.client().query(sql, parameters).await;
        lease.end(result)
    }

    /// Runs one statement that each connection prepares once.
    pub(crate) async fn query_cached(
        &self,
        sql: &str,
        parameters: &Parameters<'_>,
    ) -> Result<Vec<Row>, PostgresError> {
        let mut lease = self.lease().await?;
        let client = lease.client();
        let result = async {
            client
                .query(&client.prepare_cached(sql).await?, parameters)
                .await
        }
        .await;
        lease.end(result)
    }

    pub(crate) async fn lease(&self) -> Result<Lease<'_>, PostgresError> {
        match self.pool.get().await {
            Ok(client) => Ok(Lease {
                database: self,
                client: Some(client),
            }),
            Err(
                PoolError::Backend(error) | PoolError::PostCreateHook(HookError::Backend(error)),
            ) => Err(self.error(describe(&error))),
            Err(error) => Err(self.error(error)),
        }
    }

    pub(crate) fn pool_size(&self) -> usize {
        self.pool.status().max_size
    }

    pub(crate) fn error(&self, cause: impl ToString) -> PostgresError {
        PostgresError::new(&self.place, cause)
    }
}

impl std::fmt::Debug for Database {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Database").field(&self.place).finish()
    }
}

/// A connection in use. Dropped before its `end`, it is closed: it may be stuck, and the next user
/// would wait behind it.
pub(crate) struct Lease<'a> {
    database: &'a Database,
    client: Option<Client>,
}

impl Lease<'_> {
    pub(crate) fn client(&mut self) -> &mut Client {
        self.client.as_mut().expect("it is taken only at the end")
    }

    pub(crate) fn end<T>(
        mut self,
        result: Result<T, tokio_postgres::Error>,
    ) -> Result<T, PostgresError> {
        if result.is_ok() {
            self.client = None;
        }
        // After an error too, since the server may have become a read-only standby.
        result.map_err(|error| PostgresError::sent(&self.database.place, &error))
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        drop(self.client.take().map(Client::take));
    }
}

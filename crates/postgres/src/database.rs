//! One database and its pool of connections. It knows nothing of what the tables hold.

use std::sync::Arc;

use deadpool::managed::{Object, Pool, PoolError};
use tokio_postgres::Row;
use tokio_postgres::types::ToSql;

use crate::PostgresError;
use crate::address::Address;
use crate::hosts::Hosts;

type Client = Object<Hosts>;

pub(crate) type Parameters<'a> = [&'a (dyn ToSql + Sync)];

/// A pool of connections to one database, which replaces those that break. Clones share it.
#[derive(Clone)]
pub struct Database {
    pool: Pool<Hosts>,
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
        let pool = Pool::builder(Hosts::new(address.hosts, tls))
            .max_size(pool_size.max(1))
            .build()
            .map_err(|error| PostgresError::new(&place, error))?;
        let database = Self {
            pool,
            place: place.into(),
        };
        let sql = "SELECT current_setting('server_version_num')::int / 10000, current_setting('server_encoding')";
        let settings = &database.query(sql, &[]).await?[0];
        if let version @ ..14 = settings.get::<_, i32>(0) {
            return Err(database.error(format!(
                "its version is {version}; Quillon needs 14 or later"
            )));
        }
        match settings.get(1) {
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
            Err(PoolError::Backend(cause)) => Err(self.error(cause)),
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

//! One database and its pool of connections. It knows nothing of what the tables hold.

use std::sync::Arc;

use deadpool::managed::{Object, Pool, PoolError};
use tokio_postgres::Row;

use crate::PostgresError;
use crate::address::Address;
use crate::connection::{Connection, Failure};
use crate::hosts::Hosts;
use crate::statement::{Parameters, Statement};

type Client = Object<Hosts>;

/// A pool of connections to one database, which replaces those that break. Clones share it.
#[derive(Clone)]
pub struct Database {
    pool: Pool<Hosts>,
    place: Arc<str>,
}

impl Database {
    /// Connects to `postgres://user:password@host:port/database?parameters`, with up to `pool_size`
    /// connections. The `PG*` variables fill in what the URL leaves out, as they do for psql. It
    /// creates nothing.
    pub async fn connect(url: &str, pool_size: usize) -> Result<Self, PostgresError> {
        let address = Address::parse(url).map_err(|cause| PostgresError::new("URL", cause))?;
        let place = address.place();
        let pool = Pool::builder(Hosts::new(address))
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

    /// Runs one statement as a transaction.
    pub(crate) async fn query(
        &self,
        sql: &str,
        parameters: &Parameters<'_>,
    ) -> Result<Vec<Row>, PostgresError> {
        Ok(self.transaction("", &[(sql, parameters)]).await?.remove(0))
    }

    /// Runs `check` and then `statements` as one transaction, and returns the rows of each statement.
    pub(crate) async fn transaction(
        &self,
        check: &str,
        statements: &[Statement<'_>],
    ) -> Result<Vec<Vec<Row>>, PostgresError> {
        let lease = self.lease().await?;
        let result = lease.connection().transaction(check, statements).await;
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

    pub(crate) fn place(&self) -> &str {
        &self.place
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
    pub(crate) fn connection(&self) -> &Connection {
        self.client.as_ref().expect("it is taken only at the end")
    }

    pub(crate) fn end<T>(
        mut self,
        result: Result<T, impl Into<Failure>>,
    ) -> Result<T, PostgresError> {
        if result.is_ok() {
            self.client = None;
        }
        // After an error too, since the server may have become a read-only standby.
        result.map_err(|failure| PostgresError::sent(&self.database.place, &failure.into()))
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        drop(self.client.take().map(Client::take));
    }
}

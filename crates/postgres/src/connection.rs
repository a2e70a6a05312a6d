//! One connection, which keeps no state on the server between transactions.
//!
//! Behind a pooler, each transaction may run in another session, which other applications use next.
//! So every setting is local to its transaction, and statements are prepared without a name.

use futures::future::{join_all, join3};
use postgres_protocol::escape::escape_literal;
use tokio::task::JoinHandle;
use tokio_postgres::{Client, Error, Row};

use crate::statement::Statement;

/// - A page must be read in index order. With stale statistics, a bitmap scan sorts all that follows it.
/// - A plan that a function caches while a table is small must still be good when it is large.
/// - A process that freezes before its `COMMIT` has left must not keep its locks.
/// - An acknowledged write must be on disk, but a stricter setting for replicas stays.
const SETTINGS: &str = "
    SET LOCAL enable_bitmapscan = off;
    SET LOCAL enable_seqscan = off;
    SET LOCAL jit = off;
    SET LOCAL idle_in_transaction_session_timeout = '2s';
    SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off';";

/// A statement that was given up on must end, or retries behind a lock would use up the server's
/// connections. A server on Windows refuses this setting.
const WATCH_CLIENT: &str = "SET LOCAL client_connection_check_interval = '1s';";

pub(crate) struct Connection {
    pub(crate) client: Client,
    /// The SQL that begins a transaction.
    pub(crate) begin: String,
    task: JoinHandle<()>,
}

/// Why a transaction did not commit, or may not have.
pub(crate) struct Failure {
    pub(crate) error: Error,
    /// Whether it is known to have changed nothing.
    pub(crate) is_rolled_back: bool,
}

impl From<Error> for Failure {
    /// Only the server's own refusal proves a rollback.
    fn from(error: Error) -> Self {
        let severity = error.as_db_error().and_then(|it| it.parsed_severity());
        Self {
            is_rolled_back: severity == Some(tokio_postgres::error::Severity::Error),
            error,
        }
    }
}

impl Connection {
    /// `driver` moves the client's bytes. `settings` are the user's, which a pooler may have dropped.
    pub(crate) async fn new(
        client: Client,
        driver: impl Future<Output = Result<(), Error>> + Send + 'static,
        settings: &[(String, String)],
    ) -> Result<Self, Error> {
        let mut this = Self {
            client,
            // Each statement of a function must see what was committed while it waited for a lock.
            begin: "BEGIN ISOLATION LEVEL READ COMMITTED;".into(),
            // Its error reaches whoever is using it.
            task: tokio::spawn(async { drop(driver.await) }),
        };
        let arrived = "SELECT lower(name) FROM pg_settings WHERE source = 'client'";
        let arrived = match settings {
            [] => Vec::new(),
            _ => this.query((arrived, &[])).await?,
        };
        for (name, value) in settings {
            if !arrived.iter().any(|row| row.get::<_, &str>(0) == name) {
                // The default would count only from the next transaction.
                let name = name.replace("default_transaction_read_only", "transaction_read_only");
                let (name, value) = (escape_literal(&name), escape_literal(value));
                this.begin += &format!("SELECT set_config({name}, {value}, true);");
            }
        }
        this.begin += SETTINGS;
        match this
            .client
            .batch_execute(&format!("{WATCH_CLIENT} SELECT"))
            .await
        {
            Ok(()) => this.begin += WATCH_CLIENT,
            Err(error) if error.as_db_error().is_some() && !this.client.is_closed() => {}
            Err(error) => return Err(error),
        }
        Ok(this)
    }

    /// Runs one statement, planned for these very parameters.
    pub(crate) async fn query(&self, (sql, parameters): Statement<'_>) -> Result<Vec<Row>, Error> {
        let parameters = Vec::from_iter(parameters.iter().map(|it| it.typed()));
        self.client.query_typed(sql, &parameters).await
    }

    /// Runs `check`, which has no parameters, and then `statements`, and returns the rows of each.
    ///
    /// All of it, to the `COMMIT`, is sent without waiting for an answer. So it takes one round
    /// trip, and no lock is held while an answer travels. After an error the server refuses the
    /// statements that follow, and takes the `COMMIT` for a rollback.
    pub(crate) async fn transaction(
        &self,
        check: &str,
        statements: &[Statement<'_>],
    ) -> Result<Vec<Vec<Row>>, Failure> {
        // The driver sends a request when its future is first polled, and these are polled in order.
        let (begun, results, committed) = join3(
            self.client.batch_execute(&format!("{}{check}", self.begin)),
            join_all(statements.iter().map(|&statement| self.query(statement))),
            self.client.batch_execute("COMMIT"),
        )
        .await;
        if let Err(error) = begun {
            // If `BEGIN` itself was cancelled, each statement was a transaction of its own.
            let mut failure = Failure::from(error);
            failure.is_rolled_back &= results.iter().all(Result::is_err);
            return Err(failure);
        }
        let rows = results.into_iter().collect::<Result<_, _>>()?;
        committed?;
        Ok(rows)
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.task.abort();
    }
}

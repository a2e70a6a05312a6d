//! A `VACUUM` that either runs or fails. The server's own skips a table with no more than a warning.

use crate::{Database, PostgresError};

/// Version 17 added a privilege for it. Before, only the owners of the table and the database had the right.
const IS_ALLOWED: &str = "
    SELECT current_user::text, pg_has_role(t.relowner, 'USAGE') OR pg_has_role(d.datdba, 'USAGE')
        OR CASE WHEN current_setting('server_version_num')::int >= 170000 THEN has_table_privilege(t.oid, 'MAINTAIN') ELSE false END
    FROM pg_class t, pg_database d WHERE t.oid = $1::bigint::oid AND d.datname = current_database()";

impl Database {
    /// Waits for a vacuum that is under way, since that may have passed the newest dead rows by.
    pub(crate) async fn vacuum(&self, table: &str) -> Result<(), PostgresError> {
        // `VACUUM` cannot run in a transaction, and behind a pooler only those have our `search_path`.
        let find = "SELECT oid::bigint, format('%s.%I', relnamespace::regnamespace, relname)
                    FROM pg_class WHERE oid = quote_ident($1)::regclass";
        let found = self.query(find, &[&table]).await?.remove(0);
        let (oid, name): (i64, &str) = (found.get(0), found.get(1));

        let lease = self.lease().await?;
        let connection = lease.connection();
        let attempt = async {
            let rights = connection.query((IS_ALLOWED, &[&oid])).await?;
            if let Some(row) = rights.first().filter(|row| !row.get::<_, bool>(1)) {
                return Ok(Some(row.get::<_, String>(0)));
            }
            let sql = format!("VACUUM {name}");
            connection.client.batch_execute(&sql).await.map(|()| None)
        };
        let result = attempt.await;
        match lease.end(result)? {
            None => Ok(()),
            Some(role) => Err(self.error(format!(
                "the role `{role}` may not vacuum it; run `VACUUM {name}` as its owner, or grant the owner's role to `{role}`"
            ))),
        }
    }
}

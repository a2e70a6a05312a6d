//! Idempotency keys and secrets. Rows are locked in the order of their keys, so writers cannot deadlock.

use std::time::Duration;

use quillon_persistence::store::{KeyState, KeyStore, SWEEP_KEYS, StoreError, async_trait};
use tokio_postgres::Row;
use uuid::Uuid;

use super::{Journal, number};
use crate::columns::escape;

#[async_trait]
impl KeyStore for Journal {
    async fn claim(
        &self,
        owner: Uuid,
        keys: Vec<Vec<u8>>,
        lease: Duration,
    ) -> Result<Vec<KeyState>, StoreError> {
        // A key that was finished while this waited for its lock reads as busy, and is asked for again.
        let sql = r#"
            WITH won AS (
                INSERT INTO "{table}_keys" AS k (key, owner, until)
                SELECT key, $2, now() + make_interval(secs => $3) FROM unnest($1::bytea[]) key ORDER BY key
                ON CONFLICT (key) DO UPDATE SET (owner, until) = ($2, excluded.until) WHERE k.owner = $2 OR k.until <= now()
                RETURNING key)
            SELECT CASE WHEN g.key IN (TABLE won) THEN NULL ELSE EXISTS (
                SELECT FROM "{table}_keys" k WHERE k.key = g.key AND owner IS NULL AND until > now() OFFSET 0) END
            FROM unnest($1::bytea[]) WITH ORDINALITY g (key, n) ORDER BY n"#;
        let state = |row: &Row| {
            Ok(match row.try_get(0)? {
                None => KeyState::Claimed,
                Some(true) => KeyState::Done,
                Some(false) => KeyState::Busy,
            })
        };
        self.query(sql, &[&keys, &owner, &lease.as_secs_f64()], state)
            .await
    }

    async fn settle(
        &self,
        owner: Uuid,
        done: Vec<Vec<u8>>,
        released: Vec<Vec<u8>>,
        time_to_live: Duration,
    ) -> Result<(), StoreError> {
        // A release ends the key's time and leaves the row to the sweep, so that this is one ordered pass.
        let sql = r#"
            INSERT INTO "{table}_keys" AS k (key, owner, until)
            SELECT unnest($1::bytea[]), NULL::uuid, now() + make_interval(secs => $4)
            UNION ALL SELECT unnest($2::bytea[]), $3, '-infinity' ORDER BY 1
            ON CONFLICT (key) DO UPDATE SET (owner, until) = (excluded.owner, excluded.until)
            WHERE excluded.owner IS NULL OR k.owner = $3"#;
        self.execute(
            sql,
            &[&done, &released, &owner, &time_to_live.as_secs_f64()],
        )
        .await
    }

    async fn sweep(&self) -> Result<usize, StoreError> {
        let sql = r#"
            WITH gone AS (
                DELETE FROM "{table}_keys" WHERE key = ANY (ARRAY (
                    SELECT key FROM "{table}_keys" WHERE until <= now() ORDER BY until LIMIT $1 FOR UPDATE SKIP LOCKED))
                RETURNING 1)
            SELECT count(*) FROM gone"#;
        let limit = SWEEP_KEYS as i64;
        Ok(self.query(sql, &[&limit], |row| number(row, 0)).await?[0] as usize)
    }

    async fn secret(&self, name: &str, fresh: Vec<u8>) -> Result<Vec<u8>, StoreError> {
        let sql = r#"INSERT INTO "{table}_secrets" AS s VALUES ($1, $2)
                     ON CONFLICT (name) DO UPDATE SET secret = s.secret RETURNING secret"#;
        let read = |row: &Row| row.try_get(0);
        Ok(self
            .query(sql, &[&escape(name), &fresh], read)
            .await?
            .remove(0))
    }
}

//! Idempotency keys and secrets.

use std::time::Duration;

use jiff::Timestamp;
use quillon_persistence::store::{KeyState, KeyStore, SWEEP_KEYS, StoreError, async_trait};
use rusqlite::params;
use uuid::Uuid;

use super::Journal;

/// Every process on a SQLite file runs on one machine, so this is the database's clock.
fn from_now(duration: Duration) -> i64 {
    Timestamp::now().as_millisecond() + duration.as_millis() as i64
}

#[async_trait]
impl KeyStore for Journal {
    async fn claim(
        &self,
        owner: Uuid,
        keys: Vec<Vec<u8>>,
        lease: Duration,
    ) -> Result<Vec<KeyState>, StoreError> {
        self.write(move |tables| {
            let mut take = tables.prepare(
                r#"INSERT INTO "{table}_keys" VALUES (?1, ?2, ?3)
                   ON CONFLICT DO UPDATE SET (owner, until) = (?2, ?3) WHERE owner = ?2 OR until <= ?4"#,
            )?;
            let mut is_done =
                tables.prepare(r#"SELECT 1 FROM "{table}_keys" WHERE key = ? AND owner IS NULL"#)?;
            let (now, until) = (from_now(Duration::ZERO), from_now(lease));
            let claim = |key| match take.execute(params![key, owner.as_bytes(), until, now])? {
                0 if is_done.exists([&key])? => Ok(KeyState::Done),
                0 => Ok(KeyState::Busy),
                _ => Ok(KeyState::Claimed),
            };
            keys.into_iter().map(claim).collect()
        })
        .await
    }

    async fn settle(
        &self,
        owner: Uuid,
        done: Vec<Vec<u8>>,
        released: Vec<Vec<u8>>,
        time_to_live: Duration,
    ) -> Result<(), StoreError> {
        self.write(move |tables| {
            let until = from_now(time_to_live);
            let mut keep = tables.prepare(r#"REPLACE INTO "{table}_keys" VALUES (?, NULL, ?)"#)?;
            for key in done {
                keep.execute(params![key, until])?;
            }
            let mut free =
                tables.prepare(r#"DELETE FROM "{table}_keys" WHERE key = ? AND owner = ?"#)?;
            for key in released {
                free.execute(params![key, owner.as_bytes()])?;
            }
            Ok(())
        })
        .await
    }

    async fn sweep(&self) -> Result<usize, StoreError> {
        self.write(|tables| {
            let sql = r#"DELETE FROM "{table}_keys" WHERE key IN (SELECT key FROM "{table}_keys" WHERE until <= ? LIMIT ?)"#;
            Ok(tables.prepare(sql)?.execute([from_now(Duration::ZERO), SWEEP_KEYS as i64])?)
        })
        .await
    }

    async fn secret(&self, name: &str, fresh: Vec<u8>) -> Result<Vec<u8>, StoreError> {
        let row = (name.to_owned(), fresh);
        self.write(move |tables| {
            let sql = r#"INSERT INTO "{table}_secrets" VALUES (?, ?) ON CONFLICT DO UPDATE SET secret = secret RETURNING secret"#;
            Ok(tables.prepare(sql)?.query_row(row, |row| row.get(0))?)
        })
        .await
    }
}

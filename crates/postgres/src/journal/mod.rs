//! The journal's tables.

mod append;
mod heads;
mod keys;
mod members;

use std::sync::Arc;

use quillon_core::{Codec, Encoded, Lease};
use quillon_persistence::store::{
    Append, Appended, JournalStore, KeyStore, Membership, PAGE_BYTES, PAGE_EVENTS, Page, Snapshot,
    StoreError, StoredEvent, async_trait,
};
use tokio_postgres::{Error, Row};

use crate::columns::{escape, signed, unescape};
use crate::database::Parameters;
use crate::error::describe;
use crate::migrate::Schema;
use crate::{Database, PostgresError};
use heads::Heads;

const SCHEMA: Schema = Schema {
    kind: "journal",
    steps: &[concat!(
        include_str!("members.sql"),
        include_str!("1.sql"),
        include_str!("keys.sql")
    )],
};

impl Database {
    /// The journal in the tables whose names begin with `table`. They are created if they are new.
    pub async fn journal(&self, table: &str) -> Result<Arc<dyn JournalStore>, PostgresError> {
        self.migrate(&SCHEMA, table).await?;
        Ok(Arc::new(Journal {
            database: self.clone(),
            table: table.into(),
            // Half of the pool stays free for reads and dead letters.
            lanes: (self.pool_size() / 2).clamp(1, 4),
            heads: Heads::default(),
        }))
    }
}

struct Journal {
    database: Database,
    table: String,
    lanes: usize,
    heads: Heads,
}

impl Journal {
    async fn query<T>(
        &self,
        sql: &str,
        parameters: &Parameters<'_>,
        read: impl FnMut(&Row) -> Result<T, Error>,
    ) -> Result<Vec<T>, StoreError> {
        let rows = self
            .database
            .query_cached(&sql.replace("{table}", &self.table), parameters)
            .await?;
        let values = rows.iter().map(read).collect::<Result<_, _>>();
        Ok(values.map_err(|error| self.database.error(describe(&error)))?)
    }

    async fn execute(&self, sql: &str, parameters: &Parameters<'_>) -> Result<(), StoreError> {
        self.query(sql, parameters, |_| Ok(())).await.map(drop)
    }

    /// In `sql`, `{held}` is false once `lease` has passed on, and `parameters` begin at `$3`.
    async fn execute_under(
        &self,
        lease: Option<&Lease>,
        sql: &str,
        parameters: &Parameters<'_>,
    ) -> Result<(), StoreError> {
        // The lock keeps the epoch from rising until this write is visible.
        let held = r#"($1::text IS NULL OR EXISTS (SELECT FROM "{table}_leases" WHERE name = $1 AND epoch = $2 FOR SHARE))"#;
        let (name, epoch) = lease.map(|it| (&*it.name, signed(it.epoch))).unzip();
        let fence: &Parameters<'_> = &[&name, &epoch];
        self.execute(&sql.replace("{held}", held), &[fence, parameters].concat())
            .await
    }

    /// Cuts a page from the events that `from` yields for `key` above `after`, in the order of `place`.
    async fn page(
        &self,
        from: &str,
        place: &str,
        key: &str,
        after: u64,
    ) -> Result<Page, StoreError> {
        // The head first: read afterwards, it could count an event that the page was too early for.
        let sql = format!("SELECT {place} FROM {from} ORDER BY {place} DESC LIMIT 1");
        let head = self
            .query(&sql, &[&escape(key)], |row| number(row, 0))
            .await?
            .pop()
            .unwrap_or(0);
        if head <= after {
            return Ok(Page {
                events: Vec::new(),
                head,
            });
        }
        let sql = format!(
            "SELECT event_type, version, codec, payload, sequence, written_at, persistence_id, place FROM (
                 SELECT e.*, {place} AS place,
                        sum(octet_length(payload)) OVER (ORDER BY {place} ROWS UNBOUNDED PRECEDING) AS bytes
                 FROM {from} AND {place} > $2 AND payload IS NOT NULL ORDER BY {place} LIMIT {PAGE_EVENTS}
             ) page WHERE bytes - octet_length(payload) < {PAGE_BYTES} ORDER BY place"
        );
        let mut persistence_id = Arc::<str>::default();
        let event = |row: &Row| {
            let id = unescape(row.try_get(6)?);
            if *persistence_id != *id {
                persistence_id = id.into();
            }
            Ok(StoredEvent {
                payload: encoded(row)?,
                sequence: number(row, 4)?,
                written_at: row.try_get(5)?,
                persistence_id: persistence_id.clone(),
                offset: number(row, 7)?,
            })
        };
        let events = self
            .query(&sql, &[&escape(key), &signed(after)], event)
            .await?;
        Ok(Page { events, head })
    }
}

/// Reads a row's first four columns. A codec that this build does not know fails when it is decoded.
fn encoded(row: &Row) -> Result<Encoded, Error> {
    Ok(Encoded {
        name: unescape(row.try_get(0)?).into_owned().into(),
        version: number(row, 1)?.try_into().unwrap_or(u32::MAX),
        codec: row.try_get::<_, &str>(2)?.parse().unwrap_or(Codec::Raw),
        bytes: row.try_get(3)?,
    })
}

fn number(row: &Row, column: usize) -> Result<u64, Error> {
    row.try_get::<_, i64>(column).map(|number| number as u64)
}

#[async_trait]
impl JournalStore for Journal {
    fn keys(&self) -> Option<&dyn KeyStore> {
        Some(self)
    }

    async fn append(&self, appends: Arc<Vec<Append>>) -> Result<Vec<Appended>, StoreError> {
        self.write(&appends).await
    }

    fn lanes(&self) -> usize {
        self.lanes
    }

    fn membership(self: Arc<Self>) -> Option<Arc<dyn Membership>> {
        Some(self)
    }

    async fn read(&self, persistence_id: &str, after: u64) -> Result<Page, StoreError> {
        let from = r#""{table}_events" e WHERE persistence_id = $1"#;
        self.page(from, "sequence", persistence_id, after).await
    }

    async fn read_tag(&self, tag: &str, after: u64) -> Result<Page, StoreError> {
        // `OFFSET 0` keeps this a look-up for each tag, whatever the statistics say.
        let from = r#""{table}_tags" t, LATERAL (
                          SELECT * FROM "{table}_events" WHERE persistence_id = t.persistence_id AND sequence = t.sequence OFFSET 0
                      ) e WHERE tag = $1"#;
        self.page(from, "t.position", tag, after).await
    }

    async fn delete_to(
        &self,
        persistence_id: &str,
        sequence: u64,
        lease: Option<&Lease>,
    ) -> Result<(), StoreError> {
        // Its head may be about to move, and one wrong hint spoils those of a whole batch.
        self.heads.forget(persistence_id);
        let sql = r#"
            WITH last AS (SELECT max(sequence) AS sequence FROM "{table}_events" WHERE persistence_id = $3 AND sequence <= $4 AND {held}),
            tags AS (DELETE FROM "{table}_tags" WHERE persistence_id = $3 AND sequence <= (TABLE last)),
            events AS (DELETE FROM "{table}_events" WHERE persistence_id = $3 AND sequence < (TABLE last))
            UPDATE "{table}_events" SET payload = NULL WHERE persistence_id = $3 AND sequence = (TABLE last)"#;
        self.execute_under(lease, sql, &[&escape(persistence_id), &signed(sequence)])
            .await
    }

    async fn save_snapshot(
        &self,
        persistence_id: &str,
        snapshot: Snapshot,
        lease: Option<&Lease>,
    ) -> Result<(), StoreError> {
        let Encoded {
            name,
            version,
            codec,
            bytes,
        } = &snapshot.state;
        let sql = r#"INSERT INTO "{table}_snapshots" AS s SELECT $3, $4, $5, $6, $7, $8 WHERE {held} ON CONFLICT (persistence_id) DO UPDATE
                     SET (sequence, state_type, version, codec, payload) = ($4, $5, $6, $7, $8) WHERE s.sequence <= $4"#;
        let (id, sequence) = (escape(persistence_id), signed(snapshot.sequence));
        self.execute_under(
            lease,
            sql,
            &[
                &id,
                &sequence,
                &escape(name),
                &i64::from(*version),
                &codec.as_str(),
                bytes,
            ],
        )
        .await
    }

    async fn snapshot(&self, persistence_id: &str) -> Result<Option<Snapshot>, StoreError> {
        let sql = r#"SELECT state_type, version, codec, payload, sequence FROM "{table}_snapshots" WHERE persistence_id = $1"#;
        let read = |row: &Row| {
            Ok(Snapshot {
                state: encoded(row)?,
                sequence: number(row, 4)?,
            })
        };
        Ok(self
            .query(sql, &[&escape(persistence_id)], read)
            .await?
            .pop())
    }

    async fn save_offset(
        &self,
        projection: &str,
        source: &str,
        offset: u64,
    ) -> Result<(), StoreError> {
        let sql = r#"INSERT INTO "{table}_offsets" VALUES ($1, $2, $3) ON CONFLICT (projection, source) DO UPDATE SET position = $3"#;
        self.execute(
            sql,
            &[&escape(projection), &escape(source), &signed(offset)],
        )
        .await
    }

    async fn offset(&self, projection: &str, source: &str) -> Result<u64, StoreError> {
        let sql = r#"SELECT position FROM "{table}_offsets" WHERE projection = $1 AND source = $2"#;
        Ok(self
            .query(sql, &[&escape(projection), &escape(source)], |row| {
                number(row, 0)
            })
            .await?
            .pop()
            .unwrap_or(0))
    }
}

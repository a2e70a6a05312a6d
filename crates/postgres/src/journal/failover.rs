//! Carries on safely on a server that may lack the last commits, such as a promoted standby.
//!
//! Such a server would hand out tag positions and lease epochs a second time. So the journal's life
//! is cut into *eras*, and each begins with a jump of both to a *floor* that no earlier era reached.
//!
//! 1. Each transaction first checks that it runs on the server that this process last saw. A
//!    connection proves nothing, since a pooler keeps it open across a failover.
//! 2. If it does not, or the process has just started, the server's *history* is compared with the
//!    one on record. A promotion or a restore changes it, and a restart does not.
//! 3. If they differ, or events that this process has seen are gone, `failover.sql` begins an era.
//!
//! The record is up to three rows of the offsets table, under a projection with no name.

use std::sync::Arc;
use std::sync::atomic::Ordering::Release;

use hashbrown::HashMap;
use tokio_postgres::error::SqlState;

use super::{Journal, SCHEMA};
use crate::PostgresError;
use crate::columns::escape;

/// Differs between any two servers, and changes when one is restarted or promoted.
const SERVER: &str =
    "extract(epoch FROM pg_postmaster_start_time())::text || pg_is_in_recovery()::text";
const OTHER_SERVER: &str = "QU001";

/// What this process knows of the server and the era.
#[derive(Default)]
pub(super) struct Era {
    /// SQL that fails on any other server.
    pub(super) check: String,
    record: Record,
    /// Why an era that is due could not begin. Until it has, nothing may be written.
    obstacle: Option<PostgresError>,
    /// How many eras this process has seen begin.
    rewinds: u64,
}

#[derive(Clone, Copy, Default)]
struct Record {
    history: Option<i64>,
    floor: i64,
    shift: i64,
}

impl Era {
    /// The lowest epoch to hand out, which is 0 until the first failover.
    pub(super) fn floor(&self) -> i64 {
        self.record.floor
    }

    /// What to add to each new tag position, if the role had no right to move their sequence.
    pub(super) fn shift(&self) -> i64 {
        self.record.shift
    }
}

impl Journal {
    pub(super) fn era(&self) -> Arc<Era> {
        self.era.lock().clone()
    }

    /// Runs a transaction that begins with the era's check, and again if the server has changed.
    pub(super) async fn in_era<T, F>(
        &self,
        transaction: impl Fn(Arc<Era>) -> F,
    ) -> Result<T, PostgresError>
    where
        F: Future<Output = Result<T, PostgresError>>,
    {
        let era = self.era();
        let is_outdated = |era: &Era, error: &PostgresError| {
            error.is(&SqlState::from_code(OTHER_SERVER))
                || (era.obstacle.is_some() && error.is(&SqlState::READ_ONLY_SQL_TRANSACTION))
        };
        match transaction(era.clone()).await {
            Err(error) if is_outdated(&era, &error) => Box::pin(self.meet_server(&era)).await?,
            outcome => return outcome,
        }
        let era = self.era();
        transaction(era.clone())
            .await
            .map_err(|error| match &era.obstacle {
                Some(obstacle) if error.is(&SqlState::READ_ONLY_SQL_TRANSACTION) => {
                    obstacle.clone()
                }
                _ => error,
            })
    }

    /// Like [`in_era`](Self::in_era), for a write that rests on what its caller read earlier. It
    /// fails if it turns out that the journal has been rewound since the call began.
    pub(super) async fn unless_rewound<T, F>(
        &self,
        transaction: impl Fn(Arc<Era>) -> F,
    ) -> Result<T, PostgresError>
    where
        F: Future<Output = Result<T, PostgresError>>,
    {
        let rewinds = self.era().rewinds;
        self.in_era(|era| {
            let transaction = (era.rewinds == rewinds).then(|| transaction(era));
            async {
                transaction
                    .ok_or_else(|| {
                        self.database
                            .error("a failover came between a read and this write")
                    })?
                    .await
            }
        })
        .await
    }

    /// Replaces `known`, unless another call has done that already.
    pub(super) async fn meet_server(&self, known: &Arc<Era>) -> Result<(), PostgresError> {
        let _alone = self.meeting.lock().await;
        if !Arc::ptr_eq(known, &self.era()) {
            return Ok(());
        }
        // A standby may have missed even the tables' creation.
        self.database.migrate(&SCHEMA, &self.table).await?;
        let sql = format!("SELECT {SERVER}, pg_is_in_recovery()");
        let server = self.database.query(&sql, &[]).await?.remove(0);
        let mut era = Era {
            check: format!(
                "DO $$ BEGIN IF {SERVER} <> '{}' THEN
                     RAISE 'Quillon finds that the server has changed' USING ERRCODE = '{OTHER_SERVER}';
                 END IF; END $$;",
                server.get::<_, &str>(0)
            ),
            record: known.record,
            obstacle: None,
            rewinds: known.rewinds,
        };
        // A standby takes no writes, and what it lacks may be yet to come.
        if !server.get::<_, bool>(1) {
            self.enter(known, &mut era).await?;
        }
        // First, so that no call can use the new server while the count is still the old one.
        self.rewinds.store(era.rewinds, Release);
        *self.era.lock() = Arc::new(era);
        Ok(())
    }

    /// Finds the era that the primary is in, and begins a new one if that is due.
    async fn enter(&self, known: &Era, era: &mut Era) -> Result<(), PostgresError> {
        let (history, was_promoted) = self.history(&era.check).await?;
        let (found, may_move_sequence) = self.record(&era.check).await?;
        let lost = self.lost_streams(&era.check).await?;
        let is_suspect = !lost.is_empty() || known.record.history.is_some_and(|it| it != history);
        let is_failover = found.history.is_some_and(|it| it != history)
            || (is_suspect && found.floor <= known.record.floor);
        // With no record, nothing tells whether a promotion lost it, or came before the journal did.
        let is_precaution = found.history.is_none() && was_promoted && may_move_sequence;

        let script = if is_failover || is_precaution {
            include_str!("failover.sql")
                .replace("{floor}", &found.floor.to_string())
                .replace("{may_move_sequence}", &may_move_sequence.to_string())
                .replace("{is_failover}", &is_failover.to_string())
        } else {
            r#"INSERT INTO "{table}_offsets" VALUES ('', 'history', {history}) ON CONFLICT DO NOTHING"#.into()
        };
        era.record = found;
        if is_failover || found.history.is_none() {
            let script = self.sql(&script).replace("{history}", &history.to_string());
            let refusals = [
                SqlState::INSUFFICIENT_PRIVILEGE,
                SqlState::READ_ONLY_SQL_TRANSACTION,
            ];
            match self
                .database
                .transaction(&era.check, &[(&script, &[])])
                .await
            {
                Ok(_) => era.record = self.record(&era.check).await?.0,
                Err(error) if !refusals.iter().any(|code| error.is(code)) => return Err(error),
                // A role that may only read can still do that.
                Err(error) if is_failover => {
                    let cause = format!(
                        "the journal takes no writes until a failover is recorded: {}",
                        error.cause
                    );
                    era.obstacle = Some(self.database.error(cause));
                    era.check += "SET TRANSACTION READ ONLY;";
                }
                Err(_) => {}
            }
        }
        era.record.history = Some(history);

        let has_jumped = known.record.history.is_some() && era.floor() != known.floor();
        if (is_failover && known.obstacle.is_none()) || is_suspect || has_jumped {
            era.rewinds += 1;
            self.report(&lost);
        }
        self.heads.mark_lost(lost);
        Ok(())
    }

    fn report(&self, lost: &HashMap<Arc<str>, u64>) {
        let (database, table) = (self.database.place(), &self.table);
        match lost.keys().min() {
            Some(first) => tracing::error!(
                database,
                table,
                streams = lost.len(),
                ?first,
                "the journal was rewound, by a failover or a restore: committed events are lost"
            ),
            None => tracing::warn!(
                database,
                table,
                "the journal may have been rewound, by a failover or a restore: commits that had not reached this server are lost"
            ),
        }
    }

    /// The server's history, and whether a promotion is part of it.
    ///
    /// That is its timeline, with the table's id, which a restore from a dump changes.
    async fn history(&self, check: &str) -> Result<(i64, bool), PostgresError> {
        let by_timeline = r#"SELECT timeline << 32 | '"{table}_events"'::regclass::oid::bigint, timeline > 1
            FROM (SELECT ('x' || left(pg_walfile_name(pg_current_wal_lsn()), 8))::bit(32)::bigint) t (timeline)"#;
        let by_start =
            "SELECT (extract(epoch FROM pg_postmaster_start_time()) * 1e6)::bigint, false";
        let rows = match self
            .database
            .transaction(check, &[(&self.sql(by_timeline), &[])])
            .await
        {
            // Where the log is hidden, each restart has to count as a failover.
            Err(error) if error.is_refusal() => {
                self.database.transaction(check, &[(by_start, &[])]).await?
            }
            rows => rows?,
        };
        Ok((rows[0][0].get(0), rows[0][0].get(1)))
    }

    /// The record, and whether the role may move the sequence of tag positions.
    async fn record(&self, check: &str) -> Result<(Record, bool), PostgresError> {
        let sql = self.sql(
            r#"SELECT max(position) FILTER (WHERE source = 'history'),
                      coalesce(max(position) FILTER (WHERE source = 'floor'), 0),
                      coalesce(max(position) FILTER (WHERE source = 'shift'), 0),
                      has_sequence_privilege(pg_get_serial_sequence('"{table}_tags"', 'position'), 'UPDATE')
               FROM "{table}_offsets" WHERE projection = ''"#,
        );
        let row = &self.database.transaction(check, &[(&sql, &[])]).await?[0][0];
        let (history, floor, shift) = (row.get(0), row.get(1), row.get(2));
        Ok((
            Record {
                history,
                floor,
                shift,
            },
            row.get(3),
        ))
    }

    /// The streams that lack the last event that this process saw in them, with where each ends now.
    async fn lost_streams(&self, check: &str) -> Result<HashMap<Arc<str>, u64>, PostgresError> {
        let (ids, sequences, tokens) = self.heads.all();
        if ids.is_empty() {
            return Ok(HashMap::new());
        }
        // An event that is missing below the head was deleted, not lost.
        let sql = self.sql(
            r#"SELECT w.n, last.sequence
               FROM unnest($1, $2, $3) WITH ORDINALITY w (id, sequence, token, n), LATERAL (
                   SELECT coalesce(max(e.sequence), 0) FROM "{table}_events" e WHERE e.persistence_id = w.id
               ) last (sequence)
               WHERE last.sequence < w.sequence OR w.token <> (
                   SELECT e.token FROM "{table}_events" e WHERE e.persistence_id = w.id AND e.sequence = w.sequence)"#,
        );
        let escaped = Vec::from_iter(ids.iter().map(|id| escape(id)));
        let rows = self
            .database
            .transaction(check, &[(&sql, &[&escaped, &sequences, &tokens])])
            .await?;
        let stream = |row: &tokio_postgres::Row| {
            (
                ids[row.get::<_, i64>(0) as usize - 1].clone(),
                row.get::<_, i64>(1) as u64,
            )
        };
        Ok(rows[0].iter().map(stream).collect())
    }
}

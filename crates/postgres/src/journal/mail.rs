//! Durable mail. `mail.sql` has its tables, and `changes.rs` the statements that write them.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use quillon_deadletters::Entry;
use quillon_deadletters::store::{LetterStore, LetterWrite};
use quillon_persistence::store::{
    Append, CHUNK_ROWS, Change, Committed, Mail, MailId, MailStore, MailTally, Origin, READ_BYTES,
    StoreError, Wanted, async_trait,
};
use tokio_postgres::error::SqlState;
use tokio_postgres::{Error, Row};

use super::changes::{self, NESTED_LOOPS, Step};
use super::{Journal, encoded, number};
use crate::PostgresError;
use crate::columns::{escape, signed, text, unescape};
use crate::letters::{Letters, letters_in};
use crate::statement::{Parameters, Statement};

/// What `_require` fails with.
const UNMET: &str = "QU002";

pub(super) fn read_mail(row: &Row, recipient: &Arc<str>) -> Result<Mail, Error> {
    let count = |at| Ok::<_, Error>(number(row, at)?.try_into().unwrap_or(0));
    let period = row.try_get::<_, Option<i64>>(9)?;
    Ok(Mail {
        recipient: recipient.clone(),
        payload: encoded(row)?,
        position: number(row, 4)?,
        id: row.try_get(5)?,
        due: row.try_get(6)?,
        wake_at: row.try_get(7)?,
        reminder: text(row, 8)?,
        period: period.map(|it| Duration::from_millis(it.max(1) as u64)),
        attempts: count(10)?,
        unfinished: count(11)?,
        origin: Origin::unpack(row.try_get(12)?),
    })
}

fn recipient(row: &Row) -> Result<Arc<str>, Error> {
    Ok(unescape(row.try_get(0)?).into())
}

impl Journal {
    /// Runs `statements` after the SQL in `settings`.
    pub(super) async fn transaction_with(
        &self,
        settings: &str,
        statements: &[Statement<'_>],
    ) -> Result<Vec<Vec<Row>>, PostgresError> {
        self.in_era(|era| async move {
            let check = format!("{}{settings}", era.check);
            self.database.transaction(&check, statements).await
        })
        .await
    }

    /// Writes `letters` and makes `changes`, or does nothing if `required` or a letter has changed.
    async fn exchange(
        &self,
        store: &Letters,
        (letters, is_new): (&[Entry], bool),
        required: Option<&MailId>,
        changes: &[Change],
    ) -> Result<bool, PostgresError> {
        let mut steps = Vec::from_iter(required.map(|mail| {
            let sql = r#"SELECT "{table}_require"(EXISTS (
                             SELECT FROM "{table}_mail" WHERE NOT scheduled AND recipient = $1 AND position = $2 AND id = $3 FOR UPDATE))"#;
            let (recipient, position) = (escape(&mail.recipient), signed(mail.position));
            Step::new(sql.into(), vec![Box::new(recipient), Box::new(position), Box::new(mail.id)])
        }));
        let (sql, columns) = match is_new {
            true => store.insertion(letters, ""),
            false => store.swapping(letters),
        };
        steps.push(Step::new(sql, columns.into_parameters()));
        let (sql, parameters) = store.count_of_written(letters);
        let all = format!(r#"SELECT "{{table}}_require"(({sql}) = {})"#, letters.len());
        steps.push(Step::new(all, parameters));
        steps.extend(changes::apply(changes.iter().map(|it| (1, it))));
        match self.in_era(|era| self.run(era, &steps)).await {
            Err(error) if error.is(&SqlState::from_code(UNMET)) => Ok(false),
            outcome => outcome.map(|_| true),
        }
    }

    fn letters<'a>(&self, letters: &'a dyn LetterStore) -> Result<&'a Letters, StoreError> {
        let elsewhere = || StoreError::new("the dead letters are not in the journal's database");
        letters_in(letters, &self.database).ok_or_else(elsewhere)
    }
}

#[async_trait]
impl MailStore for Journal {
    async fn commit(&self, appends: Arc<Vec<Append>>) -> Result<Vec<Committed>, StoreError> {
        let mut outcomes = Vec::with_capacity(appends.len());
        while let rest @ [_, ..] = &appends[outcomes.len()..] {
            let part = &rest[..changes::first_clash(rest).unwrap_or(rest.len())];
            match self.in_era(|era| self.write(era, part)).await {
                Ok(part) => outcomes.extend(part),
                Err(error) => {
                    let mut error = StoreError::from(error);
                    error.in_doubt |= !outcomes.is_empty();
                    return Err(error);
                }
            }
        }
        Ok(outcomes)
    }

    async fn read_queues(&self, queues: Vec<Wanted>) -> Result<Vec<Vec<Mail>>, StoreError> {
        // The sizes are known without reading the payloads, which are fetched only for the rows returned.
        let sql = format!(
            r#"SELECT message_type, version, codec, payload, position, id, due, wake_at, reminder, period, attempts, unfinished, origin, n FROM (
                   SELECT *, coalesce(sum(size) OVER (ORDER BY n GROUPS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING), 0) < {READ_BYTES} AS is_in_time
                   FROM unnest($1, $2, $3) WITH ORDINALITY w (whose, most, bytes, n), LATERAL (
                       SELECT *, octet_length(payload) AS size, sum(octet_length(payload)) OVER (ORDER BY position ROWS UNBOUNDED PRECEDING) AS total
                       FROM "{{table}}_mail" WHERE NOT scheduled AND recipient = whose
                       AND position NOT IN (SELECT unnest($4::bigint[])) ORDER BY position LIMIT most
                   ) m WHERE total - size < bytes
               ) page WHERE is_in_time ORDER BY n, position"#
        );
        let wanted = queues.iter();
        let wanted = wanted.map(|it| (escape(&it.recipient), signed(it.limit), signed(it.bytes)));
        let (recipients, limits, bytes): (Vec<_>, Vec<_>, Vec<_>) = wanted.collect();
        // A position is of one recipient only, so one list does for them all.
        let skip = queues.iter().flat_map(|it| &it.skip);
        let skip = Vec::from_iter(skip.map(|&position| signed(position)));
        let read = |row: &Row| {
            let at = number(row, 13)? as usize - 1;
            Ok((at, read_mail(row, &queues[at].recipient)?))
        };
        let (mut all, mut total) = (vec![Vec::new(); queues.len()], 0);
        let rows = self
            .query(&sql, &[&recipients, &limits, &bytes, &skip], read)
            .await?;
        let last = rows.last().map_or(0, |it| it.0);
        for (at, mail) in rows {
            total += mail.payload.bytes.len();
            all[at].push(mail);
        }
        if total >= READ_BYTES {
            all.truncate(last + 1);
        }
        Ok(all)
    }

    /// One look-up for each recipient, however long the queues between them are.
    async fn recipients(
        &self,
        after: &str,
        before: &str,
        limit: usize,
    ) -> Result<Vec<(Arc<str>, bool)>, StoreError> {
        let next = |after: &str| {
            format!(
                r#"SELECT recipient, wake_at IS NOT NULL FROM "{{table}}_mail"
                   WHERE NOT scheduled AND recipient > {after} AND recipient < $2 ORDER BY recipient, position LIMIT 1"#
            )
        };
        let sql = format!(
            "WITH RECURSIVE found (last, waits) AS (({}) UNION ALL SELECT next.* FROM found, LATERAL ({}) next) SELECT * FROM found LIMIT $3",
            next("$1"),
            next("last")
        );
        let parameters: &Parameters<'_> = &[&escape(after), &escape(before), &signed(limit)];
        self.query(&sql, parameters, |row| {
            Ok((recipient(row)?, row.try_get(1)?))
        })
        .await
    }

    async fn next_wake(&self) -> Result<Option<Timestamp>, StoreError> {
        let sql = r#"SELECT min(wake_at) FROM "{table}_mail" WHERE wake_at IS NOT NULL"#;
        Ok(self.query(sql, &[], |row| row.try_get(0)).await?.remove(0))
    }

    /// A row is updated, not replaced, so that a cancellation which waits for it still finds it.
    async fn wake(&self, now: Timestamp) -> Result<Vec<Arc<str>>, StoreError> {
        let wake = |which: &str, position: &str| {
            self.sql(&format!(
                r#"UPDATE "{{table}}_mail" m SET scheduled = false, wake_at = NULL {position} FROM (
                       SELECT ctid, scheduled FROM "{{table}}_mail" WHERE wake_at <= $1 ORDER BY wake_at, position LIMIT {CHUNK_ROWS} FOR UPDATE
                   ) due WHERE m.ctid = due.ctid AND {which} RETURNING recipient"#
            ))
        };
        // One at a time, or two processes could queue one recipient's mail out of order.
        let alone = self
            .sql(r#"SELECT pg_advisory_xact_lock('"{table}_mail"'::regclass::oid::integer, 0)"#);
        let statements: [Statement<'_>; 3] = [
            (&alone, &[]),
            (&wake("due.scheduled", ", position = DEFAULT"), &[&now]),
            (&wake("NOT due.scheduled", ""), &[&now]),
        ];
        let rows = self.transaction_with(NESTED_LOOPS, &statements).await?;
        let mut woken = self.read_rows(&rows[1], recipient)?;
        woken.extend(self.read_rows(&rows[2], recipient)?);
        Ok(woken)
    }

    async fn forget_receipts(&self, now: Timestamp) -> Result<usize, StoreError> {
        let sql = format!(
            r#"WITH gone AS (DELETE FROM "{{table}}_receipts" WHERE ctid = ANY (ARRAY (
                   SELECT ctid FROM "{{table}}_receipts" WHERE until <= $1 ORDER BY until LIMIT {CHUNK_ROWS} FOR UPDATE SKIP LOCKED
               )) RETURNING 1) SELECT count(*) FROM gone"#
        );
        Ok(self.query(&sql, &[&now], |row| number(row, 0)).await?[0] as usize)
    }

    async fn tally(&self, prefix: &str) -> Result<Vec<MailTally>, StoreError> {
        let sql = self.sql(
            r#"SELECT split_part(substr(recipient, length($1) + 1), '/', 1),
                      count(*) FILTER (WHERE NOT scheduled), count(*) FILTER (WHERE NOT scheduled AND wake_at IS NOT NULL),
                      count(reminder) FILTER (WHERE scheduled), count(*) FILTER (WHERE scheduled AND reminder IS NULL), min(due)
               FROM "{table}_mail" WHERE starts_with(recipient, $1) GROUP BY 1"#,
        );
        let read = |row: &Row| {
            Ok(MailTally {
                group: unescape(row.try_get(0)?).into(),
                waiting: number(row, 1)?,
                retrying: number(row, 2)?,
                reminders: number(row, 3)?,
                delayed: number(row, 4)?,
                earliest_due: row.try_get(5)?,
            })
        };
        let statement: Statement<'_> = (&sql, &[&escape(prefix)]);
        let scan = "SET LOCAL enable_seqscan = on; SET LOCAL max_parallel_workers_per_gather = 0;";
        let rows = self.transaction_with(scan, &[statement]).await?;
        Ok(self.read_rows(&rows[0], read)?)
    }

    fn shares_commits_with(&self, letters: &dyn LetterStore) -> bool {
        self.letters(letters).is_ok()
    }

    async fn park(
        &self,
        letters: Arc<dyn LetterStore>,
        letter: LetterWrite,
        mail: MailId,
        change: Change,
    ) -> Result<bool, StoreError> {
        let (entries, is_new) = match letter {
            LetterWrite::Insert(entry) => ([entry], true),
            LetterWrite::Swap(entry) => ([entry], false),
        };
        let (letters, changes) = (self.letters(&*letters)?, [change]);
        let parked = self.exchange(letters, (&entries, is_new), Some(&mail), &changes);
        Ok(parked.await?)
    }

    async fn requeue(
        &self,
        letters: Arc<dyn LetterStore>,
        mail: Vec<(Entry, Mail)>,
    ) -> Result<Vec<bool>, StoreError> {
        let send = |(entry, mail): (_, Mail)| {
            let (mail, is_watched) = (mail.into(), false);
            (entry, Change::Send { mail, is_watched })
        };
        let (entries, sends): (Vec<_>, Vec<_>) = mail.into_iter().map(send).unzip();
        let letters = self.letters(&*letters)?;
        if self
            .exchange(letters, (&entries, false), None, &sends)
            .await?
        {
            return Ok(vec![true; entries.len()]);
        }
        // Somebody else has one of them.
        let mut won = Vec::new();
        for (entry, send) in entries.chunks(1).zip(sends.chunks(1)) {
            won.push(self.exchange(letters, (entry, false), None, send).await?);
        }
        Ok(won)
    }
}

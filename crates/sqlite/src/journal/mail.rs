//! Durable mail. `mail.sql` has its tables.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use quillon_deadletters::Entry;
use quillon_deadletters::store::{LetterStore, LetterWrite};
use quillon_persistence::store::{
    Append, Appended, CHUNK_ROWS, Change, Committed, MOST_AHEAD, Mail, MailChanges, MailId,
    MailKind, MailStore, MailTally, Origin, Placed, Placements, READ_BYTES, StoreError, Wanted,
    async_trait,
};
use rusqlite::{CachedStatement, OptionalExtension, Row, params};
use uuid::Uuid;

use super::{Journal, Tables, encoded, signed};
use crate::database::Cause;
use crate::letters::table_in;

/// Finds the mail that the first three parameters name.
macro_rules! by_identity {
    ($start:literal) => {
        concat!(
            $start,
            " WHERE scheduled = 0 AND recipient = ?1 AND position = ?2 AND id = ?3"
        )
    };
}

/// The statements that change mail, in one transaction. Each is prepared when it is first needed.
pub(super) struct Changer<'a> {
    tables: &'a Tables<'a>,
    prepared: Vec<(&'static str, CachedStatement<'a>)>,
}

impl<'a> Changer<'a> {
    pub(super) fn new(tables: &'a Tables<'a>) -> Self {
        let prepared = Vec::new();
        Self { tables, prepared }
    }

    fn statement(&mut self, sql: &'static str) -> rusqlite::Result<&mut CachedStatement<'a>> {
        let known = self.prepared.iter().position(|it| std::ptr::eq(it.0, sql));
        Ok(match known {
            Some(at) => &mut self.prepared[at].1,
            None => &mut self.prepared.push_mut((sql, self.tables.prepare(sql)?)).1,
        })
    }

    /// What the receipts say of an append, if they decide it.
    pub(super) fn judge_receipt(&mut self, append: &Append) -> Result<Option<Appended>, Cause> {
        let Some(receipt) = append.mail.as_ref().and_then(|it| it.receipt.as_ref()) else {
            return Ok(None);
        };
        let sql = r#"SELECT token, until FROM "{table}_receipts" WHERE key = ?"#;
        let found = self.statement(sql)?.query_row([&receipt.key], |row| {
            Ok((row.get::<_, i64>(0)?, row.get::<_, i64>(1)?))
        });
        Ok(match found.optional()? {
            Some((token, _)) if token == append.token => Some(Appended::Written),
            Some((_, until)) if until > receipt.now.as_millisecond() => Some(Appended::Duplicate),
            _ => None,
        })
    }

    /// Makes an append's changes, unless the mail that it requires is gone.
    pub(super) fn apply_all(
        &mut self,
        mail: &MailChanges,
        token: i64,
        counter: &mut i64,
    ) -> Result<Option<Placements>, Cause> {
        let mut changes = &mail.changes[..];
        let is_there = match (&mail.required, changes) {
            (None, _) => true,
            // The usual case, in which removing it also shows that it was there.
            (Some(required), [Change::Remove(first), rest @ ..]) if required == first => {
                changes = rest;
                self.remove(first)?
            }
            (Some(required), _) => self.has(required)?,
        };
        if !is_there {
            return Ok(None);
        }
        if let Some(receipt) = &mail.receipt {
            self.statement(r#"REPLACE INTO "{table}_receipts" VALUES (?, ?, ?)"#)?
                .execute((&receipt.key, token, receipt.until.as_millisecond()))?;
        }
        let placed = changes.iter().map(|change| self.apply(change, counter));
        Ok(Some(
            placed
                .filter_map(Result::transpose)
                .collect::<Result<_, _>>()?,
        ))
    }

    fn has(&mut self, mail: &MailId) -> rusqlite::Result<bool> {
        self.statement(by_identity!(r#"SELECT 1 FROM "{table}_mail""#))?
            .exists(identity(mail))
    }

    fn remove(&mut self, mail: &MailId) -> rusqlite::Result<bool> {
        let delete = self.statement(by_identity!(r#"DELETE FROM "{table}_mail""#))?;
        Ok(delete.execute(identity(mail))? > 0)
    }

    fn cancel(&mut self, recipient: &str, reminder: &str) -> rusqlite::Result<()> {
        let sql = r#"DELETE FROM "{table}_mail" INDEXED BY "{table}_mail_by_name" WHERE recipient = ? AND reminder = ?"#;
        self.statement(sql)?
            .execute((recipient, reminder))
            .map(drop)
    }

    /// Where mail for `recipient` would go if it were given `position`.
    fn place(&mut self, recipient: &str, position: i64) -> rusqlite::Result<Placed> {
        let sql = r#"SELECT position FROM "{table}_mail" WHERE scheduled = 0 AND recipient = ? ORDER BY position"#;
        let positions = self
            .statement(sql)?
            .query_map([recipient], |row| Ok(row.get::<_, i64>(0)? as u64))?;
        Ok(Placed {
            position: position as u64,
            ahead: positions.take(MOST_AHEAD).collect::<Result<_, _>>()?,
        })
    }

    fn send(&mut self, mail: &Mail, counter: &mut i64) -> rusqlite::Result<()> {
        if let Some(name) = &mail.reminder {
            self.cancel(&mail.recipient, name)?;
        }
        *counter += 1;
        // `OR FAIL` spares a journal for each statement; the transaction is rolled back anyway.
        let sql = r#"INSERT OR FAIL INTO "{table}_mail" VALUES (?, ?, ?, ?, ?, ?, 0, 0, ?, ?, ?, ?, ?, ?, NULL, ?)"#;
        self.statement(sql)?.execute(params![
            mail.wake_at.is_some(),
            &*mail.recipient,
            *counter,
            mail.id.as_bytes(),
            mail.due.as_millisecond(),
            mail.wake_at.map(Timestamp::as_millisecond),
            mail.reminder,
            mail.period.map(|it| it.as_millis() as i64),
            mail.payload.name,
            mail.payload.version,
            mail.payload.codec.as_str(),
            mail.origin.pack(),
            mail.payload.bytes,
        ])?;
        Ok(())
    }

    fn apply(&mut self, change: &Change, counter: &mut i64) -> rusqlite::Result<Option<Placed>> {
        match change {
            Change::Send { mail, is_watched } => {
                let placed = is_watched.then(|| self.place(&mail.recipient, *counter + 1));
                self.send(mail, counter)?;
                return placed.transpose();
            }
            Change::Cancel {
                recipient,
                reminder,
            } => self.cancel(recipient, reminder)?,
            Change::Remove(mail) => drop(self.remove(mail)?),
            Change::Repeat { mail, id, due } => {
                let sql = by_identity!(
                    r#"UPDATE OR FAIL "{table}_mail"
                       SET (scheduled, id, due, wake_at, attempts, unfinished, error) = (1, ?4, ?5, ?5, 0, 0, NULL)"#
                );
                let (recipient, position, old) = identity(mail);
                let values = (
                    recipient,
                    position,
                    old,
                    id.as_bytes(),
                    due.as_millisecond(),
                );
                self.statement(sql)?.execute(values)?;
            }
            Change::Count {
                mail,
                attempts,
                unfinished,
                wake_at,
                error,
            } => {
                let sql = by_identity!(
                    r#"UPDATE OR FAIL "{table}_mail"
                       SET (attempts, unfinished, wake_at, error) = (?4, ?5, ?6, coalesce(?7, error))"#
                );
                let (recipient, position, id) = identity(mail);
                let wake_at = wake_at.map(Timestamp::as_millisecond);
                let values = (
                    recipient, position, id, attempts, unfinished, wake_at, error,
                );
                self.statement(sql)?.execute(values)?;
            }
        }
        Ok(None)
    }
}

fn identity(mail: &MailId) -> (&str, i64, &[u8; 16]) {
    (&mail.recipient, signed(mail.position), mail.id.as_bytes())
}

/// A time that is out of range is taken to have passed, so that a damaged row is not left waiting.
fn time(millis: i64) -> Timestamp {
    Timestamp::from_millisecond(millis).unwrap_or_default()
}

pub(super) fn read_mail(row: &Row<'_>, recipient: &Arc<str>) -> rusqlite::Result<Mail> {
    let count = |at| Ok::<_, rusqlite::Error>(row.get::<_, i64>(at)?.try_into().unwrap_or(0));
    let period = row.get::<_, Option<i64>>(9)?;
    Ok(Mail {
        recipient: recipient.clone(),
        payload: encoded(row)?,
        position: row.get::<_, i64>(4)? as u64,
        id: Uuid::from_bytes(row.get(5)?),
        due: time(row.get(6)?),
        wake_at: row.get::<_, Option<i64>>(7)?.map(time),
        reminder: row.get(8)?,
        period: period.map(|it| Duration::from_millis(it.max(1) as u64)),
        attempts: count(10)?,
        unfinished: count(11)?,
        origin: Origin::unpack(row.get_ref(12)?.as_str().ok()),
    })
}

impl Tables<'_> {
    fn read_queues(&self, queues: &[Wanted]) -> Result<Vec<Vec<Mail>>, Cause> {
        let mut select = self.prepare(
            r#"SELECT message_type, version, codec, payload, position, id, due, wake_at, reminder, period, attempts, unfinished, origin
               FROM "{table}_mail" WHERE scheduled = 0 AND recipient = ?1
               AND (?2 IS NULL OR position NOT IN (SELECT value FROM json_each(?2))) ORDER BY position"#,
        )?;
        let (mut all, mut total) = (Vec::with_capacity(queues.len()), 0);
        for wanted in queues {
            let (mut queue, mut bytes) = (Vec::new(), 0);
            let skip = (!wanted.skip.is_empty()).then(|| format!("{:?}", wanted.skip));
            let mut rows = select.query((&*wanted.recipient, skip))?;
            while queue.len() < wanted.limit
                && bytes < wanted.bytes
                && let Some(row) = rows.next()?
            {
                let mail = queue.push_mut(read_mail(row, &wanted.recipient)?);
                bytes += mail.payload.bytes.len();
            }
            all.push(queue);
            total += bytes;
            if total >= READ_BYTES {
                break;
            }
        }
        Ok(all)
    }

    /// One look-up for each recipient, however long the queues between them are.
    fn recipients(
        &self,
        after: Arc<str>,
        before: &str,
        limit: usize,
    ) -> Result<Vec<(Arc<str>, bool)>, Cause> {
        let mut select = self.prepare(
            r#"SELECT recipient, wake_at IS NOT NULL FROM "{table}_mail"
               WHERE scheduled = 0 AND recipient > ? AND recipient < ? ORDER BY recipient, position LIMIT 1"#,
        )?;
        let mut found = Vec::<(Arc<str>, bool)>::new();
        while found.len() < limit {
            let after = found.last().map_or(&*after, |it| &it.0);
            let next = select.query_row((after, before), |row| Ok((row.get(0)?, row.get(1)?)));
            let Some(next) = next.optional()? else { break };
            found.push(next);
        }
        Ok(found)
    }

    /// Mail that is due at the same time comes in the table's own order, so a commit rewrites few pages.
    fn wake(&self, now: Timestamp, counter: &mut i64) -> Result<Vec<Arc<str>>, Cause> {
        let sql = r#"SELECT scheduled, recipient, position FROM "{table}_mail" INDEXED BY "{table}_mail_by_time"
                     WHERE wake_at <= ? ORDER BY wake_at, scheduled, recipient, position LIMIT ?"#;
        let due: Vec<(bool, Arc<str>, i64)> = self
            .prepare(sql)?
            .query_map((now.as_millisecond(), CHUNK_ROWS as i64), |row| {
                row.try_into()
            })?
            .collect::<Result<_, _>>()?;
        let mut update = self.prepare(
            r#"UPDATE OR FAIL "{table}_mail" SET (scheduled, wake_at, position) = (0, NULL, ?4)
               WHERE scheduled = ?1 AND recipient = ?2 AND position = ?3"#,
        )?;
        for (is_scheduled, recipient, position) in &due {
            *counter += i64::from(*is_scheduled);
            let new = if *is_scheduled { *counter } else { *position };
            update.execute((is_scheduled, &**recipient, position, new))?;
        }
        Ok(due.into_iter().map(|it| it.1).collect())
    }

    /// Counts here, because `GROUP BY` would sort every row in memory first.
    fn tally(&self, prefix: &str) -> Result<Vec<MailTally>, Cause> {
        let mut select = self.prepare(
            r#"SELECT recipient, due, NOT scheduled, wake_at IS NOT NULL, reminder IS NOT NULL FROM "{table}_mail""#,
        )?;
        let (mut rows, mut tallies) = (select.query([])?, Vec::new());
        while let Some(row) = rows.next()? {
            if let Some(rest) = row.get_ref(0)?.as_str()?.strip_prefix(prefix) {
                let kind = MailKind::of(row.get(2)?, row.get(3)?, row.get(4)?);
                MailTally::count(&mut tallies, rest, time(row.get(1)?), kind);
            }
        }
        Ok(tallies)
    }
}

const ELSEWHERE: &str = "the dead letters are not in the journal's database";

#[async_trait]
impl MailStore for Journal {
    async fn commit(&self, appends: Arc<Vec<Append>>) -> Result<Vec<Committed>, StoreError> {
        self.write(move |tables| tables.append(&appends)).await
    }

    async fn read_queues(&self, queues: Vec<Wanted>) -> Result<Vec<Vec<Mail>>, StoreError> {
        self.view(move |tables| tables.read_queues(&queues)).await
    }

    async fn recipients(
        &self,
        after: &str,
        before: &str,
        limit: usize,
    ) -> Result<Vec<(Arc<str>, bool)>, StoreError> {
        let (after, before) = (after.into(), before.to_owned());
        self.view(move |tables| tables.recipients(after, &before, limit))
            .await
    }

    async fn next_wake(&self) -> Result<Option<Timestamp>, StoreError> {
        self.view(|tables| {
            let sql = r#"SELECT min(wake_at) FROM "{table}_mail" WHERE wake_at IS NOT NULL"#;
            let first: Option<i64> = tables.prepare(sql)?.query_row([], |row| row.get(0))?;
            Ok(first.map(time))
        })
        .await
    }

    async fn wake(&self, now: Timestamp) -> Result<Vec<Arc<str>>, StoreError> {
        self.write(move |tables| tables.counting(|counter| tables.wake(now, counter)))
            .await
    }

    async fn forget_receipts(&self, now: Timestamp) -> Result<usize, StoreError> {
        self.write(move |tables| {
            let sql = r#"DELETE FROM "{table}_receipts" WHERE key IN (SELECT key FROM "{table}_receipts" WHERE until <= ? LIMIT ?)"#;
            Ok(tables.prepare(sql)?.execute((now.as_millisecond(), CHUNK_ROWS as i64))?)
        })
        .await
    }

    async fn tally(&self, prefix: &str) -> Result<Vec<MailTally>, StoreError> {
        let prefix = prefix.to_owned();
        self.view(move |tables| tables.tally(&prefix)).await
    }

    fn shares_commits_with(&self, letters: &dyn LetterStore) -> bool {
        table_in(letters, &self.database).is_some()
    }

    async fn park(
        &self,
        letters: Arc<dyn LetterStore>,
        letter: LetterWrite,
        mail: MailId,
        change: Change,
    ) -> Result<bool, StoreError> {
        let letters = table_in(&*letters, &self.database);
        self.write(move |tables| {
            let (letters, mut changer) = (letters.ok_or(ELSEWHERE)?, Changer::new(&tables));
            let is_written = changer.has(&mail)?
                && match letter {
                    LetterWrite::Insert(entry) => {
                        letters.insert(tables.connection, &[entry])?;
                        true
                    }
                    LetterWrite::Swap(entry) => {
                        letters.swap(tables.connection, &[entry])?[0].is_some()
                    }
                };
            if is_written {
                tables.counting(|counter| Ok(changer.apply(&change, counter)?))?;
            }
            Ok(is_written)
        })
        .await
    }

    async fn requeue(
        &self,
        letters: Arc<dyn LetterStore>,
        mail: Vec<(Entry, Mail)>,
    ) -> Result<Vec<bool>, StoreError> {
        let letters = table_in(&*letters, &self.database);
        let (entries, mail): (Vec<_>, Vec<_>) = mail.into_iter().unzip();
        self.write(move |tables| {
            let won = letters
                .ok_or(ELSEWHERE)?
                .swap(tables.connection, &entries)?;
            let (won, mut changer) = (won.iter().map(Option::is_some), Changer::new(&tables));
            tables.counting(|counter| {
                let mut winners = won.clone().zip(&mail).filter(|it| it.0);
                Ok(winners.try_for_each(|(_, mail)| changer.send(mail, counter))?)
            })?;
            Ok(won.collect())
        })
        .await
    }
}

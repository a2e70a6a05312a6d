//! A batch of appends as one call of the `_append` function in `1.sql`.

use std::sync::Arc;

use jiff::SignedDuration;
use quillon_persistence::store::{Append, Appended};
use tokio_postgres::{Error, Row};

use super::Journal;
use super::failover::Era;
use super::heads::RowId;
use crate::PostgresError;
use crate::columns::{escape, signed};
use crate::statement::{Parameters, Statement};

const SQL: &str = r#"SELECT * FROM "{table}_append"($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, $18)"#;

/// Moves the tags that this transaction has written, whose lock it still holds, up by `$3`.
const SHIFT: &str = r#"
    WITH low AS (
        DELETE FROM "{table}_tags" WHERE ctid = ANY (ARRAY (
            SELECT t.ctid FROM unnest($1, $2) e (id, sequence), LATERAL (
                SELECT ctid FROM "{table}_tags"
                WHERE persistence_id = e.id AND sequence = e.sequence AND xmin = pg_current_xact_id()::xid OFFSET 0) t))
        RETURNING *)
    INSERT INTO "{table}_tags" (position, sequence, tag, persistence_id) OVERRIDING SYSTEM VALUE
    SELECT position + $3, sequence, tag, persistence_id FROM low"#;

type Three<A, B, C> = (Vec<A>, Vec<B>, Vec<C>);
type Four<A, B, C, D> = (Vec<A>, Vec<B>, Vec<C>, Vec<D>);

/// The appends that were not written now, by their place from 1, and the rows that were.
struct Answer {
    refused: Vec<(i64, Appended)>,
    written: Vec<RowId>,
}

impl Answer {
    fn read(row: &Row) -> Result<Self, Error> {
        let numbers = |at| row.try_get(at).map(Option::<Vec<i64>>::unwrap_or_default);
        let flags = |at| row.try_get(at).map(Option::<Vec<bool>>::unwrap_or_default);
        let outcome = |(head, (repeated, fenced))| match (repeated, fenced) {
            (true, _) => Appended::Written,
            (_, true) => Appended::Fenced,
            _ => Appended::Conflict { head: head as u64 },
        };
        let causes = flags(2)?.into_iter().zip(flags(3)?);
        let outcomes = numbers(1)?.into_iter().zip(causes).map(outcome);
        Ok(Self {
            refused: numbers(0)?.into_iter().zip(outcomes).collect(),
            written: row.try_get::<_, Option<_>>(4)?.unwrap_or_default(),
        })
    }
}

impl Journal {
    pub(super) async fn write(
        &self,
        era: Arc<Era>,
        appends: &[Append],
    ) -> Result<Vec<Appended>, PostgresError> {
        let judge = |it: &Append| match self.heads.end_before_loss(&it.persistence_id, it.expected)
        {
            Some(head) => Appended::Conflict { head },
            None => Appended::Written,
        };
        let mut outcomes = Vec::from_iter(appends.iter().map(judge));
        let sound =
            Vec::from_iter((0..appends.len()).filter(|&at| outcomes[at] == Appended::Written));
        // The extra microsecond tells readers that an event's number may have been used before.
        let mark = SignedDuration::from_micros((era.floor() > 0).into());
        let mut order = sound.clone();
        order.sort_unstable_by_key(|&at| &*appends[at].persistence_id);
        let sorted = || order.iter().map(|&at| &appends[at]);

        let heads: Three<_, _, _> = sorted()
            .map(|it| (escape(&it.persistence_id), signed(it.expected), it.token))
            .collect();
        let mut leases: (Vec<_>, Vec<_>) = Default::default();
        if appends.iter().any(|append| append.lease.is_some()) {
            let held = sorted().map(|append| append.lease.as_ref());
            leases.extend(held.map(|lease| lease.map(|it| (&*it.name, signed(it.epoch))).unzip()));
        }
        let (rows, tokens) = self.heads.witnesses(sorted());

        let (mut places, mut payloads) = (Four::default(), Four::default());
        for (append, id) in sorted().zip(&heads.0) {
            for (sequence, event) in append.numbered() {
                let it = &event.payload;
                places.extend([(id, signed(sequence), append.token, append.written_at + mark)]);
                payloads.extend([(
                    escape(&it.name),
                    i64::from(it.version),
                    it.codec.as_str(),
                    &it.bytes,
                )]);
            }
        }
        // Tags stay in the order in which they came.
        let mut tags = Three::default();
        for append in sound.iter().map(|&at| &appends[at]) {
            for (sequence, event) in append.numbered() {
                let row = |tag| {
                    (
                        escape(&append.persistence_id),
                        signed(sequence),
                        escape(tag),
                    )
                };
                tags.extend(event.tags.iter().map(String::as_str).map(row));
            }
        }
        #[rustfmt::skip]
        let parameters: &Parameters<'_> = &[
            &heads.0, &heads.1, &heads.2, &rows, &tokens,
            &places.0, &places.1, &places.2, &places.3,
            &payloads.0, &payloads.1, &payloads.2, &payloads.3,
            &tags.0, &tags.1, &tags.2,
            &leases.0, &leases.1,
        ];
        let (append, shift, by) = (self.sql(SQL), self.sql(SHIFT), era.shift());
        let statements: [Statement<'_>; 2] =
            [(&append, parameters), (&shift, &[&tags.0, &tags.1, &by])];
        let count = if by == 0 || tags.0.is_empty() { 1 } else { 2 };
        let rows = self
            .database
            .transaction(&era.check, &statements[..count])
            .await?;

        for Answer { refused, written } in self.read_rows(&rows[0], Answer::read)? {
            let mut is_new = vec![true; order.len()];
            for (place, outcome) in refused {
                is_new[place as usize - 1] = false;
                outcomes[order[place as usize - 1]] = outcome;
            }
            let new = sorted()
                .zip(is_new)
                .filter_map(|(append, is_new)| is_new.then_some(append));
            self.heads.remember(new, &written);
        }
        appends
            .iter()
            .for_each(|append| self.heads.clear_loss(&append.persistence_id));
        Ok(outcomes)
    }
}

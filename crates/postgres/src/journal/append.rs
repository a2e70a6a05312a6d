//! A batch of appends as one call of the `_append` function in `1.sql`.

use quillon_persistence::store::{Append, Appended, StoreError};
use tokio_postgres::{Error, Row};

use super::Journal;
use super::heads::RowId;
use crate::columns::{escape, signed};
use crate::database::Parameters;

const SQL: &str = r#"SELECT * FROM "{table}_append"($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, $18)"#;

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
    pub(super) async fn write(&self, appends: &[Append]) -> Result<Vec<Appended>, StoreError> {
        let mut order: Vec<_> = (0..appends.len()).collect();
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
                places.extend([(id, signed(sequence), append.token, append.written_at)]);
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
        for append in appends {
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
        let mut outcomes = vec![Appended::Written; appends.len()];
        for Answer { refused, written } in self.query(SQL, parameters, Answer::read).await? {
            if refused.is_empty() {
                self.heads.remember(sorted(), &written);
            }
            for (place, outcome) in refused {
                outcomes[order[place as usize - 1]] = outcome;
            }
        }
        Ok(outcomes)
    }
}

//! Where each stream's last event was put, so that the next append need not search the index for it.
//!
//! These are only hints. The server checks them, and searches after all if a row has gone or moved.

use std::error::Error;
use std::sync::Arc;

use bytes::BytesMut;
use hashbrown::HashMap;
use parking_lot::Mutex;
use quillon_persistence::store::Append;
use tokio_postgres::types::{FromSql, IsNull, ToSql, Type, to_sql_checked};

/// The most streams to remember. Past it, all are forgotten, and the busy ones are soon back.
const STREAMS: usize = 50_000;

#[derive(Default)]
pub(super) struct Heads(Mutex<HashMap<Arc<str>, Head>>);

struct Head {
    sequence: u64,
    token: i64,
    row: RowId,
}

impl Heads {
    /// The row that each append follows, where that is known, and the XOR of those rows' tokens.
    pub(super) fn witnesses<'a>(
        &self,
        appends: impl Iterator<Item = &'a Append>,
    ) -> (Vec<Option<RowId>>, i64) {
        let (heads, mut tokens) = (self.0.lock(), 0);
        let row = |append: &Append| {
            let head = heads
                .get(&append.persistence_id)
                .filter(|head| head.sequence == append.expected)?;
            tokens ^= head.token;
            Some(head.row)
        };
        (appends.map(row).collect(), tokens)
    }

    /// `rows` has one for each event of `appends`, in order.
    pub(super) fn remember<'a>(&self, appends: impl Iterator<Item = &'a Append>, rows: &[RowId]) {
        let (mut heads, mut rows) = (self.0.lock(), rows.iter());
        if heads.len() >= STREAMS {
            heads.clear();
        }
        for append in appends {
            let count = append.events.len();
            if let Some(&row) = rows.by_ref().take(count).last() {
                let (sequence, token) = (append.expected + count as u64, append.token);
                heads.insert(
                    append.persistence_id.clone(),
                    Head {
                        sequence,
                        token,
                        row,
                    },
                );
            }
        }
    }

    pub(super) fn forget(&self, persistence_id: &str) {
        self.0.lock().remove(persistence_id);
    }
}

/// A `tid`, as it is on the wire.
#[derive(Clone, Copy, Debug)]
pub(super) struct RowId([u8; 6]);

type Cause = Box<dyn Error + Send + Sync>;

impl FromSql<'_> for RowId {
    fn from_sql(_: &Type, raw: &[u8]) -> Result<Self, Cause> {
        Ok(Self(raw.try_into()?))
    }

    fn accepts(kind: &Type) -> bool {
        *kind == Type::TID
    }
}

impl ToSql for RowId {
    fn to_sql(&self, _: &Type, out: &mut BytesMut) -> Result<IsNull, Cause> {
        out.extend_from_slice(&self.0);
        Ok(IsNull::No)
    }

    fn accepts(kind: &Type) -> bool {
        *kind == Type::TID
    }

    to_sql_checked!();
}

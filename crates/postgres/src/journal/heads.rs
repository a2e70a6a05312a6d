//! Where each stream's last event was put, so that the next append need not search the index for it.
//!
//! These are only hints. The server checks them, and searches after all if a row has gone or moved.
//! After a failover they also tell which streams have lost events.

use std::error::Error;
use std::sync::Arc;

use bytes::BytesMut;
use hashbrown::HashMap;
use parking_lot::{Mutex, MutexGuard};
use quillon_persistence::store::Append;
use tokio_postgres::types::{FromSql, IsNull, ToSql, Type, to_sql_checked};

use crate::columns::signed;
use crate::statement::Typed;

/// The most streams to remember. Past it, all are forgotten, and the busy ones are soon back.
const STREAMS: usize = 50_000;

#[derive(Default)]
pub(super) struct Heads {
    known: Mutex<HashMap<Arc<str>, Head>>,
    /// The streams whose writer here still counts on a lost event: its number, and the stream's end.
    lost: Mutex<HashMap<Arc<str>, (u64, u64)>>,
}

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
        let (heads, mut tokens) = (self.known.lock(), 0);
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
        let (mut heads, mut rows) = (self.with_room(), rows.iter());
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

    /// Notes the last event that a recovery has read.
    pub(super) fn remember_read(
        &self,
        persistence_id: &Arc<str>,
        sequence: u64,
        token: i64,
        row: RowId,
    ) {
        self.with_room().insert(
            persistence_id.clone(),
            Head {
                sequence,
                token,
                row,
            },
        );
    }

    fn with_room(&self) -> MutexGuard<'_, HashMap<Arc<str>, Head>> {
        let mut heads = self.known.lock();
        if heads.len() >= STREAMS {
            heads.clear();
        }
        heads
    }

    pub(super) fn forget(&self, persistence_id: &str) {
        self.known.lock().remove(persistence_id);
    }

    /// Each stream, with the number and the token of its last event.
    pub(super) fn all(&self) -> (Vec<Arc<str>>, Vec<i64>, Vec<i64>) {
        let heads = self.known.lock();
        let columns = heads
            .iter()
            .map(|(id, head)| (id.clone(), signed(head.sequence), head.token));
        columns.collect()
    }

    /// `streams` have lost their last events, and now end at these numbers.
    pub(super) fn mark_lost(&self, streams: HashMap<Arc<str>, u64>) {
        let (mut heads, mut lost) = (self.known.lock(), self.lost.lock());
        for (id, end) in streams {
            lost.extend(heads.remove(&id).map(|head| (id, (head.sequence, end))));
        }
    }

    /// If the event that the caller knows as number `sequence` was lost, a lower number for the
    /// stream's end. The number alone would not show it, once another process has used it again.
    pub(super) fn end_before_loss(&self, persistence_id: &str, sequence: u64) -> Option<u64> {
        let (lost, end) = *self.lost.lock().get(persistence_id)?;
        (lost == sequence).then(|| end.min(lost - 1))
    }

    /// The stream's writer has learnt of any loss, or is reading the stream anew.
    pub(super) fn clear_loss(&self, persistence_id: &str) {
        let mut lost = self.lost.lock();
        if !lost.is_empty() {
            lost.remove(persistence_id);
        }
    }
}

/// A `tid`, as it is on the wire.
#[derive(Clone, Copy, Debug)]
pub(super) struct RowId([u8; 6]);

type Cause = Box<dyn Error + Send + Sync>;

impl Typed for RowId {
    const TYPE: Type = Type::TID;
    const ARRAY: Type = Type::TID_ARRAY;
}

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

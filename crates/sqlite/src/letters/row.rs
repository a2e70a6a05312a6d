//! An entry as a row, and back.

use jiff::Timestamp;
use quillon_core::{Encoded, Reason};
use quillon_deadletters::store::{mark_damaged, unpack_details};
use quillon_deadletters::{Claim, Entry, EntryPayload};
use rusqlite::types::ValueRef;
use rusqlite::types::ValueRef::{Blob, Integer, Null};
use rusqlite::{Row, Statement};
use uuid::Uuid;

use crate::database::Cause;

/// The columns that a replay can change, in the order in which they are bound and read.
pub(super) const CHANGING: &str = "revision, status, recipient, reason, replay_count, replayed_at, \
    claim_owner, claim_until, in_doubt, redacted, attempts, error_type, trace_id, error, \
    payload_name, payload_codec, payload_version, degraded, payload, details";
pub(super) const CHANGING_COUNT: usize = 20;
/// The columns that are written once, and bound after the others. Only the first three are read.
pub(super) const FIXED: &str =
    "id, message_type, sender, queue, parked, failed_at, transport, handler, event_id, position";
pub(super) const FIXED_COUNT: usize = 10;

fn text(text: &str) -> ValueRef<'_> {
    ValueRef::Text(text.as_bytes())
}

fn optional(value: &Option<String>) -> ValueRef<'_> {
    value.as_deref().map_or(Null, text)
}

fn number(number: Option<impl Into<i64>>) -> ValueRef<'static> {
    number.map_or(Null, |number| Integer(number.into()))
}

/// The values of [`CHANGING`].
pub(super) fn changing<'a>(
    entry: &'a Entry,
    details: &'a Option<String>,
    revision: u64,
) -> [ValueRef<'a>; CHANGING_COUNT] {
    let encoded = entry.payload.encoded();
    let (name, degraded) = match &entry.payload {
        EntryPayload::Degraded { type_name, reason } => (Some(&**type_name), text(reason)),
        EntryPayload::Captured(_) => (encoded.map(|encoded| &*encoded.name), Null),
    };
    [
        Integer(revision as i64),
        text(entry.status.as_str()),
        text(&entry.recipient),
        text(entry.reason.as_str()),
        Integer(entry.replay_count.into()),
        number(entry.replayed_at.map(Timestamp::as_millisecond)),
        entry
            .claim
            .as_ref()
            .map_or(Null, |claim| Blob(claim.owner.as_bytes())),
        number(entry.claim.map(|claim| claim.until.as_millisecond())),
        Integer(entry.in_doubt.into()),
        Integer(entry.redacted.into()),
        number(entry.attempts),
        optional(&entry.error_type),
        optional(&entry.trace_id),
        optional(&entry.error),
        name.filter(|&name| name != entry.message_type)
            .map_or(Null, text),
        encoded.map_or(Null, |encoded| text(encoded.codec.as_str())),
        number(encoded.map(|encoded| encoded.version)),
        degraded,
        encoded.map_or(Null, |encoded| Blob(&encoded.bytes)),
        optional(details),
    ]
}

/// The values of [`FIXED`].
pub(super) fn fixed(entry: &Entry, queue: i64) -> [ValueRef<'_>; FIXED_COUNT] {
    let source = entry.source.as_deref();
    [
        Blob(entry.id.as_bytes()),
        text(&entry.message_type),
        optional(&entry.sender),
        Integer(queue),
        Integer(source.is_some().into()),
        Integer(entry.failed_at.as_millisecond()),
        source.map_or(Null, |source| optional(&source.transport)),
        source.map_or(Null, |source| optional(&source.handler)),
        source.map_or(Null, |source| optional(&source.event_id)),
        source.map_or(Null, |source| text(&source.position)),
    ]
}

/// A run of a statement's parameters. SQLite copies what is bound and keeps it between rows, and
/// neighbours in a batch share most values, so only those that differ are bound again.
pub(super) struct Parameters<'a, const N: usize> {
    first: usize,
    bound: [Option<ValueRef<'a>>; N],
}

impl<'a, const N: usize> Parameters<'a, N> {
    pub(super) fn after(others: usize) -> Self {
        Self {
            first: others + 1,
            bound: [None; N],
        }
    }

    pub(super) fn bind(
        &mut self,
        statement: &mut Statement<'_>,
        values: [ValueRef<'a>; N],
    ) -> rusqlite::Result<()> {
        for ((at, bound), value) in (self.first..).zip(&mut self.bound).zip(values) {
            if bound.replace(value) != Some(value) {
                statement.raw_bind_parameter(at, value)?;
            }
        }
        Ok(())
    }
}

pub(super) fn columns_to_read() -> String {
    format!("{CHANGING}, id, message_type, sender")
}

pub(super) fn bytes<'a>(row: &'a Row<'_>, at: usize) -> &'a [u8] {
    row.get_ref(at)
        .ok()
        .and_then(|value| value.as_bytes().ok())
        .unwrap_or_default()
}

pub(super) fn reason(name: &[u8]) -> Option<Reason> {
    Reason::ALL
        .iter()
        .copied()
        .find(|reason| reason.as_str().as_bytes() == name)
}

/// The entry in a row of [`columns_to_read`], or `None` if not even its id can be read.
pub(super) fn read(row: &Row<'_>) -> Option<Entry> {
    let text = |at| String::from_utf8_lossy(bytes(row, at)).into_owned();
    let id = Uuid::from_slice(bytes(row, 20)).ok()?;
    let unread = EntryPayload::degraded("", "");
    let mut entry = Entry::new(id, text(2), text(21).into(), Reason::Undecodable, unread);
    let payload = read_payload(row, &mut entry);
    if let Err(cause) = payload.and(read_fields(row, &mut entry)) {
        if entry.payload.encoded().is_none() && !bytes(row, 18).is_empty() {
            entry.payload = Encoded::raw(entry.message_type.clone(), bytes(row, 18)).into();
        }
        mark_damaged(&mut entry, cause);
    }
    if let details @ [_, ..] = bytes(row, 19) {
        unpack_details(&mut entry, details);
    }
    Some(entry)
}

fn read_payload(row: &Row<'_>, entry: &mut Entry) -> Result<(), Cause> {
    let name = row
        .get::<_, Option<String>>(14)?
        .map_or_else(|| entry.message_type.clone(), Into::into);
    entry.payload = match row.get::<_, Option<String>>(17)? {
        Some(reason) => EntryPayload::degraded(&name, reason),
        None => {
            let codec = row.get_ref(15)?.as_str()?.parse()?;
            Encoded {
                codec,
                name,
                version: row.get(16)?,
                bytes: row.get(18)?,
            }
            .into()
        }
    };
    Ok(())
}

fn read_fields(row: &Row<'_>, entry: &mut Entry) -> Result<(), Cause> {
    let time = |at| {
        Ok::<_, Cause>(
            row.get::<_, Option<i64>>(at)?
                .map(Timestamp::from_millisecond)
                .transpose()?,
        )
    };
    entry.revision = row.get::<_, i64>(0)? as u64;
    entry.status = row.get_ref(1)?.as_str()?.parse()?;
    entry.reason = reason(bytes(row, 3)).ok_or("its reason is unknown")?;
    entry.replay_count = row.get(4)?;
    entry.replayed_at = time(5)?;
    let owner = row.get::<_, Option<[u8; 16]>>(6)?.map(Uuid::from_bytes);
    entry.claim = owner
        .zip(time(7)?)
        .map(|(owner, until)| Claim { owner, until });
    (entry.in_doubt, entry.redacted, entry.attempts) = (row.get(8)?, row.get(9)?, row.get(10)?);
    (entry.error_type, entry.trace_id, entry.error) = (row.get(11)?, row.get(12)?, row.get(13)?);
    entry.sender = row.get(22)?;
    Ok(())
}

//! The parts of an entry that no query looks into, which SQL stores keep in one JSON column.

use std::borrow::Cow;
use std::fmt::Display;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{Entry, EntryPayload, Event, Source};

#[derive(Serialize, Deserialize)]
struct Details<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    source: Option<Cow<'a, Source>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    original: Option<Cow<'a, EntryPayload>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    due_at: Option<Timestamp>,
    history: Cow<'a, [Event]>,
}

/// An entry's source, original payload, due time and history as JSON; `None` if it has none of them.
pub fn pack_details(entry: &Entry) -> Option<String> {
    if entry.source.is_none()
        && entry.original.is_none()
        && entry.due_at.is_none()
        && entry.history.is_empty()
    {
        return None;
    }
    let details = Details {
        source: entry.source.as_deref().map(Cow::Borrowed),
        original: entry.original.as_deref().map(Cow::Borrowed),
        due_at: entry.due_at,
        history: Cow::Borrowed(&entry.history),
    };
    Some(serde_json::to_string(&details).expect("details have only string keys"))
}

/// Restores what [`pack_details`] wrote, or marks the entry as damaged.
pub fn unpack_details(entry: &mut Entry, json: &[u8]) {
    match serde_json::from_slice::<Details>(json) {
        Ok(details) => {
            entry.source = details.source.map(|source| Box::new(source.into_owned()));
            entry.original = details
                .original
                .map(|original| Box::new(original.into_owned()));
            entry.due_at = details.due_at;
            entry.history = details.history.into_owned();
        }
        Err(_) => mark_damaged(entry, "its details are not valid"),
    }
}

/// Degrades an entry whose row could not be read whole, so that it is listed but not replayed.
/// Any payload bytes stay visible as its `original`.
pub fn mark_damaged(entry: &mut Entry, cause: impl Display) {
    let reason = format!("the stored row is damaged: {cause}");
    let degraded = EntryPayload::degraded(&entry.message_type, reason);
    let payload = std::mem::replace(&mut entry.payload, degraded);
    if payload.encoded().is_some() {
        entry.original = Some(Box::new(payload));
    }
}

//! Which letters to look at.

use jiff::Timestamp;
use quillon_core::Reason;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::store::Query;
use crate::{QueueError, Status};

/// Selects letters. Conditions combine; the default is every failed letter, newest first.
///
/// ```
/// use quillon_deadletters::Filter;
///
/// let first_page = Filter::new().recipient("/user/checkout").limit(20);
/// # let last_id = uuid::Uuid::nil();
/// let second_page = first_page.clone().after(last_id);
/// ```
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[must_use]
pub struct Filter {
    id: Option<Uuid>,
    recipient: Option<String>,
    since: Option<Timestamp>,
    until: Option<Timestamp>,
    reason: Option<Reason>,
    message_type: Option<String>,
    error_type: Option<String>,
    transport: Option<String>,
    handler: Option<String>,
    event_id: Option<String>,
    status: Option<Status>,
    any_status: bool,
    oldest_first: bool,
    after: Option<Uuid>,
    limit: Option<usize>,
}

macro_rules! conditions {
    ($($(#[$doc:meta])* $field:ident: $ty:ty;)*) => {$(
        $(#[$doc])*
        pub fn $field(mut self, $field: $ty) -> Self {
            self.$field = Some($field.into());
            self
        }
    )*};
}

impl Filter {
    /// Every failed letter, newest first.
    pub fn new() -> Self {
        Self::default()
    }

    conditions! {
        /// Exactly this letter, in any status, whatever else is set.
        id: Uuid;
        /// Letters for this path or any below it: `/user/a` covers `/user/a/b`, but not `/user/ab`.
        recipient: impl Into<String>;
        /// Letters that first failed in this millisecond or later.
        since: Timestamp;
        /// Letters that first failed in this millisecond or earlier.
        until: Timestamp;
        /// Letters that last failed for this reason.
        reason: Reason;
        /// Letters of this [`message_type`](crate::Entry::message_type).
        message_type: impl Into<String>;
        /// Letters with this [`error_type`](crate::Entry::error_type).
        error_type: impl Into<String>;
        /// Letters parked by this transport.
        transport: impl Into<String>;
        /// Letters parked for this handler.
        handler: impl Into<String>;
        /// Letters parked for this event.
        event_id: impl Into<String>;
        /// Letters in this status, instead of [`Status::Failed`].
        status: Status;
        /// The cursor for paging: letters that come after this one in the filter's order.
        after: Uuid;
        /// At most this many, the first in the filter's order.
        limit: usize;
    }

    /// Letters in every status.
    pub fn any_status(mut self) -> Self {
        self.any_status = true;
        self
    }

    /// Reverses the order.
    pub fn oldest_first(mut self) -> Self {
        self.oldest_first = true;
        self
    }

    pub(crate) fn query(&self) -> Result<Query, QueueError> {
        if let Some(id) = self.id {
            return Ok(Query::id(id));
        }
        let mut query = Query {
            status: self.status.or((!self.any_status).then_some(Status::Failed)),
            recipient: self.recipient.as_deref().map(subtree).transpose()?,
            reason: self.reason,
            message_type: self.message_type.clone(),
            error_type: self.error_type.clone(),
            transport: self.transport.clone(),
            handler: self.handler.clone(),
            event_id: self.event_id.clone(),
            from: self.since.map_or(Uuid::nil(), first_id_at),
            to: self.until.map_or(Uuid::max(), last_id_at),
            oldest_first: self.oldest_first,
            limit: self.limit,
            ..Query::default()
        };
        if let Some(cursor) = self.after {
            query.skip_past(cursor);
        }
        Ok(query)
    }
}

/// The local part of `path`, with no closing slash.
fn subtree(path: &str) -> Result<String, QueueError> {
    let local = match path.strip_prefix("quillon://") {
        Some(rest) => rest.find('/').map_or("/", |at| &rest[at..]),
        None => path,
    };
    if !local.starts_with('/') {
        return Err(QueueError::Invalid(format!(
            "the recipient {path:?} is not a path; write it like `/user/checkout`"
        )));
    }
    Ok(local.trim_end_matches('/').to_owned())
}

fn first_id_at(time: Timestamp) -> Uuid {
    Uuid::from_u128((time.as_millisecond().max(0) as u128) << 80)
}

pub(crate) fn last_id_at(time: Timestamp) -> Uuid {
    Uuid::from_u128(first_id_at(time).as_u128() | ((1 << 80) - 1))
}

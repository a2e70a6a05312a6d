//! Listing what is stored.

use std::ops::RangeInclusive;
use std::sync::Arc;

use jiff::Timestamp;
use quillon_core::ActorPath;
use quillon_core::spi::LocalFamily;

use super::{MailError, MailFilter, MailPage, MailQueue, StoredMail, StoredMessage};
use crate::delivery::key::{Recipient, end_of};
use crate::delivery::{Backlog, Dispatcher};
use crate::store::{Inspected, Mail, MailCursor, MailQuery, MailState, StoreError, Wanted};

/// A page ends once its payloads take this much.
const PAGE_BYTES: usize = 4 << 20;

pub(super) fn parse_path(path: &str) -> Result<ActorPath, MailError> {
    path.parse()
        .map_err(|error: quillon_core::PathError| MailError::Invalid(error.to_string()))
}

fn write_cursor(at: MailCursor) -> String {
    format!(
        "{}.{}.{}",
        at.wake_at.as_millisecond(),
        at.position,
        at.recipient
    )
}

fn read_cursor(text: &str) -> Result<MailCursor, MailError> {
    let read = || {
        let mut parts = text.splitn(3, '.');
        Some(MailCursor {
            wake_at: Timestamp::from_millisecond(
                parts.next()?.parse::<u64>().ok()?.try_into().ok()?,
            )
            .ok()?,
            position: parts.next()?.parse().ok()?,
            recipient: parts.next()?.into(),
        })
    };
    let problem = "`after` must be the `next` of an earlier page";
    read().ok_or_else(|| MailError::Invalid(problem.into()))
}

impl StoredMail {
    /// Counts it by family, which takes a time that grows with it.
    pub async fn count(&self) -> Result<Vec<Backlog>, MailError> {
        match self.dispatcher().await {
            Some(dispatcher) => Ok(dispatcher.count().await?),
            None => Ok(Vec::new()),
        }
    }

    /// The `limit` longest queues, of one family or of all. The family `""` is that of all other actors.
    pub async fn longest_queues(
        &self,
        family: Option<&str>,
        limit: usize,
    ) -> Result<Vec<MailQueue>, MailError> {
        let Some(this) = self.dispatcher().await else {
            return Ok(Vec::new());
        };
        let keys = this.keys_of_family(family);
        let lengths = this
            .inspect(|store| store.longest_queues(keys, limit))
            .await?;
        let firsts = this
            .queue_starts(lengths.iter().map(|it| it.0.clone()), 1)
            .await?;
        let queue = |((key, waiting), first): ((Arc<str>, u64), Vec<Mail>)| {
            Some(MailQueue {
                recipient: this.shown(&key),
                waiting,
                oldest_due: first.first()?.due,
                retry_at: first.first()?.wake_at,
                is_absent: this.is_absent(&key),
            })
        };
        Ok(lengths.into_iter().zip(firsts).filter_map(queue).collect())
    }

    /// One page of the messages that match.
    pub async fn list(&self, filter: MailFilter) -> Result<MailPage, MailError> {
        let path = filter.recipient.as_deref().map(parse_path).transpose()?;
        let after = filter.after.as_deref().map(read_cursor).transpose()?;
        let (mut page, mut last, mut bytes) = (MailPage::default(), None, 0);
        let Some(this) = self.dispatcher().await else {
            return Ok(page);
        };
        for recipients in this.keys_of(path.as_ref()) {
            // A path can have two keys, whose mail comes one after the other.
            if after
                .as_ref()
                .is_some_and(|it| it.recipient > *recipients.end())
            {
                continue;
            }
            let query = MailQuery {
                after: after
                    .clone()
                    .filter(|it| recipients.contains(&it.recipient)),
                recipients,
                state: filter.state,
                id: None,
                limit: (filter.limit - page.messages.len()).saturating_add(1),
                bytes: Some(PAGE_BYTES),
            };
            for found in this.inspect(|store| store.browse(query)).await? {
                let is_full = page.messages.len() == filter.limit;
                if !is_full {
                    bytes += found.mail.payload.bytes.len();
                    last = Some(MailCursor::of(&found.mail));
                    page.messages.push(this.describe(found, filter.state));
                }
                if is_full || bytes >= PAGE_BYTES {
                    page.next = last.map(write_cursor);
                    return Ok(page);
                }
            }
        }
        Ok(page)
    }
}

impl Dispatcher {
    fn keys_of_family(&self, family: Option<&str>) -> RangeInclusive<String> {
        let prefix = &self.keys.prefix;
        let first = family.map_or(prefix.clone(), |name| format!("{prefix}{name}/"));
        // No key ends at the name of a system, and none at that of a family.
        let last = end_of(&first);
        first..=last
    }

    /// The keys of one path, or all of this system's.
    pub(super) fn keys_of(&self, path: Option<&ActorPath>) -> Vec<RangeInclusive<String>> {
        let Some(path) = path else {
            return vec![self.keys_of_family(None)];
        };
        let keys = self.keys.all_for(path).into_iter();
        keys.map(|key| key.to_string()..=key.to_string()).collect()
    }

    /// The first `limit` messages of each of these queues.
    pub(super) async fn queue_starts(
        &self,
        keys: impl Iterator<Item = Arc<str>>,
        limit: usize,
    ) -> Result<Vec<Vec<Mail>>, StoreError> {
        let wanted = |recipient| Wanted::first(recipient, limit);
        let (wanted, mut starts) = (Vec::from_iter(keys.map(wanted)), Vec::new());
        while let rest @ [_, ..] = &wanted[starts.len()..] {
            let mut read = self.call(|store| store.read_queues(rest.to_vec())).await?;
            // Nobody needs the payloads, and together they have no bound.
            read.iter_mut()
                .flatten()
                .for_each(|it| it.payload.bytes = Vec::new());
            starts.extend(read);
        }
        Ok(starts)
    }

    /// Unlike [`presence`](Self::presence), it starts nothing.
    pub(super) fn is_absent(&self, key: &str) -> bool {
        let system = &self.system;
        match self.keys.recipient(key) {
            Some(Recipient::Actor { node, .. })
                if node.is_some() && node != self.node.as_deref() =>
            {
                false
            }
            Some(Recipient::Actor { path, .. }) => {
                system.find_running(path).is_none() && LocalFamily::at(system, path).is_none()
            }
            _ => self
                .keys
                .family(key)
                .and_then(|it| LocalFamily::named(system, it))
                .is_none(),
        }
    }

    fn shown(&self, key: &str) -> String {
        self.keys
            .path(key)
            .map_or_else(|| key.into(), |path| path.short().into())
    }

    fn describe(&self, found: Inspected, listed_as: MailState) -> StoredMessage {
        let state = match listed_as {
            MailState::Waiting if found.is_retrying() => MailState::Retrying,
            state => state,
        };
        let Inspected { mail, error } = found;
        StoredMessage {
            id: mail.id,
            recipient: self.shown(&mail.recipient),
            state,
            due: mail.due,
            retry_at: mail.wake_at.filter(|_| state == MailState::Retrying),
            attempts: mail.attempts,
            error,
            reminder: mail.reminder,
            period: mail.period,
            sender: mail.origin.sender.map(|it| it.short().into()),
            trace_id: mail.origin.trace.map(|it| it.to_string()),
            payload: mail.payload,
        }
    }
}

//! The news of a letter that its source has stored by itself.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use uuid::Uuid;

use super::{DeadLetter, Detail, Loss, Payload, Reason, ReplayInfo, Value, announce};
use crate::{ActorPath, ActorSystem};

/// A letter for [`ActorSystem::parked_letter`]. Its fields are those of [`DeadLetter`].
#[doc(hidden)]
#[allow(missing_docs)]
pub struct ParkedLetter<'a> {
    pub id: Uuid,
    pub recipient: ActorPath,
    pub reason: Reason,
    /// The message, and the name of that value's type.
    pub message: (Value, &'static str),
    /// The type and transport under which it is stored.
    pub stored_type: &'a str,
    pub transport: Option<&'a str>,
    /// The error's text and type.
    pub error: Option<(String, &'static str)>,
    pub attempts: Option<u32>,
    pub trace_id: Option<&'a str>,
    pub in_doubt: bool,
    pub replay: Option<ReplayInfo>,
}

impl ActorSystem {
    /// Counts, publishes and logs a letter that is stored already. The queue's `park` calls this.
    #[doc(hidden)]
    pub fn parked_letter(&self, parked: ParkedLetter<'_>) {
        let (exit, (value, type_name)) = (&self.0.exit, parked.message);
        exit.by_reason[parked.reason as usize].fetch_add(1, Relaxed);
        let letter = DeadLetter {
            id: parked.id,
            recipient: parked.recipient,
            sender: None,
            reason: parked.reason,
            message_type: (value.message_type_id(), type_name),
            payload: Payload::Captured(value),
            in_doubt: parked.in_doubt,
            detail: Some(Arc::new(Detail {
                error: parked.error,
                whole_error: None,
                attempts: parked.attempts,
                trace_id: parked.trace_id.map(Into::into),
                replay: parked.replay,
            })),
        };
        self.publish_letter(&letter);
        if parked.reason == Reason::RetriesExhausted {
            let transport = parked.transport.unwrap_or(announce::LOCAL);
            announce::exhausted(&letter, transport, parked.stored_type);
        } else {
            let loss = Loss::new(letter.recipient(), parked.reason);
            let trace_id = || parked.trace_id.map(Into::into);
            exit.announcer.announce(
                &loss,
                parked.stored_type,
                trace_id,
                &self.0.scheduler.runtime,
            );
        }
    }
}

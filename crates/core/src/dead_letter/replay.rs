use std::sync::Arc;

use uuid::Uuid;

use super::DeadLetterSink;
use crate::ActorPath;
use crate::envelope::Ticket;

/// The stored letter that a message was replayed from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ReplayInfo {
    /// The letter's id, which stays the same however often it is replayed.
    pub id: Uuid,
    /// The letter's replay count.
    pub count: u32,
    /// Tells this replay from the letter's others, even one of the same count. A later one's is higher.
    pub claim: i64,
}

/// Carries a letter's identity with its message, wherever that is stashed or routed.
pub(crate) struct Replayed {
    pub(crate) info: ReplayInfo,
    pub(crate) sender: Option<ActorPath>,
    pub(crate) sink: Option<Arc<dyn DeadLetterSink>>,
}

impl Ticket for Replayed {
    fn handled(&self) {
        if let Some(sink) = &self.sink {
            sink.replay_handled(self.info);
        }
    }

    fn replayed(&self) -> Option<&Replayed> {
        Some(self)
    }
}

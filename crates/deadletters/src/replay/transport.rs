//! How letters that came from a broker go back to it.

use std::sync::Arc;

use quillon_core::ReplayInfo;

use crate::store::async_trait;
use crate::{DeadLetters, Entry, QueueError};

/// Replays the letters that were parked under its name. The queue keeps the rules: claims,
/// quarantine, redaction and history.
#[async_trait]
pub trait Transport: Send + Sync + 'static {
    /// Says why `payload` cannot be sent for this letter, as when its type has no handler any more.
    /// It is asked before the claim, and in a dry run.
    fn check(&self, entry: &Entry, payload: &[u8], all_handlers: bool) -> Result<(), String>;

    /// Sends claimed letters, oldest first, and returns a result for each, in order. `Ok` means that
    /// the broker acknowledged it. It must end, whatever the broker does: shutdown waits for it.
    async fn send(&self, letters: &[Outgoing]) -> Vec<Result<(), TransportError>>;
}

/// A letter on its way back to its source.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Outgoing {
    /// The letter, with its source's key and headers.
    pub entry: Entry,
    /// What to send: the stored bytes, or an edit as it was given.
    pub payload: Vec<u8>,
    /// Carry this with the message, and give it to [`Parked::replay_of`](crate::Parked::replay_of)
    /// if it fails again.
    pub replay: ReplayInfo,
    /// Address every handler, not only the one that failed. The waiting letters of
    /// [one event](Entry::is_same_event) then come side by side, to be sent as one message.
    pub all_handlers: bool,
}

/// Why a transport did not send a letter.
#[derive(Clone, Debug)]
pub struct TransportError {
    /// What went wrong.
    pub cause: String,
    /// The broker may have received it all the same.
    pub in_doubt: bool,
}

impl DeadLetters {
    /// Sets how the letters parked with this [`Source::transport`](crate::Source::transport) are replayed.
    pub fn register_transport(
        &self,
        name: impl Into<String>,
        transport: Arc<dyn Transport>,
    ) -> Result<(), QueueError> {
        let name = name.into();
        let mut transports = self.shared.transports.lock();
        if transports.contains_key(&name) {
            return Err(QueueError::Invalid(format!(
                "a transport named {name:?} is already registered; give each its own name"
            )));
        }
        transports.insert(name, transport);
        Ok(())
    }

    /// Frees a transport's name. Its letters stay, and wait for another of that name.
    pub fn unregister_transport(&self, name: &str) {
        let _dropped_unlocked = self.shared.transports.lock().remove(name);
    }
}

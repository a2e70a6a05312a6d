use std::fmt;

use super::slot::{AskTicket, Slot};

/// The way back to whoever asked.
///
/// It can be cloned, so that a message can be: the first `send` wins. When every copy is dropped
/// unused, the ask fails at once. If `T` can be serialized, so can this: on another node of a
/// cluster it still answers, and from a store it comes back [detached](Self::detached).
///
/// ```
/// # use quillon_core::Reply;
/// #[derive(Clone, serde::Serialize, serde::Deserialize)]
/// enum Command { Total(Reply<u64>) }
///
/// let Command::Total(reply) = serde_json::from_str(r#"{"Total": null}"#)?;
/// assert!(!reply.is_awaited());
/// reply.send(42);
/// # Ok::<(), serde_json::Error>(())
/// ```
pub struct Reply<T> {
    pub(crate) slot: Option<Slot<T>>,
}

impl<T> Reply<T> {
    /// A reply that nobody waits for. Sending on it does nothing.
    pub fn detached() -> Self {
        Self { slot: None }
    }

    /// Answers. If the asker has given up, the answer is dropped and counted as late.
    #[inline]
    pub fn send(mut self, value: T) {
        if let Some(slot) = self.slot.take() {
            slot.answer(value);
        }
    }

    /// Whether the asker still waits. Costly work for nobody can be skipped.
    pub fn is_awaited(&self) -> bool {
        self.slot
            .as_ref()
            .is_some_and(|slot| slot.with(|locked| locked.state.is_awaited))
    }
}

impl<T: Send + 'static> Reply<T> {
    /// The three ends of an ask whose asker is on another node.
    pub(crate) fn unasked() -> (Slot<T>, Self, AskTicket) {
        let [slot, reply, ticket] = Slot::new(None);
        (slot, Self { slot: Some(reply) }, AskTicket(ticket.erase()))
    }
}

impl<T> Clone for Reply<T> {
    fn clone(&self) -> Self {
        Self {
            slot: self.slot.as_ref().map(Slot::clone_reply),
        }
    }
}

impl<T> Drop for Reply<T> {
    #[inline]
    fn drop(&mut self) {
        if let Some(slot) = self.slot.take() {
            slot.drop_reply();
        }
    }
}

impl<T> fmt::Debug for Reply<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Reply")
    }
}

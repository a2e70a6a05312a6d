use std::fmt;

use super::spare_task;
use crate::message::reply_slot::Slot;
use crate::tree::current;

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
        if let Some(task) = self.slot.take().and_then(|slot| slot.answer(value)) {
            spare_task::wake(task);
        }
    }

    /// Whether the asker still waits. Costly work for nobody can be skipped.
    pub fn is_awaited(&self) -> bool {
        self.slot.as_ref().is_some_and(Slot::is_awaited)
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
            drop_unused(slot);
        }
    }
}

/// A failing handler drops its reply before its error is known, and the error says more. So in a
/// handler the ask is failed only before the next message, or when the handler pauses.
#[inline(never)]
fn drop_unused<T>(slot: Slot<T>) {
    if let Some(orphan) = slot.drop_reply() {
        current::worker(|worker| {
            worker.local.orphans.borrow_mut().push(orphan);
            worker.interrupt();
        });
    }
}

impl<T> fmt::Debug for Reply<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Reply")
    }
}

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::slot::Slot;

/// The way back to whoever asked.
///
/// It can be cloned, so that a message can be: the first `send` wins. When every copy is dropped
/// unused, the ask fails at once. It can be serialized too, so that a message can be stored;
/// it then comes back [detached](Self::detached).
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
    pub(super) slot: Option<Slot<T>>,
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
            .is_some_and(|slot| slot.with(|state, _| state.is_awaited()))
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

/// Written as an absent way home: `null` in JSON.
impl<T> Serialize for Reply<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        None::<String>.serialize(serializer)
    }
}

impl<'de, T> Deserialize<'de> for Reply<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Option::<String>::deserialize(deserializer).map(|_| Self::detached())
    }
}

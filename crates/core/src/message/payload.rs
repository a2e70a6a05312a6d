use std::any::{Any, TypeId};
use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::unwind::discard;

/// The message of a dead letter.
#[derive(Clone, Debug)]
pub enum Payload {
    /// The message itself.
    Captured(Value),
    /// The message is gone. The letter still counts, but cannot be replayed.
    Degraded {
        /// The type that it had.
        type_name: &'static str,
        /// Why it is gone, and how to keep the next one.
        reason: &'static str,
    },
}

impl Payload {
    /// Looks at the message, if it was captured and is an `M`.
    pub fn with<M: 'static, R>(&self, look: impl FnOnce(&M) -> R) -> Option<R> {
        match self {
            Self::Captured(value) => value.with(look),
            Self::Degraded { .. } => None,
        }
    }
}

/// A message of any type, shared between threads although it need not be `Sync`.
#[derive(Clone)]
pub struct Value(Arc<dyn Holder>);

trait Holder: Send + Sync {
    fn message_type_id(&self) -> TypeId;
    fn look(&self, look: &mut dyn FnMut(&dyn Any));
    fn take(&self) -> Option<Box<dyn Any + Send>>;
}

/// A message held inline, or one that was already boxed.
struct Held<M> {
    message: Mutex<Option<M>>,
    type_id: TypeId,
}

struct Boxed(Box<dyn Any + Send>);

impl<M: Send + 'static> Holder for Held<M> {
    fn message_type_id(&self) -> TypeId {
        self.type_id
    }

    fn look(&self, look: &mut dyn FnMut(&dyn Any)) {
        if let Some(message) = &*self.message.lock() {
            let message: &dyn Any = message;
            look(
                message
                    .downcast_ref::<Boxed>()
                    .map_or(message, |boxed| &*boxed.0),
            );
        }
    }

    fn take(&self) -> Option<Box<dyn Any + Send>> {
        let message: Box<dyn Any + Send> = Box::new(self.message.lock().take()?);
        Some(
            message
                .downcast::<Boxed>()
                .map_or_else(|message| message, |boxed| boxed.0),
        )
    }
}

impl<M> Drop for Held<M> {
    fn drop(&mut self) {
        discard(self.message.get_mut().take());
    }
}

impl Value {
    /// Holds a message.
    pub fn new<M: Send + 'static>(message: M) -> Self {
        Self(Arc::new(Held {
            message: Mutex::new(Some(message)),
            type_id: TypeId::of::<M>(),
        }))
    }

    /// Holds the message inside the box.
    pub fn from_box(message: Box<dyn Any + Send>) -> Self {
        let type_id = (*message).type_id();
        Self(Arc::new(Held {
            message: Mutex::new(Some(Boxed(message))),
            type_id,
        }))
    }

    /// The message's type.
    pub fn message_type_id(&self) -> TypeId {
        self.0.message_type_id()
    }

    /// Looks at the message, if it is an `M` and has not been taken.
    pub fn with<M: 'static, R>(&self, look: impl FnOnce(&M) -> R) -> Option<R> {
        self.with_any(|message| message.downcast_ref().map(look))
            .flatten()
    }

    /// Looks at the message, if it has not been taken.
    pub fn with_any<R>(&self, look: impl FnOnce(&dyn Any) -> R) -> Option<R> {
        let (mut look, mut seen) = (Some(look), None);
        self.0
            .look(&mut |message| seen = look.take().map(|look| look(message)));
        seen
    }

    /// Moves the message out, for every holder of this value.
    pub(crate) fn take(&self) -> Option<Box<dyn Any + Send>> {
        self.0.take()
    }
}

impl fmt::Debug for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Value").finish_non_exhaustive()
    }
}

use std::fmt;
use std::sync::Arc;

use super::{ActorRef, Addressee, AnyRef, Ask, Permit, Reply, SendError, SendFailure};
use crate::message::{Loss, Reason};
use crate::path::ActorPath;
use crate::tree::{Cell, CellRef, Envelope, Meta, System, WhenFull, current};
use crate::unwind::catch;

/// Somewhere to send an `M`, whatever the actor behind it really takes.
///
/// A protocol that names a `Recipient` can be spoken by any actor, through [`ActorRef::map`].
///
/// ```
/// # use quillon_core::*;
/// struct Price(u32);
/// enum Trader { Quoted(Price), Close }
///
/// # fn run(trader: ActorRef<Trader>) {
/// let prices: Recipient<Price> = trader.map(Trader::Quoted);
/// prices.tell(Price(42));
/// # }
/// ```
pub struct Recipient<M>(pub(crate) Arc<dyn Target<M>>);

/// What is behind a recipient: a cell, a conversion, or an entity's id.
pub(crate) trait Target<M>: Send + Sync {
    /// Sends as a `tell` does, or into room that was reserved at the cell that `locate` gave. If
    /// that has stopped since, the message comes back where possible.
    fn send(&self, envelope: Envelope<M>, room: Option<Permit>) -> Result<(), Envelope<M>>;
    fn system(&self) -> &System;
    /// The cell that a message would go to now.
    fn locate(self: Arc<Self>) -> Option<CellRef>;
    /// The actor after whose end nothing more can be delivered: for an entity, its parent.
    fn owner(self: Arc<Self>) -> CellRef;
    fn addressee(self: Arc<Self>) -> Addressee;
}

impl<M: Send + 'static> Recipient<M> {
    /// See [`ActorRef::tell`].
    #[inline]
    pub fn tell(&self, message: M) {
        self.deliver(self.0.system().envelope(message));
    }

    /// See [`ActorRef::try_tell`].
    pub fn try_tell(&self, message: M) -> Result<(), SendError<M>> {
        self.use_room(self.locate().and_then(Permit::try_reserve), message)
    }

    /// See [`ActorRef::send`].
    pub async fn send(&self, message: M) -> Result<(), SendError<M>> {
        let room = async { Permit::reserve(self.locate()?).await }.await;
        self.use_room(room, message)
    }

    /// See [`ActorRef::ask`].
    pub fn ask<T: Send + 'static>(&self, make: impl FnOnce(Reply<T>) -> M) -> Ask<T> {
        Ask::send(
            self.0.clone().addressee(),
            self.0.system(),
            make,
            |message, attached| {
                let meta = Meta {
                    sender: current::actor(CellRef::clone),
                    attached,
                };
                self.deliver(Envelope { message, meta });
            },
        )
    }

    /// See [`ActorRef::map`].
    pub fn map<N: Send + 'static>(
        &self,
        convert: impl Fn(N) -> M + Send + Sync + 'static,
    ) -> Recipient<N> {
        Recipient(Arc::new(Mapped {
            inner: self.clone(),
            convert,
        }))
    }

    /// The path of the actor behind it.
    pub fn path(&self) -> ActorPath {
        self.0.clone().addressee().path().clone()
    }

    pub(crate) fn deliver(&self, envelope: Envelope<M>) {
        let sent = self.0.send(envelope, None);
        debug_assert!(sent.is_ok(), "only a message with reserved room comes back");
    }

    fn locate(&self) -> Result<CellRef, SendFailure> {
        self.0.clone().locate().ok_or(SendFailure::Stopped)
    }

    fn use_room(&self, room: Result<Permit, SendFailure>, message: M) -> Result<(), SendError<M>> {
        let (message, failure) = match room {
            Ok(room) => match self.0.send(self.0.system().envelope(message), Some(room)) {
                Ok(()) => return Ok(()),
                Err(envelope) => (envelope.message, SendFailure::Stopped),
            },
            Err(failure) => (message, failure),
        };
        Err(SendError::new(message, self.path(), failure))
    }
}

impl<M: Send + 'static> Target<M> for Cell<M> {
    fn send(&self, envelope: Envelope<M>, room: Option<Permit>) -> Result<(), Envelope<M>> {
        match room {
            Some(room) => return room.send(envelope),
            None => self.deliver(envelope, WhenFull::Overflow),
        }
        Ok(())
    }

    fn system(&self) -> &System {
        self.base.system()
    }

    fn locate(self: Arc<Self>) -> Option<CellRef> {
        Some(self)
    }

    fn owner(self: Arc<Self>) -> CellRef {
        self
    }

    fn addressee(self: Arc<Self>) -> Addressee {
        Addressee::Actor(self)
    }
}

struct Mapped<M, F> {
    inner: Recipient<M>,
    convert: F,
}

impl<N: Send + 'static, M: Send + 'static, F: Fn(N) -> M + Send + Sync> Target<N> for Mapped<M, F> {
    fn send(
        &self,
        Envelope { message, meta }: Envelope<N>,
        room: Option<Permit>,
    ) -> Result<(), Envelope<N>> {
        match catch(|| (self.convert)(message)) {
            // A conversion cannot be undone, so a refusal after it ends as a dead letter.
            Ok(message) => {
                if let Err(refused) = self.inner.0.send(Envelope { message, meta }, room) {
                    self.inner.deliver(refused);
                }
            }
            Err(error) => {
                let path = self.inner.path();
                let mut loss = Loss::new(&path, Reason::HandlerFailed).error(&error);
                loss.why_not_kept = Some(
                    "the function given to `map` consumed it, and panicked; fix that function",
                );
                self.system().exit.lose(None::<N>, meta, loss);
            }
        }
        Ok(())
    }

    fn system(&self) -> &System {
        self.inner.0.system()
    }

    fn locate(self: Arc<Self>) -> Option<CellRef> {
        self.inner.0.clone().locate()
    }

    fn owner(self: Arc<Self>) -> CellRef {
        self.inner.0.clone().owner()
    }

    fn addressee(self: Arc<Self>) -> Addressee {
        self.inner.0.clone().addressee()
    }
}

impl<M: Send + 'static> From<ActorRef<M>> for Recipient<M> {
    fn from(actor: ActorRef<M>) -> Self {
        Self(actor.0)
    }
}

impl<M: Send + 'static> From<&ActorRef<M>> for Recipient<M> {
    fn from(actor: &ActorRef<M>) -> Self {
        actor.recipient()
    }
}

impl<M> From<&Recipient<M>> for Recipient<M> {
    fn from(recipient: &Recipient<M>) -> Self {
        recipient.clone()
    }
}

/// For watching: the actor whose end is the recipient's. For an entity's id, which passivation
/// does not end, that is the entities' parent.
impl<M> From<&Recipient<M>> for AnyRef {
    fn from(recipient: &Recipient<M>) -> Self {
        Self(recipient.0.clone().owner())
    }
}

impl<M> Clone for Recipient<M> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<M> fmt::Debug for Recipient<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Recipient")
            .field(self.0.clone().addressee().path())
            .finish()
    }
}

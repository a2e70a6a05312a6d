use std::fmt;
use std::sync::Arc;

use quillon_mailbox::Room;

use super::{AnyRef, Permit, SendError, SendFailure};
use crate::ask::{Address, Ask};
use crate::cell::Cell;
use crate::dead_letter::Loss;
use crate::envelope::Envelope;
use crate::unwind::catch;
use crate::{ActorPath, ActorRef, Reason, Reply};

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

pub(crate) trait Target<M>: Send + Sync {
    /// Delivers the message, or accounts for it some other way.
    fn post(&self, envelope: Envelope<M>);
    /// Delivers into room reserved at the actor that `locate` gave. If that has stopped since, the
    /// message comes back where possible, and is otherwise accounted for.
    fn post_reserved(&self, permit: Permit, envelope: Envelope<M>) -> Result<(), Envelope<M>>;
    /// The actor that a message would go to now.
    fn locate(self: Arc<Self>) -> Option<AnyRef>;
    /// The actor after whose end nothing more can be delivered: for an entity, its parent.
    fn owner(self: Arc<Self>) -> AnyRef;
    fn address(self: Arc<Self>) -> Address;
}

impl<M: Send + 'static> Recipient<M> {
    /// See [`ActorRef::tell`].
    #[inline]
    pub fn tell(&self, message: M) {
        self.0.post(Envelope::new(message));
    }

    /// See [`ActorRef::try_tell`].
    pub fn try_tell(&self, message: M) -> Result<(), SendError<M>> {
        self.deliver(self.locate().and_then(|actor| actor.try_reserve()), message)
    }

    /// See [`ActorRef::send`].
    pub async fn send(&self, message: M) -> Result<(), SendError<M>> {
        let permit = async { self.locate()?.reserve().await }.await;
        self.deliver(permit, message)
    }

    /// See [`ActorRef::ask`].
    pub fn ask<T: Send + 'static>(&self, make: impl FnOnce(Reply<T>) -> M) -> Ask<T> {
        Ask::send(self.0.clone().address(), make, |message, meta| {
            self.0.post(Envelope { message, meta })
        })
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
        self.0.clone().address().path().clone()
    }

    pub(crate) fn locate(&self) -> Result<AnyRef, SendFailure> {
        self.0.clone().locate().ok_or(SendFailure::Stopped)
    }

    fn deliver(&self, permit: Result<Permit, SendFailure>, message: M) -> Result<(), SendError<M>> {
        let (message, failure) = match permit {
            Ok(permit) => match self.0.post_reserved(permit, Envelope::new(message)) {
                Ok(()) => return Ok(()),
                Err(envelope) => (envelope.message, SendFailure::Stopped),
            },
            Err(failure) => (message, failure),
        };
        Err(SendError::new(message, self.path(), failure))
    }
}

impl Permit {
    /// Uses the room. The actor is known to take `M`.
    pub(crate) fn post<M: Send + 'static>(self, envelope: Envelope<M>) -> Result<(), Envelope<M>> {
        let Some(actor) = self.actor().downcast::<M>() else {
            return Err(envelope);
        };
        self.into_actor();
        let Err((_, envelope)) = actor.0.offer(envelope, Room::Reserved) else {
            return Ok(());
        };
        let Some(next) = actor.0.node.successor() else {
            return Err(envelope);
        };
        next.post(envelope);
        Ok(())
    }
}

impl<M: Send + 'static> Target<M> for Cell<M> {
    fn post(&self, envelope: Envelope<M>) {
        Cell::post(self, envelope);
    }

    fn post_reserved(&self, permit: Permit, envelope: Envelope<M>) -> Result<(), Envelope<M>> {
        permit.post(envelope)
    }

    fn locate(self: Arc<Self>) -> Option<AnyRef> {
        Some(AnyRef(self))
    }

    fn owner(self: Arc<Self>) -> AnyRef {
        AnyRef(self)
    }

    fn address(self: Arc<Self>) -> Address {
        Address::Actor(AnyRef(self))
    }
}

struct Mapped<M, F> {
    inner: Recipient<M>,
    convert: F,
}

impl<M: Send + 'static, F> Mapped<M, F> {
    /// With none, the conversion panicked, and the message is accounted for.
    fn convert<N: Send + 'static>(&self, envelope: Envelope<N>) -> Option<Envelope<M>>
    where
        F: Fn(N) -> M,
    {
        let Envelope { message, meta } = envelope;
        match catch(|| (self.convert)(message)) {
            Ok(message) => Some(Envelope { message, meta }),
            Err(error) => {
                let address = self.inner.0.clone().address();
                let loss = Loss::new(address.path(), Reason::HandlerFailed).error(&error);
                address.system().lose(None::<N>, meta, loss.in_conversion());
                None
            }
        }
    }
}

impl<N: Send + 'static, M: Send + 'static, F: Fn(N) -> M + Send + Sync> Target<N> for Mapped<M, F> {
    fn post(&self, envelope: Envelope<N>) {
        if let Some(envelope) = self.convert(envelope) {
            self.inner.0.post(envelope);
        }
    }

    fn post_reserved(&self, permit: Permit, envelope: Envelope<N>) -> Result<(), Envelope<N>> {
        // A conversion cannot be undone, so a refusal after it ends as a dead letter.
        if let Some(envelope) = self.convert(envelope)
            && let Err(envelope) = self.inner.0.post_reserved(permit, envelope)
        {
            self.inner.0.post(envelope);
        }
        Ok(())
    }

    fn locate(self: Arc<Self>) -> Option<AnyRef> {
        self.inner.0.clone().locate()
    }

    fn owner(self: Arc<Self>) -> AnyRef {
        self.inner.0.clone().owner()
    }

    fn address(self: Arc<Self>) -> Address {
        self.inner.0.clone().address()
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
        recipient.0.clone().owner()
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
            .field(self.0.clone().address().path())
            .finish()
    }
}

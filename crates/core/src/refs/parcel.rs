use super::{Permit, SendFailure};
use crate::envelope::Envelope;
use crate::{ActorRef, Reason};

/// A message that waits for room, and has no sender to go back to. Dropped, it is a dead letter.
pub(crate) struct Parcel<M: Send + 'static> {
    actor: ActorRef<M>,
    envelope: Option<Envelope<M>>,
}

impl<M: Send + 'static> Parcel<M> {
    pub(crate) fn new(actor: ActorRef<M>, envelope: Envelope<M>) -> Self {
        let envelope = Some(envelope);
        Self { actor, envelope }
    }

    pub(crate) fn actor(&self) -> &ActorRef<M> {
        &self.actor
    }

    /// Uses the outcome of the wait. False if the actor has stopped.
    pub(crate) fn deliver(mut self, permit: Result<Permit, SendFailure>) -> bool {
        let refused = self.envelope.take().and_then(|envelope| match permit {
            Ok(permit) => permit.post(envelope).err(),
            Err(_) => Some(envelope),
        });
        refused
            .map(|envelope| self.actor.0.lose(envelope, Reason::Stopped))
            .is_none()
    }
}

impl<M: Send + 'static> Drop for Parcel<M> {
    fn drop(&mut self) {
        if let Some(envelope) = self.envelope.take() {
            self.actor.0.lose(envelope, Reason::Cancelled);
        }
    }
}

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;
use std::time::Duration;

use quillon_mailbox::Refusal;

use super::permit::WaitForRoom;
use super::{Addressee, AnyRef, Ask, Recipient, Reply, SendError, SendFailure};
use crate::path::ActorPath;
use crate::tree::{AnyCell, Cell, Envelope, Refused, WhenFull, current, signal};

/// A handle to one actor that takes messages of type `M`.
///
/// It stays good across restarts. It does not keep the actor alive, nor does dropping it stop
/// the actor: the tree owns that.
///
/// ```
/// # use quillon_core::*;
/// # enum Command { Add(u64), Total(Reply<u64>) }
/// # async fn run(counter: ActorRef<Command>) -> ActorResult {
/// counter.tell(Command::Add(1));
/// counter.send(Command::Add(2)).await?;
/// let total = counter.ask(Command::Total).await?;
///
/// counter.stop();
/// counter.terminated().await;
/// assert!(counter.try_tell(Command::Add(3)).is_err());
/// # Ok(()) }
/// ```
pub struct ActorRef<M>(pub(crate) Arc<Cell<M>>);

impl<M: Send + 'static> ActorRef<M> {
    /// Sends without waiting. A message that cannot be delivered becomes a dead letter, or is shed
    /// by the mailbox's overflow policy and counted.
    #[inline(always)]
    pub fn tell(&self, message: M) {
        let deliver = |envelope, _| self.0.deliver(envelope, WhenFull::Overflow);
        self.0
            .send_new(message, self.0.trace_of_send().into(), deliver);
    }

    /// Sends if there is room now, and otherwise hands the message back. It sheds nothing,
    /// whatever the overflow policy.
    #[inline]
    pub fn try_tell(&self, message: M) -> Result<(), SendError<M>> {
        match self.offer(message) {
            None => Ok(()),
            Some((refusal, envelope)) => Err(self.refused(envelope, refusal.into())),
        }
    }

    /// Waits its turn for room, then sends. The message comes back if the actor stops, or, inside
    /// a handler, after `ask-timeout`, so that two full mailboxes cannot hang each other.
    ///
    /// Cancel safe: if the future is dropped, the message was not sent.
    pub async fn send(&self, message: M) -> Result<(), SendError<M>> {
        let envelope = match self.offer(message) {
            None => return Ok(()),
            Some((Refusal::Full, envelope)) => envelope,
            Some((Refusal::Closed, envelope)) => {
                return Err(self.refused(envelope, SendFailure::Stopped));
            }
        };
        let sent = match WaitForRoom::at(&*self.0).await {
            Ok(None) => self.0.use_room(envelope),
            Ok(Some(at_successor)) => at_successor.send(envelope),
            Err(failure) => return Err(self.refused(envelope, failure)),
        };
        sent.map_err(|envelope| self.refused(envelope, SendFailure::Stopped))
    }

    #[inline(always)]
    fn offer(&self, message: M) -> Option<Refused<M>> {
        let send = |envelope, is_full| match is_full {
            true => Some((Refusal::Full, envelope)),
            false => self.0.send(envelope, WhenFull::Refuse).err(),
        };
        self.0
            .send_new(message, self.0.trace_of_send().into(), send)
    }

    #[cold]
    fn refused(&self, envelope: Envelope<M>, failure: SendFailure) -> SendError<M> {
        SendError::new(envelope.message, self.path().clone(), failure)
    }

    /// Sends, at once, the message that `make` builds around a [`Reply`], and returns the future
    /// of the answer.
    #[inline]
    pub fn ask<T: Send + 'static>(&self, make: impl FnOnce(Reply<T>) -> M) -> Ask<T> {
        self.0.prefetch();
        let cell = Arc::as_ptr(&self.0).addr();
        let target = || {
            let spare = current::worker(|worker| worker.local.spare_target.take()).flatten();
            let spare = spare.filter(|spare| Arc::as_ptr(spare).addr() == cell);
            Addressee::Actor(spare.unwrap_or_else(|| self.0.clone()))
        };
        let send = |message, attached| {
            let deliver = |envelope, _| self.0.deliver(envelope, WhenFull::Overflow);
            self.0.send_new(message, attached, deliver);
        };
        Ask::send_to(cell, target, self.0.base.system(), make, send)
    }

    /// A recipient of another protocol, whose messages `convert` turns into this actor's. One on
    /// which it panics becomes a dead letter.
    pub fn map<N: Send + 'static>(
        &self,
        convert: impl Fn(N) -> M + Send + Sync + 'static,
    ) -> Recipient<N> {
        self.recipient().map(convert)
    }

    /// A handle that can send to this actor but not stop it.
    pub fn recipient(&self) -> Recipient<M> {
        Recipient(self.0.clone())
    }

    /// The same actor, without its message type.
    #[inline]
    pub fn erase(&self) -> AnyRef {
        AnyRef(self.0.clone())
    }

    /// The actor's path.
    pub fn path(&self) -> &ActorPath {
        self.0.base.path()
    }

    /// The number of messages not yet given to the handler.
    pub fn mailbox_depth(&self) -> usize {
        self.0.depth()
    }

    /// Closes the mailbox. The actor handles what is in it, and then stops.
    pub fn stop(&self) {
        (&*self.0 as &dyn AnyCell).stop(0);
    }

    /// Stops the actor after its current message. Those still queued become dead letters.
    pub fn stop_now(&self) {
        (&*self.0 as &dyn AnyCell).stop(signal::STOP_NOW);
    }

    /// See [`AnyRef::stop_within`].
    pub async fn stop_within(&self, timeout: Duration) -> bool {
        self.erase().stop_within(timeout).await
    }

    /// See [`AnyRef::terminated`].
    pub async fn terminated(&self) {
        if !self.is_terminated() {
            self.erase().terminated().await;
        }
    }

    /// Whether the actor has stopped for good.
    pub fn is_terminated(&self) -> bool {
        self.0.base.has(signal::TERMINATED)
    }
}

impl<M> Clone for ActorRef<M> {
    #[inline]
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

/// Equal for the same actor; not for a later one at the same path.
impl<M> PartialEq for ActorRef<M> {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl<M> Eq for ActorRef<M> {}

impl<M> Hash for ActorRef<M> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.base.serial.hash(state);
    }
}

impl<M> fmt::Debug for ActorRef<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ActorRef").field(self.0.base.path()).finish()
    }
}

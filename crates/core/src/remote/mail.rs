//! A message of any type, with all that travels with it.

use std::any::{Any, type_name};
use std::sync::Arc;

use quillon_mailbox::Room;

use super::Answerer;
use crate::ask::{AskTicket, HeldAsk};
use crate::dead_letter::{Loss, Replayed};
use crate::envelope::{Envelope, Meta, Ticket};
use crate::unwind::discard;
use crate::{ActorError, ActorPath, ActorSystem, AnyRef, Reason, ReplayInfo, Value};

/// Whoever holds it answers for the message: it must be posted, lost or acknowledged.
#[must_use]
pub struct Mail {
    envelope: Envelope<Box<dyn Any + Send>>,
    type_name: &'static str,
    has_waited: bool,
}

/// What came with a message from another node.
#[derive(Default)]
pub struct Arrival {
    /// The actor that sent it.
    pub sender: Option<ActorPath>,
    /// The letter that it is a replay of.
    pub replay: Option<ReplayInfo>,
}

impl Mail {
    pub(crate) fn new<M: Send + 'static>(Envelope { message, meta }: Envelope<M>) -> Self {
        let message = Box::new(message) as _;
        Self {
            envelope: Envelope { message, meta },
            type_name: type_name::<M>(),
            has_waited: false,
        }
    }

    /// A message from another node. If it is lost here, the asks behind `answerers` hear why.
    pub fn arrived(
        message: Box<dyn Any + Send>,
        type_name: &'static str,
        Arrival { sender, replay }: Arrival,
        answerers: &[Answerer],
    ) -> Self {
        let plain = sender.is_none() && replay.is_none() && answerers.is_empty();
        let ticket = (!plain).then(|| {
            Arc::new(Arrived {
                sender,
                // The node that replayed it has marked it as handed over.
                replayed: replay.map(|info| Replayed {
                    info,
                    sender: None,
                    sink: None,
                }),
                asks: answerers.iter().map(Answerer::ticket).collect(),
            }) as _
        });
        let meta = Meta::from(ticket);
        let envelope = Envelope { message, meta };
        Self {
            envelope,
            type_name,
            has_waited: false,
        }
    }

    /// Says whether its sender heeds [congestion](super::Relay::congestion). If so, no buffer or
    /// mailbox is too full for it.
    pub fn waited(self, has_waited: bool) -> Self {
        Self { has_waited, ..self }
    }

    /// See [`waited`](Self::waited).
    pub fn has_waited(&self) -> bool {
        self.has_waited
    }

    /// The message.
    pub fn message(&self) -> &dyn Any {
        &*self.envelope.message
    }

    /// The actor that sent it.
    pub fn sender(&self) -> Option<&ActorPath> {
        self.envelope.meta.sender_path()
    }

    /// The letter that it is a replay of.
    pub fn replay(&self) -> Option<ReplayInfo> {
        Some(self.envelope.meta.replayed()?.info)
    }

    /// Tells `actor`.
    pub fn post(self, actor: &AnyRef) {
        let room = if self.has_waited {
            Room::Extra
        } else {
            Room::Free
        };
        if let Some(envelope) = actor.0.post_any(self.envelope, room) {
            let mail = Self { envelope, ..self };
            mail.lose(actor.node().system(), actor.path(), Reason::WrongType);
        }
    }

    /// Another node answers for it now.
    pub fn acknowledged(self) {
        let Envelope { message, meta } = self.envelope;
        meta.ticket().inspect(|ticket| ticket.handled());
        discard(message);
    }

    /// Makes a dead letter of it.
    pub fn lose(self, system: &ActorSystem, recipient: &ActorPath, reason: Reason) {
        self.exit(system, Loss::new(recipient, reason));
    }

    /// Makes a dead letter of it that says more. `in_doubt` says that it may have arrived.
    pub fn fail(
        self,
        system: &ActorSystem,
        recipient: &ActorPath,
        reason: Reason,
        error: &ActorError,
        in_doubt: bool,
    ) {
        let mut loss = Loss::new(recipient, reason).error(error);
        loss.in_doubt = in_doubt;
        self.exit(system, loss);
    }

    fn exit(self, system: &ActorSystem, loss: Loss<'_>) {
        let Envelope { message, meta } = self.envelope;
        let value = Value::from_box(message);
        let message_type = (value.message_type_id(), self.type_name);
        system.exit(message_type, &mut || Some(value.clone()), &meta, loss);
    }
}

struct Arrived {
    sender: Option<ActorPath>,
    replayed: Option<Replayed>,
    asks: Vec<AskTicket>,
}

impl Ticket for Arrived {
    fn remote_sender(&self) -> Option<&ActorPath> {
        self.sender.as_ref()
    }

    fn replayed(&self) -> Option<&Replayed> {
        self.replayed.as_ref()
    }

    fn hold_ask(&self) -> Option<HeldAsk> {
        self.asks.first()?.hold_ask()
    }

    fn lost(&self, loss: &Loss<'_>) {
        self.asks.iter().for_each(|ask| ask.lost(loss));
    }
}

//! Sending messages and answers, and accounting for each when its fate is known.

use std::cell::Cell;
use std::sync::Arc;

use compact_str::CompactString;
use quillon_core::remote::{Answerer, Asker, Mail, Written};
use quillon_core::{ActorPath, AskFailure, Codec, DurableError, DurableType, Reason};

use super::Link;
use super::wire::{self, Actor, Body, Item, Message, Refusal, Target};
use crate::node::Node;
use crate::sharding::Family;

/// Buffers that a message has grown past this are not kept.
const SCRATCH_BYTES: usize = 64 << 10;

// For a message's value and for its item, so that sending one allocates neither.
thread_local!(static SCRATCH: Cell<(Vec<u8>, Vec<u8>)> = Cell::default());

pub(crate) enum Destination {
    Actor(ActorPath, Option<u64>),
    Entity {
        family: Arc<Family>,
        id: CompactString,
        epoch: u64,
    },
}

/// What is kept beside an item's bytes until it is settled.
pub(super) enum Cargo {
    Message(Mail, Destination, Asks),
    Answer(Asks),
    Signal,
}

impl Cargo {
    /// Whether it is an ask or an answer.
    pub(super) fn is_awaited(&self) -> bool {
        match self {
            Self::Message(.., asks) => !asks.askers.is_empty(),
            Self::Answer(_) => true,
            Self::Signal => false,
        }
    }
}

/// Who waits for each `Reply` in an item, numbered from `first`.
#[derive(Default)]
pub(super) struct Asks {
    pub(super) first: u64,
    pub(super) askers: Vec<Asker>,
}

impl Asks {
    fn fail(self, reason: Reason) {
        let askers = self.askers.into_iter();
        askers.for_each(|asker| asker.fail(AskFailure::Undelivered(reason)));
    }
}

pub(super) enum Fate {
    Taken,
    Refused(Refusal),
    Unsendable(DurableError),
    Silence { in_doubt: bool },
    Gone { in_doubt: bool },
}

impl Destination {
    fn target(&self) -> Target<'_> {
        match self {
            Self::Actor(path, serial) => Target::Actor(Actor {
                path: path.local(),
                serial: *serial,
            }),
            Self::Entity { family, id, epoch } => Target::Entity {
                family: family.name(),
                id,
                epoch: *epoch,
            },
        }
    }

    fn path(&self) -> ActorPath {
        match self {
            Self::Actor(path, _) => path.clone(),
            Self::Entity { family, id, .. } => family.region.path_of(id),
        }
    }
}

impl Link {
    pub(crate) fn send(&self, node: &Node, kind: &DurableType, to: Destination, mail: Mail) {
        let (name, limit) = (kind.name(), node.settings.max_message_len());
        let (value, mut bytes) = SCRATCH.try_with(Cell::take).unwrap_or_default();
        let written = match Written::message(kind, mail.message(), limit, value) {
            Ok(written) => written,
            Err(error) => {
                return self.settle(
                    node,
                    Cargo::Message(mail, to, Asks::default()),
                    Fate::Unsendable(error),
                );
            }
        };
        let asks = self.number(written.askers);
        let item = Item::Message(Message {
            to: to.target(),
            kind: name,
            version: kind.version(),
            sender: mail.sender().map(ActorPath::as_str),
            replay: mail.replay().map(|it| (it.id, it.count, it.claim)),
            has_waited: mail.has_waited(),
            body: Body {
                codec: written.codec,
                first_ask: asks.first,
                bytes: &written.bytes,
            },
        });
        bytes.clear();
        let bytes = wire::append(&item, bytes);
        let cargo = Cargo::Message(mail, to, asks);
        if bytes.len() > limit {
            self.settle(
                node,
                cargo,
                Fate::Unsendable(DurableError::TooLarge { name, limit }),
            );
        } else if let Some(cargo) = self.push(&bytes, cargo) {
            self.settle(node, cargo, Fate::Gone { in_doubt: false });
        }
        if bytes.len() <= SCRATCH_BYTES {
            let _ = SCRATCH.try_with(|scratch| scratch.set((written.bytes, bytes)));
        }
    }

    /// Has the outcome of each `Reply` that came in `body` sent back to the peer.
    pub(super) fn connect(
        self: &Arc<Self>,
        node: &Node,
        answerers: Vec<Answerer>,
        codec: Codec,
        first_ask: u64,
    ) {
        let limit = node.settings.max_message_len();
        for answerer in answerers {
            let (link, ask) = (self.clone(), first_ask.wrapping_add(answerer.place()));
            answerer.connect(codec, limit, move |outcome| link.answer(ask, outcome));
        }
    }

    fn answer(&self, ask: u64, mut outcome: Result<Written, AskFailure>) {
        let askers = outcome.as_mut().map(|it| std::mem::take(&mut it.askers));
        let asks = self.number(askers.unwrap_or_default());
        let outcome = match &outcome {
            Ok(written) => Ok(Body {
                codec: written.codec,
                first_ask: asks.first,
                bytes: &written.bytes,
            }),
            Err(failure) => Err(failure.clone().into()),
        };
        let bytes = wire::append(&Item::Answer { ask, outcome }, Vec::with_capacity(64));
        if let Some(Cargo::Answer(asks)) = self.push(&bytes, Cargo::Answer(asks)) {
            asks.fail(Reason::Unreachable);
        }
    }

    pub(super) fn settle(&self, node: &Node, cargo: Cargo, fate: Fate) {
        let (mail, to, asks) = match (cargo, &fate) {
            (Cargo::Message(mail, to, asks), _) => (mail, to, asks),
            (Cargo::Answer(asks), Fate::Taken) => return self.expect_answers(asks),
            (Cargo::Answer(asks), _) => return asks.fail(Reason::Unreachable),
            (Cargo::Signal, _) => return,
        };
        let is_entity = matches!(to, Destination::Entity { .. });
        let mut returned = None;
        match fate {
            Fate::Taken => {
                self.expect_answers(asks);
                mail.acknowledged();
            }
            Fate::Refused(Refusal::Moved) | Fate::Gone { in_doubt: false } if is_entity => {
                // The message still holds its replies, and is written anew for its next host.
                drop(asks);
                returned = Some(mail);
            }
            fate => {
                let (reason, cause, in_doubt) = explain(fate);
                mail.fail(&node.system, &to.path(), reason, &cause.into(), in_doubt);
                asks.fail(reason);
            }
        }
        if let Destination::Entity { family, id, epoch } = to {
            family.settle(id, epoch, returned);
        }
    }
}

fn explain(fate: Fate) -> (Reason, String, bool) {
    let (reason, cause, in_doubt) = match fate {
        Fate::Unsendable(error @ DurableError::TooLarge { .. }) => {
            let cause = format!("{error}; send less, or raise `quillon.cluster.max-message-size`");
            return (Reason::Unsendable, cause, false);
        }
        Fate::Unsendable(error) => return (Reason::Unsendable, error.to_string(), false),
        Fate::Refused(Refusal::Unregistered) => (
            Reason::Undecodable,
            "the recipient's node has not registered its type",
            false,
        ),
        Fate::Refused(_) => (
            Reason::Undecodable,
            "the recipient's node cannot decode it; it may run an older build",
            false,
        ),
        Fate::Silence { in_doubt } => (
            Reason::Unreachable,
            "the recipient's node acknowledged nothing within `ack-timeout`",
            in_doubt,
        ),
        Fate::Gone { in_doubt } => (
            Reason::Unreachable,
            "the recipient's node, or this one, is no longer in the cluster",
            in_doubt,
        ),
        Fate::Taken => unreachable!("a message that was taken is not lost"),
    };
    (reason, cause.into(), in_doubt)
}

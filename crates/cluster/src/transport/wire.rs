//! The bytes between nodes. One NATS message is one frame: a version, a header, and numbered items.

use quillon_core::spi::shown_text;
use quillon_core::{AskFailure, Codec, Reason};
use serde::{Deserialize, Serialize, Serializer};
use uuid::Uuid;

/// A frame that begins otherwise is ignored, and so never acknowledged.
pub(super) const VERSION: [u8; 2] = [b'Q', 1];
/// The most that a header takes, with a refusal for each item of a window.
pub(super) const HEADER_BYTES: usize = 128 << 10;

#[derive(Serialize, Deserialize)]
pub(super) struct Header<'a> {
    pub(super) from: Uuid,
    pub(super) name: &'a str,
    /// Each of the receiver's items below this number was taken, unless it is in `refused`.
    pub(super) ack: u64,
    pub(super) refused: Vec<(u64, Refusal)>,
    /// The sender is leaving, and takes nothing from `ack` on.
    pub(super) is_last: bool,
    /// The sender has settled each of its own items below this number.
    pub(super) floor: u64,
    /// The number of the first item that follows.
    pub(super) first: u64,
}

/// Why a message stays with its sender.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Refusal {
    Moved,
    Unregistered,
    Undecodable,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Item<'a> {
    Message(#[serde(borrow)] Message<'a>),
    Answer {
        ask: u64,
        outcome: Result<Body<'a>, Failure>,
    },
    Watch(Actor<'a>),
    Died {
        actor: Actor<'a>,
        failed: bool,
    },
    Stop {
        actor: Actor<'a>,
        now: bool,
    },
    Mailbox {
        path: &'a str,
        fullness: Fullness,
    },
}

/// What a node reports of a mailbox to the senders that wait for room in it.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) enum Fullness {
    Full,
    /// It is still full, but has reached a new low.
    Draining,
    HasRoom,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Message<'a> {
    pub(super) to: Target<'a>,
    pub(super) kind: &'a str,
    pub(super) version: u32,
    pub(super) sender: Option<&'a str>,
    pub(super) replay: Option<(Uuid, u32, i64)>,
    /// Its sender wants to hear if the mailbox is full.
    pub(super) has_waited: bool,
    pub(super) body: Body<'a>,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Target<'a> {
    Actor(Actor<'a>),
    Entity {
        family: &'a str,
        id: &'a str,
        epoch: u64,
    },
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) struct Actor<'a> {
    pub(super) path: &'a str,
    /// Without it, whoever has the path.
    pub(super) serial: Option<u64>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Body<'a> {
    pub(super) codec: Codec,
    /// The sender's number for the first `Reply` in it.
    pub(super) first_ask: u64,
    #[serde(serialize_with = "as_bytes")]
    pub(super) bytes: &'a [u8],
}

fn as_bytes<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_bytes(bytes)
}

#[derive(Serialize, Deserialize)]
pub(super) enum Failure {
    Stopped,
    ReplyDropped,
    HandlerFailed(String),
    /// A reason's name, so that builds need not agree on the list.
    Undelivered(String),
}

impl From<AskFailure> for Failure {
    fn from(failure: AskFailure) -> Self {
        match failure {
            AskFailure::Stopped => Self::Stopped,
            AskFailure::HandlerFailed(error) => Self::HandlerFailed(shown_text(&error)),
            AskFailure::Undelivered(reason) => Self::Undelivered(reason.as_str().into()),
            _ => Self::ReplyDropped,
        }
    }
}

impl From<Failure> for AskFailure {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Stopped => Self::Stopped,
            Failure::ReplyDropped => Self::ReplyDropped,
            Failure::HandlerFailed(text) => Self::HandlerFailed(text.into()),
            Failure::Undelivered(name) => {
                Self::Undelivered(name.parse().unwrap_or(Reason::Unreachable))
            }
        }
    }
}

/// The NATS subject on which a node receives its frames.
pub(super) fn subject(prefix: &str, node: Uuid) -> String {
    format!("{prefix}.{}", node.simple())
}

pub(super) fn append(value: &impl Serialize, bytes: Vec<u8>) -> Vec<u8> {
    postcard::to_extend(value, bytes).expect("the protocol's types can all be written")
}

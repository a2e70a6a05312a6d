use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

macro_rules! reasons {
    ($($(#[$doc:meta])* $variant:ident = $name:literal,)*) => {
        /// Why a message became a dead letter.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
        #[non_exhaustive]
        pub enum Reason {
            $($(#[$doc])* #[serde(rename = $name)] $variant,)*
        }

        impl Reason {
            /// Every reason.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// Its name in stores, logs, metrics and filters.
            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }
        }
    };
}

reasons! {
    /// The recipient had stopped, or stopped before it got to the message.
    Stopped = "stopped",
    /// No actor lives at the path.
    NoSuchActor = "no-such-actor",
    /// The actor at the path takes another type of message.
    WrongType = "wrong-type",
    /// The handler passed it to `ctx.unhandled`.
    Unhandled = "unhandled",
    /// A full mailbox rejected it.
    MailboxFull = "mailbox-full",
    /// A full mailbox dropped it, by its overflow policy.
    Shed = "shed",
    /// It was stashed when the actor restarted or stopped, or the stash was full.
    StashDiscarded = "stash-discarded",
    /// The handler returned an error or panicked.
    HandlerFailed = "handler-failed",
    /// The handler failed on every attempt of its retry policy.
    RetriesExhausted = "retries-exhausted",
    /// Its handler, or its delivery, was cut short by a stop or by shutdown.
    Cancelled = "cancelled",
    /// A router had no routee left.
    NoRoutee = "no-routee",
    /// A projection gave up on the event and moved on.
    ProjectionSkipped = "projection-skipped",
    /// Its bytes could not be decoded.
    Undecodable = "undecodable",
    /// An event could not be relayed to a broker.
    RelayFailed = "relay-failed",
    /// No node hosts the recipient.
    NoHost = "no-host",
    /// The recipient's node did not acknowledge it.
    Unreachable = "unreachable",
    /// It is too large for another node, or cannot be encoded.
    Unsendable = "unsendable",
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// The error lists the valid names.
impl FromStr for Reason {
    type Err = serde::de::value::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Self::deserialize(serde::de::value::StrDeserializer::new(text))
    }
}

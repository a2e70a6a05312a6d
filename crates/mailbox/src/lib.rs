//! Unbounded, bounded and priority queues for Quillon's actors.
//!
//! A [`Queue`] has many producers and one consumer. It knows nothing of actors: it holds any item,
//! and also the consumer itself while that has nothing to do, so that the producer who ends the
//! wait is the one who gets to schedule it.
//!
//! ```
//! use quillon_mailbox::{Cursor, Discipline, Queue, Room, Until};
//!
//! let queue = Queue::new(Discipline::default());
//! assert!(queue.suspend("consumer", Until::Item).is_ok());
//!
//! let accepted = queue.push(7, 0, Room::Free).unwrap();
//! assert_eq!(accepted.consumer, Some("consumer"));
//! assert_eq!(queue.pop(&mut Cursor::default()), Some(7));
//! ```

mod cursor;
mod line;
mod lock;
#[cfg(all(test, quillon_loom))]
mod loom_models;
mod prefetch;
mod priority;
mod queue;
mod rest;
#[doc(hidden)]
pub mod sync;

use serde::{Deserialize, Serialize};

pub use cursor::Cursor;
pub use line::Place;
pub use lock::Lock;
pub use prefetch::prefetch;
pub use priority::Mark;
pub use queue::{Accepted, Queue, Room, Slow, Until, Vacancy};

/// How a queue orders and limits its items. The default is unbounded, first in, first out.
#[derive(Clone, Copy, Debug, Default)]
pub struct Discipline {
    /// The most items that may wait.
    pub capacity: Option<usize>,
    /// What [`Queue::displace`] does at that limit.
    pub overflow: Overflow,
    /// Whether the lowest priority number leaves first.
    pub prioritized: bool,
}

/// What a full mailbox does with one more message.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Overflow {
    /// Refuses it: it becomes a dead letter.
    #[default]
    Reject,
    /// Sheds the new message.
    DropNew,
    /// Sheds the oldest waiting message, whatever its priority.
    DropHead,
    /// Sheds the message that would be handled last, which may be the new one.
    DropLowestPriority,
}

impl Overflow {
    /// The policy's name in configuration and metrics.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Reject => "reject",
            Self::DropNew => "drop-new",
            Self::DropHead => "drop-head",
            Self::DropLowestPriority => "drop-lowest-priority",
        }
    }
}

/// Why a queue has no room.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// It is at its capacity.
    Full,
    /// It takes no more items, ever.
    Closed,
}

use std::fmt;
use std::sync::Arc;

use quillon_mailbox::{Discipline, Overflow};
use serde::{Deserialize, Serialize};

pub(crate) type PriorityFn<M> = Arc<dyn Fn(&M) -> i64 + Send + Sync>;

const UNBOUNDED: usize = usize::MAX;

/// How an actor's messages queue. The default is unbounded, in order of arrival.
///
/// ```
/// use quillon_core::{Mailbox, Overflow};
///
/// struct Job { urgent: bool }
///
/// let newest: Mailbox<Job> = Mailbox::bounded(1_000).overflow(Overflow::DropHead).dead_letter_drops(true);
/// let urgent_first = Mailbox::priority(|job: &Job| if job.urgent { 0 } else { 1 })
///     .capacity(100)
///     .overflow(Overflow::DropLowestPriority);
/// ```
pub struct Mailbox<M> {
    pub(crate) limits: Limits,
    pub(crate) priority: Option<PriorityFn<M>>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub(crate) struct Limits {
    #[serde(default, with = "capacity")]
    capacity: Option<usize>,
    overflow: Option<Overflow>,
    dead_letter_drops: Option<bool>,
}

/// A number, or the word `unbounded`.
mod capacity {
    use serde::de::{Deserialize, Deserializer, Error, Unexpected};
    use serde::{Serialize, Serializer};

    use super::UNBOUNDED;

    #[derive(serde::Deserialize)]
    #[serde(untagged)]
    enum Written {
        Number(usize),
        Text(String),
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(
        from: D,
    ) -> Result<Option<usize>, D::Error> {
        let capacity = match Option::deserialize(from) {
            Ok(None) => return Ok(None),
            Ok(Some(Written::Number(number))) => Some(number),
            Ok(Some(Written::Text(text))) if text.trim() == "unbounded" => Some(UNBOUNDED),
            Ok(Some(Written::Text(text))) => text.trim().parse().ok(),
            Err(_) => None,
        };
        let expected = "a whole number of at least 1, or `unbounded`";
        let wrong = || D::Error::invalid_value(Unexpected::Other("another value"), &expected);
        capacity.filter(|&it| it > 0).map(Some).ok_or_else(wrong)
    }

    pub(super) fn serialize<S: Serializer>(
        capacity: &Option<usize>,
        to: S,
    ) -> Result<S::Ok, S::Error> {
        match capacity {
            Some(UNBOUNDED) => "unbounded".serialize(to),
            other => other.serialize(to),
        }
    }
}

impl Limits {
    pub(crate) fn or(self, fallback: Self) -> Self {
        Self {
            capacity: self.capacity.or(fallback.capacity),
            overflow: self.overflow.or(fallback.overflow),
            dead_letter_drops: self.dead_letter_drops.or(fallback.dead_letter_drops),
        }
    }

    pub(crate) fn discipline(self, prioritized: bool) -> Discipline {
        let capacity = self.capacity.filter(|&capacity| capacity != UNBOUNDED);
        Discipline {
            capacity,
            overflow: self.overflow.unwrap_or_default(),
            prioritized,
        }
    }

    pub(crate) fn dead_letters_drops(self) -> bool {
        self.dead_letter_drops.unwrap_or(false)
    }
}

impl<M> Mailbox<M> {
    /// No bound, even if the configuration sets one. A warning is logged at 10,000 queued
    /// messages, and at each doubling.
    pub fn unbounded() -> Self {
        Self::bounded(UNBOUNDED)
    }

    /// Holds at most `capacity` messages that the handler has not been given yet.
    pub fn bounded(capacity: usize) -> Self {
        Self::default().capacity(capacity)
    }

    /// Lowest number first, and in order of arrival among equals. `priority` runs on the sender's
    /// thread; if it panics, the message becomes a dead letter.
    pub fn priority<P: Into<i64>>(priority: impl Fn(&M) -> P + Send + Sync + 'static) -> Self {
        Self {
            limits: Limits::default(),
            priority: Some(Arc::new(move |message| priority(message).into())),
        }
    }

    /// Sets the bound, which must be at least 1.
    pub fn capacity(mut self, capacity: usize) -> Self {
        self.limits.capacity = Some(capacity);
        self
    }

    /// What `tell` and `ask` do at the bound. The default is [`Overflow::Reject`].
    pub fn overflow(mut self, overflow: Overflow) -> Self {
        self.limits.overflow = Some(overflow);
        self
    }

    /// Whether a shed message becomes a dead letter as well as being counted. Off by default.
    pub fn dead_letter_drops(mut self, on: bool) -> Self {
        self.limits.dead_letter_drops = Some(on);
        self
    }
}

/// Leaves every choice to the configuration.
impl<M> Default for Mailbox<M> {
    fn default() -> Self {
        Self {
            limits: Limits::default(),
            priority: None,
        }
    }
}

impl<M> Clone for Mailbox<M> {
    fn clone(&self) -> Self {
        Self {
            limits: self.limits,
            priority: self.priority.clone(),
        }
    }
}

impl<M> fmt::Debug for Mailbox<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Mailbox")
            .field("limits", &self.limits)
            .field("prioritized", &self.priority.is_some())
            .finish()
    }
}

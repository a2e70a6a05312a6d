//! What a projection reads, and what it does when its handler fails.

use std::fmt;
use std::time::Duration;

use quillon_core::{Backoff, Reason, Retry};
use serde::{Deserialize, Serialize};

const RETRIES: u32 = 3;

/// The events that a projection follows.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum EventSource {
    /// Those of one actor.
    PersistenceId(String),
    /// Those that have this tag, in commit order.
    Tag(String),
}

impl EventSource {
    /// The events of one actor.
    pub fn persistence_id(id: impl Into<String>) -> Self {
        Self::PersistenceId(id.into())
    }

    /// The events that have this tag.
    pub fn tag(tag: impl Into<String>) -> Self {
        Self::Tag(tag.into())
    }
}

/// As it is stored beside an offset.
impl fmt::Display for EventSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::PersistenceId(id) => write!(f, "id:{id}"),
            Self::Tag(tag) => write!(f, "tag:{tag}"),
        }
    }
}

/// What a projection does with an event that its handler fails on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Recovery {
    /// Stops. Started again, it begins with that event.
    Fail,
    /// Makes a dead letter of the event, and goes on.
    Skip,
    /// Tries again, and then does as `Fail`.
    RetryAndFail,
    /// Tries again, and then does as `Skip`.
    RetryAndSkip,
}

/// The settings of one projection, or in `quillon.projections` those of all.
///
/// ```
/// use quillon_persistence::{ProjectionOptions, Recovery};
///
/// let options = ProjectionOptions::new().recovery(Recovery::RetryAndSkip).retries(5);
/// ```
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case", deny_unknown_fields)]
#[must_use]
pub struct ProjectionOptions {
    recovery: Option<Recovery>,
    retries: Option<u32>,
    backoff: Backoff,
    poll_interval: Option<Duration>,
    #[serde(skip)]
    skip_reason: Option<Reason>,
}

impl ProjectionOptions {
    /// Leaves every choice to the configuration and the defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Default: [`Recovery::RetryAndFail`].
    pub fn recovery(self, recovery: Recovery) -> Self {
        Self {
            recovery: Some(recovery),
            ..self
        }
    }

    /// The tries after the first, under a strategy that retries. Default: 3.
    pub fn retries(self, retries: u32) -> Self {
        Self {
            retries: Some(retries),
            ..self
        }
    }

    /// The pauses between tries. Default: from 1 s, doubling up to 60 s.
    pub fn backoff(self, backoff: Backoff) -> Self {
        Self { backoff, ..self }
    }

    /// How often to look for other processes' events; this system's are seen at once. Default: 250 ms.
    pub fn poll_interval(self, interval: Duration) -> Self {
        Self {
            poll_interval: Some(interval),
            ..self
        }
    }

    /// The reason on the letters of skipped events. Default: [`Reason::ProjectionSkipped`].
    pub fn skip_reason(self, reason: Reason) -> Self {
        Self {
            skip_reason: Some(reason),
            ..self
        }
    }

    /// Takes each field that is not set here from `fallback`.
    pub fn or(self, fallback: Self) -> Self {
        Self {
            recovery: self.recovery.or(fallback.recovery),
            retries: self.retries.or(fallback.retries),
            backoff: self.backoff.or(fallback.backoff),
            poll_interval: self.poll_interval.or(fallback.poll_interval),
            skip_reason: self.skip_reason.or(fallback.skip_reason),
        }
    }

    /// These options, with every default filled in.
    pub fn with_defaults(self) -> Self {
        Self {
            recovery: Some(self.recovery.unwrap_or(Recovery::RetryAndFail)),
            retries: Some(self.retries.unwrap_or(RETRIES)),
            backoff: self.get_backoff(),
            poll_interval: Some(self.get_poll_interval()),
            ..self
        }
    }

    fn get_backoff(&self) -> Backoff {
        self.backoff
            .or(Backoff::exponential(
                Duration::from_secs(1),
                Duration::from_secs(60),
            ))
            .with_defaults()
    }

    pub(super) fn get_retry(&self) -> Retry {
        let retries = match self.recovery {
            Some(Recovery::Fail | Recovery::Skip) => 0,
            _ => self.retries.unwrap_or(RETRIES),
        };
        Retry::new(retries.saturating_add(1), self.get_backoff())
    }

    /// `None` if the strategy does not skip.
    pub(super) fn get_skip_reason(&self) -> Option<Reason> {
        matches!(self.recovery, Some(Recovery::Skip | Recovery::RetryAndSkip))
            .then(|| self.skip_reason.unwrap_or(Reason::ProjectionSkipped))
    }

    pub(super) fn get_poll_interval(&self) -> Duration {
        self.poll_interval
            .unwrap_or(Duration::from_millis(250))
            .max(Duration::from_millis(1))
    }
}

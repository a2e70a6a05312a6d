use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Backoff, merge};
use crate::error::ActorError;
use crate::unwind::catch;

/// What happens to an actor that failed. In every case its message becomes a dead letter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Directive {
    /// It keeps its state and takes the next message. One that failed to start is restarted.
    Resume,
    /// It gets fresh state from its factory, and keeps its ref and its mailbox.
    Restart,
    /// It stops; its queued mail becomes dead letters.
    Stop,
    /// Its parent fails with the same error. A top-level actor stops instead.
    Escalate,
}

/// Whom a restart or stop applies to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Strategy {
    /// The actor that failed.
    OneForOne,
    /// It and all its siblings.
    AllForOne,
}

type Decider = Arc<dyn Fn(&ActorError) -> Directive + Send + Sync>;

/// How an actor's failures are dealt with. The default always restarts it: at once while that gets
/// it through its mail, and after pauses of up to 10 seconds while it fails to start, or fails on
/// its own. Setting a [limit](Self::max_restarts) or a [backoff](Self::backoff) replaces those pauses.
///
/// The decision is made where the failure happened, so it never waits for the parent's handler.
///
/// ```
/// # use std::time::Duration;
/// use quillon_core::{Backoff, Directive, Supervision};
///
/// let supervision = Supervision::decide(|error| match error.downcast_ref::<std::io::Error>() {
///     Some(_) => Directive::Restart,
///     None => Directive::Resume,
/// })
/// .max_restarts(5, Duration::from_secs(60))
/// .backoff(Backoff::exponential(Duration::from_millis(100), Duration::from_secs(10)));
/// ```
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Supervision {
    #[serde(skip)]
    decider: Option<Decider>,
    directive: Option<Directive>,
    strategy: Option<Strategy>,
    max_restarts: Option<u32>,
    within: Option<Duration>,
    backoff: Option<Backoff>,
}

impl Supervision {
    /// Leaves every choice to the configuration and the defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Meets every failure with this directive.
    pub fn always(directive: Directive) -> Self {
        Self {
            directive: Some(directive),
            ..Self::default()
        }
    }

    /// Always [`Directive::Resume`].
    pub fn resume() -> Self {
        Self::always(Directive::Resume)
    }

    /// Always [`Directive::Restart`].
    pub fn restart() -> Self {
        Self::always(Directive::Restart)
    }

    /// Always [`Directive::Stop`].
    pub fn stop() -> Self {
        Self::always(Directive::Stop)
    }

    /// Always [`Directive::Escalate`].
    pub fn escalate() -> Self {
        Self::always(Directive::Escalate)
    }

    /// Chooses by the error. If `decider` panics, the actor stops.
    pub fn decide(decider: impl Fn(&ActorError) -> Directive + Send + Sync + 'static) -> Self {
        Self {
            decider: Some(Arc::new(decider)),
            ..Self::default()
        }
    }

    /// Whom a restart or stop applies to.
    pub fn strategy(mut self, strategy: Strategy) -> Self {
        self.strategy = Some(strategy);
        self
    }

    /// Short for [`Strategy::AllForOne`].
    pub fn all_for_one(self) -> Self {
        self.strategy(Strategy::AllForOne)
    }

    /// Stops the actor, instead of restarting it, if it was restarted `count` times `within`.
    /// `u32::MAX` lifts a limit that is set elsewhere.
    pub fn max_restarts(mut self, count: u32, within: Duration) -> Self {
        (self.max_restarts, self.within) = (Some(count), Some(within));
        self
    }

    /// Pauses before each restart. Mail keeps queueing meanwhile. The pauses start over once an
    /// instance has run for the whole `within` of [`max_restarts`](Self::max_restarts).
    pub fn backoff(mut self, backoff: Backoff) -> Self {
        self.backoff = Some(backoff);
        self
    }

    /// Fills what is not set here from `fallback`.
    pub(crate) fn or(self, fallback: Self) -> Self {
        let chosen = self.decider.is_some() || self.directive.is_some();
        Self {
            decider: if chosen {
                self.decider
            } else {
                fallback.decider
            },
            directive: if chosen {
                self.directive
            } else {
                fallback.directive
            },
            strategy: self.strategy.or(fallback.strategy),
            max_restarts: self.max_restarts.or(fallback.max_restarts),
            within: self.within.or(fallback.within),
            backoff: merge(self.backoff, fallback.backoff, Backoff::or),
        }
    }

    /// Takes what is not set here from the system's settings.
    pub(crate) fn over(self, system: &SupervisionSettings) -> SupervisionSettings {
        let inherited = || system.decider.clone().filter(|_| self.directive.is_none());
        SupervisionSettings {
            decider: self.decider.or_else(inherited),
            directive: self.directive.unwrap_or(system.directive),
            strategy: self.strategy.unwrap_or(system.strategy),
            max_restarts: self.max_restarts.or(system.max_restarts),
            within: self.within.unwrap_or(system.within),
            backoff: merge(self.backoff, system.backoff, Backoff::or),
        }
    }
}

impl fmt::Debug for Supervision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Supervision")
            .field("directive", &self.directive)
            .field("strategy", &self.strategy)
            .field("max_restarts", &self.max_restarts)
            .field("within", &self.within)
            .field("backoff", &self.backoff)
            .finish_non_exhaustive()
    }
}

/// The supervision in force for a system, or for one actor.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub(crate) struct SupervisionSettings {
    /// Beats `directive`.
    #[serde(skip)]
    decider: Option<Decider>,
    directive: Directive,
    strategy: Strategy,
    max_restarts: Option<u32>,
    pub(crate) within: Duration,
    pub(crate) backoff: Option<Backoff>,
}

impl SupervisionSettings {
    pub(crate) fn directive_for(&self, error: &ActorError) -> Directive {
        match &self.decider {
            Some(decider) => catch(|| decider(error)).unwrap_or(Directive::Stop),
            None => self.directive,
        }
    }

    pub(crate) fn is_all_for_one(&self) -> bool {
        self.strategy == Strategy::AllForOne
    }

    pub(crate) fn limit(&self) -> Option<u32> {
        self.max_restarts.filter(|it| *it < u32::MAX)
    }
}

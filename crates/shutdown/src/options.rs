use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(25);
const DEFAULT_PHASE_TIMEOUT: Duration = Duration::from_secs(5);

/// The `quillon.coordinated-shutdown` block.
///
/// ```
/// use quillon_shutdown::{PhaseOptions, ShutdownOptions, phase};
/// use std::time::Duration;
///
/// let options = ShutdownOptions::new()
///     .timeout(Duration::from_secs(50))
///     .phase("flush-caches", PhaseOptions::new().after(phase::SERVICE_STOP));
/// assert_eq!(options.get_phase_timeout("flush-caches"), Duration::from_secs(5));
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct ShutdownOptions {
    timeout: Option<Duration>,
    #[serde(default)]
    phases: BTreeMap<String, PhaseOptions>,
}

impl ShutdownOptions {
    /// Options with nothing set.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the time for the whole shutdown. The default, 25 s, fits in Kubernetes' grace period.
    #[must_use]
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = Some(timeout);
        self
    }

    /// Adds a phase or adjusts one. What `options` leaves unset stays as it was.
    #[must_use]
    pub fn phase(mut self, name: impl Into<String>, options: PhaseOptions) -> Self {
        let phase = self.phases.entry(name.into()).or_default();
        *phase = options.or(std::mem::take(phase));
        self
    }

    /// Takes from `fallback` each field that is not set here, within each phase too.
    #[must_use]
    pub fn or(self, mut fallback: Self) -> Self {
        fallback.timeout = self.timeout.or(fallback.timeout);
        self.phases
            .into_iter()
            .fold(fallback, |merged, (name, phase)| merged.phase(name, phase))
    }

    /// Sets each field that is not set to its default, in every phase.
    #[must_use]
    pub fn with_defaults(self) -> Self {
        let names = self
            .phases()
            .map(|(name, _)| name)
            .chain(crate::phase::BUILT_IN);
        let phase = PhaseOptions::new().timeout(DEFAULT_PHASE_TIMEOUT);
        let defaults = Self {
            timeout: Some(DEFAULT_TIMEOUT),
            phases: names.map(|name| (name.into(), phase.clone())).collect(),
        };
        self.or(defaults)
    }

    /// The time for the whole shutdown.
    pub fn get_timeout(&self) -> Duration {
        self.timeout.unwrap_or(DEFAULT_TIMEOUT)
    }

    /// The time for the phase `name`.
    pub fn get_phase_timeout(&self, name: &str) -> Duration {
        self.phases
            .get(name)
            .and_then(|phase| phase.timeout)
            .unwrap_or(DEFAULT_PHASE_TIMEOUT)
    }

    pub(crate) fn phases(&self) -> impl Iterator<Item = (&str, &PhaseOptions)> {
        self.phases
            .iter()
            .map(|(name, phase)| (name.as_str(), phase))
    }
}

/// The timeout and the place of one phase. A phase of your own needs an `after` or a `before`.
///
/// It runs as soon as its `after` phases are over, or, with none, just ahead of its first `before`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct PhaseOptions {
    timeout: Option<Duration>,
    after: Option<Vec<String>>,
    before: Option<Vec<String>>,
}

impl PhaseOptions {
    /// Options with nothing set.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets how long the phase's tasks may run. The default is 5 s.
    #[must_use]
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = Some(timeout);
        self
    }

    /// Runs this phase after `phase`. Call it once for each such phase.
    #[must_use]
    pub fn after(mut self, phase: impl Into<String>) -> Self {
        self.after.get_or_insert_default().push(phase.into());
        self
    }

    /// Runs this phase before `phase`. Call it once for each such phase.
    #[must_use]
    pub fn before(mut self, phase: impl Into<String>) -> Self {
        self.before.get_or_insert_default().push(phase.into());
        self
    }

    /// Takes from `fallback` each field that is not set here.
    #[must_use]
    pub fn or(self, fallback: Self) -> Self {
        Self {
            timeout: self.timeout.or(fallback.timeout),
            after: self.after.or(fallback.after),
            before: self.before.or(fallback.before),
        }
    }

    pub(crate) fn runs_after(&self) -> &[String] {
        self.after.as_deref().unwrap_or_default()
    }

    pub(crate) fn runs_before(&self) -> &[String] {
        self.before.as_deref().unwrap_or_default()
    }
}

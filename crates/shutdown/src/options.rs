use std::collections::BTreeMap;
use std::time::Duration;

use quillon_config::spi::{Invalid, Options, Overrides};
use serde::{Deserialize, Serialize};

quillon_config::settings! {
    /// What code sets in the `quillon.coordinated-shutdown` block.
    ///
    /// ```
    /// use quillon_shutdown::{PhaseOptions, ShutdownOptions, phase};
    /// use std::time::Duration;
    ///
    /// let options = ShutdownOptions::new()
    ///     .timeout(Duration::from_secs(50))
    ///     .phase("flush-caches", PhaseOptions::new().after(phase::SERVICE_STOP));
    /// ```
    pub struct ShutdownOptions {}

    /// The `quillon.coordinated-shutdown` block in force.
    #[derive(Debug)]
    pub struct ShutdownSettings {
        /// The time for the whole shutdown. The default fits in Kubernetes' grace period.
        pub(crate) timeout: Duration,
        /// The time for the tasks of each phase that has no timeout of its own.
        pub(crate) phase_timeout: Duration,
        pub(crate) phases: BTreeMap<String, PhaseOptions> as custom,
    }
}

impl ShutdownOptions {
    /// Adds a phase or adjusts one. What `options` leaves unset stays as it was.
    pub fn phase(self, name: impl Into<String>, options: PhaseOptions) -> Self {
        self.set("phases", BTreeMap::from([(name.into(), options)]))
    }
}

impl Options for ShutdownOptions {
    type Settings = ShutdownSettings;
    const KEY: Option<&str> = Some("coordinated-shutdown");

    fn overrides(&mut self) -> &mut Overrides {
        &mut self.overrides
    }

    fn check(settings: &ShutdownSettings) -> Result<(), Invalid> {
        crate::graph::order(settings)
            .map(drop)
            .map_err(|flaw| flaw.invalid)
    }
}

impl ShutdownSettings {
    pub(crate) fn timeout_of(&self, phase: &str) -> Duration {
        let own = self.phases.get(phase).and_then(|phase| phase.timeout);
        own.unwrap_or(self.phase_timeout)
    }
}

/// The timeout and the place of one phase. A phase of your own needs an `after` or a `before`.
///
/// It runs as soon as its `after` phases are over, or, with none, just ahead of its first `before`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct PhaseOptions {
    pub(crate) timeout: Option<Duration>,
    after: Option<Vec<String>>,
    before: Option<Vec<String>>,
}

impl PhaseOptions {
    /// Options with nothing set.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets how long the phase's tasks may run, instead of `phase-timeout`.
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

    pub(crate) fn runs_after(&self) -> &[String] {
        self.after.as_deref().unwrap_or_default()
    }

    pub(crate) fn runs_before(&self) -> &[String] {
        self.before.as_deref().unwrap_or_default()
    }
}

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use quillon_shutdown::ShutdownOptions;
use serde::{Deserialize, Serialize};
use tracing::Span;

use super::deployment::Deployments;
use crate::unwind::catch;
use crate::{Deployment, Supervision};

type TraceIdFn = Arc<dyn Fn(&Span) -> Option<String> + Send + Sync>;

/// The settings of the actor runtime. It deserializes from the `quillon` block, and passes over
/// keys that are not among its [`KEYS`](Self::KEYS), since other parts own those.
///
/// ```
/// # use std::time::Duration;
/// let options = quillon_core::SystemOptions::new().ask_timeout(Duration::from_secs(2));
/// ```
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct SystemOptions {
    #[serde(deserialize_with = "timeout")]
    ask_timeout: Option<Duration>,
    stash_capacity: Option<usize>,
    drain_timeout: Option<Duration>,
    ordered_stop: Option<bool>,
    pub(crate) supervision: Supervision,
    diagnostics: Diagnostics,
    pub(crate) deployment: Deployments,
    coordinated_shutdown: ShutdownOptions,
    #[serde(skip)]
    trace_id: Option<TraceIdFn>,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
struct Diagnostics {
    log_dead_letters: Option<u64>,
}

fn timeout<'de, D: serde::Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<Duration>, D::Error> {
    super::nonzero(deserializer, "a duration longer than zero, such as 5s")
}

impl SystemOptions {
    /// The keys under `quillon` that belong to these options.
    pub const KEYS: &[&str] = &[
        "ask-timeout",
        "stash-capacity",
        "drain-timeout",
        "ordered-stop",
        "supervision",
        "diagnostics",
        "deployment",
        "coordinated-shutdown",
    ];

    /// Sets nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// How long an ask waits, and a `send` inside a handler. Five seconds by default.
    pub fn ask_timeout(mut self, timeout: Duration) -> Self {
        self.ask_timeout = Some(timeout);
        self
    }

    /// The most messages that a stash holds. 1,024 by default.
    pub fn stash_capacity(mut self, capacity: usize) -> Self {
        self.stash_capacity = Some(capacity);
        self
    }

    /// How long shutdown lets the actors finish their mail. Two seconds by default.
    pub fn drain_timeout(mut self, timeout: Duration) -> Self {
        self.drain_timeout = Some(timeout);
        self
    }

    /// Whether shutdown stops the top-level actors one after another, the last started first.
    pub fn ordered_stop(mut self, on: bool) -> Self {
        self.ordered_stop = Some(on);
        self
    }

    /// The supervision of actors for which nothing else sets it.
    pub fn supervision(mut self, supervision: Supervision) -> Self {
        self.supervision = supervision;
        self
    }

    /// How many dead letters are logged in a minute, before one summary. Ten by default; zero is
    /// silent.
    pub fn log_dead_letters(mut self, per_minute: u64) -> Self {
        self.diagnostics.log_dead_letters = Some(per_minute);
        self
    }

    /// Settings for the actors that match `pattern`, in which `*` stands for any text within one
    /// segment. Where several match, the more specific wins, field by field.
    pub fn deployment(mut self, pattern: impl Into<String>, deployment: Deployment) -> Self {
        self.deployment.insert(pattern.into(), deployment);
        self
    }

    /// The phases and deadline of shutdown.
    pub fn coordinated_shutdown(mut self, options: ShutdownOptions) -> Self {
        self.coordinated_shutdown = options;
        self
    }

    /// Reads a trace id from the span in which a message was sent, such as OpenTelemetry's.
    /// Without it, an id is made from that span's own.
    pub fn trace_id(
        mut self,
        read: impl Fn(&Span) -> Option<String> + Send + Sync + 'static,
    ) -> Self {
        self.trace_id = Some(Arc::new(read));
        self
    }

    /// Fills what is not set here from `fallback`.
    pub fn or(self, fallback: Self) -> Self {
        let log_dead_letters = self
            .diagnostics
            .log_dead_letters
            .or(fallback.diagnostics.log_dead_letters);
        Self {
            ask_timeout: self.ask_timeout.or(fallback.ask_timeout),
            stash_capacity: self.stash_capacity.or(fallback.stash_capacity),
            drain_timeout: self.drain_timeout.or(fallback.drain_timeout),
            ordered_stop: self.ordered_stop.or(fallback.ordered_stop),
            supervision: self.supervision.or(fallback.supervision),
            diagnostics: Diagnostics { log_dead_letters },
            deployment: self.deployment.or(fallback.deployment),
            coordinated_shutdown: self.coordinated_shutdown.or(fallback.coordinated_shutdown),
            trace_id: self.trace_id.or(fallback.trace_id),
        }
    }

    /// Sets each field that is not set to its default, to show what is in force.
    pub fn with_defaults(self) -> Self {
        Self {
            ask_timeout: Some(self.get_ask_timeout()),
            stash_capacity: Some(self.get_stash_capacity()),
            drain_timeout: Some(self.get_drain_timeout()),
            ordered_stop: Some(self.get_ordered_stop()),
            diagnostics: Diagnostics {
                log_dead_letters: Some(self.get_log_dead_letters()),
            },
            supervision: self.supervision.with_defaults(),
            coordinated_shutdown: self.coordinated_shutdown.with_defaults(),
            ..self
        }
    }

    /// The ask timeout in force.
    pub fn get_ask_timeout(&self) -> Duration {
        self.ask_timeout.unwrap_or(Duration::from_secs(5))
    }

    /// The stash capacity in force.
    pub fn get_stash_capacity(&self) -> usize {
        self.stash_capacity.unwrap_or(1_024)
    }

    /// The drain timeout in force.
    pub fn get_drain_timeout(&self) -> Duration {
        self.drain_timeout.unwrap_or(Duration::from_secs(2))
    }

    /// Whether top-level actors stop in order.
    pub fn get_ordered_stop(&self) -> bool {
        self.ordered_stop.unwrap_or(false)
    }

    /// The limit on logged dead letters in force.
    pub fn get_log_dead_letters(&self) -> u64 {
        self.diagnostics.log_dead_letters.unwrap_or(10)
    }

    /// The settings of shutdown.
    pub fn get_coordinated_shutdown(&self) -> &ShutdownOptions {
        &self.coordinated_shutdown
    }

    pub(crate) fn read_trace_id(&self, span: &Span) -> Option<String> {
        let read = self.trace_id.as_ref()?;
        catch(|| read(span)).ok()?
    }
}

impl fmt::Debug for SystemOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SystemOptions")
            .field("ask_timeout", &self.get_ask_timeout())
            .finish_non_exhaustive()
    }
}

use std::error::Error;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

/// Why a shutdown began.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ShutdownReason {
    /// The application called `terminate`.
    Terminate,
    /// The process received the signal of this name, such as `SIGTERM`.
    Signal(&'static str),
    /// A reason in the application's own words.
    Custom(String),
}

impl fmt::Display for ShutdownReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Terminate => f.write_str("terminate was called"),
            Self::Signal(name) => write!(f, "{name} was received"),
            Self::Custom(text) => f.write_str(text),
        }
    }
}

/// Why a task did not succeed.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum FailureCause {
    /// It returned this error, which can be downcast.
    #[error("failed: {0}")]
    Failed(Arc<dyn Error + Send + Sync>),
    /// It panicked with this message.
    #[error("panicked: {0}")]
    Panicked(String),
    /// It was cancelled after running for this long, which was all that its phase had.
    #[error("ran over its {0:.1?} and was cancelled")]
    TimedOut(Duration),
    /// It never ran, because no time was left for its phase.
    #[error("was skipped for lack of time")]
    Skipped,
    /// The tokio runtime shut down before it could finish.
    #[error("was interrupted, because the runtime shut down")]
    Interrupted,
}

/// A task that did not succeed.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TaskFailure {
    /// The task's phase, or `None` for a final task.
    pub phase: Option<String>,
    /// The task's name.
    pub task: String,
    /// What went wrong.
    pub cause: FailureCause,
}

impl TaskFailure {
    /// Whether this was a final task.
    pub fn is_final(&self) -> bool {
        self.phase.is_none()
    }

    /// The error that the task returned, if it returned one.
    pub fn error(&self) -> Option<&Arc<dyn Error + Send + Sync>> {
        match &self.cause {
            FailureCause::Failed(error) => Some(error),
            _ => None,
        }
    }
}

impl fmt::Display for TaskFailure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { phase, task, cause } = self;
        match phase {
            Some(phase) => write!(f, "task {task:?} of phase {phase:?} {cause}"),
            None => write!(f, "final task {task:?} {cause}"),
        }
    }
}

impl Error for TaskFailure {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        self.error().map(|error| &**error as _)
    }
}

/// How a shutdown went.
#[derive(Clone, Debug)]
pub struct ShutdownReport {
    pub(crate) reason: ShutdownReason,
    pub(crate) elapsed: Duration,
    pub(crate) failures: Vec<TaskFailure>,
}

impl ShutdownReport {
    /// The reason given by whoever asked first.
    pub fn reason(&self) -> &ShutdownReason {
        &self.reason
    }

    /// How long it took, final tasks included.
    pub fn elapsed(&self) -> Duration {
        self.elapsed
    }

    /// Whether every task ran and succeeded.
    pub fn is_clean(&self) -> bool {
        self.failures.is_empty()
    }

    /// Every task that did not succeed, by phase and then in the order they were added.
    pub fn failures(&self) -> &[TaskFailure] {
        &self.failures
    }

    /// The final tasks among the [failures](Self::failures).
    pub fn final_failures(&self) -> impl Iterator<Item = &TaskFailure> {
        self.failures.iter().filter(|failure| failure.is_final())
    }

    /// The phases that had tasks, but no time to run them.
    pub fn skipped_phases(&self) -> Vec<&str> {
        let skipped = self
            .failures
            .iter()
            .filter(|f| matches!(f.cause, FailureCause::Skipped));
        let mut phases: Vec<_> = skipped
            .filter_map(|failure| failure.phase.as_deref())
            .collect();
        phases.dedup();
        phases
    }
}

impl fmt::Display for ShutdownReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "shut down in {:.1?} ({})", self.elapsed, self.reason)?;
        self.failures
            .iter()
            .try_for_each(|failure| write!(f, "; {failure}"))
    }
}

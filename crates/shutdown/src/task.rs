use std::error::Error;
use std::pin::Pin;

use tokio::time::Instant;

use crate::ShutdownReason;

/// What a shutdown task returns.
pub type TaskResult = Result<(), Box<dyn Error + Send + Sync>>;

/// What a shutdown task is told when it starts.
#[derive(Clone, Debug)]
pub struct TaskContext {
    pub(crate) reason: ShutdownReason,
    pub(crate) deadline: Instant,
}

impl TaskContext {
    /// Why the system is shutting down.
    pub fn reason(&self) -> &ShutdownReason {
        &self.reason
    }

    /// When the task is cancelled if it has not finished, so aim to be done a little earlier.
    ///
    /// A final task is never cancelled: it gets the overall deadline, which may have passed.
    pub fn deadline(&self) -> Instant {
        self.deadline
    }
}

type TaskFuture = Pin<Box<dyn Future<Output = TaskResult> + Send>>;

pub(crate) struct Task {
    pub(crate) name: String,
    pub(crate) body: Box<dyn FnOnce(TaskContext) -> TaskFuture + Send>,
}

impl Task {
    pub(crate) fn new<F>(name: String, body: impl FnOnce(TaskContext) -> F + Send + 'static) -> Self
    where
        F: Future<Output = TaskResult> + Send + 'static,
    {
        Self {
            name,
            body: Box::new(|context| Box::pin(body(context))),
        }
    }
}

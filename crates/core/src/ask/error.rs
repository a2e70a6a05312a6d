use std::fmt;
use std::time::Duration;

use crate::{ActorError, ActorPath, Reason};

/// An ask that got no answer.
#[derive(Clone)]
pub struct AskError(Box<Inner>);

#[derive(Clone)]
struct Inner {
    asker: Option<ActorPath>,
    target: ActorPath,
    failure: AskFailure,
}

/// Why an ask got no answer.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum AskFailure {
    /// None came in this time. The request may still be handled.
    #[error("no reply came within {0:?}")]
    Timeout(Duration),
    /// The target has stopped, or stopped before it got to the request.
    #[error("it has stopped")]
    Stopped,
    /// The handler returned this error, or panicked.
    #[error("its handler failed: {0}")]
    HandlerFailed(ActorError),
    /// Every copy of the [`Reply`](crate::Reply) was dropped unused.
    #[error("it dropped the reply")]
    ReplyDropped,
    /// The request was lost for this other reason.
    #[error("the request was not delivered ({0})")]
    Undelivered(Reason),
    /// An actor asked itself, and could never have answered. Nothing was sent.
    #[error("an actor cannot answer while it waits for the answer")]
    SelfAsk,
}

impl AskError {
    pub(super) fn new(asker: Option<ActorPath>, target: ActorPath, failure: AskFailure) -> Self {
        Self(Box::new(Inner {
            asker,
            target,
            failure,
        }))
    }

    /// The cause.
    pub fn failure(&self) -> &AskFailure {
        &self.0.failure
    }

    /// Who was asked.
    pub fn target(&self) -> &ActorPath {
        &self.0.target
    }

    /// Whether the time ran out.
    pub fn is_timeout(&self) -> bool {
        matches!(self.0.failure, AskFailure::Timeout(_))
    }

    /// Whether the target had stopped.
    pub fn is_stopped(&self) -> bool {
        matches!(self.0.failure, AskFailure::Stopped)
    }
}

impl fmt::Display for AskError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Inner {
            asker,
            target,
            failure,
        } = &*self.0;
        let asker = asker.as_ref().map_or("a task", ActorPath::as_str);
        write!(f, "{asker} asked {target}, but {failure}")
    }
}

impl fmt::Debug for AskError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "AskError({self})")
    }
}

impl std::error::Error for AskError {}

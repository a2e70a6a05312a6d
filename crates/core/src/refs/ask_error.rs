use std::fmt;

use crate::message::AskFailure;
use crate::path::ActorPath;

/// An ask that got no answer.
#[derive(Clone)]
pub struct AskError(Box<Inner>);

#[derive(Clone)]
struct Inner {
    asker: Option<ActorPath>,
    target: ActorPath,
    failure: AskFailure,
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

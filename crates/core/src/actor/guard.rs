//! The fence around a handler, hook or factory at work: a panic or a cancellation comes out as an error.

use std::pin::Pin;
use std::task::{Context, Poll};

use pin_project_lite::pin_project;

use crate::error::ActorError;
use crate::tree::{current, signal};
use crate::unwind::catch;

pin_project! {
    #[project = Projected]
    pub(super) enum Guarded<F> {
        Running { #[pin] future: F },
        Failed { error: ActorError },
    }
}

/// Calls `start` and guards the future that it returns.
#[inline(always)]
pub(super) fn guarded<F>(start: impl FnOnce() -> F) -> Guarded<F> {
    match catch(start) {
        Ok(future) => Guarded::Running { future },
        Err(error) => Guarded::Failed { error },
    }
}

impl<T, F: Future<Output = Result<T, ActorError>>> Future for Guarded<F> {
    type Output = F::Output;

    #[inline(always)]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        match self.project() {
            Projected::Running { future } => match catch(|| future.poll(cx))? {
                Poll::Pending if is_cancelled() => Poll::Ready(Err(ActorError::cancelled())),
                poll => poll,
            },
            Projected::Failed { error } => Poll::Ready(Err(error.clone())),
        }
    }
}

fn is_cancelled() -> bool {
    let signals = current::actor(|actor| actor.base().signals()).unwrap_or(0);
    signals & (signal::CANCEL | signal::WINDING_DOWN) == signal::CANCEL
}

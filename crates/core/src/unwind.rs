//! The fences around users' code: no panic passes them.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::task::{Context, Poll};

use pin_project_lite::pin_project;

use crate::ActorError;
use crate::cell::signal;
use crate::scheduler::current;

#[inline(always)]
pub(crate) fn catch<R>(f: impl FnOnce() -> R) -> Result<R, ActorError> {
    catch_unwind(AssertUnwindSafe(f)).map_err(ActorError::from_panic)
}

/// Drops a value whose `Drop` is not ours. The panic hook has already reported any panic.
#[inline(always)]
pub(crate) fn discard<T>(value: T) {
    let _ = catch(|| drop(value));
}

pin_project! {
    /// A handler, hook or factory at work. A panic, and a cancellation, come out as errors.
    #[project = Projected]
    pub(crate) enum Guarded<F> {
        Running { #[pin] future: F },
        Failed { error: ActorError },
    }
}

/// Calls `start` and guards the future that it returns.
#[inline(always)]
pub(crate) fn guarded<F>(start: impl FnOnce() -> F) -> Guarded<F> {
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
    current::actor(|actor| {
        actor.node().signals() & (signal::CANCEL | signal::WINDING_DOWN) == signal::CANCEL
    })
    .unwrap_or(false)
}

//! The fence around a handler, hook or factory at work: a panic or a cancellation comes out as an error.

use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll};

use futures::future::Either;
use pin_project_lite::pin_project;

use crate::error::ActorError;
use crate::tree::{current, signal};
use crate::unwind::catch;

pin_project! {
    pub(super) struct Guarded<F> {
        #[pin]
        future: F,
    }
}

#[inline(always)]
pub(super) fn guard<F>(future: F) -> Guarded<F> {
    Guarded { future }
}

/// Calls `start`, which may panic too, and guards the future that it returns.
#[inline(always)]
pub(super) fn guarded<T, F: Future<Output = Result<T, ActorError>>>(
    start: impl FnOnce() -> F,
) -> impl Future<Output = F::Output> {
    match catch(start) {
        Ok(future) => Either::Left(guard(future)),
        Err(error) => Either::Right(poll_fn(move |_| Poll::Ready(Err(error.clone())))),
    }
}

impl<T, F: Future<Output = Result<T, ActorError>>> Future for Guarded<F> {
    type Output = F::Output;

    #[inline(always)]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        match catch(|| self.project().future.poll(cx))? {
            Poll::Pending if is_cancelled() => Poll::Ready(Err(ActorError::cancelled())),
            poll => poll,
        }
    }
}

#[inline]
fn is_cancelled() -> bool {
    let signals = current::actor(|actor| actor.base().signals()).unwrap_or(0);
    signals & (signal::CANCEL | signal::WINDING_DOWN) == signal::CANCEL
}

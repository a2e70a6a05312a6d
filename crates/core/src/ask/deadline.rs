//! A timeout that costs no timer unless the wait turns out to be long.
//!
//! The first pending poll only asks the system for a nudge, one spurious wake shortly after. Most
//! waits are over by then; one that is polled again arms a real timer.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::time::{Instant, Sleep};

use crate::ActorSystem;

pub(crate) const NUDGE_DELAY: Duration = Duration::from_millis(10);

pub(crate) struct Deadline {
    start: Instant,
    timeout: Duration,
    nudged: bool,
    timer: Option<Pin<Box<Sleep>>>,
}

impl Deadline {
    #[inline]
    pub(crate) fn after(timeout: Duration) -> Self {
        Self {
            start: Instant::now(),
            timeout,
            nudged: false,
            timer: None,
        }
    }

    pub(crate) fn timeout(&self) -> Duration {
        self.timeout
    }

    pub(crate) fn set(&mut self, timeout: Duration) {
        self.timeout = timeout;
        self.timer = None;
    }

    #[inline]
    pub(crate) fn poll(&mut self, system: &ActorSystem, cx: &mut Context<'_>) -> Poll<()> {
        let waker = cx.waker();
        if !std::mem::replace(&mut self.nudged, true)
            && self.timeout > 2 * NUDGE_DELAY
            && system
                .0
                .nudges
                .add(|last| last.will_wake(waker), || waker.clone())
        {
            return Poll::Pending;
        }
        self.poll_timer(system, cx)
    }

    #[cold]
    fn poll_timer(&mut self, system: &ActorSystem, cx: &mut Context<'_>) -> Poll<()> {
        let timer = self.timer.get_or_insert_with(|| {
            // The waiter may be on a thread that has no runtime.
            let _runtime = system.0.scheduler.runtime.enter();
            Box::pin(tokio::time::sleep_until(crate::time::later(
                self.start,
                self.timeout,
            )))
        });
        timer.as_mut().poll(cx)
    }
}

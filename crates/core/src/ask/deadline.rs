//! A timeout that costs no timer unless the wait turns out to be long.
//!
//! The first pending poll only asks the system for a nudge, one spurious wake shortly after. Most
//! waits are over by then; one that is polled again arms a real timer.

use std::cell::Cell;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use tokio::time::{Instant, Sleep};

use super::AskFailure;
use crate::ActorSystem;
use crate::unwind::catch;

pub(crate) const NUDGE_DELAY: Duration = Duration::from_millis(10);
/// Beside a timeout this long, the wait for a nudge does not matter.
pub(crate) const LONG_TIMEOUT: Duration = Duration::from_secs(1);

pub(crate) struct Deadline {
    /// None for the system's timeout, counted from the nudge, which saves reading the clock.
    exact: Option<(Instant, Duration)>,
    nudged: bool,
    timer: Option<Pin<Box<Sleep>>>,
}

impl Deadline {
    /// The system's ask timeout, from now.
    #[inline]
    pub(crate) fn of(system: &ActorSystem) -> Self {
        let exact = system
            .0
            .exact_timeouts
            .then(|| (Instant::now(), system.0.settings.ask_timeout));
        Self {
            exact,
            nudged: false,
            timer: None,
        }
    }

    fn timeout(&self, system: &ActorSystem) -> Duration {
        self.exact
            .map_or_else(|| system.0.settings.ask_timeout, |(_, timeout)| timeout)
    }

    pub(crate) fn set(&mut self, timeout: Duration) {
        self.exact = Some((
            self.exact.map_or_else(Instant::now, |(start, _)| start),
            timeout,
        ));
        self.timer = None;
    }

    /// Asks for a nudge, if that will do in place of a first `poll`.
    #[inline(always)]
    pub(super) fn put_off(&mut self, system: &ActorSystem, waker: &Waker) -> bool {
        !std::mem::replace(&mut self.nudged, true)
            && self
                .exact
                .is_none_or(|(_, timeout)| timeout > 2 * NUDGE_DELAY)
            && request_nudge(system, waker)
    }

    #[inline]
    pub(crate) fn poll(&mut self, system: &ActorSystem, cx: &mut Context<'_>) -> Poll<()> {
        if self.put_off(system, cx.waker()) {
            return Poll::Pending;
        }
        self.poll_timer(system, cx)
    }

    #[cold]
    fn poll_timer(&mut self, system: &ActorSystem, cx: &mut Context<'_>) -> Poll<()> {
        let timeout = self.timeout(system);
        let timer = self.timer.get_or_insert_with(|| {
            // The waiter may be on a thread that has no runtime.
            let _runtime = system.runtime().enter();
            let start = self.exact.map_or_else(Instant::now, |(start, _)| start);
            Box::pin(tokio::time::sleep_until(crate::time::later(start, timeout)))
        });
        // tokio says that the runtime is gone only by panicking.
        catch(|| timer.as_mut().poll(cx)).unwrap_or_else(|_| {
            self.timer = None;
            Poll::Ready(())
        })
    }

    /// Why [`poll`](Self::poll) was ready.
    #[cold]
    pub(super) fn failure(&self, system: &ActorSystem) -> AskFailure {
        match self.timer {
            Some(_) => AskFailure::Timeout(self.timeout(system)),
            None => AskFailure::Stopped,
        }
    }
}

/// A task that asks again and again is listed once in a round. The list keeps its waker alive for
/// that long, so no other can have the same address.
#[inline]
fn request_nudge(system: &ActorSystem, waker: &Waker) -> bool {
    thread_local!(static LISTED: Cell<(u64, usize, usize)> = const { Cell::new((0, 0, 0)) });
    let nudges = &system.0.nudges;
    let this = (
        nudges.round(),
        waker.data().addr(),
        std::ptr::from_ref(waker.vtable()).addr(),
    );
    if LISTED.get() == this {
        return true;
    }
    // Some wakers only borrow what they wake, and a clone of one lives elsewhere.
    let clone = waker.clone();
    let is_same = clone.data() == waker.data();
    let listed = nudges.add(clone);
    if listed && is_same {
        LISTED.set(this);
    }
    listed
}

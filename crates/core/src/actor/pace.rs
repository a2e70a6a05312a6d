//! How soon a failed actor starts again. Unless a limit or a backoff is set, it always does: at once
//! while that gets it through its mail, and after growing pauses when it would only spin.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;
use std::time::Duration;

use tokio::time::Instant;

use super::state::State;
use crate::options::{Backoff, SupervisionSettings};
use crate::tree::{AnyCell, Wait, current, signal};

/// So many restarts in a row need no pause, nor do so many in each [`BURST_TIME`] after that.
const BURST: u32 = 10;
const BURST_TIME: Duration = Duration::from_secs(1);
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
/// How soon, and then at least how often, a pause that gives way to mail looks for some.
const FIRST_LOOK: Duration = Duration::from_millis(10);
const LATER_LOOKS: Duration = Duration::from_millis(100);
/// The restarts that a message earns by coming during a pause. With several, a backlog of such mail shrinks.
const CREDIT_PER_MESSAGE: usize = 4;
/// The failed starts after which an actor that has been told to stop gives up its mail.
const STARTS_TO_DRAIN: u32 = 4;

/// The wait before a restart.
#[derive(Clone, Copy, Default)]
pub(super) enum Delay {
    #[default]
    None,
    Fixed(Duration),
    /// At most this long: it ends early for mail.
    UntilMail(Duration),
}

impl Delay {
    /// What siblings that restart with the actor wait.
    pub(super) fn of_siblings(self) -> Duration {
        match self {
            Self::Fixed(delay) => delay,
            Self::None | Self::UntilMail(_) => Duration::ZERO,
        }
    }
}

/// An actor's past restarts.
#[derive(Default)]
pub(super) struct Pace {
    /// Those that count towards a limit.
    recent: VecDeque<Instant>,
    /// Those with no instance between them that ran for the whole `within`.
    streak: u32,
    pub(super) restarted_at: Option<Instant>,
    /// Failed starts in a row, and the time of the first.
    pub(super) failed_starts: Option<(u32, Instant)>,
    /// Restarts with no instance between them that ran for [`BURST_TIME`].
    hasty: u32,
    burst_began: Option<Instant>,
    /// Pauses since the last mail that cut one short.
    pauses: u32,
    /// The restarts that need no pause, since each uses up a message that was waiting.
    credit: usize,
    /// The mail that was waiting after the last pause, unless the mailbox has been empty since.
    pub(super) backlog: Option<usize>,
    /// The mail that was waiting at the last failure, before anybody had reacted to that.
    pub(super) backlog_at_failure: usize,
}

fn growing(earlier: u32) -> Duration {
    Backoff::exponential(FIRST_PAUSE, LONGEST_PAUSE).delay(earlier)
}

impl Pace {
    /// Counts a restart, and returns the wait before it; none if the actor is to stop instead.
    pub(super) fn spend(
        &mut self,
        supervision: &SupervisionSettings,
        has_started: bool,
        is_closed: bool,
    ) -> Option<Delay> {
        let (now, within) = (Instant::now(), supervision.within);
        if let Some(most) = supervision.limit() {
            while self.recent.pop_front_if(|at| now - *at >= within).is_some() {}
            if self.recent.len() >= most as usize {
                return None;
            }
            self.recent.push_back(now);
        }
        if has_started && self.restarted_at.is_some_and(|at| now - at >= within) {
            self.streak = 0;
        }
        self.streak = self.streak.saturating_add(1);
        let starts = (!has_started).then(|| {
            let (count, _) = self.failed_starts.get_or_insert((0, now));
            *count = count.saturating_add(1);
            *count
        });
        if is_closed && supervision.limit().is_none() && starts >= Some(STARTS_TO_DRAIN) {
            return None;
        }
        Some(match (supervision.backoff, starts) {
            (Some(backoff), _) => Delay::Fixed(backoff.delay(self.streak - 1)),
            _ if supervision.limit().is_some() => Delay::None,
            (None, Some(1)) => Delay::None,
            (None, Some(starts)) => Delay::Fixed(growing(starts - 2)),
            (None, None) => self.after_failed_handler(now),
        })
    }

    fn after_failed_handler(&mut self, now: Instant) -> Delay {
        // Measured from the end of the last pause, so that pausing earns no new burst.
        if self.burst_began.is_none_or(|at| now - at >= BURST_TIME) {
            (self.burst_began, self.hasty) = (Some(now), 0);
            (self.pauses, self.credit) = (0, 0);
        }
        self.hasty = self.hasty.saturating_add(1);
        if self.hasty <= BURST || self.credit > 0 {
            self.credit = self.credit.saturating_sub(1);
            return Delay::None;
        }
        self.pauses = self.pauses.saturating_add(1);
        Delay::UntilMail(growing(self.pauses - 1))
    }

    /// Whether it is failing so often that not every failure should be logged.
    pub(super) fn is_hasty(&self) -> bool {
        self.hasty > BURST
    }
}

impl<M: Send + 'static> State<M> {
    /// The mail that waits for the next instance.
    pub(super) fn backlog(&self) -> usize {
        let stash = self.cell.existing_stash();
        self.cell.mailbox.depth() + stash.map_or(0, |it| it.lock().released.len())
    }

    /// False if a stop request cut it short. `is_draining` if the mailbox was closed already.
    pub(super) async fn sit_out(&mut self, delay: Delay, is_draining: bool) -> bool {
        match delay {
            Delay::None => self.pause_for(Duration::ZERO, false).await,
            Delay::Fixed(delay) => {
                self.pause_for(delay, !is_draining && !delay.is_zero())
                    .await
            }
            Delay::UntilMail(longest) => self.pause_until_mail(longest).await,
        }
    }

    /// Ends early for mail from others, and grants the restarts that it takes to get through that.
    /// Mail that each instance brings on itself must earn none, or it would multiply.
    async fn pause_until_mail(&mut self, longest: Duration) -> bool {
        // By the first look, the answers to what the last instance sent are in.
        if !self.pause_for(FIRST_LOOK, false).await {
            return false;
        }
        let (settled, mut waited) = (self.backlog(), FIRST_LOOK);
        let is_from_others = settled > 0 && self.is_getting_through(settled);
        let credit = loop {
            let backlog = self.backlog();
            if is_from_others || self.cell.mailbox.is_closed() {
                break backlog;
            }
            // Between instances nothing of the actor's own is running.
            if backlog > settled {
                break backlog.min((backlog - settled) * CREDIT_PER_MESSAGE);
            }
            if waited >= longest || (backlog > 0 && waited >= LATER_LOOKS) {
                break 0;
            }
            let step = waited.min(LATER_LOOKS);
            if !self.pause_for(step, false).await {
                return false;
            }
            waited += step;
        };
        let backlog = self.backlog();
        let pace = &mut self.extras().history.pace;
        (pace.backlog, pace.burst_began) = (Some(backlog), Some(Instant::now()));
        pace.credit = credit;
        if credit > 0 {
            pace.pauses = 0;
        }
        true
    }

    /// Whether the instances since the last pause have taken more mail than they caused. Senders that
    /// wait for an answer or for room top the backlog up again, but only to what it was.
    fn is_getting_through(&mut self, backlog: usize) -> bool {
        let is_full = self.cell.capacity().is_some_and(|it| backlog >= it);
        let pace = &self.extras().history.pace;
        let has_shrunk = |last| pace.backlog_at_failure < last && backlog <= last;
        is_full || pace.backlog.is_none_or(has_shrunk)
    }

    /// Waits for `delay`, or with none for one turn. False if a stop request cut it short.
    pub(super) async fn pause_for(&self, delay: Duration, any_stop: bool) -> bool {
        let mut sleep = pin!(tokio::time::sleep(delay));
        let mut yielded = false;
        poll_fn(|cx| {
            if self.base().has(signal::STOP_NOW | signal::CANCEL)
                || (any_stop && self.cell.mailbox.is_closed())
            {
                Poll::Ready(false)
            } else if !delay.is_zero() {
                sleep.as_mut().poll(cx).map(|()| true)
            } else if std::mem::replace(&mut yielded, true) {
                Poll::Ready(true)
            } else {
                current::worker(|worker| worker.local.wait.set(Wait::Turn));
                Poll::Pending
            }
        })
        .await
    }
}

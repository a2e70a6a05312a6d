//! Shares the overall timeout among the phases, in twelfths: see the table in the crate's docs.

use std::time::Duration;

use tokio::time::Instant;

use crate::phase;

/// Longer timeouts are cut to this, which every platform's clock can add.
const FOREVER: Duration = Duration::from_secs(30 * 365 * 24 * 60 * 60);

pub(crate) struct Budget {
    start: Instant,
    total: Duration,
}

impl Budget {
    pub(crate) fn starting_now(total: Duration) -> Self {
        Self {
            start: Instant::now(),
            total: total.min(FOREVER),
        }
    }

    pub(crate) fn elapsed(&self) -> Duration {
        self.start.elapsed()
    }

    pub(crate) fn end(&self) -> Instant {
        self.start + self.total
    }

    /// When a phase that begins `now` must end, or `None` if there is no time for it.
    pub(crate) fn deadline(&self, name: &str, timeout: Duration, now: Instant) -> Option<Instant> {
        let (ends_by, reserved) = match name {
            phase::BEFORE_ACTOR_SYSTEM_TERMINATE => (9, 1),
            phase::ACTOR_SYSTEM_TERMINATE => (11, 2),
            _ => (8, 0),
        };
        // A reserved share holds even if a blocked runtime made the phase start late.
        let limit = (self.start + self.twelfths(ends_by)).max(now + self.twelfths(reserved));
        (limit > now || reserved > 0).then(|| limit.min(now + timeout.min(FOREVER)))
    }

    fn twelfths(&self, count: u32) -> Duration {
        self.total * count / 12
    }
}

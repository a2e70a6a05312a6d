//! Arithmetic on tokio's clock.

use std::time::Duration;

use tokio::time::Instant;

const THIRTY_YEARS: Duration = Duration::from_secs(30 * 365 * 86_400);

/// `start + delay`, where a delay too long to add means never.
pub(crate) fn later(start: Instant, delay: Duration) -> Instant {
    start + delay.min(THIRTY_YEARS)
}

/// The period of a repeating timer: tokio's timers tell nothing shorter apart.
pub(crate) fn period(period: Duration) -> Duration {
    period.max(Duration::from_millis(1))
}

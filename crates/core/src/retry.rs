//! Trying a call again until it succeeds, for background work that must outlast an outage.

use std::time::Duration;

use crate::options::Backoff;

/// One failed attempt of [`retry`].
pub struct Failed<E> {
    /// What it failed with.
    pub error: E,
    /// How many attempts failed before this one.
    pub earlier: u32,
    /// The pause that the backoff asks for before the next.
    pub delay: Duration,
}

/// Calls `attempt` until it succeeds. After each failure `pause` reports it and waits, or gives up
/// by returning an error. An attempt is never cut short.
pub async fn retry<T, E, G, A, P>(
    backoff: Backoff,
    mut attempt: impl FnMut() -> A,
    mut pause: impl FnMut(Failed<E>) -> P,
) -> Result<T, G>
where
    A: Future<Output = Result<T, E>>,
    P: Future<Output = Result<(), G>>,
{
    let mut earlier = 0_u32;
    loop {
        let paused = match attempt().await {
            Ok(value) => return Ok(value),
            Err(error) => pause(Failed {
                error,
                earlier,
                delay: backoff.delay(earlier),
            }),
        };
        paused.await?;
        earlier = earlier.saturating_add(1);
    }
}

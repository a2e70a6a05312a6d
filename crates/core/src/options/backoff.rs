use std::time::Duration;

use serde::{Deserialize, Serialize};

/// The pauses between attempts: each twice the last, up to a limit.
///
/// ```
/// use std::time::Duration;
/// use quillon_core::Backoff;
///
/// let backoff = Backoff::exponential(Duration::from_secs(1), Duration::from_secs(5)).jitter(0.0);
/// assert_eq!([0, 1, 2, 3].map(|n| backoff.delay(n).as_secs()), [1, 2, 4, 5]);
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Written")]
pub struct Backoff {
    min: Option<Duration>,
    max: Option<Duration>,
    jitter: Option<f64>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    min: Option<Duration>,
    max: Option<Duration>,
    #[serde(default, deserialize_with = "fraction")]
    jitter: Option<f64>,
}

impl TryFrom<Written> for Backoff {
    type Error = String;

    fn try_from(Written { min, max, jitter }: Written) -> Result<Self, String> {
        match min.zip(max) {
            Some((min, max)) if min > max => Err(format!(
                "min is {min:?}, but must be no longer than max, which is {max:?}"
            )),
            _ => Ok(Self { min, max, jitter }),
        }
    }
}

fn fraction<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<f64>, D::Error> {
    match Option::<f64>::deserialize(deserializer)? {
        Some(jitter) if !(0.0..=1.0).contains(&jitter) => Err(serde::de::Error::custom(format!(
            "jitter is {jitter}, but must be from 0 to 1"
        ))),
        jitter => Ok(jitter),
    }
}

impl Backoff {
    /// The same pause each time, with no jitter.
    pub fn fixed(delay: Duration) -> Self {
        Self::exponential(delay, delay).jitter(0.0)
    }

    /// From `min`, doubling up to `max`, with a jitter of 0.2.
    pub fn exponential(min: Duration, max: Duration) -> Self {
        Self {
            min: Some(min),
            max: Some(max.max(min)),
            jitter: None,
        }
    }

    /// Lengthens each pause by a random part of itself, up to this fraction (0 to 1), so that
    /// actors that failed together do not come back together.
    pub fn jitter(mut self, fraction: f64) -> Self {
        self.jitter = Some(if fraction > 0.0 {
            fraction.min(1.0)
        } else {
            0.0
        });
        self
    }

    /// Fills what is not set here from `fallback`.
    pub(super) fn or(self, fallback: Self) -> Self {
        Self {
            min: self.min.or(fallback.min),
            max: self.max.or(fallback.max),
            jitter: self.jitter.or(fallback.jitter),
        }
    }

    /// The pause that follows `earlier` others in a row.
    pub fn delay(&self, earlier: u32) -> Duration {
        let first = Duration::from_millis(100).min(self.max.unwrap_or(Duration::MAX));
        let min = self.min.unwrap_or(first);
        let max = self.max.unwrap_or(Duration::from_secs(30)).max(min);
        let delay = min.saturating_mul(2_u32.saturating_pow(earlier)).min(max);
        let jitter = delay.as_secs_f64() * self.jitter.unwrap_or(0.2) * fastrand::f64();
        delay.saturating_add(Duration::try_from_secs_f64(jitter).unwrap_or_default())
    }
}

/// How often, and how patiently, a message is tried before it becomes a dead letter.
///
/// ```
/// # use std::time::Duration;
/// # use quillon_core::*;
/// let retry = Retry::exponential(5, Duration::from_millis(100), Duration::from_secs(2));
/// let options = SpawnOptions::<String>::new().retry(retry);
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Retry {
    #[serde(default, deserialize_with = "attempts")]
    attempts: Option<u32>,
    #[serde(default)]
    backoff: Backoff,
}

fn attempts<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<u32>, D::Error> {
    super::nonzero(deserializer, "at least 1, since the first try counts")
}

impl Retry {
    /// Up to `attempts` tries, the first included, with these pauses between them.
    pub fn new(attempts: u32, backoff: Backoff) -> Self {
        Self {
            attempts: Some(attempts.max(1)),
            backoff,
        }
    }

    /// With [`Backoff::fixed`].
    pub fn fixed(attempts: u32, delay: Duration) -> Self {
        Self::new(attempts, Backoff::fixed(delay))
    }

    /// With [`Backoff::exponential`].
    pub fn exponential(attempts: u32, min: Duration, max: Duration) -> Self {
        Self::new(attempts, Backoff::exponential(min, max))
    }

    /// Fills what is not set here from `fallback`.
    pub(super) fn or(self, fallback: Self) -> Self {
        Self {
            attempts: self.attempts.or(fallback.attempts),
            backoff: self.backoff.or(fallback.backoff),
        }
    }

    /// The pause before the next try, after this many have failed; none if that was the last.
    pub fn delay_after(&self, failed: u32) -> Option<Duration> {
        (failed < self.attempts.unwrap_or(3)).then(|| self.backoff.delay(failed.saturating_sub(1)))
    }
}

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::time::Duration;

use quillon_config::spi::Invalid;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::mailbox::Limits;
use super::{Mailbox, Retry, Supervision, merge};
use crate::path::{ActorPath, segment_matches, split};

/// Settings for the actors at a path pattern, given to
/// [`SystemOptions::deployment`](crate::SystemOptions::deployment) or in the configuration.
/// What is passed to `spawn_with` beats them, field by field.
///
/// ```
/// use quillon_core::{Deployment, Mailbox, SystemOptions};
///
/// let workers = Deployment::new().mailbox(Mailbox::bounded(1_000));
/// let options = SystemOptions::new().deployment("/user/worker-*", workers);
/// ```
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case", deny_unknown_fields)]
pub struct Deployment {
    pub(crate) mailbox: Limits,
    pub(crate) supervision: Option<Supervision>,
    pub(crate) retry: Option<Retry>,
    pub(crate) stash_capacity: Option<usize>,
    pub(crate) keep_failed: Option<bool>,
    pub(crate) blocking: Option<bool>,
    pub(crate) ordered_stop: Option<bool>,
    pub(crate) passivate_after: Option<Duration>,
    pub(crate) router: RouterBlock,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct RouterBlock {
    #[serde(default, deserialize_with = "pool_size")]
    pub(crate) size: Option<NonZeroUsize>,
}

fn pool_size<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<NonZeroUsize>, D::Error> {
    Ok(super::nonzero(deserializer, "at least 1 routee")?.and_then(NonZeroUsize::new))
}

impl Deployment {
    /// Sets nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// The mailbox's bound and overflow policy. A priority function can only be given at spawn.
    pub fn mailbox(mut self, mailbox: Mailbox<()>) -> Self {
        self.mailbox = mailbox.limits;
        self
    }

    /// See [`SpawnOptions::supervision`](crate::SpawnOptions::supervision).
    pub fn supervision(mut self, supervision: Supervision) -> Self {
        self.supervision = Some(supervision);
        self
    }

    /// The retry policy of actors that are spawned with `keep_failed` or `retry`.
    pub fn retry(mut self, retry: Retry) -> Self {
        self.retry = Some(retry);
        self
    }

    /// See [`SpawnOptions::stash_capacity`](crate::SpawnOptions::stash_capacity).
    pub fn stash_capacity(mut self, capacity: usize) -> Self {
        self.stash_capacity = Some(capacity);
        self
    }

    /// See [`SystemOptions::keep_failed`](crate::SystemOptions::keep_failed).
    pub fn keep_failed(mut self, on: bool) -> Self {
        self.keep_failed = Some(on);
        self
    }

    /// See [`SpawnOptions::blocking`](crate::SpawnOptions::blocking).
    pub fn blocking(mut self, on: bool) -> Self {
        self.blocking = Some(on);
        self
    }

    /// See [`SpawnOptions::ordered_stop`](crate::SpawnOptions::ordered_stop).
    pub fn ordered_stop(mut self, on: bool) -> Self {
        self.ordered_stop = Some(on);
        self
    }

    /// See [`SpawnOptions::passivate_after`](crate::SpawnOptions::passivate_after).
    pub fn passivate_after(mut self, idle: Duration) -> Self {
        self.passivate_after = Some(idle);
        self
    }

    /// The number of routees of a pool whose size is not given in code. Zero sets nothing.
    pub fn router_size(mut self, size: usize) -> Self {
        self.router.size = NonZeroUsize::new(size);
        self
    }

    /// Fills what is not set here from `fallback`.
    fn or(self, fallback: Self) -> Self {
        Self {
            mailbox: self.mailbox.or(fallback.mailbox),
            supervision: merge(self.supervision, fallback.supervision, Supervision::or),
            retry: merge(self.retry, fallback.retry, Retry::or),
            stash_capacity: self.stash_capacity.or(fallback.stash_capacity),
            keep_failed: self.keep_failed.or(fallback.keep_failed),
            blocking: self.blocking.or(fallback.blocking),
            ordered_stop: self.ordered_stop.or(fallback.ordered_stop),
            passivate_after: self.passivate_after.or(fallback.passivate_after),
            router: RouterBlock {
                size: self.router.size.or(fallback.router.size),
            },
        }
    }
}

/// Deployments by pattern, strongest first: code before file, and within each the more specific.
#[derive(Clone, Debug, Default)]
pub(crate) struct Deployments(Vec<(String, Deployment)>);

impl Deployments {
    /// Of two patterns that are as specific, the later is the stronger.
    pub(super) fn new(mut all: Vec<(String, Deployment)>) -> Self {
        all.reverse();
        all.sort_by_cached_key(|(pattern, _)| {
            let literal = split(pattern).1.bytes().filter(|&c| c != b'*').count();
            (pattern.contains('*'), std::cmp::Reverse(literal))
        });
        Self(all)
    }

    pub(super) fn or(mut self, fallback: Self) -> Self {
        self.0.extend(fallback.0);
        self
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn check(&self) -> Result<(), Invalid> {
        self.0
            .iter()
            .try_for_each(|(pattern, _)| match pattern.parse::<ActorPath>() {
                Ok(path) if path.local().starts_with("/user/") => Ok(()),
                _ => Err(Invalid::new(
                    pattern,
                    "this pattern can match no actor: write it as \"/user/worker-*\"",
                )),
            })
    }

    /// `chosen`, completed from every deployment that matches a path, whose segments come last first.
    pub(crate) fn complete<'a>(
        &self,
        chosen: Deployment,
        system: &str,
        segments: impl Iterator<Item = &'a str> + Clone,
    ) -> Deployment {
        let matches = |pattern: &str| {
            let (wanted_system, local) = split(pattern.strip_suffix('/').unwrap_or(pattern));
            let (mut wanted, mut segments) = (local[1..].rsplit('/'), segments.clone());
            wanted_system.is_none_or(|it| it == system)
                && wanted.all(|wanted| {
                    segments
                        .next()
                        .is_some_and(|it| segment_matches(wanted, it))
                })
                && segments.next().is_none()
        };
        let matching = self.0.iter().filter(|(pattern, _)| matches(pattern));
        matching.fold(chosen, |chosen, (_, deployment)| {
            chosen.or(deployment.clone())
        })
    }
}

impl<'de> Deserialize<'de> for Deployments {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self::new(Vec::from_iter(BTreeMap::deserialize(
            deserializer,
        )?)))
    }
}

impl Serialize for Deployments {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut by_pattern = BTreeMap::<&str, Deployment>::new();
        for (pattern, weaker) in &self.0 {
            let merged = by_pattern.entry(pattern).or_default();
            *merged = std::mem::take(merged).or(weaker.clone());
        }
        by_pattern.serialize(serializer)
    }
}

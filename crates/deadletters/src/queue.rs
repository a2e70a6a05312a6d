//! The queue of a running system.

use std::any::TypeId;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use jiff::Timestamp;
use quillon_config::spi::Options;
use quillon_core::{ActorSystem, Registry};

use crate::wiring::Shared;
use crate::{Archive, DeadLetterOptions, DeadLetterSettings, QueueError, Store};

/// Gives every [`ActorSystem`] its dead-letter queue.
pub trait DeadLettersExt {
    /// The system's queue. It always exists, and is empty if the store is `off` or `metrics`.
    fn dead_letters(&self) -> DeadLetters;
}

impl DeadLettersExt for ActorSystem {
    fn dead_letters(&self) -> DeadLetters {
        let off = || Shared::new(DeadLetterOptions::defaults(), Registry::new(), None);
        let shared = self
            .extension::<Arc<Shared>>()
            .map_or_else(off, |shared| Arc::clone(&shared));
        DeadLetters {
            archive: Archive::of(&shared),
            shared,
            system: self.clone(),
        }
    }
}

/// A system's dead-letter queue. Its methods for reading and purging are those of [`Archive`].
///
/// ```
/// use quillon_deadletters::{DeadLettersExt, Filter};
///
/// # async fn demo(system: quillon_core::ActorSystem) -> Result<(), quillon_deadletters::QueueError> {
/// let queue = system.dead_letters();
/// for entry in queue.list(Filter::new().recipient("/user/checkout").limit(20)).await? {
///     println!("{}: {}", entry.id, queue.replay(entry.id).await?);
/// }
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct DeadLetters {
    pub(crate) shared: Arc<Shared>,
    pub(crate) system: ActorSystem,
    archive: Archive,
}

impl Deref for DeadLetters {
    type Target = Archive;

    fn deref(&self) -> &Archive {
        &self.archive
    }
}

/// The queue's counters since the system started, and its gauges, which lag by up to a second.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct QueueMetrics {
    /// New letters, parked ones included.
    pub captured: u64,
    /// Letters handed over for replay.
    pub replayed: u64,
    /// Replayed letters that failed again.
    pub replay_failed: u64,
    /// Letters that a limit removed before anyone replayed them.
    pub evictions: u64,
    /// Failed attempts to write to the store.
    pub write_errors: u64,
    /// Stored letters that wait for a replay, parked ones included.
    pub size: u64,
    /// The part of `size` that is parked, and does not count towards `capacity`.
    pub parked: u64,
    /// Letters that are being replayed.
    pub replaying: u64,
    /// See [`DeadLetters::capacity`].
    pub capacity: u64,
    /// The age of the oldest letter that waits for a replay.
    pub oldest_age: Option<Duration>,
    /// Letters captured and not yet committed.
    pub backlog: u64,
    /// The last write failed, and the writer is retrying.
    pub failing: bool,
}

impl DeadLetters {
    /// Where letters are kept.
    pub fn store(&self) -> Store {
        self.shared.settings.store
    }

    /// How many letters are kept at most, besides those parked or being replayed.
    pub fn capacity(&self) -> usize {
        if self.shared.keeps_letters() {
            self.shared.settings.max_entries
        } else {
            0
        }
    }

    /// The settings in effect.
    pub fn settings(&self) -> &DeadLetterSettings {
        &self.shared.settings
    }

    /// Waits until everything captured before the call is committed, or says why it is not. Cancel safe.
    pub async fn flush(&self) -> Result<(), QueueError> {
        if self.shared.keeps_letters() {
            self.shared.inbox.flush().await
        } else {
            Ok(())
        }
    }

    /// Silences the warning that an actor's message type `M` is not registered: for messages whose
    /// source delivers them again, so that a letter need not hold them.
    pub fn allow_unregistered<M: 'static>(&self) {
        self.shared.warned.lock().insert(TypeId::of::<M>());
    }

    /// The queue's figures. It does not touch the store.
    pub fn metrics(&self) -> QueueMetrics {
        match self.store() {
            Store::Off => return QueueMetrics::default(),
            Store::Metrics => {
                return QueueMetrics {
                    captured: self.system.stats().dead_letters_total(),
                    ..QueueMetrics::default()
                };
            }
            Store::Memory | Store::Persistent => {}
        }
        let (counters, inbox) = (&self.shared.counters, self.shared.inbox.counts());
        let (sizes, oldest) = *self.shared.gauges.lock();
        QueueMetrics {
            captured: inbox.accepted + counters.parked.load(Relaxed),
            replayed: counters.replayed.load(Relaxed),
            replay_failed: counters.replay_failed.load(Relaxed),
            evictions: inbox.evicted + counters.evicted.load(Relaxed),
            write_errors: counters.write_errors.load(Relaxed),
            size: sizes.failed + sizes.parked,
            parked: sizes.parked,
            replaying: sizes.replaying,
            capacity: self.capacity() as u64,
            oldest_age: oldest.map(|at| {
                Timestamp::now()
                    .duration_since(at)
                    .try_into()
                    .unwrap_or_default()
            }),
            backlog: inbox.backlog,
            failing: inbox.failing,
        }
    }
}

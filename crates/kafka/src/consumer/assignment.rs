//! One assignment of one partition: its records, its progress, and its end.

use std::fmt::Display;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;
use quillon_core::Backoff;
use quillon_core::spi::{Failed, retry};
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use super::queue::{CHUNK, Queue};
use super::shared::Shared;
use crate::KafkaError;
use crate::record::Batch;

const BATCH_RECORDS: usize = 1_024;
const BATCH_BYTES: usize = 512 << 10;
/// librdkafka signals only when a queue stops being empty, and a read can return nothing from one
/// that is not empty. So the queue is also read this often, with no signal.
const POLL_EVERY: Duration = Duration::from_millis(500);

/// The partition was revoked, or the consumer is stopping.
pub(super) struct Halted;

pub(super) struct Assignment {
    pub(super) shared: Arc<Shared>,
    pub(super) topic: Arc<str>,
    pub(super) partition: i32,
    halt: CancellationToken,
    /// Taken away at the end, since the partition's next assignment has the same queue.
    queue: Mutex<Option<Queue>>,
    filled: Arc<Notify>,
    /// An offset that may be stored and has not been, or 0.
    progress: AtomicI64,
}

impl Assignment {
    pub(super) fn new(shared: Arc<Shared>, topic: &str, partition: i32, queue: Queue) -> Self {
        Self {
            halt: shared.halt.child_token(),
            shared,
            topic: topic.into(),
            partition,
            filled: queue.filled.clone(),
            queue: Mutex::new(Some(queue)),
            progress: AtomicI64::new(0),
        }
    }

    pub(super) fn close(&self) {
        self.halt.cancel();
        self.queue.lock().take();
    }

    /// Every record below `offset` is accounted for.
    pub(super) fn advance(&self, offset: i64) {
        self.progress.store(offset, Relaxed);
    }

    pub(super) fn take_progress(&self) -> Option<i64> {
        Some(self.progress.swap(0, Relaxed)).filter(|&offset| offset > 0)
    }

    /// Waits for at least one record.
    pub(super) async fn next(&self) -> Result<Batch, Halted> {
        loop {
            let batch = self.read()?;
            if batch.len() > 0 {
                return Ok(batch);
            }
            let filled = tokio::time::timeout(POLL_EVERY, self.filled.notified());
            let _ = self.halt.run_until_cancelled(filled).await.ok_or(Halted)?;
        }
    }

    fn read(&self) -> Result<Batch, Halted> {
        let (queue, settings) = (self.queue.lock(), &self.shared.settings);
        let queue = queue.as_ref().ok_or(Halted)?;
        let mut batch = Batch::new(settings, self.topic.clone(), self.partition);
        while batch.len() < BATCH_RECORDS && batch.weight() < BATCH_BYTES {
            let items = queue.take();
            let is_last = items.len() < CHUNK;
            for item in items {
                match item.error() {
                    None => batch.push(
                        item.offset_time(),
                        item.key(),
                        item.payload(),
                        item.headers(),
                    ),
                    Some(error) => self
                        .shared
                        .check_error(&error)
                        .map_err(|it| self.fail(it))?,
                }
            }
            if is_last {
                break;
            }
            batch.expect(BATCH_RECORDS, BATCH_BYTES);
        }
        Ok(batch)
    }

    pub(super) fn fail(&self, error: KafkaError) -> Halted {
        self.shared.fail(error);
        Halted
    }

    pub(super) fn check_halt(&self) -> Result<(), Halted> {
        (!self.halt.is_cancelled()).then_some(()).ok_or(Halted)
    }

    pub(super) async fn pause(&self, delay: Duration) -> Result<(), Halted> {
        let sleep = tokio::time::sleep(delay);
        self.halt.run_until_cancelled(sleep).await.ok_or(Halted)
    }

    /// Repeats a call to a store until it works. This partition waits, and the others go on.
    pub(super) async fn retry<T, E: Display, F: Future<Output = Result<T, E>>>(
        &self,
        call: impl FnMut() -> F,
    ) -> Result<T, Halted> {
        let backoff = Backoff::exponential(Duration::from_millis(50), Duration::from_secs(5));
        let (transport, topic) = (&self.shared.settings.name, &*self.topic);
        let pause = |failed: Failed<E>| {
            if failed.earlier.is_multiple_of(16) {
                tracing::error!(transport, topic, partition = self.partition, error = %failed.error, "a partition is paused until its store takes a write");
            }
            self.pause(failed.delay)
        };
        retry(backoff, call, pause).await
    }
}

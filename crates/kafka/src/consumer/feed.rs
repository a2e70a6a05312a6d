//! One assignment of one partition: its records, its progress, and its end.

use std::fmt::Display;

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;
use quillon_core::Backoff;
use rdkafka::consumer::BaseConsumer;
use rdkafka::error::{KafkaError as ClientError, RDKafkaErrorCode as Code};

use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use super::Shared;
use super::member::Group;
use super::queue::{CHUNK, Queue};
use crate::KafkaError;
use crate::record::Batch;

const BATCH_RECORDS: usize = 1_024;
const BATCH_BYTES: usize = 512 << 10;
/// librdkafka signals only a queue that was empty, and a poll can come back empty from one that is not.
const LOOK_AGAIN: Duration = Duration::from_millis(500);

/// The partition was revoked, or the consumer is stopping.
pub(super) struct Halted;

pub(super) struct Feed {
    pub(super) shared: Arc<Shared>,
    pub(super) topic: Arc<str>,
    pub(super) partition: i32,
    pub(super) halt: CancellationToken,
    /// Taken away at the end, since the partition's next assignment has the same queue.
    queue: Mutex<Option<Queue>>,
    filled: Arc<Notify>,
    /// An offset that may be stored and has not been, or 0.
    progress: AtomicI64,
}

impl Feed {
    pub(super) fn new(
        shared: Arc<Shared>,
        consumer: &Arc<BaseConsumer<Group>>,
        topic: &str,
        partition: i32,
    ) -> Option<Self> {
        let filled = Arc::new(Notify::new());
        let notify = filled.clone();
        let queue = Queue::split(consumer, (topic, partition), move || notify.notify_one())?;
        Some(Self {
            halt: shared.halt.child_token(),
            shared,
            topic: topic.into(),
            partition,
            queue: Mutex::new(Some(queue)),
            filled,
            progress: AtomicI64::new(0),
        })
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
            let filled = tokio::time::timeout(LOOK_AGAIN, self.filled.notified());
            self.halt
                .run_until_cancelled(filled)
                .await
                .map(drop)
                .ok_or(Halted)?;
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
                    None => batch.push(item.place(), item.key(), item.payload(), item.headers()),
                    Some(error) => self.shared.judge(&error).map_err(|it| self.fail(it))?,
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

    pub(super) async fn pause(&self, delay: Duration) -> Result<(), Halted> {
        self.halt
            .run_until_cancelled(tokio::time::sleep(delay))
            .await
            .ok_or(Halted)
    }

    /// Repeats a call to a store until it works. The partition waits, and the others go on.
    pub(super) async fn insist<T, E: Display, F: Future<Output = Result<T, E>>>(
        &self,
        mut call: impl FnMut() -> F,
    ) -> Result<T, Halted> {
        let backoff = Backoff::exponential(Duration::from_millis(50), Duration::from_secs(5));
        let mut failures = 0_u32;
        loop {
            match call().await {
                Ok(value) => return Ok(value),
                Err(error) if failures.is_multiple_of(16) => {
                    let (transport, topic) = (&self.shared.settings.name, &*self.topic);
                    tracing::error!(transport, topic, partition = self.partition, %error, "a partition is paused until its store takes a write");
                }
                Err(_) => {}
            }
            self.pause(backoff.delay(failures)).await?;
            failures = failures.saturating_add(1);
        }
    }
}

impl Shared {
    /// librdkafka recovers from most errors by itself. After these it cannot, or would leave records out.
    pub(super) fn judge(&self, error: &ClientError) -> Result<(), KafkaError> {
        let unreadable = matches!(
            error.rdkafka_error_code(),
            Some(
                Code::BadMessage
                    | Code::BadCompression
                    | Code::NotImplemented
                    | Code::AutoOffsetReset
            )
        );
        if unreadable || matches!(error, ClientError::MessageConsumptionFatal(_)) {
            return Err(self
                .settings
                .broker_error(format!("cannot be read: {error}")));
        }
        if !matches!(error, ClientError::PartitionEOF(_)) {
            tracing::warn!(transport = self.settings.name, %error, "a Kafka consumer had an error, and goes on");
        }
        Ok(())
    }
}

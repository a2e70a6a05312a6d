//! The one task that commits letters.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use quillon_core::Backoff;
use quillon_core::spi::{Failed, retry};
use tokio::sync::Mutex;

use super::inbox::{FULL_BATCH, Flush};
use super::spool::Spool;
use super::upkeep::Upkeep;
use crate::replay::{Settlement, settle};
use crate::store::{Batch, LetterStoreError};
use crate::wiring::Shared;
use crate::{Entry, Store};

const BATCH_BYTES: usize = 8 << 20;
/// Letters encoded between yields, so that actors on this worker keep running.
const CHUNK: usize = 128;
/// A store that takes longer over one batch counts as dead.
const STALL: Duration = Duration::from_secs(10);
const FIRST_RETRY: Duration = Duration::from_millis(25);
const LAST_RETRY: Duration = Duration::from_secs(1);

/// One round of writing.
#[derive(Default)]
struct Work {
    entries: Batch,
    settlements: Vec<Settlement>,
    flushes: Vec<Flush>,
}

/// Fails waiting flushes if the runtime drops the writer.
struct Running(Arc<Shared>);

impl Drop for Running {
    fn drop(&mut self) {
        self.0.inbox.writer_gone();
        self.0.free_values();
    }
}

pub(crate) fn run(shared: Arc<Shared>) -> impl Future<Output = ()> + Send {
    let running = Running(shared);
    async move { write_until_closed(&running.0).await }
}

async fn write_until_closed(shared: &Shared) {
    let inbox = &shared.inbox;
    // Readers flush first, so the memory store can wait, and skip the letters that a flood evicts.
    let gather = match shared.settings.store {
        Store::Memory => Duration::from_millis(100),
        _ => Duration::from_millis(5),
    };
    let mut writer = Writer {
        shared,
        upkeep: Upkeep::new(shared),
        work: Work::default(),
        ahead: None,
        spool: Spool::default(),
    };
    writer.upkeep.run().await;
    loop {
        writer.work = match writer.ahead.take() {
            Some(work) => work,
            None if writer.spool.is_empty() && inbox.rest() => {
                if inbox.is_closed() {
                    return;
                }
                tokio::select! {
                    () = inbox.arrival() => {}
                    () = writer.upkeep.due() => writer.upkeep.run().await,
                }
                continue;
            }
            None => {
                if writer.spool.is_empty() && !inbox.is_urgent() {
                    inbox.pause(gather).await;
                }
                take(shared, &mut writer.spool).await
            }
        };
        // The two closures take turns, which the compiler cannot see.
        let turn = Mutex::new(&mut writer);
        let written = retry(
            Backoff::exponential(FIRST_RETRY, LAST_RETRY),
            || async { turn.lock().await.attempt().await },
            |failed| async { turn.lock().await.pause(failed).await },
        );
        if let Err(Closed) = written.await {
            return;
        }
        writer.upkeep.run().await;
        for flush in writer.work.flushes.drain(..) {
            let _ = flush.done.send(Ok(()));
        }
    }
}

struct Writer<'a> {
    shared: &'a Shared,
    upkeep: Upkeep<'a>,
    /// The letters wait in this order: `work`, `ahead`, `spool`, and then the inbox.
    work: Work,
    ahead: Option<Work>,
    spool: Spool,
}

/// The system is gone, so nobody waits for the store to come back.
struct Closed;

impl Writer<'_> {
    /// The next batch is encoded while the store commits this one.
    async fn attempt(&mut self) -> Result<(), LetterStoreError> {
        let shared = self.shared;
        let next = async {
            if self.ahead.is_none() && shared.inbox.waiting() >= FULL_BATCH / 4 {
                self.ahead = Some(take(shared, &mut self.spool).await);
            }
        };
        tokio::join!(biased; write(shared, &mut self.work), next).0
    }

    async fn pause(&mut self, failed: Failed<LetterStoreError>) -> Result<(), Closed> {
        let (shared, inbox) = (self.shared, &self.shared.inbox);
        self.upkeep.report(&failed.error);
        let (mut settling, mut flushes) = (0, Vec::new());
        for work in [&mut self.work].into_iter().chain(&mut self.ahead) {
            settling += work.settlements.len();
            flushes.append(&mut work.flushes);
        }
        inbox.fail(&failed.error, settling, flushes.into_iter());
        if inbox.is_closed() {
            return Err(Closed);
        }
        if failed.earlier > 0 {
            // Retention may be what frees a full disk.
            self.upkeep.run().await;
        }
        if shared.settings.max_size.0 > 0 {
            for _ in 0..inbox.waiting().div_ceil(CHUNK) {
                encode(shared).for_each(|entry| self.spool.push(shared, entry));
                tokio::task::yield_now().await;
            }
        }
        inbox.pause(failed.delay).await;
        Ok(())
    }
}

/// Takes one chunk from the inbox.
fn encode(shared: &Shared) -> impl ExactSizeIterator<Item = Entry> {
    let letters = shared.inbox.take_letters(CHUNK).into_iter();
    letters.map(|letter| shared.intake.entry(&letter))
}

async fn take(shared: &Shared, spool: &mut Spool) -> Work {
    let mut entries = Vec::with_capacity(shared.inbox.waiting().min(FULL_BATCH));
    let mut bytes = 0;
    while entries.len() < FULL_BATCH && bytes < BATCH_BYTES {
        if let Some(entry) = spool.pop() {
            bytes += entry.weight();
            entries.push(entry);
            continue;
        }
        let chunk = encode(shared);
        let last = chunk.len() < CHUNK;
        entries.extend(chunk.inspect(|entry| bytes += entry.weight()));
        // The memory store would only evict what a flood adds meanwhile.
        if last || entries.len() >= shared.settings.max_entries {
            break;
        }
        tokio::task::yield_now().await;
    }
    // A flush must wait for the letters that are still in the spool.
    let (settlements, flushes) = match spool.is_empty() {
        true => shared.inbox.take_rest(),
        false => Default::default(),
    };
    Work {
        entries: Arc::new(entries),
        settlements,
        flushes,
    }
}

/// Commits `work`, leaving in it whatever is still to do. Doing a part twice is harmless.
async fn write(shared: &Shared, work: &mut Work) -> Result<(), LetterStoreError> {
    if !work.entries.is_empty() {
        within_limit(shared.store.insert(work.entries.clone())).await?;
        let bytes: usize = work.entries.iter().map(Entry::weight).sum();
        shared.counters.unweighed.fetch_add(bytes as u64, Relaxed);
        shared
            .inbox
            .written(std::mem::take(&mut work.entries).len());
    }
    settle(shared, &mut work.settlements).await?;
    if shared.inbox.recovered() {
        tracing::info!("the dead-letter store is taking writes again");
    }
    Ok(())
}

/// Gives up on a store call that hangs.
pub(crate) async fn within_limit<T>(
    call: impl Future<Output = Result<T, LetterStoreError>>,
) -> Result<T, LetterStoreError> {
    let stalled = |_| {
        Err(LetterStoreError(format!(
            "it did not answer within {STALL:?}"
        )))
    };
    tokio::time::timeout(STALL, call)
        .await
        .unwrap_or_else(stalled)
}

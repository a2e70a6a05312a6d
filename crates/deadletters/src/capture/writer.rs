//! The one task that commits letters.

use std::sync::Arc;
use std::time::Duration;

use super::inbox::{FULL_BATCH, Flush};
use super::upkeep::Upkeep;
use crate::Store;
use crate::replay::{Settlement, settle};
use crate::store::{Batch, LetterStoreError};
use crate::wiring::Shared;

const BATCH_BYTES: usize = 8 << 20;
/// Letters encoded between yields, so that actors on this worker keep running.
const CHUNK: usize = 128;
/// A store that takes longer over one batch counts as dead.
const STALL: Duration = Duration::from_secs(10);
const FIRST_RETRY: Duration = Duration::from_millis(25);
const LAST_RETRY: Duration = Duration::from_secs(1);

/// One round of writing.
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
    let mut upkeep = Upkeep::new(shared);
    upkeep.run().await;
    let mut ahead = None;
    loop {
        let mut work = match ahead.take() {
            Some(work) => work,
            None if inbox.rest() => {
                if inbox.is_closed() {
                    return;
                }
                tokio::select! {
                    () = inbox.arrival() => {}
                    () = upkeep.due() => upkeep.run().await,
                }
                continue;
            }
            None => {
                if !inbox.is_urgent() {
                    inbox.pause(gather).await;
                }
                take(shared).await
            }
        };
        // The next batch is encoded while the store commits this one.
        let next = async {
            if inbox.waiting() >= FULL_BATCH / 4 {
                Some(take(shared).await)
            } else {
                None
            }
        };
        let mut result;
        (result, ahead) = tokio::join!(biased; write(shared, &mut work), next);

        let mut delay = FIRST_RETRY;
        while let Err(cause) = result {
            upkeep.report(&cause);
            let settling =
                work.settlements.len() + ahead.as_ref().map_or(0, |w: &Work| w.settlements.len());
            let later = ahead.iter_mut().flat_map(|work| work.flushes.drain(..));
            inbox.fail(&cause, settling, work.flushes.drain(..).chain(later));
            if inbox.is_closed() {
                return;
            }
            inbox.pause(delay).await;
            delay = LAST_RETRY.min(delay * 2);
            result = write(shared, &mut work).await;
            if result.is_err() {
                // Retention may be what frees a full disk.
                upkeep.run().await;
            }
        }
        upkeep.run().await;
        for flush in work.flushes {
            let _ = flush.done.send(Ok(()));
        }
    }
}

async fn take(shared: &Shared) -> Work {
    let mut entries = Vec::with_capacity(shared.inbox.waiting().min(FULL_BATCH));
    let (mut letters, mut bytes) = (Vec::new(), 0);
    while entries.len() < FULL_BATCH && bytes < BATCH_BYTES {
        shared.inbox.take_letters(CHUNK, &mut letters);
        let last = letters.len() < CHUNK;
        for letter in letters.drain(..) {
            let entry = shared.intake.entry(&letter);
            bytes += entry.weight();
            entries.push(entry);
        }
        // The memory store would only evict what a flood adds meanwhile.
        if last || entries.len() >= shared.settings.max_entries {
            break;
        }
        tokio::task::yield_now().await;
    }
    let (settlements, flushes) = shared.inbox.take_rest();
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

//! The one task that appends. Whatever arrives during a commit shares the next one.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use hashbrown::HashSet;
use quillon_core::Backoff;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep};

use crate::journal::Database;
use crate::store::{Append, Appended, StoreError};

const BATCH_APPENDS: usize = 4_096;
const BATCH_BYTES: usize = 8 << 20;
/// How long a failing commit is tried again: enough to reconnect, and less than an ask waits.
const PATIENCE: Duration = Duration::from_secs(2);

type Answer = oneshot::Sender<Result<Appended, StoreError>>;

pub(crate) enum Request {
    Append(Append, Answer),
    /// The sender is dropped when every earlier append has its answer.
    Close(oneshot::Sender<()>),
}

pub(crate) async fn run(database: Arc<Database>, mut requests: mpsc::UnboundedReceiver<Request>) {
    let (mut arrived, mut waiting, mut closers) = (Vec::new(), VecDeque::new(), Vec::new());
    let mut failing = false;
    loop {
        if (waiting.is_empty() || !requests.is_empty())
            && requests.recv_many(&mut arrived, usize::MAX).await == 0
        {
            return;
        }
        for request in arrived.drain(..) {
            match request {
                Request::Append(append, answer) => waiting.push_back((append, answer)),
                Request::Close(done) => {
                    requests.close();
                    closers.push(done);
                }
            }
        }
        let (appends, answers) = take_batch(&mut waiting);
        if appends.is_empty() {
            continue;
        }
        match commit(&database, Arc::new(appends)).await {
            Ok(outcomes) => {
                if std::mem::take(&mut failing) {
                    tracing::info!("the journal takes writes again");
                }
                answers
                    .into_iter()
                    .zip(outcomes)
                    .for_each(|(answer, outcome)| drop(answer.send(Ok(outcome))));
                database.commits.send_replace(());
            }
            Err(error) => {
                if !std::mem::replace(&mut failing, true) {
                    tracing::error!(%error, "the journal cannot be written; commands become dead letters until it can");
                }
                answers
                    .into_iter()
                    .for_each(|answer| drop(answer.send(Err(error.clone()))));
                // Those that did not fit have waited as long, and shutdown must not wait for each batch.
                let untried = StoreError::new(error.text);
                waiting
                    .drain(..)
                    .for_each(|(_, answer)| drop(answer.send(Err(untried.clone()))));
            }
        }
    }
}

/// A second append to one stream ends the batch, so that it is judged after the first.
fn take_batch(waiting: &mut VecDeque<(Append, Answer)>) -> (Vec<Append>, Vec<Answer>) {
    let (mut ids, mut bytes) = (HashSet::with_capacity(waiting.len().min(BATCH_APPENDS)), 0);
    let fits = |(append, _): &&(Append, Answer)| {
        let has_room = bytes < BATCH_BYTES;
        bytes += append.bytes();
        has_room && ids.insert(append.persistence_id.clone())
    };
    let count = waiting.iter().take(BATCH_APPENDS).take_while(fits).count();
    waiting.drain(..count).unzip()
}

/// Trying again also settles a commit whose answer was lost, because a store knows a repeat.
async fn commit(
    database: &Database,
    appends: Arc<Vec<Append>>,
) -> Result<Vec<Appended>, StoreError> {
    let backoff = Backoff::exponential(Duration::from_millis(10), Duration::from_millis(250));
    let (began, mut in_doubt, mut failures) = (Instant::now(), false, 0);
    loop {
        match database.call(|store| store.append(appends.clone())).await {
            Ok(outcomes) => return Ok(outcomes),
            Err(error) if began.elapsed() >= PATIENCE => {
                return Err(StoreError {
                    in_doubt: in_doubt || error.in_doubt,
                    ..error
                });
            }
            Err(error) => in_doubt |= error.in_doubt,
        }
        sleep(backoff.delay(failures)).await;
        failures += 1;
    }
}

//! The one task that begins recoveries. Those that wait are read together, a batch in each call.
//!
//! An actor that has recovered goes on to commit. So that the others' commits never queue behind
//! more than a few of these, recoveries are let in a window at a time, at the pace of the writes.
//! They are also handed out no faster than their actors take them up, or those would fill the run queues.

use std::collections::VecDeque;
use std::pin::pin;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::Fuse;
use futures::stream::{FuturesUnordered, StreamExt};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot, watch};

use super::database::Database;
use super::writer::Backlog;
use crate::store::{Loaded, StoreError};

/// How many recoveries begin between two looks at the writes, and how many appends may wait then.
const WINDOW: usize = 512;

pub(super) type Request = (Arc<str>, oneshot::Sender<Result<Answer, StoreError>>);

/// The permit is dropped when the actor has had its turn.
pub(super) type Answer = (Loaded, Option<OwnedSemaphorePermit>);

pub(super) async fn run(
    database: Arc<Database>,
    backlog: watch::Receiver<Backlog>,
    mut requests: mpsc::UnboundedReceiver<Request>,
) {
    let (mut arrived, mut waiting) = (Vec::new(), VecDeque::new());
    let handed_out = Arc::new(Semaphore::new(WINDOW));
    let (mut loads, mut window) = (FuturesUnordered::new(), WINDOW);
    let mut next_window = pin!(Fuse::terminated());
    loop {
        let limits = database.load_limits();
        while window > 0 && loads.len() < limits.calls && !waiting.is_empty() {
            let count = waiting.len().min(limits.streams).min(window);
            loads.push(load(
                &database,
                &handed_out,
                waiting.drain(..count).collect(),
            ));
            window -= count;
            if window == 0 {
                next_window.set(writes_keep_up(&database, backlog.clone()).fuse());
            }
        }
        tokio::select! {
            Some(loaded) = loads.next() => {
                if let Err(outage) = loaded {
                    refuse(waiting.drain(..), &outage);
                }
            }
            () = &mut next_window => window = WINDOW,
            count = requests.recv_many(&mut arrived, usize::MAX) => match count {
                0 => return,
                _ => waiting.extend(arrived.drain(..)),
            },
        }
        if waiting.is_empty() {
            // A cold start can have made both very large.
            waiting.shrink_to(WINDOW);
            arrived.shrink_to(WINDOW);
        }
    }
}

/// Waits only for writes that are queued already, so that busy writers cannot starve recoveries.
async fn writes_keep_up(database: &Database, mut backlog: watch::Receiver<Backlog>) {
    let received = backlog.borrow().received;
    let _ = backlog
        .wait_for(|it| it.answered + WINDOW as u64 >= received)
        .await;
    database.upkeep.drained().await;
}

/// Answers every request of the batch. The error is an outage.
async fn load(
    database: &Database,
    handed_out: &Arc<Semaphore>,
    mut batch: Vec<Request>,
) -> Result<(), StoreError> {
    batch.retain(|(_, answer)| !answer.is_closed());
    let mut most = batch.len();
    while !batch.is_empty() {
        let ids = Vec::from_iter(batch.iter().take(most).map(|(id, _)| id.clone()));
        let result = match database.read_for_recovery(|store| store.load(&ids)).await {
            Ok(Ok(all)) if !(1..=ids.len()).contains(&all.len()) => Err(StoreError::new(format!(
                "the store's `load` answered for {} of {} streams",
                all.len(),
                ids.len()
            ))),
            Ok(result) => result,
            Err(outage) => {
                refuse(batch, &outage);
                return Err(outage);
            }
        };
        match result {
            Ok(all) => {
                for ((_, answer), loaded) in batch.drain(..all.len()).zip(all) {
                    let place = handed_out.clone().acquire_owned().await.ok();
                    let _ = answer.send(Ok((loaded, place)));
                }
            }
            // Halving finds the stream that the store cannot read, so that it alone fails.
            Err(_) if ids.len() > 1 => most = ids.len() / 2,
            Err(error) => {
                refuse(batch.drain(..1), &error);
                most = batch.len();
            }
        }
    }
    Ok(())
}

fn refuse(requests: impl IntoIterator<Item = Request>, error: &StoreError) {
    for (_, answer) in requests {
        let _ = answer.send(Err(StoreError::new(&error.text)));
    }
}

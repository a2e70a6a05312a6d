//! The one task that appends. Whatever arrives during a commit shares the next one.
//!
//! A store with several lanes takes that many commits at once. No stream is in two of them.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use futures::stream::{FuturesUnordered, StreamExt};
use hashbrown::HashSet;
use quillon_core::Backoff;
use quillon_core::spi::{Failed, retry};
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep};

use crate::journal::Database;
use crate::store::{Append, Appended, StoreError};

const BATCH_APPENDS: usize = 4_096;
const BATCH_BYTES: usize = 8 << 20;
/// Fewer appends than this wait for the commit under way, and start none beside it.
const WORTH_A_LANE: usize = 128;
/// How long a failing commit is tried again: enough to reconnect, and less than an ask waits.
const PATIENCE: Duration = Duration::from_secs(2);

type Outcome = Result<Appended, StoreError>;
type Answer = oneshot::Sender<Outcome>;

pub(crate) enum Request {
    Append(Append, Answer),
    /// The sender is dropped when every earlier append has its answer.
    Close(oneshot::Sender<()>),
}

pub(crate) async fn run(database: Arc<Database>, mut requests: mpsc::UnboundedReceiver<Request>) {
    let (mut arrived, mut closers, mut is_open) = (Vec::new(), Vec::new(), true);
    let (mut queue, mut commits) = (Queue::default(), FuturesUnordered::new());
    loop {
        while let Some((appends, answers)) = queue.take_batch(commits.len(), database.lanes()) {
            let (database, appends) = (&*database, Arc::new(appends));
            commits.push(async move { (commit(database, &appends).await, appends, answers) });
        }
        tokio::select! {
            biased;
            Some((result, appends, answers)) = commits.next() => {
                let is_committed = result.is_ok();
                queue.answer(&appends, answers, result);
                if is_committed {
                    database.commits.send_replace(());
                }
                // What arrived meanwhile belongs in the next batch.
                arrived.extend(std::iter::from_fn(|| requests.try_recv().ok()).take(BATCH_APPENDS));
            }
            count = requests.recv_many(&mut arrived, usize::MAX), if is_open => is_open = count > 0,
            else => return,
        }
        for request in arrived.drain(..) {
            match request {
                Request::Append(append, answer) => queue.waiting.push_back((append, answer)),
                Request::Close(done) => {
                    requests.close();
                    closers.push(done);
                }
            }
        }
    }
}

#[derive(Default)]
struct Queue {
    waiting: VecDeque<(Append, Answer)>,
    /// The streams that have an append in a commit under way.
    busy: HashSet<Arc<str>>,
    failing: bool,
}

impl Queue {
    /// An append to a busy stream ends the batch, so that it is judged after the one before it.
    fn take_batch(&mut self, under_way: usize, lanes: usize) -> Option<(Vec<Append>, Vec<Answer>)> {
        if under_way >= lanes || (under_way > 0 && self.waiting.len() < WORTH_A_LANE) {
            return None;
        }
        // Equal shares, so that some actors work while the others' events are committed.
        let share = (self.waiting.len() + self.busy.len()).div_ceil(lanes);
        let mut bytes = 0;
        let fits = |(append, _): &&(Append, Answer)| {
            let has_room = bytes < BATCH_BYTES;
            bytes += append.bytes();
            has_room && self.busy.insert(append.persistence_id.clone())
        };
        let candidates = self.waiting.iter();
        let most = share.clamp(WORTH_A_LANE, BATCH_APPENDS);
        let count = candidates.take(most).take_while(fits).count();
        (count > 0).then(|| self.waiting.drain(..count).unzip())
    }

    fn answer(
        &mut self,
        appends: &[Append],
        answers: Vec<Answer>,
        result: Result<Vec<Outcome>, StoreError>,
    ) {
        for append in appends {
            self.busy.remove(&append.persistence_id);
        }
        let was_failing = std::mem::replace(&mut self.failing, result.is_err());
        match result {
            Ok(outcomes) => {
                if was_failing {
                    tracing::info!("the journal takes writes again");
                }
                answers
                    .into_iter()
                    .zip(outcomes)
                    .for_each(|(answer, outcome)| drop(answer.send(outcome)));
            }
            Err(error) => {
                if !was_failing {
                    tracing::error!(%error, "the journal cannot be written; commands become dead letters until it can");
                }
                answers
                    .into_iter()
                    .for_each(|answer| drop(answer.send(Err(error.clone()))));
                // Those that did not fit have waited as long, and shutdown must not wait for each batch.
                let untried = StoreError::new(error.text);
                self.waiting
                    .drain(..)
                    .for_each(|(_, answer)| drop(answer.send(Err(untried.clone()))));
            }
        }
    }
}

/// Trying again also settles a commit whose answer was lost, because a store knows a repeat.
async fn commit(
    database: &Database,
    appends: &Arc<Vec<Append>>,
) -> Result<Vec<Outcome>, StoreError> {
    let backoff = Backoff::exponential(Duration::from_millis(10), Duration::from_millis(250));
    let (began, mut in_doubt) = (Instant::now(), false);
    let attempt = || database.call(|store| store.append(appends.clone()));
    let pause = |Failed { error, delay, .. }: Failed<StoreError>| {
        in_doubt |= error.in_doubt;
        let error = StoreError { in_doubt, ..error };
        async move {
            if began.elapsed() >= PATIENCE {
                return Err(error);
            }
            sleep(delay).await;
            Ok(())
        }
    };
    let outcomes = retry(backoff, attempt, pause).await?;
    if !in_doubt {
        return Ok(outcomes.into_iter().map(Ok).collect());
    }
    let outcomes = appends.iter().zip(outcomes);
    Ok(join_all(outcomes.map(|(append, outcome)| confirm(database, append, outcome))).await)
}

/// A store knows a repeat by its events. If those were deleted meanwhile, its refusal proves nothing.
async fn confirm(database: &Database, append: &Append, outcome: Appended) -> Outcome {
    if outcome == Appended::Written {
        return Ok(outcome);
    }
    let (id, expected) = (&append.persistence_id, append.expected);
    let text = match database.call(|store| store.read(id, expected)).await {
        Ok(page)
            if page.head <= expected
                || page
                    .events
                    .first()
                    .is_some_and(|it| it.sequence == expected + 1) =>
        {
            return Ok(outcome);
        }
        Ok(_) => {
            "the answer to a commit was lost, and the events in its place have since been deleted"
                .into()
        }
        Err(error) => error.text,
    };
    Err(StoreError {
        text,
        in_doubt: true,
    })
}

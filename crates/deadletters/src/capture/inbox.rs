//! What waits for the writer.

use std::collections::VecDeque;
use std::time::Duration;

use quillon_core::DeadLetter;
use quillon_mailbox::Lock;
use tokio::sync::{Notify, oneshot};

use crate::QueueError;
use crate::replay::Settlement;
use crate::store::LetterStoreError;

/// A backlog of this size is written without waiting for more.
pub(super) const FULL_BATCH: usize = 8_192;

pub(crate) struct Inbox {
    /// A lock rather than a lock-free ring, which would allocate all of `max-entries` up front.
    /// Nobody is woken under it, and no letter dropped: either can make another letter.
    state: Lock<State>,
    capacity: usize,
    /// Wakes an idle writer.
    arrived: Notify,
    /// Wakes a writer that is gathering a batch or waiting to retry.
    hurry: Notify,
}

#[derive(Default)]
struct State {
    letters: VecDeque<DeadLetter>,
    settlements: Vec<Settlement>,
    flushes: Vec<Flush>,
    accepted: u64,
    evicted: u64,
    /// Letters that the writer has taken and not yet committed.
    writing: u64,
    /// The writer has nothing to do, and must be woken.
    idle: bool,
    failing: bool,
    closed: bool,
    writer_gone: bool,
}

/// A caller waiting until the first `after` letters are committed.
pub(super) struct Flush {
    after: u64,
    pub(super) done: oneshot::Sender<Result<(), QueueError>>,
}

pub(crate) struct InboxCounts {
    pub(crate) accepted: u64,
    pub(crate) evicted: u64,
    pub(crate) backlog: u64,
    pub(crate) failing: bool,
}

impl State {
    fn backlog(&self) -> u64 {
        self.letters.len() as u64 + self.writing
    }
}

impl Inbox {
    pub(crate) fn new(capacity: usize) -> Self {
        Self {
            state: Lock::default(),
            capacity,
            arrived: Notify::new(),
            hurry: Notify::new(),
        }
    }

    /// Changes the state, and makes sure that the writer will look at it.
    #[inline]
    fn post<R>(&self, change: impl FnOnce(&mut State) -> R) -> R {
        let mut state = self.state.lock();
        let result = change(&mut state);
        let was_idle = std::mem::take(&mut state.idle);
        drop(state);
        if was_idle {
            self.arrived.notify_one();
        }
        result
    }

    #[inline]
    pub(crate) fn push(&self, letter: DeadLetter) {
        // The evicted letter is dropped outside the lock: its `Drop` may send a message.
        let (_evicted, full) = self.post(|state| {
            let evicted = if state.letters.len() == self.capacity {
                state.letters.pop_front()
            } else {
                None
            };
            state.evicted += u64::from(evicted.is_some());
            state.accepted += 1;
            state.letters.push_back(letter);
            let full = state.letters.len() == FULL_BATCH && evicted.is_none() && !state.failing;
            (evicted, full)
        });
        if full {
            self.hurry.notify_one();
        }
    }

    pub(crate) fn settle(&self, settlement: Settlement) {
        self.post(|state| state.settlements.push(settlement));
    }

    /// Asks the writer not to wait for a fuller batch.
    pub(crate) fn hurry(&self) {
        if !self.state.lock().failing {
            self.hurry.notify_one();
        }
    }

    pub(crate) async fn flush(&self) -> Result<(), QueueError> {
        let (done, result) = oneshot::channel();
        self.post(|state| {
            if !state.writer_gone {
                state.flushes.push(Flush {
                    after: state.accepted,
                    done,
                });
            }
        });
        self.hurry.notify_one();
        result.await.unwrap_or_else(|_| {
            let cause =
                LetterStoreError("the runtime that the system started on has stopped".into());
            Err(QueueError::NotWritten {
                letters: self.counts().backlog,
                cause,
            })
        })
    }

    /// Lets a reader see what was captured before it. A store that takes no writes may still be read.
    pub(crate) async fn catch_up(&self) {
        let behind = {
            let state = self.state.lock();
            !state.idle && !state.failing
        };
        if behind {
            let _ = self.flush().await;
        }
    }

    pub(crate) fn counts(&self) -> InboxCounts {
        let state = self.state.lock();
        InboxCounts {
            accepted: state.accepted,
            evicted: state.evicted,
            backlog: state.backlog(),
            failing: state.failing,
        }
    }

    /// No more letters can come, so the writer may end.
    pub(crate) fn close(&self) {
        self.post(|state| state.closed = true);
        self.hurry.notify_one();
    }

    pub(super) fn is_closed(&self) -> bool {
        self.state.lock().closed
    }

    pub(super) fn waiting(&self) -> usize {
        self.state.lock().letters.len()
    }

    /// Marks the writer idle if nothing waits; it must then await [`arrival`](Self::arrival).
    pub(super) fn rest(&self) -> bool {
        let mut state = self.state.lock();
        state.idle =
            state.letters.is_empty() && state.settlements.is_empty() && state.flushes.is_empty();
        if state.idle {
            state.letters.shrink_to(1_024);
        }
        state.idle
    }

    pub(super) async fn arrival(&self) {
        self.arrived.notified().await;
    }

    /// Waits for `time`, or until someone is in a hurry.
    pub(super) async fn pause(&self, time: Duration) {
        let _ = tokio::time::timeout(time, self.hurry.notified()).await;
    }

    pub(super) fn is_urgent(&self) -> bool {
        let state = self.state.lock();
        !state.flushes.is_empty() || state.letters.len() >= FULL_BATCH
    }

    pub(super) fn take_letters(&self, most: usize) -> Vec<DeadLetter> {
        let mut taken = Vec::with_capacity(most);
        let mut state = self.state.lock();
        let count = most.min(state.letters.len());
        state.writing += count as u64;
        taken.extend(state.letters.drain(..count));
        taken
    }

    /// All settlements, and the flushes whose letters have all been taken or evicted.
    pub(super) fn take_rest(&self) -> (Vec<Settlement>, Vec<Flush>) {
        let mut state = self.state.lock();
        let gone = state.accepted - state.letters.len() as u64;
        let flushes = state
            .flushes
            .extract_if(.., |flush| flush.after <= gone)
            .collect();
        (std::mem::take(&mut state.settlements), flushes)
    }

    pub(super) fn written(&self, letters: usize) {
        self.state.lock().writing -= letters as u64;
    }

    /// Records a round without errors, and says whether it ended an outage.
    pub(super) fn recovered(&self) -> bool {
        std::mem::take(&mut self.state.lock().failing)
    }

    /// Tells `taken` and every other waiting flush why the store did not write.
    pub(super) fn fail(
        &self,
        cause: &LetterStoreError,
        settling: usize,
        taken: impl Iterator<Item = Flush>,
    ) {
        let mut state = self.state.lock();
        state.failing = true;
        let letters = state.backlog() + (settling + state.settlements.len()) as u64;
        let waiting = std::mem::take(&mut state.flushes);
        drop(state);
        for flush in taken.chain(waiting) {
            let _ = flush.done.send(Err(QueueError::NotWritten {
                letters,
                cause: cause.clone(),
            }));
        }
    }

    pub(crate) fn writer_gone(&self) {
        let mut state = self.state.lock();
        (state.writer_gone, state.failing) = (true, true);
        let waiting = std::mem::take(&mut state.flushes);
        drop(state);
        drop(waiting);
    }
}

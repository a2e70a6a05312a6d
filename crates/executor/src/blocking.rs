//! Tasks that may block, on tokio's blocking pool. Each gives its thread back after a slice, so that
//! any number of them take turns.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::shared::Shared;
use crate::worker::{Task, Worker};

/// tokio's pool has 512 by default. The rest are left to files, name lookups and databases.
const MOST_THREADS: usize = 448;

pub(crate) struct BlockingPool<T: Task> {
    shared: Arc<Shared<T, T::Local>>,
    /// `None` once closed.
    state: Mutex<Option<State<T>>>,
}

struct State<T> {
    threads: usize,
    /// Empty unless all the threads are taken.
    waiting: VecDeque<T>,
}

impl<T: Task> BlockingPool<T> {
    pub(crate) fn new(shared: Arc<Shared<T, T::Local>>) -> Self {
        let (threads, waiting) = (0, VecDeque::new());
        let state = Mutex::new(Some(State { threads, waiting }));
        Self { shared, state }
    }

    pub(crate) fn schedule(self: &Arc<Self>, task: T) {
        self.take_turns(Some(task), 0);
    }

    /// Queues `task`, takes back `freed` threads, and starts the first in line if a thread is free.
    fn take_turns(self: &Arc<Self>, task: Option<T>, freed: usize) {
        let mut guard = self.state.lock();
        let Some(state) = &mut *guard else {
            drop(guard);
            return self.shared.discard(task);
        };
        state.waiting.extend(task);
        state.threads -= freed;
        let Some(next) = state.waiting.pop_front_if(|_| state.threads < MOST_THREADS) else {
            return;
        };
        state.threads += 1;
        drop(guard);
        let pool = self.clone();
        self.shared.runtime.spawn_blocking(move || {
            let (worker, mut task) = (Worker::<T>::new(&pool.shared, None), Some(next));
            worker.in_slice(|| {
                while let Some(next) = task.take()
                    && worker.run(next, |unfinished| task = Some(unfinished))
                {}
            });
            pool.take_turns(task, 1);
        });
    }

    pub(crate) fn close(&self) {
        let state = self.state.lock().take();
        self.shared
            .discard(state.map(|it| it.waiting).unwrap_or_default());
    }
}

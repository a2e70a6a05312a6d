//! Giving the thread back to tokio without waking another.
//!
//! Waking a thread is a system call, worth a hundred messages or more, and tokio does it in two
//! cases where that thread would find nothing to do:
//!
//! - It runs a task that was just woken next, but only three times in a row. So an asker and a
//!   worker would wake a thread every other round, and end up taking turns across cores.
//! - It wakes one for every task that yields.
//!
//! But if a poll ends with its cooperative budget used up, tokio only queues the task that it woke.
//! That is no promise of tokio's, and nothing but speed depends on it.

use std::cell::Cell;
use std::mem;
use std::task::{Context, Poll, Waker};

use tokio::runtime::Handle;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio::task::coop::{self, RestoreOnPending};

/// tokio's is 128. The bound matters only on a task that has no budget.
const LARGEST_BUDGET: usize = 256;
/// One yield in this many is tokio's own, which also looks at the timers and sockets.
const FULL_YIELD: u32 = 16;

// Dropping a unit puts the budget back to what it was before that unit, which for the last is one.
// So only a thread's first call goes through all of them.
thread_local!(static LAST_UNIT: Cell<Option<RestoreOnPending>> = const { Cell::new(None) });

#[inline]
pub(crate) fn use_up_budget(cx: &mut Context<'_>) {
    LAST_UNIT.with(|last| {
        drop(last.take());
        for _ in (0..LARGEST_BUDGET).take_while(|_| coop::has_budget_remaining()) {
            if let Poll::Ready(unit) = coop::poll_proceed(cx) {
                mem::forget(last.replace(Some(unit)));
            }
        }
    });
}

/// A task that queues in a worker's stead, and wakes the worker when its turn has come.
pub(crate) struct Deputy {
    wakers: UnboundedSender<Waker>,
    yields: u32,
}

impl Deputy {
    pub(crate) fn spawn(runtime: &Handle) -> Self {
        let (wakers, mut waiting) = unbounded_channel::<Waker>();
        runtime.spawn(async move {
            while let Some(worker) = waiting.recv().await {
                worker.wake();
            }
        });
        Self { wakers, yields: 0 }
    }

    /// Lets the tasks that wait for this thread run. Timers and sockets are mostly left to an idle
    /// thread, which the monitor wakes if this one takes too long.
    pub(crate) async fn give_way(&mut self) {
        self.yields = (self.yields + 1) % FULL_YIELD;
        if self.yields == 0 {
            return tokio::task::yield_now().await;
        }
        let mut queued = false;
        std::future::poll_fn(|cx| {
            if mem::replace(&mut queued, true) || self.wakers.send(cx.waker().clone()).is_err() {
                return Poll::Ready(());
            }
            use_up_budget(cx);
            Poll::Pending
        })
        .await;
    }
}

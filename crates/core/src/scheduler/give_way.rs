//! Giving the thread back to tokio without waking another worker.
//!
//! Waking a worker is a system call, worth a hundred messages or more, and tokio does it in two
//! cases where the worker would find nothing to do:
//!
//! - It runs a task that was just woken next, but only three times in a row. So an asker and a
//!   runner would wake a worker every other round, and end up taking turns across cores.
//! - It wakes one for every task that yields.
//!
//! But if a poll ends with its cooperative budget used up, tokio only queues the task that it woke.
//! Nothing but speed depends on that.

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
pub(super) fn use_up_budget(cx: &mut Context<'_>) {
    LAST_UNIT.with(|last| {
        drop(last.take());
        for _ in (0..LARGEST_BUDGET).take_while(|_| coop::has_budget_remaining()) {
            if let Poll::Ready(unit) = coop::poll_proceed(cx) {
                mem::forget(last.replace(Some(unit)));
            }
        }
    });
}

/// A task that queues in a runner's stead, and wakes the runner when its turn has come.
pub(super) struct Deputy {
    wakers: UnboundedSender<Waker>,
    yields: u32,
}

impl Deputy {
    pub(super) fn spawn(runtime: &Handle) -> Self {
        let (wakers, mut waiting) = unbounded_channel::<Waker>();
        runtime.spawn(async move {
            while let Some(runner) = waiting.recv().await {
                runner.wake();
            }
        });
        Self { wakers, yields: 0 }
    }

    /// Lets the tasks that wait for this thread run. Timers and sockets are mostly left to the idle
    /// worker, if there may be one; the monitor wakes that if this thread takes too long.
    pub(super) async fn give_way(&mut self, one_may_be_idle: bool) {
        self.yields = (self.yields + 1) % FULL_YIELD;
        if !one_may_be_idle || self.yields == 0 {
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

//! Going to sleep without having tokio wake another thread.
//!
//! tokio runs a task that was just woken next, but only three times in a row, and then wakes an idle
//! thread. So a task that asks an actor again and again would pay for a system call every other
//! round, and the two would end up taking turns across cores. But if a poll ends with its
//! cooperative budget used up, tokio only queues the task that it woke.
//!
//! That is no promise of tokio's. Nothing but speed depends on it: it halves the `ask` benchmark.

use std::cell::Cell;
use std::mem;
use std::task::{Context, Poll};

use tokio::task::coop::{self, RestoreOnPending};

/// tokio's is 128. The bound matters only on a task that has no budget.
const LARGEST_BUDGET: usize = 256;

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

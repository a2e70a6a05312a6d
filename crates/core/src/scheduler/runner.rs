//! The tokio task that works through one lane.

use std::future::poll_fn;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::task::{Context, Poll};

use tokio::task::coop;

use super::lanes::{Next, Seat};
use super::{Scheduler, Shift};

pub(super) fn spawn(scheduler: &Arc<Scheduler>, lane: usize, generation: u64) {
    let mut shift = Shift::new(scheduler.clone(), Some(lane));
    let seat = Seat { lane, generation };
    scheduler.runtime.spawn(async move {
        loop {
            let shift = &mut shift;
            match poll_fn(move |cx| shift.work(|| slice(shift, seat, cx))).await {
                // Unlike a plain self-wake, this lets tokio look at its timers and sockets first.
                ControlFlow::Continue(()) => tokio::task::yield_now().await,
                ControlFlow::Break(()) => return,
            }
        }
    });
}

/// Runs tasks until the lane is empty (`Pending`), time is up (`Continue`) or the seat is lost.
fn slice(shift: &Shift, seat: Seat, cx: &mut Context<'_>) -> Poll<ControlFlow<()>> {
    let scheduler = &*shift.scheduler;
    let lanes = &scheduler.lanes;
    lanes.set_running(seat.lane, true);
    loop {
        let spent = match lanes.next(seat, cx.waker()) {
            Next::Task(task) => {
                if let Some(unfinished) = task.run(shift) {
                    scheduler.push(seat.lane, unfinished, false);
                }
                // The lane's actors share this task's tokio budget. One that always came after it
                // was used up would never get past a timer, a socket or a channel.
                if shift.spend() && coop::has_budget_remaining() {
                    continue;
                }
                true
            }
            Next::Plenty => false,
            Next::Asleep => {
                if shift.was_busy() {
                    use_up_budget(cx);
                }
                return Poll::Pending;
            }
            Next::Dismissed => return Poll::Ready(ControlFlow::Break(())),
        };
        if lanes.recruit(seat.lane) {
            // tokio keeps a task that was just woken for this thread alone. Requeueing ourselves
            // lets it start, and has another worker woken to take one of us.
            lanes.set_running(seat.lane, false);

            cx.waker().wake_by_ref();
            return Poll::Pending;
        }
        if spent {
            lanes.set_running(seat.lane, false);
            return Poll::Ready(ControlFlow::Continue(()));
        }
    }
}

/// Tells tokio that this poll did a full share of work. It then queues the task that we woke,
/// typically a sender waiting for room, on this worker, where it would otherwise wake a second
/// worker every other round and have the two of us take turns across cores.
#[cold]
fn use_up_budget(cx: &mut Context<'_>) {
    // tokio's budget is 128; the bound only matters on a task that has none.
    for _ in (0..128).take_while(|_| coop::has_budget_remaining()) {
        // Dropping the unit would give it back.
        std::mem::forget(coop::poll_proceed(cx));
    }
}

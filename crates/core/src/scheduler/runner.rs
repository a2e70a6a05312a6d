//! The tokio task that works through one lane.

use std::future::poll_fn;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::task::{Context, Poll};

use tokio::task::coop;

use super::backlog::Turn;
use super::give_way::{Deputy, use_up_budget};
use super::lanes::{Next, Seat};
use super::next_up::NextUp;
use super::{Scheduler, Shift, Task};

/// What a shift has if it is a runner's.
pub(super) struct Post {
    pub(super) seat: Seat,
    pub(super) next_up: NextUp<Task>,
}

pub(super) fn spawn(scheduler: &Arc<Scheduler>, seat: Seat) {
    let next_up = scheduler.lanes.next_up(seat.lane);
    let mut shift = Shift::new(scheduler.clone(), Some(Post { seat, next_up }));
    let mut deputy = Deputy::spawn(&scheduler.runtime);
    scheduler.runtime.spawn(async move {
        loop {
            let lent = &mut shift;
            if poll_fn(move |cx| lent.work(|| slice(lent, cx)))
                .await
                .is_break()
            {
                return;
            }
            let one_may_be_idle = shift.scheduler.lanes.has_sleeper_besides(seat.lane);
            deputy.give_way(one_may_be_idle).await;
        }
    });
}

/// Runs tasks until the lane is empty (`Pending`), time is up (`Continue`) or the seat is lost.
/// Nothing is next up when it returns.
#[inline]
fn slice(shift: &Shift, cx: &mut Context<'_>) -> Poll<ControlFlow<()>> {
    let scheduler = &*shift.scheduler;
    let lanes = &scheduler.lanes;
    let Post { seat, next_up } = shift.post.as_ref().expect("a runner has a post");
    lanes.set_running(seat.lane, true);
    loop {
        let next = match next_up.take() {
            Some(task) => Next::Task(task),
            None => lanes.next(*seat, cx.waker()),
        };
        let spent = match next {
            Next::Task(task) => {
                if let Some(unfinished) = task.run(shift) {
                    scheduler.push(seat.lane, unfinished, Turn::Last);
                }
                // The lane's actors share this task's tokio budget. One that always came after it
                // was used up would never get past a timer, a socket or a channel.
                if shift.spend() && coop::has_budget_remaining() {
                    continue;
                }
                if let Some(task) = next_up.take() {
                    scheduler.push(seat.lane, task, Turn::First);
                }
                true
            }
            Next::Plenty => false,
            Next::Asleep => {
                if lanes.has_sleeper_besides(seat.lane) {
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

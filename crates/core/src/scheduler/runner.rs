//! The tokio task that works through one lane.

use std::cell::Cell;
use std::future::poll_fn;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::task::coop;

use super::backlog::Turn;
use super::give_way::{Deputy, use_up_budget};
use super::lanes::{Next, Seat};
use super::next_up::NextUp;
use super::{Scheduler, Shift, Task};

/// A shorter burst is over before a second worker would have made up for its cold cache.
const WORTH_SHARING: Duration = Duration::from_micros(200);

/// What a shift has if it is a runner's.
pub(super) struct Post {
    pub(super) seat: Seat,
    pub(super) next_up: NextUp<Task>,
    /// The work since it last slept that another core could have taken.
    busy: Cell<Duration>,
}

pub(super) fn spawn(scheduler: &Arc<Scheduler>, seat: Seat) {
    let post = Post {
        seat,
        next_up: scheduler.lanes.next_up(seat.lane),
        busy: Cell::default(),
    };
    let mut shift = Shift::new(scheduler.clone(), Some(post));
    let mut deputy = Deputy::spawn(&scheduler.runtime);
    scheduler.runtime.spawn(async move {
        loop {
            let shift = &mut shift;
            match poll_fn(move |cx| shift.work(|| slice(shift, cx))).await {
                ControlFlow::Continue(one_may_be_idle) => deputy.give_way(one_may_be_idle).await,
                ControlFlow::Break(()) => return,
            }
        }
    });
}

/// Runs tasks until the lane is empty (`Pending`), time is up (`Continue`) or the seat is lost.
/// Nothing is next up when it returns.
#[inline]
fn slice(shift: &Shift, cx: &mut Context<'_>) -> Poll<ControlFlow<(), bool>> {
    let scheduler = &*shift.scheduler;
    let lanes = &scheduler.lanes;
    let post @ Post { seat, next_up, .. } = shift.post.as_ref().expect("a runner has a post");
    lanes.set_running(seat.lane, true);
    // Reading another lane takes its cache line from its runner, which a lone message is not worth.
    // One that finds its own lane empty at once was woken to steal.
    let mut may_steal = true;
    loop {
        let next = match next_up.take() {
            Some(task) => Next::Task(task),
            None => lanes.next(*seat, cx.waker(), may_steal),
        };
        let spent = match next {
            Next::Task(task) => {
                if let Some(unfinished) = task.run(shift) {
                    scheduler.push(seat.lane, unfinished, Turn::Last);
                }
                // The lane's actors share this task's tokio budget. One that always came after it
                // was used up would never get past a timer, a socket or a channel.
                if shift.spend() && coop::has_budget_remaining() {
                    may_steal = shift.is_timed();
                    continue;
                }
                if let Some(task) = next_up.take() {
                    scheduler.push(seat.lane, task, Turn::First);
                }
                post.busy.update(|busy| busy + shift.worth_sharing());
                true
            }
            Next::Stolen => {
                scheduler.monitor.rouse();
                false
            }
            Next::Asleep => {
                post.busy.take();
                if scheduler.monitor.saw_sleeper_besides(seat.lane) {
                    use_up_budget(cx);
                }
                return Poll::Pending;
            }
            Next::Dismissed => return Poll::Ready(ControlFlow::Break(())),
        };
        if (!spent || post.busy.get() >= WORTH_SHARING) && lanes.recruit(seat.lane) {
            // tokio keeps a task that was just woken for this thread alone. Requeueing ourselves
            // lets it start, and has another worker woken to take one of us.
            lanes.set_running(seat.lane, false);
            cx.waker().wake_by_ref();
            return Poll::Pending;
        }
        if spent {
            lanes.set_running(seat.lane, false);
            let one_may_be_idle = scheduler.monitor.saw_sleeper_besides(seat.lane);
            return Poll::Ready(ControlFlow::Continue(one_may_be_idle));
        }
    }
}

//! The life of an actor, as one future: start, handle, fail, restart, stop.
//!
//! Every idle actor pays for the size of this future, so all that is rare is boxed.

mod detour;
mod supervise;
mod task;

use crate::cell::{AnyCell, signal};
use crate::context::{Detour, Pause};
use crate::unwind::{discard, guarded};
use crate::{Actor, ActorError, ActorResult, Context};
pub use supervise::ActorFailed;
pub(crate) use supervise::History;
pub(crate) use task::{task, task_ahead};

/// Why an instance ends.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Verdict {
    Stop,
    Restart,
    Passivate,
}

/// Builds each instance of an actor.
pub(crate) trait Factory<A>: Send + 'static {
    fn build(&mut self) -> impl Future<Output = Result<A, ActorError>> + Send;
}

// An `async fn` would store its arguments twice.
#[allow(clippy::manual_async_fn)]
#[inline]
fn live<A: Actor>(mut factory: impl Factory<A>, mut ctx: Context<A>) -> impl Future<Output = ()> {
    async move {
        loop {
            let verdict = 'instance: {
                let mut actor = match guarded(|| factory.build()).await {
                    Ok(actor) => actor,
                    Err(error) => break 'instance ctx.judge_start(&error),
                };
                if let Err(error) = guarded(|| actor.started(&mut ctx)).await {
                    discard(actor);
                    break 'instance ctx.judge_start(&error);
                }
                ctx.has_started();

                let verdict = loop {
                    let pause = match guarded(|| serve(&mut actor, &mut ctx)).await {
                        Ok(()) => ctx.why_not(),
                        Err(error) => ctx.detour(Detour::Failed(error)),
                    };
                    match pause {
                        Pause::Wait => futures::pending!(),
                        Pause::Again => {}
                        Pause::End(verdict) => break verdict,
                        Pause::Detour => {
                            if let Some(verdict) =
                                Box::pin(detour::take(&mut actor, &mut ctx)).await
                            {
                                break verdict;
                            }
                        }
                    }
                };

                if ctx.wind_down(verdict) {
                    Box::pin(ctx.stop_dependents()).await;
                }
                if let Err(error) = guarded(|| actor.stopped(&mut ctx)).await {
                    ctx.report_failed_stop(&error);
                }
                discard(actor);
                if verdict == Verdict::Stop {
                    return;
                }
                verdict
            };
            if !Box::pin(ctx.between_instances(verdict)).await {
                return;
            }
        }
    }
}

/// Handles messages until one fails or there is a reason to pause. The loop is inside the guard so
/// that a message moves from the mailbox into its handler with no stop in between.
#[allow(clippy::manual_async_fn)]
#[inline(always)]
fn serve<A: Actor>(actor: &mut A, ctx: &mut Context<A>) -> impl Future<Output = ActorResult> {
    async move {
        loop {
            // `next` ends before the await, so that an idle actor does not pay for it.
            ({
                let mut next = None;
                ctx.try_next(&mut next);
                let Some(message) = next else { return Ok(()) };
                actor.handle(message, ctx)
            })
            .await?;
            ctx.finish();
        }
    }
}

impl<A: Actor> Context<A> {
    #[inline]
    fn has_started(&mut self) {
        let idle = self
            .existing_extras()
            .and_then(|extras| extras.passivate_after);
        if let Some(idle) = idle.filter(|idle| !idle.is_zero()) {
            self.passivate_when_idle(idle);
        }
    }

    /// Ends the instance's timers, subscriptions and stash. True if it has tasks or children too.
    fn wind_down(&mut self, verdict: Verdict) -> bool {
        let drained = if self.has_drained() {
            signal::DRAINED
        } else {
            0
        };
        self.node().raise(signal::WINDING_DOWN | drained);
        let cell = &self.own_ref().0;
        if verdict == Verdict::Stop {
            cell.sweep();
        } else {
            cell.discard_stash(false);
        }
        let has_tasks = self.existing_extras().is_some_and(|extras| {
            extras.end_instance();
            extras.tasks.is_some()
        });
        has_tasks || self.node().children().is_some()
    }

    async fn stop_dependents(&mut self) {
        if let Some(mut tasks) = self
            .existing_extras()
            .and_then(|extras| extras.tasks.take())
        {
            tasks.shutdown().await;
        }
        self.unwatch_children();
        let node = self.node();
        if let Some(family) = node.children() {
            family
                .stop_all(node.has(signal::ORDERED_STOP), !node.has(signal::STOP_NOW))
                .await;
        }
    }

    /// Clears up after an instance, and says whether another is to follow.
    async fn between_instances(&mut self, verdict: Verdict) -> bool {
        // Again, for what a `stopped` hook, or a `started` hook that failed, has left.
        if self.wind_down(verdict) {
            self.stop_dependents().await;
        }
        let goes_on = match verdict {
            Verdict::Stop => false,
            Verdict::Restart => self.wait_to_restart().await,
            Verdict::Passivate => !self.retire(),
        };
        let node = self.node();
        if !goes_on || node.has(signal::STOP_NOW | signal::CANCEL | signal::KILL) {
            return false;
        }
        node.clear(signal::WINDING_DOWN);
        node.children().inspect(|family| family.set_closed(false));
        true
    }

    /// Gives up an entity's mailbox and name in one step, unless mail has come meanwhile.
    fn retire(&self) -> bool {
        let cell = &self.own_ref().0;
        cell.node.parent.remove(&cell.node, || {
            let stopped = cell.is_closed();
            let unused = cell.close_if_unused();
            if unused && !stopped {
                cell.node.raise(signal::RETIRED);
            }
            unused
        })
    }
}

//! Deciding on a failure. It happens in the task of the actor that failed, from the settings of
//! that actor and its ancestors, so it never waits for anybody's handler.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;
use std::time::Duration;

use tokio::time::Instant;

use super::Verdict;
use crate::cell::{Node, Order, signal};
use crate::options::SupervisionSettings;
use crate::refs::AnyRef;
use crate::scheduler::{Wait, current};
use crate::{Actor, ActorError, Context, Directive, Supervision};

/// Published on the event stream when a handler, hook or factory fails.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ActorFailed {
    /// The actor that failed.
    pub actor: AnyRef,
    /// What it failed with.
    pub error: ActorError,
    /// What was done: `Stop` also when it had used up its restarts.
    pub directive: Directive,
}

/// An actor's past restarts, and the terms of the coming one.
#[derive(Default)]
pub(crate) struct History {
    recent: VecDeque<Instant>,
    streak: u32,
    restarted_at: Option<Instant>,
    delay: Duration,
    /// The mailbox was closed before the failure: the restart is for draining it.
    draining: bool,
}

impl History {
    /// Spends one restart from the budget, and returns the pause before it.
    fn spend(&mut self, supervision: &SupervisionSettings) -> Option<Duration> {
        let (most, within) = supervision.budget();
        let now = Instant::now();
        while self.recent.pop_front_if(|at| now - *at >= within).is_some() {}
        if self.recent.len() >= most as usize {
            return None;
        }
        // A budget that cannot be used up needs no record, which would grow with every failure.
        if most < u32::MAX {
            self.recent.push_back(now);
        }
        if self.restarted_at.is_some_and(|at| now - at >= within) {
            self.streak = 0;
        }
        self.streak = self.streak.saturating_add(1);
        Some(supervision.delay(self.streak - 1))
    }
}

fn supervision_of(node: &Node) -> SupervisionSettings {
    let own = node
        .existing_links()
        .and_then(|links| links.ties.lock().supervision.clone());
    let parents = node.parent.supervision.lock().clone();
    let chosen = [own, parents]
        .into_iter()
        .flatten()
        .fold(Supervision::new(), |chosen, next| chosen.or(*next));
    chosen.over(&node.system().0.settings.supervision)
}

/// Asks each ancestor's supervision in turn, and orders the first that decides to act on it.
/// Returns what that means for the actor that escalated.
fn escalate(node: &Node, error: &ActorError) -> Directive {
    let mut ancestor = node.parent.owner();
    while let Some(actor) = ancestor {
        ancestor = actor.parent();
        let directive = match supervision_of(actor.node()).directive_for(error) {
            Directive::Escalate if ancestor.is_some() => continue,
            Directive::Resume => return Directive::Resume,
            Directive::Restart => Directive::Restart,
            Directive::Stop | Directive::Escalate => Directive::Stop,
        };
        actor.order(Order::Fail(error.clone(), Some(directive)));
        return Directive::Escalate;
    }
    Directive::Stop
}

impl<A: Actor> Context<A> {
    /// There is no state to resume with, so that is a restart too.
    #[cold]
    pub(super) fn judge_start(&mut self, error: &ActorError) -> Verdict {
        self.decide(error, None, false).unwrap_or(Verdict::Stop)
    }

    /// `None` to resume.
    pub(super) fn judge(
        &mut self,
        error: &ActorError,
        decided: Option<Directive>,
    ) -> Option<Verdict> {
        self.decide(error, decided, true)
    }

    #[cold]
    fn decide(
        &mut self,
        error: &ActorError,
        decided: Option<Directive>,
        can_resume: bool,
    ) -> Option<Verdict> {
        if error.is_cancellation() {
            return Some(Verdict::Stop);
        }
        let supervision = supervision_of(self.node());
        let mut directive = decided.unwrap_or_else(|| supervision.directive_for(error));
        if directive == Directive::Escalate {
            directive = escalate(self.node(), error);
        }
        if directive == Directive::Resume && !can_resume {
            directive = Directive::Restart;
        }
        let delay =
            (directive == Directive::Restart).then(|| self.extras().history.spend(&supervision));
        if delay == Some(None) {
            directive = Directive::Stop;
        }
        self.report(error, directive);

        let myself = self.own_ref().erase();
        let all_for_one = supervision.is_all_for_one() && directive != Directive::Resume;
        let mut siblings = if all_for_one {
            myself.node().parent.list()
        } else {
            Vec::new()
        };
        siblings.retain(|sibling| *sibling != myself);
        match (directive, delay.flatten()) {
            (Directive::Resume, _) => None,
            (_, Some(delay)) => {
                siblings
                    .iter()
                    .for_each(|sibling| sibling.order(Order::Restart(delay)));
                Some(self.plan_restart(delay))
            }
            (_, None) => {
                siblings.iter().for_each(AnyRef::stop_now);
                myself.stop_with(signal::FAILED);
                Some(Verdict::Stop)
            }
        }
    }

    /// Carries out what a sibling's, a child's or a task's failure means for this actor.
    #[cold]
    pub(crate) fn obey(&mut self) -> Option<Verdict> {
        let mut ties = self.node().links().ties.lock();
        let order = ties.orders.pop_front();
        if ties.orders.is_empty() {
            self.node().clear(signal::ORDER);
        }
        drop(ties);
        match order? {
            Order::Restart(delay) => Some(self.plan_restart(delay)),
            Order::Fail(error, directive) => self.judge(&error, directive),
        }
    }

    fn plan_restart(&mut self, delay: Duration) -> Verdict {
        let draining = self.own_ref().0.queue.is_closed();
        let history = &mut self.extras().history;
        (history.delay, history.draining) = (delay, draining);
        Verdict::Restart
    }

    /// Sits out the backoff. False if the actor is to stay stopped.
    pub(super) async fn wait_to_restart(&mut self) -> bool {
        let History {
            delay, draining, ..
        } = self.extras().history;
        let cell = &self.own_ref().0;
        let has_mail = cell.queue.depth() > 0
            || cell
                .existing_stash()
                .is_some_and(|stash| !stash.lock().released.is_empty());
        if (draining && !has_mail) || !self.pause(delay, !draining && !delay.is_zero()).await {
            return false;
        }
        // The instance to come is fresh already: orders for the last one are void.
        let node = self.node();
        node.links()
            .ties
            .lock()
            .orders
            .retain(|order| matches!(order, Order::Fail(_, Some(Directive::Stop))));
        node.restarts.fetch_add(1, Relaxed);
        node.system().0.counters.restarted.fetch_add(1, Relaxed);
        self.extras().history.restarted_at = Some(Instant::now());
        true
    }

    /// Waits for `delay`, or with none for one turn. False if a stop request cut it short.
    pub(super) async fn pause(&self, delay: Duration, any_stop: bool) -> bool {
        let cell = &self.own_ref().0;
        let mut sleep = pin!(tokio::time::sleep(delay));
        let mut yielded = false;
        poll_fn(|cx| {
            if cell.node.has(signal::STOP_NOW | signal::CANCEL)
                || (any_stop && cell.queue.is_closed())
            {
                Poll::Ready(false)
            } else if !delay.is_zero() {
                sleep.as_mut().poll(cx).map(|()| true)
            } else if std::mem::replace(&mut yielded, true) {
                Poll::Ready(true)
            } else {
                current::shift(|shift| shift.wait.set(Wait::Turn));
                Poll::Pending
            }
        })
        .await
    }

    #[cold]
    pub(super) fn report_failed_stop(&self, error: &ActorError) {
        self.report(error, Directive::Stop);
    }

    /// The log gets the error's type only, since its text can quote a payload.
    fn report(&self, error: &ActorError, directive: Directive) {
        let (actor, error_type) = (self.path(), error.type_name());
        match directive {
            Directive::Resume => {
                tracing::debug!(%actor, error_type, "an actor failed, and resumes")
            }
            Directive::Restart => {
                tracing::warn!(%actor, error_type, "an actor failed, and restarts")
            }
            _ => tracing::error!(%actor, error_type, ?directive, "an actor failed, and stops"),
        }
        let failed = ActorFailed {
            actor: self.own_ref().erase(),
            error: error.clone(),
            directive,
        };
        self.system().event_stream().publish(failed);
    }
}

//! Deciding on a failure. It happens in the task of the actor that failed, from the settings of
//! that actor and its ancestors, so it never waits for anybody's handler.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;
use std::time::Duration;

use tokio::time::Instant;

use super::state::{Ending, State};
use crate::error::ActorError;
use crate::options::{Directive, Supervision, SupervisionSettings};
use crate::refs::AnyRef;
use crate::trace::scope::{self, Scope};
use crate::tree::{Base, SystemMessage, Wait, current, signal};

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
pub(super) struct History {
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

fn supervision_of(base: &Base) -> SupervisionSettings {
    let own = base
        .existing_rare()
        .and_then(|it| it.relations.lock().supervision.clone());
    let parents = base.siblings.supervision.lock().clone();
    let chosen = [own, parents].into_iter().flatten();
    let chosen = chosen.fold(Supervision::new(), |chosen, next| chosen.or(*next));
    chosen.over(&base.system().settings.supervision)
}

/// Asks each ancestor's supervision in turn, and has the first that decides act on it. Returns what
/// that means for the actor that escalated.
fn escalate(base: &Base, error: &ActorError) -> Directive {
    let mut ancestor = base.siblings.parent();
    while let Some(actor) = ancestor {
        ancestor = actor.parent();
        let directive = match supervision_of(actor.base()).directive_for(error) {
            Directive::Escalate if ancestor.is_some() => continue,
            Directive::Resume => return Directive::Resume,
            Directive::Restart => Directive::Restart,
            Directive::Stop | Directive::Escalate => Directive::Stop,
        };
        actor.send_system(SystemMessage::Fail(
            error.clone(),
            Some(directive),
            scope::trace(),
        ));
        return Directive::Escalate;
    }
    Directive::Stop
}

impl<M: Send + 'static> State<M> {
    /// There is no state to resume with, so that is a restart too.
    #[cold]
    pub(super) fn supervise_start(&mut self, error: &ActorError) -> Ending {
        self.decide(error, None, false).unwrap_or(Ending::Stop)
    }

    /// `None` to resume.
    pub(super) fn supervise(
        &mut self,
        error: &ActorError,
        decided: Option<Directive>,
    ) -> Option<Ending> {
        self.decide(error, decided, true)
    }

    #[cold]
    fn decide(
        &mut self,
        error: &ActorError,
        decided: Option<Directive>,
        can_resume: bool,
    ) -> Option<Ending> {
        if error.is_cancellation() {
            return Some(Ending::Stop);
        }
        let supervision = supervision_of(self.base());
        let mut directive = decided.unwrap_or_else(|| supervision.directive_for(error));
        if directive == Directive::Escalate {
            directive = escalate(self.base(), error);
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

        let myself = self.myself();
        let all_for_one = supervision.is_all_for_one() && directive != Directive::Resume;
        let siblings = all_for_one.then(|| self.base().siblings.list());
        let siblings = siblings.iter().flatten().filter(|it| ***it != *myself);
        match (directive, delay.flatten()) {
            (Directive::Resume, _) => None,
            (_, Some(delay)) => {
                siblings.for_each(|it| it.send_system(SystemMessage::Restart(delay)));
                Some(self.plan_restart(delay))
            }
            (_, None) => {
                siblings.for_each(|it| it.stop(signal::STOP_NOW));
                myself.stop(signal::FAILED);
                Some(Ending::Stop)
            }
        }
    }

    /// Carries out what a sibling's, a child's or a task's failure means for this actor.
    #[cold]
    pub(super) fn take_system_message(&mut self) -> Option<Ending> {
        let mut relations = self.base().rare().relations.lock();
        let message = relations.system_messages.pop_front();
        if relations.system_messages.is_empty() {
            self.base().clear(signal::SYSTEM_MESSAGE);
        }
        drop(relations);
        match message? {
            SystemMessage::Restart(delay) => Some(self.plan_restart(delay)),
            SystemMessage::Fail(error, directive, trace) => {
                scope::enter(Scope::of(trace));
                self.supervise(&error, directive)
            }
        }
    }

    fn plan_restart(&mut self, delay: Duration) -> Ending {
        let draining = self.cell.mailbox.is_closed();
        let history = &mut self.extras().history;
        (history.delay, history.draining) = (delay, draining);
        Ending::Restart
    }

    /// Sits out the backoff. False if the actor is to stay stopped.
    pub(super) async fn wait_to_restart(&mut self) -> bool {
        let History {
            delay, draining, ..
        } = self.extras().history;
        let stash = self.cell.existing_stash();
        let has_mail =
            self.cell.mailbox.depth() > 0 || stash.is_some_and(|it| !it.lock().released.is_empty());
        if (draining && !has_mail) || !self.pause_for(delay, !draining && !delay.is_zero()).await {
            return false;
        }
        // The instance to come is fresh already: only an order to stop still holds.
        let base = self.base();
        let is_stop =
            |it: &SystemMessage| matches!(it, SystemMessage::Fail(_, Some(Directive::Stop), _));
        base.rare().relations.lock().system_messages.retain(is_stop);
        base.restarts.fetch_add(1, Relaxed);
        base.system().counters.restarted.fetch_add(1, Relaxed);
        self.extras().history.restarted_at = Some(Instant::now());
        true
    }

    /// Waits for `delay`, or with none for one turn. False if a stop request cut it short.
    pub(super) async fn pause_for(&self, delay: Duration, any_stop: bool) -> bool {
        let mut sleep = pin!(tokio::time::sleep(delay));
        let mut yielded = false;
        poll_fn(|cx| {
            if self.base().has(signal::STOP_NOW | signal::CANCEL)
                || (any_stop && self.cell.mailbox.is_closed())
            {
                Poll::Ready(false)
            } else if !delay.is_zero() {
                sleep.as_mut().poll(cx).map(|()| true)
            } else if std::mem::replace(&mut yielded, true) {
                Poll::Ready(true)
            } else {
                current::worker(|worker| worker.local.wait.set(Wait::Turn));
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
        let (actor, error_type, trace) = (self.base().path(), error.type_name(), scope::trace());
        let trace_id = trace.as_ref().map(tracing::field::display);
        match directive {
            Directive::Resume => {
                tracing::debug!(%actor, error_type, trace_id, "an actor failed, and resumes")
            }
            Directive::Restart => {
                tracing::warn!(%actor, error_type, trace_id, "an actor failed, and restarts")
            }
            _ => {
                tracing::error!(%actor, error_type, trace_id, ?directive, "an actor failed, and stops")
            }
        }
        let (actor, error) = (AnyRef(self.myself()), error.clone());
        self.system().exit.events.publish(ActorFailed {
            actor,
            error,
            directive,
        });
    }
}

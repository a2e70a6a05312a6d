//! Ending the instance of an actor that is started on demand, once it has no work left.

use std::time::Duration;

use super::state::State;
use crate::tree::{AnyCell, signal, walk};

/// How often a passivation that has to wait looks again, for work that ends without a message.
const LOOK_AGAIN: Duration = Duration::from_millis(250);

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Passivation {
    #[default]
    No,
    /// It has had no mail for long enough. If it has work, that time starts over.
    Idle,
    /// It asked for it, which holds until it happens, and cancels timers.
    Asked,
}

impl<M: Send + 'static> State<M> {
    /// Has an actor that is started on demand stop when its work is done. Any other just stops.
    pub(crate) fn passivate(&mut self) {
        match self.extras() {
            extras if extras.passivate_after.is_some() => extras.passivation = Passivation::Asked,
            _ => self.myself().stop(0),
        }
    }

    /// How long it may be idle, if it is passivated for that.
    pub(super) fn idle_time(&mut self) -> Option<Duration> {
        let idle = self.existing_extras()?.passivate_after;
        idle.filter(|idle| !idle.is_zero())
    }

    pub(super) fn is_time_to_passivate(&mut self) -> bool {
        let passivation = self.extras().passivation;
        if passivation == Passivation::No {
            return false;
        }
        let has_work = |actor: &dyn AnyCell| {
            actor.has_pending_work()
                || (passivation == Passivation::Idle && actor.base().has(signal::HOLDS_MESSAGE))
        };
        let children = || self.base().children().map_or(Vec::new(), |it| it.list());
        let is_done =
            !has_work(&*self.cell) && walk(children()).all(|it| it.is_idle() && !has_work(&*it));
        if is_done || passivation == Passivation::Idle {
            self.extras().passivation = Passivation::No;
        } else {
            self.wake_after(LOOK_AGAIN);
        }
        is_done
    }

    /// Gives up the mailbox and the name in one step, unless mail has come meanwhile.
    pub(super) fn retire(&self) -> bool {
        let (mailbox, base) = (&self.cell.mailbox, self.base());
        base.siblings.remove(base, || {
            let stopped = mailbox.is_closed();
            let unused = mailbox.close_if_unused();
            if unused && !stopped {
                base.raise(signal::RETIRED);
            }
            unused
        })
    }
}

//! Finding the message that kills the process.
//!
//! A message that kills the process reports nothing. So an attempt is *marked* in the store before it
//! begins, and a mark that the next process finds there counts as a crash. To spare a commit for each
//! message, some go unmarked, and are marked when they are read again after a crash:
//!
//! - mail for an event-sourced actor that is younger than this process, or is not the first of a read;
//! - for any other actor, mail that follows a marked message within a [`RUN`].

use std::time::Duration;

use quillon_core::Reason;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::Instant;

use super::Consumer;
use crate::delivery::dispatcher::SUSPECTS;
use crate::delivery::queue::{Failure, Held};

/// How long messages are handed over without recording those that are done.
const RUN: Duration = Duration::from_millis(5);
/// A run also ends once so many are done.
const MOST_PER_RUN: usize = 256;
/// A message is parked once the process has died with it so often in a row.
pub(super) const MOST_CRASHES: u32 = 5;
/// How long a suspect may keep the others waiting.
const SUSPECTS_TURN: Duration = Duration::from_mins(1);

impl Consumer {
    /// Mail that the process keeps dying with is handled a few at a time, and then alone, so that the
    /// next crash is counted against the one that causes it.
    pub(super) async fn suspects_turn(
        &mut self,
        crashes: u32,
    ) -> Option<(OwnedSemaphorePermit, Instant)> {
        self.write().await;
        let share = if crashes == 2 { 1 } else { SUSPECTS };
        let turn = self
            .dispatcher
            .suspects
            .clone()
            .acquire_many_owned(share)
            .await
            .ok()?;
        Some((turn, Instant::now() + SUSPECTS_TURN))
    }

    pub(super) fn needs_mark(&mut self, held: &Held) -> bool {
        let (mail, dispatcher) = (&held.mail, &self.dispatcher);
        let is_first = std::mem::take(&mut self.is_first_of_read);
        let is_young = || dispatcher.started_at < mail.due && mail.due <= dispatcher.system.now();
        mail.unfinished > 0
            || match self.is_event_sourced {
                true => is_first && (mail.attempts > 0 || !is_young()),
                false => {
                    let is_in_run = self.run_ends.is_some_and(|end| Instant::now() < end);
                    self.is_careful || !is_in_run || self.unwritten.len() >= MOST_PER_RUN
                }
            }
    }

    /// Records that the last message's attempt has begun, with all that is still to be written.
    pub(super) async fn mark(&mut self) {
        let last = self.handed.back_mut().expect("it is being handed over");
        if !std::mem::replace(&mut last.is_marked, true) {
            let held = last.held.clone();
            let (attempts, unfinished) = (held.mail.attempts, held.mail.unfinished);
            self.count(
                &held,
                attempts.saturating_add(1),
                unfinished + 1,
                None,
                None,
            );
        }
        self.write().await;
        self.run_ends = Some(Instant::now() + RUN);
    }

    pub(super) async fn park_deadly(&mut self, held: &Held) {
        let crashes = held.mail.unfinished;
        let error =
            format!("the process died {crashes} times in a row while this was being handled");
        let failure = Failure {
            reason: Reason::RetriesExhausted,
            error: Some(error.into()),
            retry: None,
            in_doubt: true,
        };
        self.write().await;
        self.dispatcher
            .park(held, failure, held.mail.attempts)
            .await;
    }
}

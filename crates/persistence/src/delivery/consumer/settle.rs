//! Acting on the report of how a message has ended: removing it, retrying it or parking it.

use std::sync::atomic::Ordering::Relaxed;

use quillon_core::{Reason, spi};

use super::{Consumer, Handed};
use crate::delivery::due::later;
use crate::delivery::queue::{Failure, Held, Report};

impl Consumer {
    pub(super) async fn settle_reports(&mut self) {
        while let Some((position, report)) = self.signals.next_report() {
            self.settle(position, report).await;
        }
    }

    pub(super) async fn settle(&mut self, position: u64, report: Report) {
        // It is mostly the one that is waited for, or else the oldest in the stash.
        let count = self.handed.len();
        let mut places = count.checked_sub(1).into_iter().chain(0..count);
        let at = places.find(|&at| self.handed[at].held.position == position);
        let at = at.expect("only a message that was handed over reports, and its end only once");
        let Handed { held, is_marked } = self.handed.remove(at).expect("it is there");
        if is_marked && matches!(report, Report::Stashed | Report::Released) {
            self.count(&held, held.mail.attempts, held.mail.unfinished, None, None);
        }
        // A read since the report has left the message out, as one that is handed over.
        if report.is_setback() {
            self.signals.withdraw();
        }
        match report {
            Report::Stashed => {
                // It may wait for mail that is yet to be read, so it must not keep that from being read.
                held.leave_budget();
                let is_marked = false;
                self.handed.insert(at, Handed { held, is_marked });
            }
            Report::Released => self.was_released = true,
            Report::Handled => {
                let ending = held.ending(|| self.dispatcher.system.now());
                self.unwritten.push(ending);
                self.note_handled(false);
            }
            Report::Consumed(refusal) => {
                if let Some(failure) = refusal {
                    self.dispatcher.report_refused(&held, *failure);
                }
                self.note_handled(true);
            }
            Report::Failed(failure) => Box::pin(self.fail(&held, *failure)).await,
        }
    }

    fn note_handled(&mut self, is_event_sourced: bool) {
        if self.is_event_sourced != is_event_sourced && !self.group.name.is_empty() {
            self.group.is_event_sourced.store(is_event_sourced, Relaxed);
        }
        (self.is_event_sourced, self.setbacks) = (is_event_sourced, 0);
        self.dispatcher.stats.lock().handled += 1;
    }

    async fn fail(&mut self, held: &Held, mut failure: Failure) {
        let attempts = held.mail.attempts.saturating_add(1);
        let retry = failure.retry.unwrap_or(self.dispatcher.settings.retry);
        if let Some(delay) = retry.delay_after(attempts) {
            let error = failure.error.as_ref().map(spi::shown_text);
            let error = error.unwrap_or_else(|| failure.reason.to_string());
            let wake_at = later(self.dispatcher.system.now(), delay);
            self.count(held, attempts, 0, Some(wake_at), Some(error));
            self.dispatcher.stats.lock().retries += 1;
            return self.write().await;
        }
        if failure.reason == Reason::HandlerFailed && retry.delay_after(1).is_some() {
            failure.reason = Reason::RetriesExhausted;
        }
        self.write().await;
        self.dispatcher.park(held, failure, attempts).await;
    }
}

//! Reading the next page of a recipient's queue from the store.

use std::time::Duration;

use quillon_core::Backoff;
use tokio::sync::oneshot;
use tokio::time::sleep;

use super::Consumer;
use crate::delivery::queue::{Page, Queue};
use crate::store::Wanted;

/// A read takes a few messages at first, and more each time up to so many.
const MOST_PER_READ: usize = 256;
const MOST_BYTES_PER_READ: usize = 256 << 10;
/// About how many messages a group reads ahead, all its recipients together.
const READ_AHEAD: usize = 32_768;

impl Consumer {
    pub(super) async fn read(&mut self) {
        if std::mem::take(&mut self.was_released) {
            let backoff = Backoff::exponential(Duration::from_millis(1), Duration::from_secs(1));
            sleep(backoff.delay(self.setbacks)).await;
            self.dispatcher.journal.available().await;
            self.setbacks = self.setbacks.saturating_add(1);
        }
        let active = self.dispatcher.settings.max_recipients - self.group.slots.available_permits();
        let limit = (4 << (2 * self.reads.min(4))).min(MOST_PER_READ);
        let limit = limit.min(2 + READ_AHEAD / active.max(1));
        let wanted = Wanted {
            bytes: MOST_BYTES_PER_READ,
            ..Wanted::first(self.recipient.clone(), limit)
        };
        let stashed = self.handed.iter().map(|it| it.held.position);
        let wanted = wanted.skipping(stashed);
        self.reads = self.reads.saturating_add(1);
        self.with_queue(Queue::begin_read);
        let (answer, answered) = oneshot::channel();
        let _ = self.dispatcher.reads.send((wanted, answer));
        let mut found = answered.await.unwrap_or_default();

        let bytes = found.iter().map(|it| it.mail.payload.bytes.len());
        let is_full = found.len() >= limit || bytes.sum::<usize>() >= MOST_BYTES_PER_READ;
        // Nothing passes a message that waits for its retry.
        let blocked = found.iter().position(|it| it.mail.wake_at.is_some());
        found.truncate(blocked.unwrap_or(found.len()));
        let all = found.iter().chain(self.handed.iter().map(|it| &it.held));
        let reminders = all.filter_map(|it| it.mail.reminder.clone()).collect();
        self.is_careful = found.iter().any(|it| it.mail.unfinished > 0);
        self.is_first_of_read = true;
        let page = Page {
            ready: found.into(),
            reminders,
            has_more: is_full && blocked.is_none(),
        };
        self.with_queue(|queue| queue.end_read(page));
    }
}

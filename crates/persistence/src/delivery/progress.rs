//! Whether any stored mail can be handled now, which a test waits for.

use std::sync::Arc;

use super::Dispatcher;
use super::dispatcher::Presence;
use super::key::end_of;
use super::queue::Queue;
use crate::store::{StoreError, Wanted};

const PAGE: usize = 512;

impl Dispatcher {
    /// Describes some mail that is due, and whose recipient on this node can take it. That leaves out
    /// mail that waits for a retry, is in a stash, or is for an actor that is not running.
    ///
    /// It has that mail looked at now, since polls are far apart under a test's clock.
    pub(super) async fn find_ready_mail(self: &Arc<Self>) -> Result<Option<String>, StoreError> {
        // First, because from here it moves into a queue, and never back.
        let next_wake = self.call(|store| store.next_wake()).await?;
        if let Some(time) = next_wake.filter(|it| *it <= self.system.now()) {
            self.wake_by(time);
            return Ok(Some(format!("mail that came due at {time}")));
        }
        let mut after = self.keys.prefix.clone();
        let before = end_of(&after);
        loop {
            let page = self.call(|store| store.recipients(&after, &before, PAGE));
            let page = page.await?;
            for (recipient, is_blocked) in &page {
                if !is_blocked && self.prompt(recipient).await? {
                    let path = self.keys.path(recipient);
                    let path = path.as_ref().map_or(&**recipient, |it| it.local());
                    return Ok(Some(format!("mail for {path}")));
                }
            }
            match page.get(PAGE - 1) {
                Some((last, _)) => after = last.to_string(),
                None => return Ok(None),
            }
        }
    }

    /// Whether the recipient, which has mail, is going to be handed some. Starts its consumer if so.
    async fn prompt(self: &Arc<Self>, recipient: &Arc<str>) -> Result<bool, StoreError> {
        let Some(group) = self.group(recipient) else {
            return Ok(false);
        };
        if self.presence(&group, recipient) != Presence::Here {
            return Ok(false);
        }
        let at_rest = group.queues.lock().get(recipient).map(Queue::at_rest);
        let stashed = match at_rest {
            Some(Some(stashed)) => stashed,
            Some(None) => return Ok(true),
            None => {
                self.sweep(&group);
                return Ok(true);
            }
        };
        // Its consumer may not have heard of what another process has stored, or what has just come due.
        let wanted = vec![Wanted::first(recipient.clone(), 1).skipping(stashed)];
        let stored = self.call(|store| store.read_queues(wanted)).await?;
        let has_more = stored.iter().flatten().any(|it| it.wake_at.is_none());
        has_more.then(|| self.hint(recipient));
        Ok(has_more)
    }
}

//! Replaying to all handlers: one message stands for every letter of its event.

use hashbrown::HashSet;

use super::plan::{Plan, Route};
use super::{Outcome, Replay, ReplayOptions};
use crate::capture::within_limit;
use crate::store::{LetterStoreError, Query};
use crate::{DeadLetters, Entry, Status};

impl Entry {
    /// Whether both are parked letters of one event: its transport, id, type and first payload.
    pub fn is_same_event(&self, other: &Self) -> bool {
        fn event(entry: &Entry) -> Option<(&str, &str, &str, &[u8])> {
            let source = entry.source.as_deref()?;
            Some((
                source.transport.as_deref()?,
                source.event_id.as_deref()?,
                &entry.message_type,
                entry.original.as_deref().unwrap_or(&entry.payload).bytes(),
            ))
        }
        event(self).is_some_and(|ours| Some(ours) == event(other))
    }
}

impl DeadLetters {
    /// The plans of the other waiting letters of this plan's event. The message reaches their
    /// handlers too, so whatever forbids one of them forbids it.
    pub(super) async fn companions(
        &self,
        plan: &Plan,
        options: &ReplayOptions,
        include_in_doubt: bool,
    ) -> Result<Result<Vec<Plan>, Replay>, LetterStoreError> {
        let by_transport = matches!(plan.route, Route::Transport { .. });
        let source = plan.entry.source.as_ref();
        let event_id = source.and_then(|source| source.event_id.clone());
        if !options.all_handlers || !by_transport || event_id.is_none() {
            return Ok(Ok(Vec::new()));
        }
        let query = Query {
            event_id,
            ..Query::default()
        };
        // A replay that has just ended may not be written down yet.
        self.shared.inbox.catch_up().await;
        let mut entries = within_limit(self.shared.store.fetch(&query, usize::MAX)).await?;
        entries.retain(|entry| {
            entry.id != plan.entry.id
                && entry.status != Status::Replayed
                && entry.is_same_event(&plan.entry)
        });
        let plan = |entry| self.plan(entry, options, include_in_doubt);
        Ok(entries.into_iter().map(plan).collect())
    }
}

/// The letters that a bulk replay took along before it reached them.
#[derive(Default)]
pub(super) struct Companions {
    /// In the selection: each has its outcome already, or will have it with the present batch.
    selected: HashSet<uuid::Uuid>,
    /// In the present batch but not in the selection, so they have no part in its totals.
    unselected: HashSet<uuid::Uuid>,
}

impl Companions {
    pub(super) fn add(&mut self, entry: &Entry, selection: &Query) {
        match selection.matches(entry) {
            true => self.selected.insert(entry.id),
            false => self.unselected.insert(entry.id),
        };
    }

    pub(super) fn was_taken(&mut self, entry: &Entry) -> bool {
        self.selected.remove(&entry.id)
    }

    pub(super) fn keep_selected(&mut self, outcomes: &mut Vec<Outcome>) {
        outcomes.retain(|outcome| !self.unselected.remove(&outcome.id));
    }
}

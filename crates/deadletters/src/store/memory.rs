use std::collections::BTreeMap;

use hashbrown::HashMap;
use jiff::Timestamp;
use parking_lot::Mutex;
use uuid::Uuid;

use super::{Batch, LetterStore, LetterStoreError, Query, Sizes, Span, Tally, async_trait};
use crate::{Claim, Entry, EntryPayload, Status};

/// A store that lasts as long as the process, and can hold live values.
#[derive(Default)]
pub struct MemoryStore(Mutex<State>);

type Position = (String, Option<String>, Option<String>);

/// Entries that leave are dropped after the lock is released: a message's `Drop` is user code.
#[derive(Default)]
struct State {
    /// One map for each status, so that listing one does not wade through the others.
    shelves: [BTreeMap<Uuid, Box<Entry>>; 3],
    positions: HashMap<Position, Uuid>,
    sizes: Sizes,
    refuses_values: bool,
}

fn position(entry: &Entry) -> Option<Position> {
    let source = entry.source.as_ref()?;
    Some((
        source.position.clone(),
        source.transport.clone(),
        source.handler.clone(),
    ))
}

fn take_value(entry: &mut Entry) -> Option<EntryPayload> {
    entry.payload.live_value()?;
    let reason = "it was freed after its system ended; register its type";
    let freed = EntryPayload::degraded(&entry.message_type, reason);
    Some(std::mem::replace(&mut entry.payload, freed))
}

impl MemoryStore {
    /// Drops the live values, and keeps none from now on. Their entries stay.
    pub(crate) fn free_values(&self) {
        let mut state = self.0.lock();
        state.refuses_values = true;
        let entries = state.shelves.iter_mut().flat_map(BTreeMap::values_mut);
        let _values: Vec<_> = entries.filter_map(|entry| take_value(entry)).collect();
        drop(state);
    }
}

impl State {
    fn get(&self, id: Uuid) -> Option<&Entry> {
        self.shelves
            .iter()
            .find_map(|shelf| shelf.get(&id))
            .map(|entry| &**entry)
    }

    fn put(&mut self, mut entry: Entry) {
        if self.refuses_values {
            take_value(&mut entry);
        }
        entry.revision = self.sizes.revision;
        *self.sizes.of(entry.status, entry.source.is_some()) += 1;
        self.positions
            .extend(position(&entry).map(|position| (position, entry.id)));
        self.shelves[entry.status as usize].insert(entry.id, Box::new(entry));
    }

    fn remove(&mut self, id: Uuid) -> Option<Box<Entry>> {
        let entry = self
            .shelves
            .iter_mut()
            .find_map(|shelf| shelf.remove(&id))?;
        *self.sizes.of(entry.status, entry.source.is_some()) -= 1;
        if let Some(position) = position(&entry) {
            self.positions.remove(&position);
        }
        Some(entry)
    }

    /// The matches in order, merged from the shelves.
    fn scan<'a>(&'a self, query: &'a Query) -> impl Iterator<Item = &'a Entry> {
        let wanted = |at| query.from <= query.to && query.status.is_none_or(|s| s as usize == at);
        let mut runs: Vec<_> = (0..self.shelves.len())
            .filter(|&at| wanted(at))
            .map(|at| {
                let mut range = self.shelves[at].range(query.from..=query.to);
                let step = move || {
                    if query.oldest_first {
                        range.next()
                    } else {
                        range.next_back()
                    }
                };
                std::iter::from_fn(step).peekable()
            })
            .collect();
        let rank = |id: &Uuid| {
            if query.oldest_first {
                id.as_u128()
            } else {
                !id.as_u128()
            }
        };
        std::iter::from_fn(move || {
            let heads = runs
                .iter_mut()
                .filter_map(|run| Some((rank(run.peek()?.0), run)));
            heads.min_by_key(|head| head.0)?.1.next()
        })
        .map(|(_, entry)| &**entry)
        .filter(|entry| query.matches(entry))
    }
}

#[async_trait]
impl LetterStore for MemoryStore {
    async fn insert(&self, entries: Batch) -> Result<(), LetterStoreError> {
        let mut state = self.0.lock();
        state.sizes.revision += 1;
        for entry in entries.iter() {
            if state.get(entry.id).is_none() {
                state.put(entry.clone());
            }
        }
        Ok(())
    }

    async fn insert_once(&self, entry: Entry) -> Result<Uuid, LetterStoreError> {
        let mut state = self.0.lock();
        if let Some(id) = position(&entry).and_then(|position| state.positions.get(&position)) {
            return Ok(*id);
        }
        let id = entry.id;
        state.sizes.revision += 1;
        state.put(entry);
        Ok(id)
    }

    async fn swap(&self, entries: Batch) -> Result<Vec<Option<u64>>, LetterStoreError> {
        let mut replaced = Vec::new();
        let mut state = self.0.lock();
        state.sizes.revision += 1;
        let swap = |entry: &Entry| {
            state
                .get(entry.id)
                .filter(|stored| stored.revision == entry.revision)?;
            replaced.push(state.remove(entry.id));
            state.put(entry.clone());
            Some(state.sizes.revision)
        };
        Ok(entries.iter().map(swap).collect())
    }

    async fn renew(&self, ids: Vec<Uuid>, claim: Claim) -> Result<(), LetterStoreError> {
        let shelf = &mut self.0.lock().shelves[Status::Replaying as usize];
        for id in ids {
            let held = shelf.get_mut(&id).and_then(|entry| entry.claim.as_mut());
            if let Some(held) = held.filter(|held| held.owner == claim.owner) {
                *held = claim;
            }
        }
        Ok(())
    }

    async fn delete(&self, query: &Query) -> Result<u64, LetterStoreError> {
        let mut state = self.0.lock();
        let ids: Vec<_> = state.scan(query).map(|entry| entry.id).collect();
        let removed: Vec<_> = ids.into_iter().map(|id| state.remove(id)).collect();
        drop(state);
        Ok(removed.len() as u64)
    }

    async fn scrub(&self) -> Result<(), LetterStoreError> {
        Ok(())
    }

    async fn fetch(&self, query: &Query, max_bytes: usize) -> Result<Vec<Entry>, LetterStoreError> {
        let (mut entries, mut bytes) = (Vec::new(), 0);
        for entry in self
            .0
            .lock()
            .scan(query)
            .take(query.limit.unwrap_or(usize::MAX))
        {
            entries.push(entry.clone());
            bytes += entry.weight();
            if bytes >= max_bytes {
                break;
            }
        }
        Ok(entries)
    }

    async fn span(&self, query: &Query) -> Result<Option<Span>, LetterStoreError> {
        let state = self.0.lock();
        let matches = state.scan(query).take(query.limit.unwrap_or(usize::MAX));
        Ok(matches
            .map(|entry| Span {
                count: 1,
                first: entry.id,
                last: entry.id,
            })
            .reduce(|a, b| Span {
                count: a.count + b.count,
                first: a.first.min(b.first),
                last: a.last.max(b.last),
            }))
    }

    async fn tally(
        &self,
        query: &Query,
        slice_millis: i64,
    ) -> Result<Vec<Tally>, LetterStoreError> {
        let state = self.0.lock();
        let mut counts = HashMap::new();
        for entry in state.scan(query) {
            let slice = entry.failed_at.as_millisecond() / slice_millis * slice_millis;
            let key = (&entry.recipient, &entry.message_type, entry.reason, slice);
            *counts.entry(key).or_insert(0) += 1;
        }
        let tallies =
            counts
                .into_iter()
                .map(|((recipient, message_type, reason, slice), count)| Tally {
                    recipient: recipient.clone(),
                    message_type: message_type.to_string(),
                    reason,
                    slice: Timestamp::from_millisecond(slice).unwrap_or_default(),
                    count,
                });
        Ok(tallies.collect())
    }

    async fn sizes(&self) -> Result<Sizes, LetterStoreError> {
        Ok(self.0.lock().sizes)
    }
}

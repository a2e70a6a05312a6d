//! Reading what many actors need for their recovery, in one call.

use super::{Page, Snapshot};

/// What a recovery begins with.
#[derive(Clone, Debug, Default)]
pub struct Loaded {
    /// The stream's snapshot.
    pub snapshot: Option<Snapshot>,
    /// The first stored events after that snapshot, or the very first if there is none, and the
    /// stream's head. It may end early, even before its first event: the rest is then
    /// [read](super::JournalStore::read).
    pub page: Page,
}

/// How much of a store recoveries may use at a time. The others wait their turn outside it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LoadLimits {
    /// The most streams in one call of [`load`](super::JournalStore::load).
    pub streams: usize,
    /// The most calls at once. It should leave connections free for the
    /// [lanes](super::JournalStore::lanes).
    pub calls: usize,
}

/// One call of [`load`](super::JournalStore::load) ends with the stream that takes its snapshots
/// and events to about this many bytes.
pub const LOAD_BYTES: usize = 8 << 20;

impl Loaded {
    /// The size of its payloads.
    pub fn bytes(&self) -> usize {
        let events = self.page.events.iter().map(|event| &event.payload);
        let state = self.snapshot.iter().map(|snapshot| &snapshot.state);
        events.chain(state).map(|it| it.bytes.len()).sum()
    }
}

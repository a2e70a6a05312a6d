//! When an actor saves its state.

/// When the state is saved, so that recovery reads only the events after it. The default is never.
///
/// ```
/// let snapshots = quillon_persistence::Snapshots::every(1_000).delete_events();
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct Snapshots {
    every: u64,
    pub(crate) delete_events: bool,
}

impl Snapshots {
    /// Only when an [`Effect`](crate::Effect::snapshot) asks for one.
    pub fn on_request() -> Self {
        Self::default()
    }

    /// After the command that brings this many events since the last snapshot. Zero is never.
    pub fn every(events: u64) -> Self {
        Self {
            every: events,
            delete_events: false,
        }
    }

    /// Deletes the events that a saved snapshot covers, once every
    /// [known projection](crate::Journal::projections) has read them. The snapshot is then the only
    /// copy, so a new `VERSION` of the state needs an [`upgrade`](quillon_core::Durable::upgrade).
    pub fn delete_events(self) -> Self {
        Self {
            delete_events: true,
            ..self
        }
    }

    pub(crate) fn is_due(self, events_since: u64) -> bool {
        self.every > 0 && events_since >= self.every
    }
}

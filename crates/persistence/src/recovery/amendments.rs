//! Repairs, as they are recorded in a stream and as a recovery follows them.

use std::ops::RangeInclusive;

use quillon_core::{Codec, Durable, Encoded};
use serde::{Deserialize, Serialize};

use crate::JournalError;
use crate::event::REPAIR;
use crate::store::StoredEvent;

/// One recorded repair. This is a stored format.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Amendment {
    /// These events, stored or missing, are not applied.
    Skip { first: u64, last: u64 },
    /// This is applied in the event's place.
    Replace { sequence: u64, event: Body },
    /// Recovery begins with this state, as that after the event.
    State { sequence: u64, state: Body },
    /// A snapshot from before this record is not used.
    Rebuild,
}

impl Durable for Amendment {
    const NAME: &'static str = REPAIR;
}

/// An [`Encoded`] inside a record. Text stays readable.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Body {
    name: String,
    version: u32,
    codec: Codec,
    bytes: Bytes,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged)]
enum Bytes {
    Text(String),
    Binary(Vec<u8>),
}

impl From<Encoded> for Body {
    fn from(
        Encoded {
            codec,
            name,
            version,
            bytes,
        }: Encoded,
    ) -> Self {
        let bytes =
            String::from_utf8(bytes).map_or_else(|it| Bytes::Binary(it.into_bytes()), Bytes::Text);
        Self {
            name: name.into(),
            version,
            codec,
            bytes,
        }
    }
}

impl Body {
    pub(crate) fn encoded(&self) -> Encoded {
        Encoded {
            codec: self.codec,
            name: self.name.clone().into(),
            version: self.version,
            bytes: match &self.bytes {
                Bytes::Text(text) => text.clone().into(),
                Bytes::Binary(bytes) => bytes.clone(),
            },
        }
    }
}

impl Amendment {
    /// The events that it skips or replaces.
    pub(crate) fn events(&self) -> Option<RangeInclusive<u64>> {
        match *self {
            Self::Skip { first, last } => Some(first..=last),
            Self::Replace { sequence, .. } => Some(sequence..=sequence),
            Self::State { .. } | Self::Rebuild => None,
        }
    }
}

/// A stream's repairs in order, each with the number of its record. A later one beats an earlier.
#[derive(Clone, Debug, Default)]
pub(crate) struct Amendments(pub(crate) Vec<(u64, Amendment)>);

impl Amendments {
    /// Adds `event` if it is the record of a repair.
    pub(crate) fn collect(&mut self, event: &StoredEvent) -> Result<(), JournalError> {
        if event.is_repair() {
            self.0.push((event.sequence, event.decode()?));
        }
        Ok(())
    }

    pub(super) fn has_record(&self, sequence: u64) -> bool {
        self.0
            .binary_search_by_key(&sequence, |(at, _)| *at)
            .is_ok()
    }

    /// The repair that skips or replaces this event.
    pub(crate) fn of_event(&self, sequence: u64) -> Option<&Amendment> {
        let mut latest_first = self.0.iter().rev().map(|(_, it)| it);
        latest_first.find(|it| it.events().is_some_and(|events| events.contains(&sequence)))
    }

    /// The state that takes the place of the first events, and the number of the last of them.
    pub(crate) fn base(&self) -> Option<(u64, &Body)> {
        self.0.iter().rev().find_map(|(_, it)| match it {
            Amendment::State { sequence, state } => Some((*sequence, state)),
            _ => None,
        })
    }

    /// Whether a snapshot at this event is still right: no later repair reaches back into it.
    pub(crate) fn allow_snapshot(&self, sequence: u64) -> bool {
        let mut later = self.0.iter().filter(|(at, _)| *at > sequence);
        later.all(|(_, it)| it.events().is_some_and(|events| *events.start() > sequence))
    }
}

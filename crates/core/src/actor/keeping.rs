//! A copy of the current message, taken before its handler consumes it, for its letter or a retry.

use super::state::State;
use crate::codec::{Copier, DurableError, Encoded};
use crate::tree::{Worker, current};
use crate::unwind::{catch, discard};

/// A worker keeps a buffer of up to so many bytes for the next message.
const LARGEST_SPARE: usize = 64 << 10;

const TOO_LARGE: &str = "it is too large to keep; raise `quillon.dead-letters.max-payload-size`";
const NO_ROUND_TRIP: &str = "its handler consumed it, and it cannot be encoded and decoded again; \
                             spawn the actor with `SpawnOptions::keep_failed()` to keep a clone";

pub(super) enum Keeping<M> {
    No,
    Cloned(fn(&M) -> M, Option<M>),
    /// A registered type need not be `Clone`. Its copy is decoded only if the handler fails.
    Encoded(Copier, Option<Result<Encoded, DurableError>>),
}

impl<M: Send + 'static> Keeping<M> {
    #[inline]
    pub(super) fn keep(&mut self, message: &M, worker: &Worker) {
        match self {
            Self::No => {}
            Self::Cloned(clone, kept) => *kept = catch(|| clone(message)).ok(),
            Self::Encoded(copier, kept) => {
                *kept = Some(copier.write(message, worker.local.spare_buffer.take()));
            }
        }
    }

    #[inline]
    pub(super) fn forget(&mut self) {
        match self {
            Self::No => {}
            Self::Cloned(_, kept) => discard(kept.take()),
            Self::Encoded(_, kept) => {
                if let Some(Ok(Encoded { bytes, .. })) = kept.take()
                    && bytes.capacity() <= LARGEST_SPARE
                {
                    current::worker(|worker| worker.local.spare_buffer.set(bytes));
                }
            }
        }
    }
}

impl<M: Send + 'static> State<M> {
    /// A fresh copy of the current message, if it was cloned.
    pub(super) fn copy_for_retry(&mut self) -> Option<M> {
        match &self.existing_extras()?.keeping {
            Keeping::Cloned(clone, Some(kept)) => catch(|| clone(kept)).ok(),
            _ => None,
        }
    }

    /// The copy of the current message, or else what went wrong with it, if anything did.
    pub(super) fn take_kept(&mut self) -> Result<M, Option<&'static str>> {
        let system = self.cell.base.system();
        match &mut self.extras.as_mut().ok_or(None)?.get_mut().keeping {
            Keeping::No => Err(None),
            Keeping::Cloned(_, kept) => kept.take().ok_or(None),
            Keeping::Encoded(copier, kept) => {
                let encoded = kept.take().ok_or(None)?;
                match encoded.and_then(|it| current::reading_for(system, || copier.read(&it))) {
                    Ok(message) => message.downcast().map(|it| *it).map_err(|_| None),
                    Err(DurableError::TooLarge { .. }) => Err(Some(TOO_LARGE)),
                    Err(_) => Err(Some(NO_ROUND_TRIP)),
                }
            }
        }
    }
}

//! One message to many actors.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::AcqRel};

use crate::dead_letter::{Loss, Replayed};
use crate::envelope::{Envelope, Meta, Ticket};

/// Shared by the copies of a message that had a ticket.
struct Shared {
    original: Arc<dyn Ticket>,
    not_lost: AtomicUsize,
}

struct Copy {
    shared: Arc<Shared>,
    /// A stored letter comes back once, so only one copy stands for it; the others are new.
    is_heir: bool,
}

impl Ticket for Copy {
    fn inner(&self) -> Option<&Arc<dyn Ticket>> {
        Some(&self.shared.original)
    }

    fn handled(&self) {
        if self.is_heir {
            self.shared.original.handled();
        }
    }

    fn replayed(&self) -> Option<&Replayed> {
        self.shared.original.replayed().filter(|_| self.is_heir)
    }

    /// An ask fails only when no copy is left that could answer it.
    fn lost(&self, loss: &Loss<'_>) {
        if self.shared.not_lost.fetch_sub(1, AcqRel) == 1 {
            self.shared.original.lost(loss);
        }
    }
}

impl<M> Envelope<M> {
    /// An envelope for each of `clones`, and a last one that holds the original message.
    pub(crate) fn fan_out(self, clones: Vec<M>) -> impl Iterator<Item = Self> {
        let Self { message, meta } = self;
        let heir = clones.len();
        let followed = meta
            .is_followed()
            .then(|| meta.clone().into_ticket())
            .flatten();
        let shared = followed.map(|original| {
            Arc::new(Shared {
                original,
                not_lost: AtomicUsize::new(heir + 1),
            })
        });
        let messages = clones.into_iter().chain([message]).enumerate();
        messages.map(move |(nth, message)| {
            let is_heir = nth == heir;
            let meta = match shared.clone() {
                Some(shared) => Meta::ticketed(None, Arc::new(Copy { shared, is_heir })),
                None => meta.clone(),
            };
            Self { message, meta }
        })
    }
}

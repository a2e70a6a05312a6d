//! What moving actors leave undone, kept for their next host.

use compact_str::CompactString;
use parking_lot::Mutex;

use super::{Base, Envelope, Mail};
use crate::message::Echo;

/// Where a message was. An actor would have handled them in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Source {
    Stash,
    Mailbox,
    Timer,
}

/// Actors are known by their names here.
#[derive(Default)]
pub(crate) struct Undone {
    pub(crate) mail: Vec<(Source, CompactString, Mail)>,
    /// The actors that had work of their own, and so are to be started without waiting for mail.
    pub(crate) busy: Vec<CompactString>,
}

/// `None` once it has been taken. What an actor leaves after that becomes dead letters.
pub(crate) struct Leftovers(Mutex<Option<Undone>>);

impl Leftovers {
    pub(crate) fn new() -> Self {
        Self(Mutex::new(Some(Undone::default())))
    }

    /// Hands back a message that is not to follow its actor: it was withdrawn, is only the news of
    /// a dead letter, or is stored and will be read again by the next host.
    pub(crate) fn keep<M: Send + 'static>(
        &self,
        actor: &Base,
        source: Source,
        envelope: Envelope<M>,
    ) -> Option<Envelope<M>> {
        let attached = &envelope.meta.attached;
        let is_news = attached
            .headers()
            .is_some_and(|it| it.echo == Some(Echo::Notice));
        let follows = !is_news && attached.needs_letter();
        let mut undone = self.0.lock();
        let Some(undone) = undone.as_mut().filter(|_| follows) else {
            return Some(envelope);
        };
        let mut mail = Mail::of(envelope);
        // It has been in this mailbox, so the next one is not too full for it, and its asker
        // cannot take it back.
        (mail.has_waited, mail.is_from_asker) = (true, false);
        undone.mail.push((source, actor.name.clone(), mail));
        None
    }

    pub(crate) fn note_busy(&self, actor: &Base) {
        if let Some(undone) = &mut *self.0.lock() {
            undone.busy.push(actor.name.clone());
        }
    }

    pub(crate) fn take(&self) -> Undone {
        let mut undone = self.0.lock().take().unwrap_or_default();
        // A handler that was stuck can still stash after its mailbox has been emptied.
        undone.mail.sort_by_key(|(source, ..)| *source);
        undone.busy.sort();
        undone.busy.dedup();
        undone
    }
}

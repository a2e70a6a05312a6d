//! Messages that an actor has put aside. They live in the cell so that shutdown can reach them
//! under a handler that is stuck.

use std::collections::VecDeque;
use std::mem;

use parking_lot::Mutex;

use super::Cell;
use crate::Reason;
use crate::envelope::Envelope;

pub(crate) struct Stash<M> {
    pub(crate) held: VecDeque<Envelope<M>>,
    /// Unstashed, and next in line before the mailbox.
    pub(crate) released: VecDeque<Envelope<M>>,
}

impl<M: Send + 'static> Cell<M> {
    pub(crate) fn stash(&self) -> &Mutex<Stash<M>> {
        let new = || {
            Mutex::new(Stash::<M> {
                held: VecDeque::new(),
                released: VecDeque::new(),
            })
        };
        let stash = self.node.links().stash.get_or_init(|| Box::new(new()));
        stash.downcast_ref().expect("a cell has one message type")
    }

    #[inline]
    pub(crate) fn existing_stash(&self) -> Option<&Mutex<Stash<M>>> {
        self.node.existing_links()?.stash.get()?.downcast_ref()
    }

    #[inline]
    pub(crate) fn discard_stash(&self, released_too: bool) {
        let Some(stash) = self.existing_stash() else {
            return;
        };
        let mut stash = stash.lock();
        let mut envelopes = mem::take(&mut stash.held);
        if released_too {
            envelopes.append(&mut mem::take(&mut stash.released));
        }
        drop(stash);
        for envelope in envelopes {
            self.lose(envelope, Reason::StashDiscarded);
        }
    }
}

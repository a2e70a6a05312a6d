//! All that a queue holds beyond one item: the buffers, and the watch kept on their size.

use std::mem;

use crate::backlog::Backlog;
use crate::ordered::Ordered;

const FIRST_WARNING: usize = 10_000;
/// Buffers of this many slots are never given back.
const SLOTS_KEPT: usize = 16;

pub(crate) enum Buffers<T> {
    Backlog(Backlog<T>),
    Ordered(Ordered<T>),
}

pub(crate) struct Rest<T> {
    pub(crate) buffers: Buffers<T>,
    warn_at: usize,
    /// The greatest depth that the consumer met since the last trim.
    pub(crate) peak: usize,
    trimming: bool,
}

impl<T> Rest<T> {
    #[cold]
    pub(crate) fn new(buffers: Buffers<T>, bounded: bool) -> Box<Self> {
        let warn_at = if bounded { usize::MAX } else { FIRST_WARNING };
        Box::new(Self {
            buffers,
            warn_at,
            peak: 0,
            trimming: false,
        })
    }

    pub(crate) fn len(&mut self) -> usize {
        match &mut self.buffers {
            Buffers::Backlog(backlog) => backlog.len(),
            Buffers::Ordered(ordered) => ordered.len(),
        }
    }

    /// The depth, counting `beside` items held elsewhere, if it has just reached a warning level.
    #[inline(always)]
    pub(crate) fn warning(&mut self, beside: usize) -> Option<usize> {
        let at_most = match &self.buffers {
            Buffers::Backlog(backlog) => backlog.len_at_most(),
            Buffers::Ordered(ordered) => ordered.len(),
        };
        if at_most + beside < self.warn_at {
            None
        } else {
            self.confirm_warning(beside)
        }
    }

    #[cold]
    fn confirm_warning(&mut self, beside: usize) -> Option<usize> {
        let depth = self.len() + beside;
        (depth >= self.warn_at).then(|| {
            self.warn_at *= 2;
            depth
        })
    }

    /// Whether trimming should begin: true once, until [`trim`](Self::trim) has nothing left to do.
    #[inline]
    pub(crate) fn wants_trim(&mut self) -> bool {
        self.peak > SLOTS_KEPT && !mem::replace(&mut self.trimming, true)
    }

    /// Gives back the memory that was not needed since the last call. True while more may follow.
    pub(crate) fn trim(&mut self) -> bool {
        let needed = mem::take(&mut self.peak).max(self.len());
        if needed < FIRST_WARNING / 2 && self.warn_at != usize::MAX {
            self.warn_at = FIRST_WARNING;
        }
        let slots = match &self.buffers {
            Buffers::Backlog(backlog) => backlog.slots(),
            Buffers::Ordered(ordered) => ordered.slots(),
        };
        // A buffer in good use is left alone, so that steady traffic never allocates.
        if needed < slots / 8 {
            let keep = (needed * 2).max(SLOTS_KEPT);
            match &mut self.buffers {
                Buffers::Backlog(backlog) => backlog.shrink_to(keep),
                Buffers::Ordered(ordered) => ordered.shrink_to(keep),
            }
        }
        self.trimming = needed > SLOTS_KEPT / 2;
        self.trimming
    }
}

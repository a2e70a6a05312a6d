//! Getting a shard's mail to its host, in order, however the host changes.
//!
//! Invariants:
//!
//! 1. Mail goes to a new host only when all that was sent to the last one is settled.
//! 2. A host that has refused one message under an epoch refuses all later ones, so what comes
//!    back is a tail, and goes out again before anything newer.
//! 3. Nothing overtakes the buffer.

use std::sync::Arc;

use compact_str::CompactString;
use parking_lot::MutexGuard;
use quillon_core::Reason;
use quillon_core::remote::{Congestion, Mail, Pass, Placement, congestion_at};
use tokio::time::Instant;

use super::{Family, Hosting, State};
use crate::transport::{Destination, Link};

pub(super) struct Waiting {
    id: CompactString,
    mail: Mail,
    until: Instant,
}

enum Way {
    Here(Pass),
    There(Arc<Link>, u64),
}

impl State {
    fn is_clear(&self) -> bool {
        !self.is_flushing && self.buffer.is_empty()
    }

    fn way(&self) -> Option<Way> {
        if !self.returned.is_empty() || self.is_shut {
            return None;
        }
        if let Hosting::Here(term) = &self.hosting
            && let Some(pass) = term.pass()
        {
            return (self.in_flight == 0).then_some(Way::Here(pass));
        }
        let (link, epoch) = self.route.as_ref()?;
        (*epoch > self.closed_epoch && (self.in_flight == 0 || *epoch == self.flight_epoch))
            .then(|| Way::There(link.clone(), *epoch))
    }

    /// The way for one message, which must then be dispatched.
    fn take_way(&mut self) -> Option<Way> {
        let way = self.way()?;
        if let Way::There(_, epoch) = way {
            (self.in_flight, self.flight_epoch) = (self.in_flight + 1, epoch);
        }
        Some(way)
    }
}

impl Placement for Family {
    fn enter(&self, id: &str) -> Option<Pass> {
        let state = self.shards[self.shard_of(id)].state.lock();
        match &state.hosting {
            Hosting::Here(term) if state.is_clear() && state.in_flight == 0 => term.pass(),
            _ => None,
        }
    }

    fn admit(&self, id: &str) -> Option<Pass> {
        match &self.shards[self.shard_of(id)].state.lock().hosting {
            Hosting::Here(term) => term.late_pass(),
            _ => None,
        }
    }

    fn send(&self, id: &str, mail: Mail) {
        let mut state = self.shards[self.shard_of(id)].state.lock();
        if let Some(way) = state.is_clear().then(|| state.take_way()).flatten() {
            drop(state);
            return self.dispatch(way, id.into(), mail);
        }
        // A buffer that is being flushed has a host, and only keeps the order.
        let has_room = state.is_flushing
            || mail.has_waited()
            || state.buffer.len() < self.node.settings.buffer_size;
        if has_room && !state.is_shut {
            return state.buffer.push_back(self.waiting(id.into(), mail));
        }
        drop(state);
        self.no_host(id, mail);
    }

    fn congestion(&self, id: &str) -> Option<Congestion> {
        let mut state = self.shards[self.shard_of(id)].state.lock();
        if state.buffer.len() >= self.node.settings.buffer_size.max(1) {
            return Some(state.gate.get_or_insert_default().wait());
        }
        let way = state.way();
        drop(state);
        match way? {
            Way::Here(pass) => congestion_at(&self.region.start(id, &pass)?),
            Way::There(link, _) => link.congestion(|| self.region.path_of(id)),
        }
    }
}

impl Family {
    fn waiting(&self, id: CompactString, mail: Mail) -> Waiting {
        let until = Instant::now() + self.node.settings.buffer_timeout;
        Waiting { id, mail, until }
    }

    fn no_host(&self, id: &str, mail: Mail) {
        mail.lose(&self.node.system, &self.region.path_of(id), Reason::NoHost);
    }

    fn dispatch(&self, way: Way, id: CompactString, mail: Mail) {
        match way {
            Way::Here(pass) => self.region.deliver(&id, &pass, mail),
            Way::There(link, epoch) => {
                let family = self.share();
                let to = Destination::Entity { family, id, epoch };
                link.send(&self.node, &self.kind, to, mail);
            }
        }
    }

    /// Ends the flight of one message. `returned` is the message, if it is to go to the next host.
    pub(crate) fn settle(&self, id: CompactString, epoch: u64, returned: Option<Mail>) {
        let index = self.shard_of(&id);
        let mut state = self.shards[index].state.lock();
        state.in_flight -= 1;
        match returned {
            Some(mail) if state.is_shut => {
                drop(state);
                return self.no_host(&id, mail);
            }
            Some(mail) => {
                state.returned.push(self.waiting(id, mail));
                if std::mem::replace(&mut state.closed_epoch, epoch) < epoch {
                    self.node.review_now.notify_one();
                }
            }
            None => {}
        }
        if state.in_flight == 0 {
            while let Some(waiting) = state.returned.pop() {
                state.buffer.push_front(waiting);
            }
            self.resume(index, state);
        }
    }

    /// Starts to flush the buffer, if there is a way for it now.
    pub(super) fn resume(&self, index: usize, mut state: MutexGuard<'_, State>) {
        if !state.is_flushing && !state.buffer.is_empty() && state.way().is_some() {
            state.is_flushing = true;
            drop(state);
            self.node.system.runtime().spawn(self.share().flush(index));
        }
    }

    /// A task of its own, since a busy sender can keep it going.
    async fn flush(self: Arc<Self>, index: usize) {
        let next = || {
            let mut state = self.shards[index].state.lock();
            let way = (!state.buffer.is_empty())
                .then(|| state.take_way())
                .flatten();
            state.is_flushing = way.is_some();
            if state.buffer.is_empty() {
                state.buffer.shrink_to_fit();
            }
            if state.buffer.len() <= self.node.settings.buffer_size / 2 {
                state.gate = None;
            }
            Some((way?, state.buffer.pop_front()?))
        };
        while let Some((way, Waiting { id, mail, .. })) = next() {
            self.dispatch(way, id, mail);
            tokio::task::coop::consume_budget().await;
        }
    }

    /// Makes dead letters of what has waited too long.
    pub(crate) fn expire(&self) {
        let now = Instant::now();
        for shard in &self.shards {
            let mut state = shard.state.lock();
            if state.is_flushing || state.buffer.iter().all(|it| now < it.until) {
                continue;
            }
            let (late, rest): (Vec<_>, _) = state.buffer.drain(..).partition(|it| it.until <= now);
            (state.buffer, state.gate) = (rest.into(), None);
            drop(state);
            late.into_iter()
                .for_each(|it| self.no_host(&it.id, it.mail));
        }
    }

    /// Stops its entities here, and makes dead letters of all its mail from now on.
    pub(crate) fn shut(&self) {
        self.withdraw(Instant::now());
        for shard in &self.shards {
            let mut state = shard.state.lock();
            (state.is_shut, state.route, state.gate) = (true, None, None);
            let mut left = std::mem::take(&mut state.returned);
            left.extend(state.buffer.drain(..));
            drop(state);
            left.into_iter()
                .for_each(|it| self.no_host(&it.id, it.mail));
        }
    }
}

//! All that one node keeps about another.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use async_nats::Subject;
use futures::FutureExt;
use hashbrown::HashMap;
use parking_lot::Mutex;
use quillon_core::remote::Asker;
use quillon_core::{AskFailure, Reason};
use tokio::task::coop::unconstrained;
use tokio::time::Instant;
use uuid::Uuid;

use super::Origin;
use super::cargo::{Asks, Cargo, Fate};
use super::refs::Ties;
use super::room::Room;
use super::window::{Inbox, Outbox};
use super::wire::{self, Header, Item};
use crate::node::Node;

/// With more than this unacknowledged, items wait for the pump and share its frames.
const QUIET: usize = 2;

/// Nothing is dropped or settled under its locks: dropping a `Reply` can send an answer.
pub(crate) struct Link {
    pub(super) peer: Uuid,
    pub(super) name: OnceLock<String>,
    pub(super) subject: Subject,
    pub(super) created: Instant,
    state: Mutex<State>,
    pub(super) inbox: Mutex<Inbox>,
    asks: Mutex<HashMap<u64, Asker>>,
    next_ask: AtomicU64,
    pub(super) ties: Mutex<Ties>,
    /// Locked before `state`.
    pub(super) room: Mutex<Room>,
    origin: Arc<Origin>,
}

struct State {
    outbox: Outbox<Cargo>,
    /// Since when it has been neither a member nor heard from.
    absent_since: Option<Instant>,
    /// The pump is to give up on it, once. An evicted node may come back.
    is_gone: bool,
    /// It has said goodbye, and takes nothing more.
    has_left: bool,
    /// No pump looks at this link any more.
    is_shut: bool,
    /// The pump will look at it again unasked, and so would resend.
    is_timed: bool,
    /// The pump has read a frame that it has yet to record, or taken one that it has yet to publish.
    is_pumping: bool,
}

impl Link {
    pub(super) fn new(
        peer: Uuid,
        subject: Subject,
        first: u64,
        origin: Arc<Origin>,
        is_shut: bool,
    ) -> Self {
        let state = State {
            outbox: Outbox::new(first),
            absent_since: None,
            is_gone: false,
            has_left: false,
            is_shut,
            is_timed: false,
            is_pumping: false,
        };
        Self {
            peer,
            name: OnceLock::new(),
            subject,
            created: Instant::now(),
            state: Mutex::new(state),
            inbox: Mutex::default(),
            asks: Mutex::default(),
            next_ask: AtomicU64::new(first),
            ties: Mutex::default(),
            room: Mutex::default(),
            origin,
        }
    }

    /// Hands the cargo back if the link is shut.
    pub(super) fn push(&self, bytes: &[u8], cargo: Cargo) -> Option<Cargo> {
        let mut state = self.state.lock();
        if state.is_shut {
            return Some(cargo);
        }
        let is_awaited = cargo.is_awaited();
        let is_first = state.outbox.push(bytes, cargo);
        let is_quiet = state.is_timed && !state.is_pumping && state.outbox.len() <= QUIET;
        // Going past the pump spares an ask a thread's wake-up each way. If the client has no room,
        // the frame is lost like any other.
        if is_awaited
            && is_first
            && is_quiet
            && self.origin.is_connected()
            && let Some(frame) = self.compose(&mut state, false)
        {
            let publish = self
                .origin
                .client
                .publish(self.subject.clone(), frame.into());
            unconstrained(publish).now_or_never();
            return None;
        }
        drop(state);
        if is_first {
            self.origin.work.notify_one();
        }
        None
    }

    /// Sends an item that is safe to repeat, for as long as the peer is a member. False if shut.
    pub(super) fn signal(&self, item: &Item<'_>) -> bool {
        self.push(&wire::append(item, Vec::new()), Cargo::Signal)
            .is_none()
    }

    pub(super) fn unacknowledged(&self) -> usize {
        self.state.lock().outbox.len()
    }

    /// The numbers of the items that are not yet settled.
    pub(super) fn unsettled(&self) -> std::ops::Range<u64> {
        let outbox = &self.state.lock().outbox;
        outbox.floor()..outbox.floor() + outbox.len() as u64
    }

    pub(super) fn number(&self, askers: Vec<Asker>) -> Asks {
        let first = match askers.len() {
            0 => 0,
            count => self.next_ask.fetch_add(count as u64, Relaxed),
        };
        Asks { first, askers }
    }

    /// For an item that was taken. No answer comes before the acknowledgement does.
    pub(super) fn expect_answers(&self, Asks { first, askers }: Asks) {
        if !askers.is_empty() {
            self.asks.lock().extend((first..).zip(askers));
        }
    }

    pub(super) fn take_asker(&self, ask: u64) -> Option<Asker> {
        self.asks.lock().remove(&ask)
    }

    pub(super) fn forget_abandoned_asks(&self) {
        let mut asks = self.asks.lock();
        let abandoned = Vec::from_iter(asks.extract_if(|_, asker| !asker.is_awaited()));
        if asks.len() < asks.capacity() / 16 {
            asks.shrink_to(64);
        }
        drop(asks);
        drop(abandoned);
    }

    pub(super) fn is_present(&self) -> bool {
        let state = self.state.lock();
        state.absent_since.is_none() && !state.has_left
    }

    pub(super) fn mark_present(&self) {
        self.state.lock().absent_since = None;
    }

    /// Returns for how long it has been absent.
    pub(super) fn mark_absent(&self) -> Duration {
        let mut state = self.state.lock();
        state
            .absent_since
            .get_or_insert_with(Instant::now)
            .elapsed()
    }

    pub(super) fn mark_gone(&self) {
        self.state.lock().is_gone = true;
        self.origin.work.notify_one();
    }

    pub(super) fn mark_left(&self) {
        self.state.lock().has_left = true;
    }

    /// Settles the items that a frame from the peer acknowledges.
    pub(super) fn acknowledge(&self, node: &Node, header: &Header<'_>) {
        let mut state = self.state.lock();
        (state.absent_since, state.is_pumping) = (None, true);
        let (first, items) = (state.outbox.floor(), state.outbox.acknowledge(header.ack));
        drop(state);
        for (number, cargo) in (first..).zip(items) {
            let refused = header.refused.binary_search_by_key(&number, |it| it.0);
            let fate = refused.map_or(Fate::Taken, |at| Fate::Refused(header.refused[at].1));
            self.settle(node, cargo, fate);
        }
    }

    /// Resends what is overdue, and gives up on a peer that has been silent for too long.
    pub(super) fn tick(&self, node: &Node, now: Instant) {
        self.inbox.lock().tick();
        let mut state = self.state.lock();
        if state.outbox.tick(now) < node.settings.ack_timeout {
            return;
        }
        let (items, sent) = state.outbox.give_up();
        drop(state);
        for (place, (bytes, cargo)) in items.enumerate() {
            match cargo {
                Cargo::Signal => drop(self.push(&bytes, cargo)),
                // Nobody here could tell its asker, and a repeat finds no ask and does nothing.
                Cargo::Answer(Asks { ref askers, .. }) if askers.is_empty() => {
                    drop(self.push(&bytes, cargo))
                }
                _ => self.settle(
                    node,
                    cargo,
                    Fate::Silence {
                        in_doubt: place < sent,
                    },
                ),
            }
        }
    }

    /// Accounts for all that waits on a peer that is gone. Returns whether timers are needed.
    pub(super) fn tend(&self, node: &Node) -> bool {
        let mut state = self.state.lock();
        if !std::mem::take(&mut state.is_gone) && !state.has_left {
            state.is_timed = state.outbox.len() > 0 || self.inbox.lock().owes();
            return state.is_timed;
        }
        state.is_timed = false;
        let ((items, sent), has_left) = (state.outbox.give_up(), state.has_left);
        drop(state);
        for (place, (_, cargo)) in items.enumerate() {
            let in_doubt = place < sent && !has_left;
            self.settle(node, cargo, Fate::Gone { in_doubt });
        }
        self.fail_asks();
        self.end_stand_ins();
        self.release_senders();
        false
    }

    /// For when the peer will not answer what it was asked.
    pub(super) fn fail_asks(&self) {
        let asks = std::mem::take(&mut *self.asks.lock());
        for asker in asks.into_values() {
            asker.fail(AskFailure::Undelivered(Reason::Unreachable));
        }
    }

    pub(super) fn has_left(&self) -> bool {
        self.state.lock().has_left
    }

    pub(super) fn shut(&self, node: &Node) {
        let mut state = self.state.lock();
        (state.is_shut, state.is_gone) = (true, true);
        drop(state);
        self.tend(node);
        self.end_watches();
    }

    /// The next frame for the peer, if there is anything to say. The last one has no items.
    pub(super) fn next_frame(&self, is_last: bool) -> Option<Vec<u8>> {
        let mut state = self.state.lock();
        let frame = self.compose(&mut state, is_last);
        state.is_pumping = frame.is_some();
        frame
    }

    fn compose(&self, state: &mut State, is_last: bool) -> Option<Vec<u8>> {
        let mut inbox = self.inbox.lock();
        if state.has_left || !(is_last || inbox.is_due() || state.outbox.can_send()) {
            return None;
        }
        let (ack, refused) = inbox.acknowledge();
        let header = Header {
            from: self.origin.id,
            name: &self.origin.name,
            ack,
            refused,
            is_last,
            floor: state.outbox.floor(),
            first: state.outbox.next_number(),
        };
        let mut frame = Vec::with_capacity(256);
        frame.extend(wire::VERSION);
        let mut frame = wire::append(&header, frame);
        if !is_last {
            state.outbox.fill(&mut frame);
        }
        Some(frame)
    }
}

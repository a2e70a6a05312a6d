//! Holding back the senders that wait for room, as a full mailbox does on one node.
//!
//! Invariants:
//!
//! 1. Such a sender waits while its link has a backlog, and while the peer reports the mailbox full.
//! 2. What it has sent by then is taken however full the mailbox is, so the backlog bounds the excess.
//! 3. The peer repeats that a mailbox is full, so a lost report cannot block a sender for ever.
//! 4. A gate that opens lets each sender that waits at it send one message, so none is starved.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use hashbrown::{HashMap, HashSet};
use parking_lot::Mutex;
use quillon_core::spi::{Congestion, congestion_at};
use quillon_core::{ActorPath, AnyRef};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};

use super::link::Link;
use super::wire::{Fullness, Item};

/// A link has a backlog when this many items are unacknowledged.
const BACKLOG: u64 = 256;
/// A mailbox with no bound counts as full at this depth.
const FULL_DEPTH: usize = 1_000;
const REPORT_EVERY: Duration = Duration::from_millis(250);
/// A mailbox that has not been reported full for this long is taken to have room.
const REPORT_TTL: Duration = Duration::from_secs(10);

/// Holds senders back until it is dropped.
#[derive(Default)]
pub(crate) struct Gate(watch::Sender<()>);

impl Gate {
    pub(crate) fn wait(&self) -> Congestion {
        let mut gate = self.0.subscribe();
        Box::pin(async move { _ = gate.changed().await })
    }
}

/// Both directions of one link's backpressure.
pub(super) struct Backpressure {
    pub(super) link: Arc<Link>,
    /// Locked before the link's own state.
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Opens when the items below this number are settled.
    backlog: Option<(u64, Gate)>,
    /// The peer's full mailboxes by path, and when it last reported each.
    full: HashMap<String, (Instant, Gate)>,
    /// This node's actors whose mailboxes are being reported to the peer.
    reported: HashSet<AnyRef>,
}

/// If the actor's mailbox is full, a future that ends when it has room.
fn until_room(actor: &AnyRef) -> Option<Congestion> {
    if actor.mailbox_capacity().is_some() || actor.mailbox_depth() < FULL_DEPTH {
        return congestion_at(actor);
    }
    // A mailbox with no bound wakes nobody when it drains, so it is polled.
    let (actor, mut pause) = (actor.clone(), Duration::from_millis(1));
    Some(Box::pin(async move {
        while actor.mailbox_depth() > FULL_DEPTH / 2 {
            sleep(pause).await;
            pause = (pause * 2).min(REPORT_EVERY / 4);
        }
    }))
}

impl Backpressure {
    pub(super) fn new(link: Arc<Link>) -> Arc<Self> {
        let state = Mutex::default();
        Arc::new(Self { link, state })
    }

    /// What a message for the peer's actor at `path` has to wait for.
    pub(super) fn congestion(&self, path: impl FnOnce() -> ActorPath) -> Option<Congestion> {
        let state = &mut *self.state.lock();
        if !state.full.is_empty()
            && let Some((_, gate)) = state.full.get(path().local())
        {
            return Some(gate.wait());
        }
        let items = self.link.in_flight();
        if items.end - items.start < BACKLOG {
            return None;
        }
        // It opens at an item's number. Others' tells could keep the backlog's length up for ever.
        let gate = || (items.end - BACKLOG / 2, Gate::default());
        Some(state.backlog.get_or_insert_with(gate).1.wait())
    }

    /// Opens the backlog's gate if enough items have been settled.
    pub(super) fn check_backlog(&self) {
        let backlog = &mut self.state.lock().backlog;
        backlog.take_if(|(end, _)| *end <= self.link.in_flight().start);
    }

    pub(super) fn release_senders(&self) {
        let state = &mut *self.state.lock();
        state.backlog = None;
        state.full.clear();
    }

    /// Takes in the peer's report on one of its mailboxes.
    pub(super) fn on_report(&self, path: &str, fullness: Fullness) {
        let (full, now) = (&mut self.state.lock().full, Instant::now());
        match (fullness, full.get_mut(path)) {
            (Fullness::HasRoom, _) => drop(full.remove(path)),
            (Fullness::Full, Some((heard, _))) => *heard = now,
            // Replacing the gate lets each sender through once, so none times out in a long drain.
            _ => drop(full.insert(path.into(), (now, Gate::default()))),
        }
    }

    pub(super) fn prune(&self) {
        let full = &mut self.state.lock().full;
        full.retain(|_, (heard, _)| heard.elapsed() < REPORT_TTL);
    }

    /// Reports to the peer for as long as the mailbox of `actor` is full. Call it after giving the
    /// actor a message whose sender waits for room.
    pub(super) fn report_while_full(self: &Arc<Self>, actor: &AnyRef) {
        self.link.inbox.lock().acknowledge_soon();
        if self.state.lock().reported.contains(actor) {
            return;
        }
        let Some(room) = until_room(actor) else {
            return;
        };
        self.state.lock().reported.insert(actor.clone());
        // At once, to be in the frame that acknowledges the message.
        self.report(actor, Fullness::Full);
        let (this, actor) = (self.clone(), actor.clone());
        self.link.local.system.runtime().spawn(async move {
            let (mut room, mut peak, mut lowest) = (pin!(room), 0, None);
            while timeout(REPORT_EVERY, &mut room).await.is_err() && this.link.is_present() {
                let (depth, mut fullness) = (actor.mailbox_depth(), Fullness::Full);
                // Only a new low counts, or more messages could be let through than are handled.
                peak = peak.max(depth);
                if depth < lowest.unwrap_or(peak) {
                    (lowest, fullness) = (Some(depth), Fullness::Draining);
                }
                if !this.report(&actor, fullness) {
                    break;
                }
            }
            // Both under the lock, so that a new report of this mailbox comes after this one.
            let reported = &mut this.state.lock().reported;
            this.report(&actor, Fullness::HasRoom);
            reported.remove(&actor);
        });
    }

    fn report(&self, actor: &AnyRef, fullness: Fullness) -> bool {
        let path = actor.path().local();
        self.link.signal(&Item::Mailbox { path, fullness })
    }
}

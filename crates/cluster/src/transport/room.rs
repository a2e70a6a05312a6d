//! Holding back the senders that wait for room, as a full mailbox does on one node.
//!
//! Invariants:
//!
//! 1. Such a sender waits while its link has a backlog, and while the peer calls the mailbox crowded.
//! 2. What it has sent by then is taken however full the mailbox is, so the backlog bounds the excess.
//! 3. The peer repeats that a mailbox is crowded, so news that is lost holds nobody back for good.
//! 4. A gate that opens lets each who waits at it send one message, so that none is starved.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use hashbrown::{HashMap, HashSet};
use quillon_core::remote::{Congestion, congestion_at};
use quillon_core::{ActorPath, AnyRef};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};

use super::Link;
use super::wire::{Crowd, Item};
use crate::node::Node;

/// A link has a backlog when this many items are unacknowledged.
const BACKLOG: u64 = 256;
/// A mailbox with no bound is crowded at this depth.
const DEEP: usize = 1_000;
const REPEAT: Duration = Duration::from_millis(250);
/// A crowd that is not heard of for this long is taken to be gone.
const SILENCE: Duration = Duration::from_secs(10);

/// Holds senders back until it is dropped.
#[derive(Default)]
pub(crate) struct Gate(watch::Sender<()>);

impl Gate {
    pub(crate) fn wait(&self) -> Congestion {
        let mut gate = self.0.subscribe();
        Box::pin(async move { _ = gate.changed().await })
    }
}

#[derive(Default)]
pub(super) struct Room {
    /// Opens when the items below this number are settled.
    backlog: Option<(u64, Gate)>,
    /// The peer's crowded actors by path, and when it last said so.
    crowds: HashMap<String, (Instant, Gate)>,
    /// This node's actors that the peer is being told of.
    reported: HashSet<AnyRef>,
}

fn crowd_at(actor: &AnyRef) -> Option<Congestion> {
    if actor.mailbox_capacity().is_some() || actor.mailbox_depth() < DEEP {
        return congestion_at(actor);
    }
    // A mailbox with no bound tells nobody that it has room.
    let (actor, mut pause) = (actor.clone(), Duration::from_millis(1));
    Some(Box::pin(async move {
        while actor.mailbox_depth() > DEEP / 2 {
            sleep(pause).await;
            pause = (pause * 2).min(REPEAT / 4);
        }
    }))
}

impl Link {
    /// What a message for the peer's actor at `path` has to wait for.
    pub(crate) fn congestion(&self, path: impl FnOnce() -> ActorPath) -> Option<Congestion> {
        let room = &mut *self.room.lock();
        if !room.crowds.is_empty()
            && let Some((_, gate)) = room.crowds.get(path().local())
        {
            return Some(gate.wait());
        }
        let items = self.unsettled();
        if items.end - items.start < BACKLOG {
            return None;
        }
        // By number and not by length, which others' tells could keep up for ever.
        let gate = || (items.end - BACKLOG / 2, Gate::default());
        Some(room.backlog.get_or_insert_with(gate).1.wait())
    }

    /// For when items may have been settled.
    pub(super) fn make_room(&self) {
        let backlog = &mut self.room.lock().backlog;
        backlog.take_if(|(end, _)| *end <= self.unsettled().start);
    }

    pub(super) fn release_senders(&self) {
        let room = &mut *self.room.lock();
        room.backlog = None;
        room.crowds.clear();
    }

    pub(super) fn note_crowd(&self, path: &str, crowd: Crowd) {
        let (crowds, now) = (&mut self.room.lock().crowds, Instant::now());
        match (crowd, crowds.get_mut(path)) {
            (Crowd::Gone, _) => drop(crowds.remove(path)),
            (Crowd::Standing, Some((heard, _))) => *heard = now,
            // A new gate lets a few through, so that a handler's `send` outlasts a long drain.
            _ => drop(crowds.insert(path.into(), (now, Gate::default()))),
        }
    }

    pub(super) fn forget_old_crowds(&self) {
        let crowds = &mut self.room.lock().crowds;
        crowds.retain(|_, (heard, _)| heard.elapsed() < SILENCE);
    }

    /// For when `actor` has been given a message whose sender waits for room.
    pub(super) fn report_crowd_at(self: &Arc<Self>, node: &Node, actor: &AnyRef) {
        self.inbox.lock().hurry();
        if self.room.lock().reported.contains(actor) {
            return;
        }
        let Some(room) = crowd_at(actor) else { return };
        self.room.lock().reported.insert(actor.clone());
        // At once, to be in the frame that acknowledges the message.
        self.report(actor, Crowd::Standing);
        let (link, actor) = (self.clone(), actor.clone());
        node.system.runtime().spawn(async move {
            let (mut room, mut peak, mut lowest) = (pin!(room), 0, None);
            while timeout(REPEAT, &mut room).await.is_err() && link.is_present() {
                let (depth, mut crowd) = (actor.mailbox_depth(), Crowd::Standing);
                // Only a new low counts, or those let through could outnumber those handled.
                peak = peak.max(depth);
                if depth < lowest.unwrap_or(peak) {
                    (lowest, crowd) = (Some(depth), Crowd::Thinning);
                }
                if !link.report(&actor, crowd) {
                    break;
                }
            }
            // As one step, so that the next message finds out anew.
            let reported = &mut link.room.lock().reported;
            link.report(&actor, Crowd::Gone);
            reported.remove(&actor);
        });
    }

    fn report(&self, actor: &AnyRef, crowd: Crowd) -> bool {
        let path = actor.path().local();
        self.signal(&Item::Mailbox { path, crowd })
    }
}

//! Messages between nodes: one link for each peer, and one task that moves all their frames.

mod cargo;
mod inbound;
mod link;
mod pump;
mod refs;
mod room;
mod window;
mod wire;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use async_nats::Client;
use async_nats::connection::State;
use hashbrown::HashMap;
use parking_lot::{Mutex, RwLock};
use quillon_persistence::store::Roster;
use tokio::sync::Notify;
use tokio::time::Instant;
use uuid::Uuid;

use crate::node::Node;
pub(crate) use cargo::Destination;
pub(crate) use link::Link;
pub(crate) use pump::Connection;
pub(crate) use refs::import;
pub(crate) use room::Gate;
use window::Inbox;

/// Beyond `ack-timeout`, how long a link to a former member is kept.
const MEMORY: Duration = Duration::from_secs(600);

/// This node's end of every link.
struct Origin {
    id: Uuid,
    name: String,
    client: Client,
    /// Wakes the pump.
    work: Notify,
}

impl Origin {
    fn is_connected(&self) -> bool {
        self.client.connection_state() == State::Connected
    }
}

pub(crate) struct Transport {
    origin: Arc<Origin>,
    /// What this cluster's subjects begin with.
    prefix: String,
    /// `None` once the node is shut.
    links: RwLock<Option<HashMap<Uuid, Arc<Link>>>>,
    /// What was taken from peers that vanished without a goodbye, in case one was only frozen.
    forgotten: Mutex<HashMap<Uuid, Inbox>>,
    has_news: AtomicBool,
    is_closing: AtomicBool,
    started: Instant,
}

impl Transport {
    pub(crate) fn new(connection: &Connection, id: Uuid, name: String) -> Self {
        Self {
            origin: Arc::new(Origin {
                id,
                name,
                client: connection.client.clone(),
                work: Notify::new(),
            }),
            prefix: connection.prefix.clone(),
            links: RwLock::new(Some(HashMap::new())),
            forgotten: Mutex::default(),
            has_news: AtomicBool::new(false),
            is_closing: AtomicBool::new(false),
            started: Instant::now(),
        }
    }

    pub(crate) fn link(&self, peer: Uuid) -> Arc<Link> {
        if let Some(link) = self.links.read().as_ref().and_then(|it| it.get(&peer)) {
            return link.clone();
        }
        // Above any number that a forgotten link to this peer can have reached.
        let first = self.started.elapsed().as_nanos() as u64 + 1;
        let subject = pump::subject(&self.prefix, peer);
        let new = |is_shut| {
            Arc::new(Link::new(
                peer,
                subject,
                first,
                self.origin.clone(),
                is_shut,
            ))
        };
        match &mut *self.links.write() {
            Some(links) => {
                let resume = || {
                    let link = new(false);
                    *link.inbox.lock() = self.forgotten.lock().remove(&peer).unwrap_or_default();
                    link
                };
                links.entry(peer).or_insert_with(resume).clone()
            }
            None => new(true),
        }
    }

    fn links(&self) -> Vec<Arc<Link>> {
        let links = self.links.read();
        links.iter().flat_map(HashMap::values).cloned().collect()
    }

    pub(crate) fn is_connected(&self) -> bool {
        self.origin.is_connected()
    }

    pub(crate) fn unacknowledged(&self) -> usize {
        self.links().iter().map(|link| link.unacknowledged()).sum()
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.unacknowledged() == 0
    }

    /// Has the others read the roster now, rather than at their next beat.
    pub(crate) fn announce(&self) {
        self.has_news.store(true, SeqCst);
        self.origin.work.notify_one();
    }

    /// Gives up on the peers that were no members when `roster` was read, at `began` or later.
    pub(crate) fn keep_members(&self, node: &Arc<Node>, roster: &Roster, began: Instant) {
        for link in self.links() {
            if link.created >= began || roster.members.iter().any(|it| it.id == link.peer) {
                link.mark_present();
                continue;
            }
            let absent = link.mark_absent();
            if absent > MEMORY + 2 * node.settings.ack_timeout {
                if !link.has_left() {
                    let inbox = link.inbox.lock().clone();
                    self.forgotten.lock().insert(link.peer, inbox);
                }
                self.links.write().as_mut().map(|it| it.remove(&link.peer));
                link.shut(node);
            } else if absent >= node.settings.beat() / 2 {
                // Not at once: if it left in good order, its goodbye may still be on the way.
                link.mark_gone();
            }
        }
    }

    /// After an eviction, since the others have dropped the notices that they had for this node.
    pub(crate) fn watch_again(&self) {
        self.links().iter().for_each(|link| link.watch_again());
    }

    /// After an eviction, since the others have dropped their answers too.
    pub(crate) fn fail_asks(&self) {
        self.links().iter().for_each(|link| link.fail_asks());
    }

    pub(crate) fn tidy(&self) {
        for link in self.links() {
            link.forget_abandoned_asks();
            link.forget_old_crowds();
        }
    }

    /// Has the pump say goodbye and end.
    pub(crate) fn close(&self) {
        self.is_closing.store(true, SeqCst);
        self.origin.work.notify_one();
    }

    pub(crate) fn shut(&self, node: &Arc<Node>) {
        let links = self.links.write().take().unwrap_or_default();
        links.values().for_each(|link| link.shut(node));
    }
}

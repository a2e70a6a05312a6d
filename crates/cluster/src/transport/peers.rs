//! All that this node keeps about each other node.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use hashbrown::HashMap;
use parking_lot::{Mutex, RwLock};
use quillon_core::spi::{Congestion, Mail};
use quillon_core::{ActorPath, DurableType};
use tokio::time::Instant;
use uuid::Uuid;

use super::backpressure::Backpressure;
use super::endpoint::Endpoint;
use super::in_flight::Destination;
use super::link::{Link, Status};
use super::outbound;
use super::refs::RemoteRefs;
use super::window::Inbox;

/// How long a former member is kept as a peer, beyond twice the `ack-timeout`.
const RETENTION: Duration = Duration::from_secs(600);

pub(crate) struct Peer {
    id: Uuid,
    /// Known from its first frame.
    pub(super) name: OnceLock<String>,
    created: Instant,
    pub(super) link: Arc<Link>,
    pub(super) backpressure: Arc<Backpressure>,
    pub(crate) refs: Arc<RemoteRefs>,
}

impl Peer {
    pub(crate) fn send(&self, kind: &DurableType, to: Destination, mail: Mail) {
        outbound::send(&self.link, kind, to, mail);
    }

    pub(crate) fn congestion(&self, path: impl FnOnce() -> ActorPath) -> Option<Congestion> {
        self.backpressure.congestion(path)
    }

    /// If it is gone, fails all that waits on it. Returns whether its link needs the timer.
    pub(super) fn check(&self) -> bool {
        let status = self.link.check();
        if status == Status::Gone {
            self.refs.terminate_all();
            self.backpressure.release_senders();
        }
        self.backpressure.check_backlog();
        status == Status::Busy
    }

    fn close(&self) {
        self.link.mark_closed();
        self.check();
        self.refs.end_watches();
    }
}

pub(crate) struct Transport {
    pub(crate) local: Arc<Endpoint>,
    /// `None` once it is closed.
    peers: RwLock<Option<HashMap<Uuid, Arc<Peer>>>>,
    /// What was taken from peers that vanished without a last frame, in case one was only frozen.
    forgotten: Mutex<HashMap<Uuid, Inbox>>,
    pub(super) must_announce: AtomicBool,
    pub(super) is_disconnecting: AtomicBool,
    started: Instant,
}

impl Transport {
    pub(crate) fn new(local: Arc<Endpoint>) -> Self {
        Self {
            local,
            peers: RwLock::new(Some(HashMap::new())),
            forgotten: Mutex::default(),
            must_announce: AtomicBool::new(false),
            is_disconnecting: AtomicBool::new(false),
            started: Instant::now(),
        }
    }

    /// The peer with this id, which is made at the first call.
    pub(crate) fn peer(&self, id: Uuid) -> Arc<Peer> {
        if let Some(peer) = self.peers.read().as_ref().and_then(|it| it.get(&id)) {
            return peer.clone();
        }
        let new = || {
            // Above any number that a forgotten link to this peer can have reached.
            let first = self.started.elapsed().as_nanos() as u64 + 1;
            let inbox = self.forgotten.lock().remove(&id).unwrap_or_default();
            let link = Arc::new(Link::new(self.local.clone(), id, first, inbox));
            let backpressure = Backpressure::new(link.clone());
            Arc::new(Peer {
                id,
                name: OnceLock::new(),
                created: Instant::now(),
                link,
                refs: RemoteRefs::new(backpressure.clone()),
                backpressure,
            })
        };
        if let Some(peers) = &mut *self.peers.write() {
            return peers.entry(id).or_insert_with(new).clone();
        }
        let peer = new();
        peer.close();
        peer
    }

    pub(super) fn peers(&self) -> Vec<Arc<Peer>> {
        let peers = self.peers.read();
        peers.iter().flat_map(HashMap::values).cloned().collect()
    }

    /// Of the present peers that have sent frames under this name, the one that started last.
    pub(crate) fn newest_named(&self, name: &str) -> Option<Uuid> {
        let mut peers = self.peers();
        peers.retain(|it| it.name.get().is_some_and(|it| it == name) && it.link.is_present());
        peers.iter().map(|it| it.id).max()
    }

    pub(crate) fn unacknowledged(&self) -> usize {
        let peers = self.peers();
        peers.iter().map(|it| it.link.in_flight().count()).sum()
    }

    /// Has the others read the roster now, rather than at their next heartbeat.
    pub(crate) fn announce(&self) {
        self.must_announce.store(true, SeqCst);
        self.local.wake_io.notify_one();
    }

    /// Gives up on the peers that are not among `members`, which were read at `read_at` or later.
    pub(crate) fn keep_members(&self, members: &[Uuid], read_at: Instant) {
        for peer in self.peers() {
            let (link, settings) = (&peer.link, &self.local.settings);
            if peer.created >= read_at || members.contains(&peer.id) {
                link.mark_present();
                continue;
            }
            let absent = link.mark_absent();
            if absent > RETENTION + 2 * settings.ack_timeout {
                if !link.has_left() {
                    let inbox = link.inbox.lock().clone();
                    self.forgotten.lock().insert(peer.id, inbox);
                }
                self.peers.write().as_mut().map(|it| it.remove(&peer.id));
                peer.close();
            } else if absent >= settings.beat() / 2 {
                // Not at once: if it left in good order, its last frame may still be on the way.
                link.mark_gone();
            }
        }
    }

    /// Repeats every watch. Peers drop the notices that they have for a node when it is evicted.
    pub(crate) fn watch_again(&self) {
        self.peers().iter().for_each(|it| it.refs.watch_again());
    }

    /// Fails every ask. Peers drop the answers that they have for a node when it is evicted.
    pub(crate) fn fail_asks(&self) {
        self.peers().iter().for_each(|it| it.link.asks.fail_all());
    }

    /// Forgets abandoned asks, and stale reports of full mailboxes.
    pub(crate) fn prune(&self) {
        for peer in self.peers() {
            peer.link.asks.prune();
            peer.backpressure.prune();
        }
    }

    /// Has the I/O task send each peer a last frame, and end.
    pub(crate) fn disconnect(&self) {
        self.is_disconnecting.store(true, SeqCst);
        self.local.wake_io.notify_one();
    }

    /// Fails all that is in flight, and all that is sent from now on.
    pub(crate) fn close(&self) {
        let peers = self.peers.write().take().unwrap_or_default();
        peers.values().for_each(|peer| peer.close());
    }
}

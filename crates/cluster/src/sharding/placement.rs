//! Which node should hold which shard. Every node works that out for itself from the same roster,
//! and the leases keep them apart while their rosters differ.

use std::sync::Arc;

use hashbrown::HashMap;
use quillon_core::Lease;
use quillon_persistence::store::{Member, Roster};
use tokio::time::Instant;
use uuid::Uuid;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::{Family, Hosting};

/// What this node is to ask of the database.
#[derive(Default)]
pub(crate) struct Plan {
    pub(crate) release: Vec<Lease>,
    pub(crate) acquire: Vec<(Arc<Family>, usize)>,
}

/// Rendezvous hashing: a node that joins or leaves moves only its own share. Of two processes with
/// one name, the later wins.
fn choose(lease: &str, candidates: &[&Member]) -> Option<Uuid> {
    let seed = xxh3_64(lease.as_bytes());
    let scores = candidates.iter();
    let scores = scores.map(|it| (xxh3_64_with_seed(it.name.as_bytes(), seed), it.id));
    scores.max().map(|(_, id)| id)
}

impl Family {
    /// Whether this node is willing to host it.
    pub(crate) fn is_offered(&self) -> bool {
        self.node.settings.host && self.withdrawn.lock().is_none() && !self.region.is_stopped()
    }

    pub(super) fn is_offered_by(&self, member: &Member) -> bool {
        member.hosts.iter().any(|name| name == self.name())
    }

    pub(crate) fn review(
        self: &Arc<Self>,
        members: &[Member],
        owners: &HashMap<&str, (Uuid, u64)>,
        plan: &mut Plan,
    ) {
        let (me, is_offered, now) = (self.node.id, self.is_offered(), Instant::now());
        let willing = |it: &&Member| self.is_offered_by(it) && (it.id != me || is_offered);
        let candidates = Vec::from_iter(members.iter().filter(willing));
        for (index, shard) in self.shards.iter().enumerate() {
            let held = owners.get(&*shard.lease).copied();
            let (ours, theirs) = (held.filter(|it| it.0 == me), held.filter(|it| it.0 != me));
            // A singleton moves only when it has to.
            let stays = self.is_singleton() && ours.is_some() && is_offered;
            let is_wanted = stays || choose(&shard.lease, &candidates) == Some(me);
            let route = theirs.map(|(owner, epoch)| (self.node.transport.link(owner), epoch));

            let mut state = shard.state.lock();
            state.route = route;
            match (&mut state.hosting, ours) {
                (Hosting::Here(term), _) if ours != Some((me, term.epoch)) => {
                    term.shorten(now, shard)
                }
                (Hosting::Here(term), _) if !is_wanted => {
                    term.close(now + self.node.settings.hand_over_timeout, shard);
                }
                (Hosting::No, _) if is_wanted && theirs.is_none() => {
                    plan.acquire.push((self.clone(), index))
                }
                (Hosting::No, Some((_, epoch))) => {
                    plan.release.push(Lease::new(shard.lease.clone(), epoch))
                }
                _ => {}
            }
            self.resume(index, state);
        }
    }

    /// Offers no more to host it, and has its entities here stopped by `cutoff`.
    pub(crate) fn withdraw(&self, cutoff: Instant) {
        let cutoff = cutoff.min(Instant::now() + self.node.settings.hand_over_timeout);
        *self.withdrawn.lock() = Some(cutoff);
        for shard in &self.shards {
            if let Hosting::Here(term) = &mut shard.state.lock().hosting {
                term.close(cutoff, shard);
            }
        }
        self.node.review_now.notify_one();
    }

    /// Whether none of its entities can be running here.
    pub(crate) fn is_vacant(&self) -> bool {
        let mut shards = self.shards.iter();
        !shards.any(|shard| matches!(shard.state.lock().hosting, Hosting::Here(_)))
    }

    pub(crate) fn is_handed_over(&self, roster: &Roster) -> bool {
        self.is_vacant() && self.owners(roster).all(|owner| owner != self.node.id)
    }
}

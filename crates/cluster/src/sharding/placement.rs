//! Which node should hold which shard. Every node works that out for itself from the same roster,
//! and the leases keep them apart while their rosters differ.

use std::sync::Arc;

use hashbrown::HashMap;
use quillon_core::Lease;
use quillon_persistence::store::{Member, Roster};
use tokio::time::Instant;
use uuid::Uuid;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::family::Family;
use super::hosting::LocalShard;
use super::routing::resume;
use super::shard::Hosting;

/// What this node is to ask of the database.
#[derive(Default)]
pub(crate) struct Plan {
    pub(crate) release: Vec<Lease>,
    pub(crate) acquire: Vec<LocalShard>,
}

/// The owner and epoch of each lease that is held, by its name.
type Owners<'a> = HashMap<&'a str, (Uuid, u64)>;

/// Rendezvous hashing: a node that joins or leaves moves only its own share. Of two processes with
/// one name, the later wins.
fn choose(lease: &str, candidates: &[&Member]) -> Option<Uuid> {
    let seed = xxh3_64(lease.as_bytes());
    let scores = candidates.iter();
    let scores = scores.map(|it| (xxh3_64_with_seed(it.name.as_bytes(), seed), it.id));
    scores.max().map(|(_, id)| id)
}

impl Plan {
    /// Routes each shard's mail by `roster`, and closes the shards that should not be here.
    pub(crate) fn review(families: &[Arc<Family>], roster: &Roster) -> Self {
        let leases = roster.leases.iter();
        let owners = Owners::from_iter(leases.map(|(it, owner)| (&*it.name, (*owner, it.epoch))));
        let mut plan = Self::default();
        for family in families {
            plan.add(family, &roster.members, &owners);
        }
        plan
    }

    fn add(&mut self, family: &Arc<Family>, members: &[Member], owners: &Owners<'_>) {
        let (me, is_offered, now) = (family.local.id, family.is_offered(), Instant::now());
        let willing = |it: &&Member| family.is_offered_by(it) && (it.id != me || is_offered);
        let candidates = Vec::from_iter(members.iter().filter(willing));
        for (index, shard) in family.shards.iter().enumerate() {
            let owner = owners.get(&*shard.lease).copied();
            let (ours, theirs) = (owner.filter(|it| it.0 == me), owner.filter(|it| it.0 != me));
            // A singleton moves only when it has to.
            let stays = family.is_singleton() && ours.is_some() && is_offered;
            let is_wanted = stays || choose(&shard.lease, &candidates) == Some(me);
            let owner = theirs.map(|(id, epoch)| (family.transport.peer(id), epoch));

            let mut state = shard.state.lock();
            state.owner = owner;
            match (&mut state.hosting, ours) {
                (Hosting::Here(held), _) if ours != Some((me, held.epoch)) => {
                    held.shorten(now, shard)
                }
                (Hosting::Here(held), _) if !is_wanted => {
                    held.close(now + family.local.settings.hand_over_timeout, shard);
                }
                (Hosting::No, _) if is_wanted && theirs.is_none() => {
                    let family = family.clone();
                    self.acquire.push(LocalShard { family, index })
                }
                (Hosting::No, Some((_, epoch))) => {
                    self.release.push(Lease::new(shard.lease.clone(), epoch))
                }
                _ => {}
            }
            resume(family, index, state);
        }
    }
}

//! The children of one parent. The tree of families is the system's only registry of paths.

use std::hash::BuildHasher;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use hashbrown::DefaultHashBuilder;
use hashbrown::hash_table::{Entry, HashTable};
use parking_lot::Mutex;
use quillon_mailbox::Lock;

use super::{AnyCell, Node, signal};
use crate::entities::Placed;
use crate::refs::AnyRef;
use crate::{ActorPath, ActorSystem, Supervision};

pub(crate) struct Family {
    pub(crate) system: ActorSystem,
    pub(crate) path: ActorPath,
    /// None for `/user`, which is no actor.
    owner: Option<Weak<dyn AnyCell>>,
    /// For children that are started on demand.
    pub(crate) region: OnceLock<Arc<Placed>>,
    /// For children that bring no supervision of their own.
    pub(crate) supervision: Mutex<Option<Box<Supervision>>>,
    hasher: DefaultHashBuilder,
    members: Lock<Members>,
}

#[derive(Default)]
struct Members {
    /// Each with its name's hash, so that growing the table visits no cell.
    table: HashTable<(u64, AnyRef)>,
    /// How often the table has been rebuilt, which alone moves a member to another bucket.
    rebuilds: u32,
    closed: bool,
}

pub(crate) enum Refused {
    NameTaken,
    Closed,
}

impl Family {
    pub(crate) fn new(system: ActorSystem, path: ActorPath, owner: Option<&AnyRef>) -> Self {
        Self {
            system,
            path,
            owner: owner.map(|owner| Arc::downgrade(&owner.0)),
            region: OnceLock::new(),
            supervision: Mutex::new(None),
            hasher: DefaultHashBuilder::default(),
            members: Lock::default(),
        }
    }

    pub(crate) fn owner(&self) -> Option<AnyRef> {
        self.owner.as_ref()?.upgrade().map(AnyRef)
    }

    pub(crate) fn add(&self, child: AnyRef) -> Result<(), Refused> {
        let hash = self.hasher.hash_one(child.name());
        let mut members = self.members.lock();
        if members.closed {
            return Err(Refused::Closed);
        }
        if members.table.len() == members.table.capacity() {
            members.rebuilds = members.rebuilds.wrapping_add(1);
        }
        let same =
            |(theirs, other): &(u64, AnyRef)| *theirs == hash && other.name() == child.name();
        match members.table.entry(hash, same, |(hash, _)| *hash) {
            Entry::Occupied(_) => return Err(Refused::NameTaken),
            Entry::Vacant(place) => place.insert((hash, child)),
        };
        Ok(())
    }

    /// Frees the name of `node`, provided that `ready` agrees while nobody can look it up.
    pub(crate) fn remove(&self, node: &Node, ready: impl FnOnce() -> bool) -> bool {
        let hash = self.hasher.hash_one(node.name.as_str());
        let mut members = self.members.lock();
        if !ready() {
            return false;
        }
        let table = &mut members.table;
        let same =
            |(theirs, other): &(u64, AnyRef)| *theirs == hash && std::ptr::eq(other.node(), node);
        let removed = table
            .find_entry(hash, same)
            .map(|entry| entry.remove().0)
            .ok();
        if table.capacity() > 4096 && table.len() < table.capacity() / 16 {
            table.shrink_to(table.len() * 2, |(hash, _)| *hash);
            members.rebuilds = members.rebuilds.wrapping_add(1);
        }
        drop(members);
        drop(removed);
        true
    }

    pub(crate) fn get(&self, name: &str) -> Option<AnyRef> {
        let hash = self.hasher.hash_one(name);
        let members = self.members.lock();
        members
            .table
            .find(hash, |(_, child)| child.name() == name)
            .map(|(_, child)| child.clone())
    }

    pub(crate) fn get_or_start(self: &Arc<Self>, name: &str) -> Option<AnyRef> {
        self.get(name).or_else(|| self.region.get()?.start(name))
    }

    #[inline]
    pub(super) fn starts_on_demand(&self) -> bool {
        self.region.get().is_some()
    }

    pub(super) fn succeed(self: &Arc<Self>, closed: &Node) -> Option<AnyRef> {
        if closed.has(signal::MOVING) {
            return self.region.get()?.stand_in(&closed.name);
        }
        // An entity closes and retires under the lock, so look at the flag only after taking it.
        let found = self.get(&closed.name);
        closed
            .has(signal::RETIRED)
            .then(|| found.or_else(|| self.get_or_start(&closed.name)))?
    }

    pub(crate) fn len(&self) -> usize {
        self.members.lock().table.len()
    }

    /// In no particular order.
    pub(crate) fn list(&self) -> Vec<AnyRef> {
        self.members
            .lock()
            .table
            .iter()
            .map(|(_, child)| child.clone())
            .collect()
    }

    /// Like [`list`](Self::list), but lets others into a large family while it is copied.
    pub(crate) fn list_in_parts(&self) -> Vec<AnyRef> {
        const BUCKETS_AT_ONCE: usize = 16_384;
        let (rebuilds, buckets, len) = {
            let members = self.members.lock();
            (
                members.rebuilds,
                members.table.num_buckets(),
                members.table.len(),
            )
        };
        let mut children = Vec::with_capacity(len);
        for start in (0..buckets).step_by(BUCKETS_AT_ONCE) {
            if start > 0 {
                // Those who wait for the lock sleep between tries, so a mere yield would miss them.
                std::thread::sleep(Duration::from_micros(100));
            }
            let members = self.members.lock();
            if members.rebuilds != rebuilds {
                drop(members);
                return self.list_in_parts();
            }
            let part = start..buckets.min(start + BUCKETS_AT_ONCE);
            let part = part.filter_map(|index| members.table.get_bucket(index));
            children.extend(part.map(|(_, child)| child.clone()));
        }
        children
    }

    /// In the order of spawning.
    pub(crate) fn list_in_order(&self) -> Vec<AnyRef> {
        let mut children = self.list();
        children.sort_by_cached_key(|child| child.node().serial);
        children
    }

    pub(crate) fn set_closed(&self, closed: bool) {
        self.members.lock().closed = closed;
    }

    /// Takes no more children, stops those there are, and waits until all have terminated.
    pub(crate) async fn stop_all(&self, one_by_one: bool, drain: bool) {
        self.set_closed(true);
        let stop = if drain {
            AnyRef::stop
        } else {
            AnyRef::stop_now
        };
        let children = if one_by_one {
            self.list_in_order()
        } else {
            self.list()
        };
        if !one_by_one {
            children.iter().for_each(stop);
        }
        for child in children.into_iter().rev() {
            if one_by_one {
                stop(&child);
            }
            child.ended().await;
        }
    }
}

/// Every actor of `roots` and below, parents first. A loop, because a tree can be very deep.
pub(crate) fn walk(pending: Vec<AnyRef>) -> impl Iterator<Item = AnyRef> {
    walk_with(pending, Family::list)
}

pub(crate) fn walk_with(
    mut pending: Vec<AnyRef>,
    list: fn(&Family) -> Vec<AnyRef>,
) -> impl Iterator<Item = AnyRef> {
    std::iter::from_fn(move || {
        let actor = pending.pop()?;
        pending.extend(
            actor
                .node()
                .children()
                .map(|family| list(family))
                .unwrap_or_default(),
        );
        Some(actor)
    })
}

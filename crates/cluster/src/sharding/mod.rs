//! A family of entities, cut into shards that each have one host.

mod hosting;
mod placement;
mod routing;

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use quillon_core::DurableType;
use quillon_core::remote::Region;
use quillon_persistence::store::Roster;
use tokio::sync::Notify;
use tokio::time::Instant;
use uuid::Uuid;
use xxhash_rust::xxh3::xxh3_64;

use crate::FamilyStatus;
use crate::node::Node;
use crate::transport::{Gate, Link};
pub(crate) use hosting::Entrance;
use hosting::Hosting;
pub(crate) use placement::Plan;
use routing::Waiting;

/// Fixed, since nodes that disagreed on it would run one entity under two leases.
const SHARDS: usize = 128;

pub(crate) struct Family {
    this: Weak<Self>,
    node: Arc<Node>,
    pub(crate) region: Region,
    kind: DurableType,
    shards: Vec<Shard>,
    /// Once this node has withdrawn, when its entities must have stopped.
    withdrawn: Mutex<Option<Instant>>,
}

struct Shard {
    lease: Arc<str>,
    state: Mutex<State>,
    /// Wakes the task that holds it, when a time has been brought forward.
    hurry: Notify,
}

/// No message is posted, encoded or lost under this lock, since each of those runs users' code.
#[derive(Default)]
struct State {
    hosting: Hosting,
    /// The other node that holds it, and the epoch.
    route: Option<(Arc<Link>, u64)>,
    /// Sent and not yet settled, all under `flight_epoch`.
    in_flight: usize,
    flight_epoch: u64,
    /// The last epoch whose host is known to take no more.
    closed_epoch: u64,
    /// Sent and not taken. They go before `buffer`, once nothing is in flight.
    returned: Vec<Waiting>,
    buffer: VecDeque<Waiting>,
    /// Holds back those who wait for room in `buffer`.
    gate: Option<Gate>,
    is_flushing: bool,
    is_shut: bool,
}

impl Family {
    pub(crate) fn new(node: Arc<Node>, region: Region) -> Arc<Self> {
        let shard = |name: &dyn std::fmt::Display| Shard {
            lease: format!("{}/{}/{name}", node.system.name(), region.name()).into(),
            state: Mutex::default(),
            hurry: Notify::new(),
        };
        let shards = match region.is_singleton() {
            true => vec![shard(&"singleton")],
            false => (0..SHARDS).map(|number| shard(&number)).collect(),
        };
        let kind = node.registry.by_type(region.message_type_id());
        let kind = *kind.expect("only a registered type is spread");
        Arc::new_cyclic(|this| Self {
            this: this.clone(),
            node,
            region,
            kind,
            shards,
            withdrawn: Mutex::new(None),
        })
    }

    fn share(&self) -> Arc<Self> {
        self.this.upgrade().expect("it is in use")
    }

    pub(crate) fn name(&self) -> &str {
        self.region.name()
    }

    pub(crate) fn is_singleton(&self) -> bool {
        self.region.is_singleton()
    }

    /// The hash is part of the protocol: every build must agree on it.
    fn shard_of(&self, id: &str) -> usize {
        (xxh3_64(id.as_bytes()) % self.shards.len() as u64) as usize
    }

    /// The owner of each of its leases that has one.
    fn owners<'a>(&self, roster: &'a Roster) -> impl Iterator<Item = Uuid> + use<'a> {
        let prefix = format!("{}/{}/", self.node.system.name(), self.name());
        let ours = roster.leases.iter();
        ours.filter_map(move |(lease, owner)| lease.name.starts_with(&prefix).then_some(*owner))
    }

    fn buffered(&self) -> usize {
        let count = |state: &State| state.buffer.len() + state.returned.len();
        self.shards.iter().map(|it| count(&it.state.lock())).sum()
    }

    /// Whether mail waits here that another node can be expected to take.
    pub(crate) fn awaits_a_host(&self, roster: &Roster) -> bool {
        let mut others = roster.members.iter().filter(|it| it.id != self.node.id);
        self.buffered() > 0 && others.any(|member| self.is_offered_by(member))
    }

    pub(crate) fn status(&self, roster: &Roster) -> FamilyStatus {
        let mut shards = BTreeMap::<String, usize>::new();
        for owner in self.owners(roster) {
            let member = roster.members.iter().find(|it| it.id == owner);
            member.inspect(|it| *shards.entry(it.name.clone()).or_default() += 1);
        }
        FamilyStatus {
            name: self.name().into(),
            singleton: self.is_singleton(),
            unhosted: self.shards.len().saturating_sub(shards.values().sum()),
            shards,
            buffered: self.buffered(),
        }
    }
}

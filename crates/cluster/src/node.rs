//! One system's part in a cluster: the state that its tasks share.

use std::any::TypeId;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Weak};

use hashbrown::HashMap;
use parking_lot::{Mutex, RwLock};
use quillon_core::remote::{self, Locator, Placement, Region, Remoting};
use quillon_core::{ActorSystem, AnyRef, Registry};
use quillon_persistence::store::{Member, Membership, Roster};
use tokio::sync::Notify;
use tokio::time::Instant;
use uuid::Uuid;

use crate::sharding::Family;
use crate::transport::{Connection, Transport};
use crate::{ClusterError, ClusterSettings, coordinator, leave};

pub(crate) struct Node {
    pub(crate) system: ActorSystem,
    pub(crate) id: Uuid,
    pub(crate) name: String,
    pub(crate) settings: ClusterSettings,
    pub(crate) registry: Registry,
    pub(crate) store: Arc<dyn Membership>,
    pub(crate) transport: Transport,
    families: RwLock<HashMap<String, Arc<Family>>>,
    /// As it was last read.
    pub(crate) roster: RwLock<Arc<Roster>>,
    /// Until then, no other node can have evicted this one.
    pub(crate) safe_until: Mutex<Instant>,
    /// Held during a renewal.
    pub(crate) renewing: tokio::sync::Mutex<()>,
    pub(crate) renew_now: Notify,
    pub(crate) review_now: Notify,
    pub(crate) leaving: AtomicBool,
    is_shut: AtomicBool,
}

/// The system's way back to its node, which holds the system.
pub(crate) struct Joined(pub(crate) Weak<Node>);

/// A node that has reached NATS, and has yet to join. The `quillon` builder uses this.
pub struct Wiring {
    id: Uuid,
    settings: ClusterSettings,
    connection: Connection,
}

impl Wiring {
    /// Connects for the system of this name. The nodes of one cluster share that name.
    pub async fn connect(system: &str, settings: ClusterSettings) -> Result<Self, ClusterError> {
        let id = Uuid::now_v7();
        Ok(Self {
            connection: Connection::open(system, id, &settings).await?,
            id,
            settings,
        })
    }

    /// Makes `system` a member, until it shuts down. Only the types in `registry` can travel.
    pub async fn join(
        self,
        system: &ActorSystem,
        registry: Registry,
        store: Arc<dyn Membership>,
    ) -> Result<(), ClusterError> {
        let random = || format!("node-{:08x}", self.id.as_u128() as u32);
        let name = self.settings.node_name.clone().unwrap_or_else(random);
        let node = Arc::new(Node {
            system: system.clone(),
            id: self.id,
            name: name.clone(),
            settings: self.settings,
            registry,
            store,
            transport: Transport::new(&self.connection, self.id, name),
            families: RwLock::default(),
            roster: RwLock::default(),
            safe_until: Mutex::new(Instant::now()),
            renewing: tokio::sync::Mutex::default(),
            renew_now: Notify::new(),
            review_now: Notify::new(),
            leaving: AtomicBool::new(false),
            is_shut: AtomicBool::new(false),
        });
        coordinator::join(&node).await?;
        remote::install(system, Arc::downgrade(&node) as _);
        system.set_extension(Joined(Arc::downgrade(&node)));
        let runtime = system.runtime();
        let pump = runtime.spawn(self.connection.pump(node.clone()));
        let coordinator = runtime.spawn(coordinator::run(node.clone()));
        Ok(leave::install(&node, pump, coordinator)?)
    }
}

impl Node {
    pub(crate) fn family(&self, name: &str) -> Option<Arc<Family>> {
        self.families.read().get(name).cloned()
    }

    pub(crate) fn families(&self) -> Vec<Arc<Family>> {
        let mut families = Vec::from_iter(self.families.read().values().cloned());
        families.sort_by(|a, b| a.name().cmp(b.name()));
        families
    }

    pub(crate) fn roster(&self) -> Arc<Roster> {
        self.roster.read().clone()
    }

    /// What the others should know of this node.
    pub(crate) fn member(&self) -> Member {
        let hosted = self.families().into_iter().filter(|it| it.is_offered());
        Member {
            id: self.id,
            name: self.name.clone(),
            hosts: hosted.map(|family| family.name().into()).collect(),
            leaving: self.leaving.load(SeqCst),
        }
    }

    pub(crate) fn is_shut(&self) -> bool {
        self.is_shut.load(SeqCst)
    }

    /// Makes dead letters of all that waits to be sent, and of all that is sent from now on.
    pub(crate) fn shut(self: &Arc<Self>) {
        self.is_shut.store(true, SeqCst);
        self.transport.shut(self);
        let families = std::mem::take(&mut *self.families.write());
        families.values().for_each(|family| family.shut());
    }
}

impl Remoting for Node {
    fn node(&self) -> (Uuid, &str) {
        (self.id, &self.name)
    }

    fn import(self: Arc<Self>, locator: Locator, message: TypeId) -> Option<AnyRef> {
        crate::transport::import(&self, locator, self.registry.by_type(message)?)
    }

    fn carries(&self, message: TypeId) -> bool {
        self.registry.by_type(message).is_some()
    }

    fn spread(self: Arc<Self>, region: Region) -> Arc<dyn Placement> {
        let family = Family::new(self.clone(), region);
        let mut families = self.families.write();
        let unwanted = match self.is_shut() {
            true => Some(family.clone()),
            false => families.insert(family.name().into(), family.clone()),
        };
        drop(families);
        unwanted.inspect(|family| family.shut());
        self.renew_now.notify_one();
        self.review_now.notify_one();
        family
    }
}

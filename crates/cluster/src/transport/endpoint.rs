//! This node's end of every link.

use async_nats::Client;
use async_nats::connection::State;
use quillon_core::{ActorSystem, Registry};
use tokio::sync::Notify;
use uuid::Uuid;

use crate::options::ClusterSettings;

pub(crate) struct Endpoint {
    pub(crate) id: Uuid,
    pub(crate) name: String,
    pub(crate) system: ActorSystem,
    pub(crate) registry: Registry,
    pub(crate) settings: ClusterSettings,
    pub(super) client: Client,
    /// What this cluster's NATS subjects begin with.
    pub(super) prefix: String,
    pub(super) wake_io: Notify,
}

impl Endpoint {
    pub(crate) fn is_connected(&self) -> bool {
        self.client.connection_state() == State::Connected
    }
}

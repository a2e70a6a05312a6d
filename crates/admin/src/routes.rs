//! Puts the endpoints of one system together.

use std::net::SocketAddr;

use axum::Router;
use quillon_core::ActorSystem;

use crate::{AdminOptions, probes};

/// What the builder left with the system for its endpoints.
#[derive(Default)]
#[allow(dead_code)]
pub(crate) struct Setup {
    pub(crate) options: AdminOptions,
    /// The `quillon` block in effect, with its secrets masked.
    pub(crate) config: serde_json::Value,
    pub(crate) address: Option<SocketAddr>,
}

/// Gives every [`ActorSystem`] its HTTP endpoints.
///
/// ```
/// use quillon_admin::AdminExt;
///
/// # fn demo(system: quillon_core::ActorSystem) {
/// let app = axum::Router::new().nest("/admin", system.admin_router());
/// # }
/// ```
pub trait AdminExt {
    /// The endpoints, to mount in a server of your own.
    fn admin_router(&self) -> Router;

    /// Where the system's own server listens, if it has one.
    fn admin_address(&self) -> Option<SocketAddr>;
}

impl AdminExt for ActorSystem {
    fn admin_router(&self) -> Router {
        probes::router(self.clone())
    }

    fn admin_address(&self) -> Option<SocketAddr> {
        self.extension::<Setup>()?.address
    }
}

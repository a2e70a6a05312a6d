//! Serves the endpoints on a port of their own.

use std::time::Duration;

use quillon_core::ActorSystem;
use tokio::net::TcpListener;
use tokio::sync::oneshot;

use crate::routes::Setup;
use crate::{AdminError, AdminExt, AdminOptions};

/// How long the end of shutdown waits for requests that are under way.
const GRACE: Duration = Duration::from_millis(500);

/// Joins the endpoints to a system, in two steps so that a port that is taken is found before
/// anything else has started. The system builder does this for you.
#[must_use]
pub struct Wiring {
    setup: Setup,
    listener: Option<TcpListener>,
}

impl Wiring {
    /// Opens the port, if `options` name one. `config` is the `quillon` block to show to
    /// operators, with its secrets masked.
    pub async fn bind(
        options: AdminOptions,
        config: serde_json::Value,
    ) -> Result<Self, AdminError> {
        options.check()?;
        let (mut listener, mut address) = (None, None);
        if let Some(wanted) = options.get_listen() {
            let refused = |cause| AdminError::Bind {
                address: wanted.into(),
                cause,
            };
            let bound = TcpListener::bind(wanted).await.map_err(refused)?;
            address = Some(bound.local_addr().map_err(refused)?);
            listener = Some(bound);
        }
        let setup = Setup {
            options,
            config,
            address,
        };
        Ok(Self { setup, listener })
    }

    /// Serves until the very end of the system's shutdown, so that it can be watched.
    pub fn attach(self, system: &ActorSystem) -> Result<(), AdminError> {
        let address = self.setup.address;
        system.set_extension(self.setup);
        let (Some(listener), Some(address)) = (self.listener, address) else {
            return Ok(());
        };
        tracing::info!(system = system.name(), %address, "serving the admin endpoints");
        let (stop, stopped) = oneshot::channel::<()>();
        let server = axum::serve(listener, system.admin_router())
            .with_graceful_shutdown(async { stopped.await.unwrap_or_default() });
        let mut server = system.runtime().spawn(server.into_future());
        let shutdown = system.coordinated_shutdown();
        Ok(
            shutdown.add_final_task("stop-admin-server", |_| async move {
                drop(stop);
                // A client that holds its connection open is no failure of the shutdown.
                if tokio::time::timeout(GRACE, &mut server).await.is_err() {
                    server.abort();
                    let _ = server.await;
                }
                Ok(())
            })?,
        )
    }
}

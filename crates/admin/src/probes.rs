//! What an orchestrator and a monitor ask for.

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::get;
use quillon_core::ActorSystem;

pub(crate) fn router(system: ActorSystem) -> Router {
    Router::new()
        .route("/health", get(|| async { "ok\n" }))
        .route("/ready", get(ready))
        .with_state(system)
}

async fn ready(State(system): State<ActorSystem>) -> (StatusCode, &'static str) {
    if system.coordinated_shutdown().is_started() {
        (StatusCode::SERVICE_UNAVAILABLE, "shutting down\n")
    } else {
        (StatusCode::OK, "ready\n")
    }
}

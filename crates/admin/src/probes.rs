//! What an orchestrator and a monitor ask for.

use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use quillon_core::ActorSystem;
use quillon_metrics::{MetricsExt, prometheus};

pub(crate) fn router(system: ActorSystem) -> Router {
    Router::new()
        .route("/metrics", get(metrics))
        .route("/health", get(|| async { "ok\n" }))
        .route("/ready", get(ready))
        .with_state(system)
}

async fn metrics(State(system): State<ActorSystem>) -> Response {
    match system.metrics().render().await {
        Ok(text) => ([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], text).into_response(),
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, format!("{error}\n")).into_response(),
    }
}

async fn ready(State(system): State<ActorSystem>) -> (StatusCode, &'static str) {
    if system.coordinated_shutdown().is_started() {
        (StatusCode::SERVICE_UNAVAILABLE, "shutting down\n")
    } else {
        (StatusCode::OK, "ready\n")
    }
}

//! The actor tree, one page of one parent's children at a time.

use std::cmp::Reverse;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use quillon_core::{ActorPath, ActorSystem, AnyRef};
use serde::Deserialize;
use serde_json::{Value, json};

use super::error::Params;
use super::{Api, ApiError, Result, page_size};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Request {
    parent: Option<String>,
    /// Part of a child's name.
    name: String,
    order: Order,
    offset: usize,
    limit: Option<usize>,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Order {
    #[default]
    Oldest,
    Mailbox,
    Restarts,
}

pub(super) async fn page(
    State(api): State<Api>,
    Params(request): Params<Request>,
) -> Result<Json<Value>> {
    // A parent may have a million children, and the workers have actors to run.
    let page = tokio::task::spawn_blocking(move || read_page(&api.system, &request)).await;
    page.map_err(|error| ApiError(StatusCode::SERVICE_UNAVAILABLE, error.to_string()))?
        .map(Json)
}

fn read_page(system: &ActorSystem, request: &Request) -> Result<Value> {
    let size = page_size(request.limit)?;
    let mut children = children_of(system, request.parent.as_deref().unwrap_or("/user"))?;
    if !request.name.is_empty() {
        children.retain(|child| child.name().contains(&request.name));
    }
    // Cached, because the figures move during the sort.
    match request.order {
        Order::Oldest => {}
        Order::Mailbox => children.sort_by_cached_key(|child| Reverse(child.mailbox_depth())),
        Order::Restarts => children.sort_by_cached_key(|child| Reverse(child.restarts())),
    }
    let actors: Vec<_> = children
        .iter()
        .skip(request.offset)
        .take(size)
        .map(describe)
        .collect();
    Ok(json!({ "total": children.len(), "actors": actors }))
}

fn children_of(system: &ActorSystem, parent: &str) -> Result<Vec<AnyRef>> {
    let path = parent
        .parse::<ActorPath>()
        .map_err(|error| ApiError::invalid(error.to_string()))?;
    if path.local() == "/user" {
        return Ok(system.children());
    }
    let missing = || ApiError(StatusCode::NOT_FOUND, format!("no actor lives at {path}"));
    Ok(system
        .find_running(path.as_str())
        .ok_or_else(missing)?
        .children())
}

fn describe(actor: &AnyRef) -> Value {
    json!({
        "path": actor.path().local(),
        "name": actor.name(),
        "class": actor.class(),
        "message_type": actor.message_type(),
        "status": actor.status(),
        "mailbox_depth": actor.mailbox_depth(),
        "mailbox_capacity": actor.mailbox_capacity(),
        "restarts": actor.restarts(),
        "children": actor.child_count(),
    })
}

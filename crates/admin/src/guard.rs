//! Who may use the API, and what a browser may do with its answers.
//!
//! The token travels only in a header. With no cookie, a browser has nothing to attach to another
//! page's request; the origin check is a second wall.

use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::header::{self, HeaderName, HeaderValue};
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};

use crate::api::ApiError;
use crate::routes::Setup;

const SAFE_HEADERS: [(&str, &str); 6] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
         base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
         require-trusted-types-for 'script'; trusted-types 'none'",
    ),
    ("cache-control", "no-store"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    // With `no-referrer`, some browsers send `Origin: null` to the page's own server.
    ("referrer-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
];

pub(crate) fn with_safe_headers(router: Router) -> Router {
    router.route_layer(middleware::map_response(async |mut response: Response| {
        response
            .headers_mut()
            .extend(SAFE_HEADERS.map(|(name, value)| {
                (
                    HeaderName::from_static(name),
                    HeaderValue::from_static(value),
                )
            }));
        response
    }))
}

/// Runs before any body is read.
pub(crate) async fn admit(
    State(setup): State<Arc<Setup>>,
    request: Request,
    next: Next,
) -> Response {
    if is_foreign(&request) {
        return ApiError(
            StatusCode::FORBIDDEN,
            "the request came from another site's page".into(),
        )
        .into_response();
    }
    if !bearer(request.headers()).is_some_and(|offered| setup.token.matches(offered)) {
        let problem = "the token is missing or wrong; send it as `Authorization: Bearer <token>`";
        let error = ApiError(StatusCode::UNAUTHORIZED, problem.into());
        return ([(header::WWW_AUTHENTICATE, "Bearer")], error).into_response();
    }
    next.run(request).await
}

fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers
        .get(header::AUTHORIZATION)?
        .to_str()
        .ok()?
        .split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

/// The browser's own verdict comes first, because a proxy may have rewritten `Host`.
fn is_foreign(request: &Request) -> bool {
    let text = |name| Some(request.headers().get(name)?.to_str().unwrap_or_default());
    if let Some(site) = text("sec-fetch-site") {
        return !matches!(site, "same-origin" | "none");
    }
    let host = text("host").or(request.uri().authority().map(|it| it.as_str()));
    text("origin").is_some_and(|origin| {
        origin
            .split_once("://")
            .is_none_or(|(_, origin)| Some(origin) != host)
    })
}

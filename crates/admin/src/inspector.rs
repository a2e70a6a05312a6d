//! The inspector's files. They hold no data, so they need no token; the page asks for one.

use std::net::SocketAddr;

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use crate::token::Token;
use crate::wire::reachable;

macro_rules! files {
    ($($kind:literal: $($name:literal),+;)*) => {
        [$($((concat!("/inspector/", $name), $kind, include_str!(concat!("../inspector/", $name))),)+)*]
    };
}

pub(crate) fn router() -> Router {
    let page = (
        "/inspector",
        "text/html; charset=utf-8",
        include_str!("../inspector/index.html"),
    );
    let files = files! {
        "image/svg+xml": "icon.svg";
        "text/css; charset=utf-8": "theme.css", "layout.css";
        "text/javascript; charset=utf-8": "actions.js", "actors.js", "api.js", "cluster.js", "detail.js", "dom.js",
            "format.js", "letters.js", "main.js", "summary.js";
    };
    files
        .into_iter()
        .chain([page])
        .fold(Router::new(), |router, (path, kind, text)| {
            router.route(path, get(([(CONTENT_TYPE, kind)], text)))
        })
}

/// A browser keeps the fragment to itself, so the token is in no request line.
pub(crate) fn url(address: SocketAddr, token: &Token) -> String {
    let token = utf8_percent_encode(token.expose(), NON_ALPHANUMERIC);
    format!("http://{}/inspector#token={token}", reachable(address))
}

//! Answers in JSON Lines, made only as fast as the client reads them.

use std::task::{Context, Poll};

use axum::BoxError;
use axum::body::Body;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use futures::{Stream, StreamExt, stream};
use quillon_deadletters::QueueError;
use serde::Serialize;

/// Lines that are ready together go out together, up to about this many bytes.
const CHUNK: usize = 64 << 10;

/// An `Err` breaks off the response, so that no client takes a part for the whole.
pub(super) fn respond<T: Serialize>(
    items: impl Stream<Item = Result<T, QueueError>> + Send + 'static,
) -> Response {
    let mut items = Box::pin(items.fuse());
    let chunks = stream::poll_fn(move |cx: &mut Context<'_>| {
        let mut chunk = Vec::new();
        while chunk.len() < CHUNK {
            match items.poll_next_unpin(cx) {
                Poll::Ready(Some(item)) => serde_json::to_writer(&mut chunk, &item?)?,
                Poll::Ready(None) if chunk.is_empty() => return Poll::Ready(None),
                Poll::Pending if chunk.is_empty() => return Poll::Pending,
                _ => break,
            }
            chunk.push(b'\n');
        }
        Poll::Ready(Some(Ok::<_, BoxError>(chunk)))
    });
    (
        [(CONTENT_TYPE, "application/jsonl")],
        Body::from_stream(chunks),
    )
        .into_response()
}

//! Messages between nodes: one link for each peer, and one I/O task that moves all their frames.
//!
//! A message, an answer or a signal travels as one *item*. It is *in flight* until it is *settled*:
//! acknowledged, refused or given up on. The files, lowest first:
//!
//! 1. `wire` is the format, `window` the numbering and resending, `endpoint` this node's own end,
//!    and `upcalls` the traits through which the transport reaches the layers above.
//! 2. `asks` and `in_flight` account for items, and `link` is the channel to one peer.
//! 3. `outbound` encodes onto a link, `backpressure` holds senders back, and `refs` has remote refs.
//! 4. `peers` has those parts for each peer, `inbound` delivers a frame, and `connection` runs NATS.

mod asks;
mod backpressure;
mod connection;
mod endpoint;
mod in_flight;
mod inbound;
mod link;
mod outbound;
mod peers;
mod refs;
mod upcalls;
mod window;
mod wire;

pub(crate) use backpressure::Gate;
pub(crate) use connection::Connection;
pub(crate) use endpoint::Endpoint;
pub(crate) use in_flight::Destination;
pub(crate) use peers::{Peer, Transport};
pub(crate) use upcalls::{EntityHost, Listener, NotTaken};
pub(crate) use wire::Refusal;

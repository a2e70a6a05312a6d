//! Clusters on real servers, which `cargo xtask test` starts.

mod backpressure;
mod entities;
mod failover;
mod joining;
#[cfg(unix)]
mod logins;
#[cfg(unix)]
mod membership;
#[cfg(unix)]
mod processes;
mod refs;
mod support;

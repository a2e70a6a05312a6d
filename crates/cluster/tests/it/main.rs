//! Clusters on real servers, which `cargo xtask test` starts.

mod entities;
mod joining;
#[cfg(unix)]
mod processes;
mod refs;
mod support;

//! Tests of the built `quillon` command.

mod config;

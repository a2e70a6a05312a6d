//! Tests of the public API.

mod listeners;
mod streams;

//! Compiles and runs the Rust code of each page in `docs/`.

#[doc = include_str!("../../../docs/dead-letters.md")]
mod dead_letters {}

#[doc = include_str!("../../../docs/serialization.md")]
mod serialization {}

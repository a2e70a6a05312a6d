//! What Quillon's other crates need of this one. It is not for applications, and changes freely.

pub use crate::retry::{Failed, retry};

//! What Quillon's other crates need of this one. It is not for applications, and changes freely.

pub use crate::retry::{Failed, retry};

/// Whether the actor has a [`Retry`](crate::Retry) policy, which an `Err` from its handler goes to.
pub fn has_retry_policy<A: crate::Actor>(ctx: &mut crate::Context<A>) -> bool {
    ctx.existing_extras().is_some_and(|it| it.retry.is_some())
}

//! The fences around users' code: no panic passes them.

use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::error::ActorError;

#[inline(always)]
pub(crate) fn catch<R>(f: impl FnOnce() -> R) -> Result<R, ActorError> {
    catch_unwind(AssertUnwindSafe(f)).map_err(ActorError::from_panic)
}

/// Drops a value whose `Drop` is not ours. The panic hook has already reported any panic.
#[inline(always)]
pub(crate) fn discard<T>(value: T) {
    let _ = catch(|| drop(value));
}

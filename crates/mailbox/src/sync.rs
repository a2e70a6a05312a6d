//! What Quillon's concurrent code is built from: the usual types, or loom's when its models run.

#[cfg(quillon_loom)]
pub use loom::{
    cell::UnsafeCell,
    sync::atomic::{AtomicBool, AtomicUsize},
};
#[cfg(not(quillon_loom))]
pub use std::sync::atomic::{AtomicBool, AtomicUsize};

/// The standard library's, with loom's interface.
#[cfg(not(quillon_loom))]
pub struct UnsafeCell<T>(std::cell::UnsafeCell<T>);

#[cfg(not(quillon_loom))]
impl<T> UnsafeCell<T> {
    /// A cell that holds `value`.
    #[inline(always)]
    pub fn new(value: T) -> Self {
        Self(value.into())
    }

    /// Gives `access` a pointer to the value.
    #[inline(always)]
    pub fn with_mut<R>(&self, access: impl FnOnce(*mut T) -> R) -> R {
        access(self.0.get())
    }
}

/// Tries until `attempt` succeeds. The pauses grow steeply, which leaves the winner's cache line
/// alone for long runs of pushes.
#[inline(always)]
pub fn spin_until<R>(attempt: impl Fn() -> Option<R>) -> R {
    attempt().unwrap_or_else(|| retry(attempt))
}

#[cold]
fn retry<R>(attempt: impl Fn() -> Option<R>) -> R {
    let mut failures = 0_u32;
    loop {
        match failures {
            #[cfg(quillon_loom)]
            0.. => loom::thread::yield_now(),
            #[cfg(not(quillon_loom))]
            0..4 => (0..16 << failures).for_each(|_| std::hint::spin_loop()),
            #[cfg(not(quillon_loom))]
            4..8 => std::thread::yield_now(),
            // Yielding does not let a holder of lower priority run; sleeping does.
            #[cfg(not(quillon_loom))]
            8.. => std::thread::sleep(std::time::Duration::from_micros(50)),
        }
        failures = failures.saturating_add(1);
        if let Some(result) = attempt() {
            return result;
        }
    }
}

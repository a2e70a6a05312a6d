//! What the lock-free code is built from: std's types, or loom's when its models run.

#[cfg(all(test, quillon_loom))]
pub(crate) use loom::{cell::UnsafeCell, sync::atomic::AtomicUsize};
#[cfg(not(all(test, quillon_loom)))]
pub(crate) use {plain::UnsafeCell, std::sync::atomic::AtomicUsize};

#[cfg(not(all(test, quillon_loom)))]
mod plain {
    /// With loom's interface.
    pub(crate) struct UnsafeCell<T>(std::cell::UnsafeCell<T>);

    impl<T> UnsafeCell<T> {
        #[inline(always)]
        pub(crate) fn new(value: T) -> Self {
            Self(value.into())
        }

        #[inline(always)]
        pub(crate) fn with_mut<R>(&self, f: impl FnOnce(*mut T) -> R) -> R {
            f(self.0.get())
        }
    }
}

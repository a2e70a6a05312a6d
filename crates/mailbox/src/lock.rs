/// A lock for sections of a few instructions that run no foreign code.
///
/// It costs one atomic read-modify-write where a parking mutex costs two, because nobody needs
/// waking on release. Waiters back off steeply instead, which also leaves the holder's cache line
/// alone for long runs of pushes.
#[derive(Debug, Default)]
pub struct Lock<T>(Inner<T>);

#[cfg(not(quillon_loom))]
type Inner<T> = spin::mutex::SpinMutex<T>;
#[cfg(quillon_loom)]
type Inner<T> = loom::sync::Mutex<T>;

#[cfg(not(quillon_loom))]
pub(crate) type Guard<'a, T> = spin::mutex::SpinMutexGuard<'a, T>;
#[cfg(quillon_loom)]
pub(crate) type Guard<'a, T> = loom::sync::MutexGuard<'a, T>;

impl<T> Lock<T> {
    /// An unlocked lock around `value`.
    pub fn new(value: T) -> Self {
        Self(Inner::new(value))
    }

    /// Waits for the lock.
    #[cfg(not(quillon_loom))]
    #[inline(always)]
    pub fn lock(&self) -> Guard<'_, T> {
        match self.0.try_lock() {
            Some(guard) => guard,
            None => self.contend(),
        }
    }

    #[cfg(not(quillon_loom))]
    #[cold]
    fn contend(&self) -> Guard<'_, T> {
        retry(|| (!self.0.is_locked()).then(|| self.0.try_lock())?)
    }

    /// Waits for the lock.
    #[cfg(quillon_loom)]
    pub fn lock(&self) -> Guard<'_, T> {
        self.0.lock().unwrap()
    }
}

/// Tries until `attempt` succeeds, waiting in between as [`Lock`] does.
#[inline(always)]
pub fn spin_until<R>(attempt: impl Fn() -> Option<R>) -> R {
    attempt().unwrap_or_else(|| retry(attempt))
}

#[cold]
fn retry<R>(attempt: impl Fn() -> Option<R>) -> R {
    let mut attempts = 0;
    loop {
        back_off(attempts);
        attempts = attempts.saturating_add(1);
        if let Some(result) = attempt() {
            return result;
        }
    }
}

#[cfg(quillon_loom)]
fn back_off(_: u32) {
    loom::thread::yield_now();
}

#[cfg(not(quillon_loom))]
fn back_off(attempt: u32) {
    match attempt {
        0..4 => (0..16 << attempt).for_each(|_| std::hint::spin_loop()),
        4..8 => std::thread::yield_now(),
        // Yielding does not let a holder of lower priority run; sleeping does.
        _ => std::thread::sleep(std::time::Duration::from_micros(50)),
    }
}

//! Asking for cache lines ahead of their use.

const CACHE_LINE: usize = 64;

/// Starts to fetch `LINES` cache lines from `start` on, so that their use will not wait for memory
/// or another core, line after line. It is only a hint, and any address will do.
#[inline(always)]
pub fn prefetch<const LINES: usize>(start: *const u8) {
    for _line in (0..LINES).map(|line| start.wrapping_add(line * CACHE_LINE)) {
        // `_mm_prefetch` would fetch it only for reading, unless the build names a later processor.
        // SAFETY: it accesses nothing, and never faults. Processors that lack it take it for a no-op.
        #[cfg(all(target_arch = "x86_64", not(miri)))]
        #[allow(unsafe_code)]
        unsafe {
            std::arch::asm!("prefetchw [{}]", in(reg) _line, options(nostack, readonly, preserves_flags));
        }
    }
}

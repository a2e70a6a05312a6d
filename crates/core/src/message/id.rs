//! Letters' ids: UUIDv7s that rise strictly within a process, and follow those of earlier ones.
//!
//! `Uuid::now_v7` promises the same, but its lock and its cryptographic generator were a quarter
//! of the cost of a letter. An id is no secret.

use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use uuid::Uuid;

/// The counter within a millisecond: all of `rand_a`, and the first six bits of `rand_b`.
const COUNTER_BITS: u32 = 18;
const VERSION: u64 = 7;
const VARIANT: u64 = 0b10;

/// The millisecond and counter of the latest id.
static LATEST: AtomicU64 = AtomicU64::new(0);

/// Makes every later id higher than `stored`, even if the clock is behind the time in it.
pub fn follow(stored: Uuid) {
    let (high, low) = stored.as_u64_pair();
    let tick = (high >> 16) << COUNTER_BITS | (high & 0xfff) << 6 | (low >> 56) & 0x3f;
    LATEST.fetch_max(tick, Relaxed);
}

/// A new id for a letter, later than all before it in this process.
#[inline]
pub fn next() -> Uuid {
    let millisecond = millisecond();
    let after = |last: u64| (last + 1).max(millisecond << COUNTER_BITS);
    let tick = after(LATEST.update(Relaxed, Relaxed, after));

    // In words rather than through uuid's builder, whose byte-wise copies stall the processor.
    let high = (tick >> COUNTER_BITS) << 16 | VERSION << 12 | (tick >> 6) & 0xfff;
    let low = VARIANT << 62 | (tick & 0x3f) << 56 | fastrand::u64(..) >> 8;
    Uuid::from_u64_pair(high, low)
}

/// Since 1970. Comparing times is much cheaper than subtracting them.
#[inline]
fn millisecond() -> u64 {
    thread_local!(static LAST: Cell<(u64, SystemTime)> = const { Cell::new((0, UNIX_EPOCH)) });
    let (now, (last, its_end)) = (SystemTime::now(), LAST.get());
    // A clock that was set back changes nothing, since ids never fall.
    if now < its_end {
        return last;
    }
    let millisecond = now
        .duration_since(UNIX_EPOCH)
        .unwrap_or_default()
        .as_millis() as u64;
    LAST.set((
        millisecond,
        UNIX_EPOCH + Duration::from_millis(millisecond + 1),
    ));
    millisecond
}

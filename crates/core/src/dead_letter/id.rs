//! Letters' ids: UUIDv7s that rise strictly within a process.
//!
//! `Uuid::now_v7` promises the same, but its lock and its cryptographic generator were a quarter
//! of the cost of a letter. An id is no secret.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{SystemTime, UNIX_EPOCH};

use uuid::{Builder, Uuid};

/// The counter within a millisecond: all of `rand_a`, and the first six bits of `rand_b`.
const COUNTER_BITS: u32 = 18;

pub(super) fn next() -> Uuid {
    static LAST: AtomicU64 = AtomicU64::new(0);
    let now = SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .unwrap_or_default();
    let millisecond = now.as_secs() * 1_000 + u64::from(now.subsec_millis());
    let after = |last: u64| (last + 1).max(millisecond << COUNTER_BITS);
    let tick = after(LAST.update(Relaxed, Relaxed, after));

    let mut rest = [0; 10];
    rest[2..].copy_from_slice(&fastrand::u64(..).to_ne_bytes());
    // The builder overwrites the top four bits of the first byte, and the top two of the third.
    rest[..3].copy_from_slice(&[(tick >> 14) as u8, (tick >> 6) as u8, tick as u8]);
    Builder::from_unix_timestamp_millis(tick >> COUNTER_BITS, &rest).into_uuid()
}

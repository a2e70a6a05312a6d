//! Idempotency keys, and the secrets that the processes on one database share.

use std::time::Duration;

use hashbrown::HashMap;
use parking_lot::Mutex;
use tokio::time::Instant;
use uuid::Uuid;

use super::{StoreError, async_trait};

/// One [`KeyStore::sweep`] deletes at most this many keys.
pub const SWEEP_KEYS: usize = 4_096;

/// Records which pieces of work are under way or done.
///
/// 1. Each call is atomic, and durable when it returns.
/// 2. Times are read from the database's clock. A key whose time is up counts as absent.
/// 3. A call is given no key twice, none over 128 bytes, and no duration over a century.
#[async_trait]
pub trait KeyStore: Send + Sync + 'static {
    /// Gives `owner` each key that is absent or already its own, for `lease` from now, and returns
    /// the state of each in order.
    async fn claim(
        &self,
        owner: Uuid,
        keys: Vec<Vec<u8>>,
        lease: Duration,
    ) -> Result<Vec<KeyState>, StoreError>;

    /// Keeps the keys in `done` for `time_to_live`, whoever holds them, and frees those in
    /// `released` that `owner` holds.
    async fn settle(
        &self,
        owner: Uuid,
        done: Vec<Vec<u8>>,
        released: Vec<Vec<u8>>,
        time_to_live: Duration,
    ) -> Result<(), StoreError>;

    /// Deletes up to [`SWEEP_KEYS`] keys whose time is up, and returns how many.
    async fn sweep(&self) -> Result<usize, StoreError>;

    /// The secret of this name. If there is none, `fresh` becomes it.
    async fn secret(&self, name: &str, fresh: Vec<u8>) -> Result<Vec<u8>, StoreError>;
}

/// What a [claim](KeyStore::claim) found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeyState {
    /// The caller holds it.
    Claimed,
    /// Another owner holds it, and may yet fail.
    Busy,
    /// Its work is done.
    Done,
}

#[derive(Default)]
pub(super) struct MemoryKeys {
    keys: Mutex<HashMap<Vec<u8>, Row>>,
    secrets: Mutex<HashMap<String, Vec<u8>>>,
}

/// The owner, or none once it is done, and when its time is up.
type Row = (Option<Uuid>, Instant);

#[async_trait]
impl KeyStore for MemoryKeys {
    async fn claim(
        &self,
        owner: Uuid,
        keys: Vec<Vec<u8>>,
        lease: Duration,
    ) -> Result<Vec<KeyState>, StoreError> {
        let (mut rows, now) = (self.keys.lock(), Instant::now());
        let claim = |key| match rows.get(&key).filter(|row| row.1 > now) {
            Some((None, _)) => KeyState::Done,
            Some((Some(holder), _)) if *holder != owner => KeyState::Busy,
            _ => {
                rows.insert(key, (Some(owner), now + lease));
                KeyState::Claimed
            }
        };
        Ok(keys.into_iter().map(claim).collect())
    }

    async fn settle(
        &self,
        owner: Uuid,
        done: Vec<Vec<u8>>,
        released: Vec<Vec<u8>>,
        time_to_live: Duration,
    ) -> Result<(), StoreError> {
        let (mut rows, until) = (self.keys.lock(), Instant::now() + time_to_live);
        rows.extend(done.into_iter().map(|key| (key, (None, until))));
        for key in released {
            if rows.get(&key).is_some_and(|row| row.0 == Some(owner)) {
                rows.remove(&key);
            }
        }
        Ok(())
    }

    async fn sweep(&self) -> Result<usize, StoreError> {
        let (mut rows, now) = (self.keys.lock(), Instant::now());
        let expired = rows.extract_if(|_, row| row.1 <= now);
        Ok(expired.take(SWEEP_KEYS).count())
    }

    async fn secret(&self, name: &str, fresh: Vec<u8>) -> Result<Vec<u8>, StoreError> {
        Ok(self.secrets.lock().entry_ref(name).or_insert(fresh).clone())
    }
}

//! The journal database as a store of idempotency keys.

use std::time::Duration;

use uuid::Uuid;

use crate::Journal;
use crate::store::{JournalStore, KeyState, KeyStore, StoreError, async_trait};

const CENTURY: Duration = Duration::from_hours(100 * 365 * 24);

fn keys_of(store: &dyn JournalStore) -> Result<&dyn KeyStore, StoreError> {
    let absent = "this journal store has no idempotency keys; implement `JournalStore::keys`";
    store.keys().ok_or_else(|| StoreError::new(absent))
}

/// Opens the database if need be, bounds the wait for it, and takes any duration.
#[async_trait]
impl KeyStore for Journal {
    async fn claim(
        &self,
        owner: Uuid,
        keys: Vec<Vec<u8>>,
        lease: Duration,
    ) -> Result<Vec<KeyState>, StoreError> {
        let lease = lease.min(CENTURY);
        let call = |store| async move { keys_of(store)?.claim(owner, keys, lease).await };
        self.database().call(call).await
    }

    async fn settle(
        &self,
        owner: Uuid,
        done: Vec<Vec<u8>>,
        released: Vec<Vec<u8>>,
        time_to_live: Duration,
    ) -> Result<(), StoreError> {
        let time = time_to_live.min(CENTURY);
        let call = |store| async move { keys_of(store)?.settle(owner, done, released, time).await };
        self.database().call(call).await
    }

    async fn sweep(&self) -> Result<usize, StoreError> {
        let call = |store| async move { keys_of(store)?.sweep().await };
        self.database().call(call).await
    }

    async fn secret(&self, name: &str, fresh: Vec<u8>) -> Result<Vec<u8>, StoreError> {
        let call = |store| async move { keys_of(store)?.secret(name, fresh).await };
        self.database().call(call).await
    }
}

//! The part of the contract that is about [`KeyStore`].

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use uuid::Uuid;

use crate::store::KeyState::{Busy, Claimed, Done};
use crate::store::{JournalStore, KeyStore, SWEEP_KEYS};

const LONG: Duration = Duration::from_hours(100 * 365 * 24);
const OVER: Duration = Duration::ZERO;

/// Checks the keys of one journal through several handles, if it has keys.
pub(super) async fn check(handles: &[Arc<dyn JournalStore>]) {
    let handles = Vec::from_iter(handles.iter().filter_map(|handle| handle.keys()));
    let Some(&store) = handles.first() else {
        return;
    };
    a_key_is_held_then_done_or_free(store).await;
    a_key_whose_time_is_up_is_absent(store).await;
    each_key_has_one_winner(&handles).await;
    the_first_secret_stays(&handles).await;
}

fn keys(names: &[&str]) -> Vec<Vec<u8>> {
    names.iter().map(|&name| name.into()).collect()
}

async fn a_key_is_held_then_done_or_free(store: &dyn KeyStore) {
    let (one, other) = (Uuid::new_v4(), Uuid::new_v4());
    let claim = async |owner, names| store.claim(owner, keys(names), LONG).await.unwrap();
    assert_eq!(claim(one, &["c", "a\0", "b"]).await, [Claimed; 3]);
    assert_eq!(claim(other, &["a\0", "a"]).await, [Busy, Claimed]);
    let settled = store.settle(one, keys(&["c"]), keys(&["b", "a"]), LONG);
    settled.await.unwrap();
    assert_eq!(claim(one, &["c", "a", "a\0"]).await, [Done, Busy, Claimed]);
    assert_eq!(claim(other, &["c", "b"]).await, [Done, Claimed]);

    // Work that was done under a lapsed lease is done all the same, and a release does not undo it.
    store.settle(one, keys(&["b"]), vec![], LONG).await.unwrap();
    let released = store.settle(other, vec![], keys(&["b"]), LONG);
    released.await.unwrap();
    assert_eq!(claim(other, &["b"]).await, [Done]);
}

async fn a_key_whose_time_is_up_is_absent(store: &dyn KeyStore) {
    let (one, other) = (Uuid::new_v4(), Uuid::new_v4());
    let claim = async |owner, names, lease| store.claim(owner, keys(names), lease).await.unwrap();
    claim(one, &["lapsed", "renewed"], OVER).await;
    claim(one, &["renewed"], LONG).await;
    let settled = store.settle(one, keys(&["old"]), vec![], OVER);
    settled.await.unwrap();
    let states = claim(other, &["lapsed", "renewed", "old"], LONG).await;
    assert_eq!(states, [Claimed, Busy, Claimed]);

    store.sweep().await.unwrap();
    let many = Vec::from_iter((0..SWEEP_KEYS + 5).map(|n| n.to_string().into()));
    store.settle(one, many, vec![], OVER).await.unwrap();
    assert_eq!(store.sweep().await.unwrap(), SWEEP_KEYS);
    assert_eq!(store.sweep().await.unwrap(), 5);
    assert_eq!(claim(one, &["lapsed", "c"], LONG).await, [Busy, Done]);
}

/// The rivals name the keys in opposite orders, which must not deadlock them.
async fn each_key_has_one_winner(handles: &[&dyn KeyStore]) {
    let contested = Vec::from_iter((0..200).map(|n| format!("race-{n}").into_bytes()));
    let rivals = handles.iter().enumerate().map(async |(rival, store)| {
        let mut keys = contested.clone();
        if rival % 2 == 1 {
            keys.reverse();
        }
        let states = store.claim(Uuid::new_v4(), keys.clone(), LONG).await;
        let states = keys.into_iter().zip(states.unwrap());
        Vec::from_iter(states.filter_map(|(key, state)| (state == Claimed).then_some(key)))
    });
    let (mut won, mut all) = (join_all(rivals).await.concat(), contested.clone());
    won.sort();
    all.sort();
    assert_eq!(won, all);
}

async fn the_first_secret_stays(handles: &[&dyn KeyStore]) {
    let rivals = (0_u8..).zip(handles);
    let offers = rivals.map(async |(n, store)| store.secret("s", vec![n; 32]).await.unwrap());
    let secrets = join_all(offers).await;
    assert!(secrets.iter().all(|it| it.len() == 32 && *it == secrets[0]));
    assert_eq!(handles[0].secret("t", vec![9]).await.unwrap(), [9]);
}

//! Many actors at once, and a runtime with no thread to spare.

use std::time::Duration;

use futures::future::join_all;

use super::*;

#[tokio::test(flavor = "multi_thread")]
async fn thousands_of_cold_entities_recover_their_own_states() {
    for place in Place::each() {
        for round in 1..=2 {
            let system = place.start().await;
            let counters = system
                .entities("counters", |id| Persistent::new(id, Counter))
                .unwrap();
            // Some pass a snapshot.
            let commands = |id: u64| {
                if id.is_multiple_of(100) {
                    8
                } else {
                    1 + id % 2
                }
            };
            let ask = |id: u64| {
                (1..commands(id)).for_each(|_| {
                    counters.tell(id.to_string(), Add("x".into(), Reply::detached()))
                });
                let ask = counters.ask(id.to_string(), |reply| Add("x".into(), reply));
                ask.timeout(Duration::from_secs(120))
            };
            for (id, count) in (0..).zip(join_all((0..3_000).map(ask)).await) {
                assert_eq!(count.unwrap(), 2 * round * commands(id));
            }
            assert_eq!(system.stats().dead_letters_total(), 0);
            system.terminate().await.unwrap();
        }
    }
}

#[test]
fn sqlite_works_while_the_blocking_pool_is_full() {
    use tokio::runtime::Builder;

    for mut builder in [Builder::new_multi_thread(), Builder::new_current_thread()] {
        let runtime = builder
            .max_blocking_threads(1)
            .enable_all()
            .build()
            .unwrap();
        let (_hold, held) = std::sync::mpsc::channel::<()>();
        runtime.spawn_blocking(move || held.recv());
        let work = async {
            let place = Place::sqlite();
            let system = place.start().await;
            assert_eq!(add(&counter(&system, "a"), "x").await.unwrap(), 2);
            crate::common::lose(&system, "/user/nobody", 1..=1);
            system.dead_letters().flush().await.unwrap();
        };
        let bounded = async { tokio::time::timeout(Duration::from_secs(60), work).await };
        runtime.block_on(bounded).unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn a_paused_clock_waits_for_sqlite() {
    let place = Place::sqlite();
    let (system, began) = (place.start().await, tokio::time::Instant::now());
    let actor = counter(&system, "a");
    for count in 1..=50 {
        assert_eq!(add(&actor, "x").await.unwrap(), 2 * count);
    }
    assert_eq!(began.elapsed(), Duration::ZERO);
}

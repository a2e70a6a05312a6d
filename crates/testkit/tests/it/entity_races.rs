//! Passivation against senders on other threads.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use crate::common::*;

const IDS: usize = 3;
const SENDERS: usize = 4;
const EACH: u32 = 3_000;

#[derive(Default)]
struct Census {
    alive: [AtomicU32; IDS],
    instances: AtomicU32,
    overlaps: AtomicU32,
}

/// A sender, and the number of its message.
type Numbered = (usize, u32);

/// Passivates at every chance.
struct Restless {
    id: usize,
    census: Arc<Census>,
    seen: Recipient<(usize, Numbered)>,
}

impl Drop for Restless {
    fn drop(&mut self) {
        self.census.alive[self.id].fetch_sub(1, SeqCst);
    }
}

impl Actor for Restless {
    type Message = Numbered;

    async fn handle(&mut self, message: Numbered, ctx: &mut Context<Self>) -> ActorResult {
        self.seen.tell((self.id, message));
        ctx.passivate();
        Ok(())
    }

    async fn stopped(&mut self, _: &mut Context<Self>) -> ActorResult {
        if self.census.instances.load(SeqCst).is_multiple_of(4) {
            tokio::task::yield_now().await;
        }
        Ok(())
    }
}

async fn race(options: SpawnOptions<Numbered>, only_waiting_sends: bool) {
    let kit = TestKit::new();
    let (seen, census) = (kit.probe(), Arc::<Census>::default());
    let (report, shared) = (seen.recipient(), census.clone());
    let factory = move |id: &str| {
        let id: usize = id.parse().unwrap();
        shared.instances.fetch_add(1, SeqCst);
        shared
            .overlaps
            .fetch_add(shared.alive[id].fetch_add(1, SeqCst), SeqCst);
        Restless {
            id,
            census: shared.clone(),
            seen: report.clone(),
        }
    };
    let entities = kit
        .entities_with("e", options.passivate_after(ms(1)), factory)
        .unwrap();

    let senders = (0..SENDERS).map(|sender| {
        let (entities, system) = (entities.clone(), kit.system().clone());
        tokio::spawn(async move {
            for n in 0..EACH {
                let (id, message) = ((n as usize % IDS).to_string(), (sender, n));
                let path = format!("/user/e/entity-{id}");
                match sender {
                    0 if !only_waiting_sends => entities.tell(&id, message),
                    1 if !only_waiting_sends => system.select(path).tell(message),
                    2 => {
                        let permit = spi::reserve(&system.resolve(path).unwrap()).await.unwrap();
                        spi::Mail::new(Box::new(message), "", Default::default())
                            .deliver_into(permit);
                    }
                    _ => entities.get(&id).send(message).await.unwrap(),
                }
                // Leaves gaps, in which an entity finds its mailbox empty and retires.
                for _ in 0..n % 7 {
                    tokio::task::yield_now().await;
                }
            }
        })
    });
    futures::future::try_join_all(senders).await.unwrap();

    let mut next = HashMap::new();
    for (id, (sender, n)) in seen.receive_n(SENDERS * EACH as usize).await {
        let expected = next.entry((id, sender)).or_insert(id as u32);
        assert_eq!(n, *expected, "from sender {sender} to entity {id}");
        *expected += IDS as u32;
    }
    entities.parent().stop();
    kit.expect_no_leaked_actors().await;
    kit.expect_no_dead_letters().await;
    assert_eq!((seen.drain(), census.overlaps.load(SeqCst)), (vec![], 0));
    assert!(census.instances.load(SeqCst) >= SENDERS as u32 * EACH);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn each_message_is_handled_once_in_order_by_instances_that_never_overlap() {
    race(SpawnOptions::new(), false).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn senders_that_wait_for_room_lose_nothing_to_passivation() {
    race(bounded(1), true).await;
}

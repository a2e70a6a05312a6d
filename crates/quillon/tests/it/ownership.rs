//! Who holds a letter: rival claims, and the memory store's values.

use std::sync::Arc;

use quillon::Uuid;
use quillon::dead_letters::DeadLetters;
use quillon::dead_letters::store::{LetterStore, MemoryStore, Query};
use quillon::prelude::*;
use tokio::sync::Semaphore;

use crate::common::*;

/// A system whose recorder holds each order until it is let go.
struct Process {
    queue: DeadLetters,
    gate: Arc<Semaphore>,
    system: ActorSystem,
}

struct Gated(Arc<Semaphore>, bool);

impl Actor for Gated {
    type Message = Order;

    async fn handle(&mut self, _: Order, _: &mut Context<Self>) -> ActorResult {
        self.0.acquire().await?.forget();
        self.1.then_some(()).ok_or("refused".into())
    }
}

impl Process {
    async fn start(store: &Arc<MemoryStore>, succeeds: bool) -> Self {
        let builder = ActorSystem::builder("test")
            .dead_letters(DeadLetterOptions::new().store(Store::Persistent))
            .dead_letter_store(store.clone());
        let system = builder.register::<Order>().start().await.unwrap();
        let gate = Arc::new(Semaphore::new(0));
        let recorder = gate.clone();
        system
            .spawn("recorder", move || Gated(recorder.clone(), succeeds))
            .unwrap();
        Self {
            queue: system.dead_letters(),
            gate,
            system,
        }
    }

    async fn replay(&self, id: Uuid) -> Replay {
        self.queue.replay_to(id, "/user/recorder").await.unwrap()
    }

    /// Lets the recorder finish, and waits until the end of its replay is written.
    async fn finish(&self) {
        self.gate.add_permits(1);
        self.system.terminate().await.unwrap();
    }

    async fn status(&self, id: Uuid) -> Status {
        self.queue.find(id).await.unwrap().unwrap().status
    }
}

/// Two processes that both replay one letter, since the first one's claim has expired.
async fn rivals() -> (Process, Process, Uuid) {
    let store = Arc::new(MemoryStore::default());
    let (first, second) = (
        Process::start(&store, false).await,
        Process::start(&store, true).await,
    );
    lose(&first.system, "/user/absent", [1]);
    let id = oldest_first(&first.queue).await[0].id;
    assert!(first.replay(id).await.is_replayed());

    let mut entries = store.fetch(&Query::id(id), usize::MAX).await.unwrap();
    entries[0].claim.as_mut().unwrap().until = quillon::Timestamp::UNIX_EPOCH;
    store.swap(Arc::new(entries)).await.unwrap();
    until(async || second.status(id).await == Status::Failed).await;
    assert!(second.replay(id).await.is_replayed());
    (first, second, id)
}

#[tokio::test(start_paused = true)]
async fn a_late_failure_leaves_the_next_owners_claim() {
    let (first, second, id) = rivals().await;
    first.finish().await;
    assert_eq!(second.status(id).await, Status::Replaying);
    second.finish().await;
    assert_eq!(second.status(id).await, Status::Replayed);
}

#[tokio::test(start_paused = true)]
async fn a_late_failure_does_not_reopen_what_the_next_owner_handled() {
    let (first, second, id) = rivals().await;
    second.finish().await;
    first.finish().await;
    assert_eq!(second.status(id).await, Status::Replayed);
}

#[tokio::test(start_paused = true)]
async fn kept_refs_can_be_read_after_termination_and_are_freed_with_the_last_handle() {
    #[derive(Clone)]
    struct Job(
        ActorRef<()>,
        #[expect(dead_code)] quillon::Selection,
        #[expect(dead_code)] Arc<()>,
    );

    let (system, queue) = Site::new(Store::Memory).start().await;
    let witness = Arc::new(());
    system.set_extension(witness.clone());
    let job = Job(
        spawn(&system, "worker", |(), _| Ok(())),
        system.select("/user/worker"),
        witness.clone(),
    );
    system.select("/user/absent").tell(job.clone());
    drop(queue);
    system.terminate().await.unwrap();

    let kept = oldest_first(&system.dead_letters()).await[0]
        .payload
        .cloned::<Job>();
    assert_eq!(kept.unwrap().0.path().local(), "/user/worker");
    let late = system.select("/user/absent");
    drop(system);
    late.tell(job);
    drop(late);
    until(async || Arc::strong_count(&witness) == 1).await;
}

#[test]
fn a_kept_message_that_holds_the_applications_handle_does_not_keep_the_system_alive() {
    for (terminate, wait) in [(true, true), (true, false), (false, false)] {
        let witness = Arc::new(());
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .start_paused(true)
            .build()
            .unwrap();
        runtime.block_on(async {
            let (system, queue) = Site::new(Store::Memory).start().await;
            system.set_extension(witness.clone());
            system.select("/user/absent").tell(system.clone());
            assert!(
                oldest_first(&queue).await[0]
                    .payload
                    .cloned::<ActorSystem>()
                    .is_some()
            );
            if terminate {
                system.terminate().await.unwrap();
            }
            drop((system, queue));
            if wait {
                tokio::time::sleep(std::time::Duration::from_secs(61)).await;
                assert_eq!(Arc::strong_count(&witness), 1);
            }
        });
        drop(runtime);
        assert_eq!(Arc::strong_count(&witness), 1, "terminated: {terminate}");
    }
}

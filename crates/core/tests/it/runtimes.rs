//! Handlers and askers that bring an executor of their own.

use quillon_core::*;
use tokio::runtime::{Builder, Handle};
use tokio::task::block_in_place;

use crate::support::*;

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_handler_can_block_in_place_on_an_ask() {
    let ((system, _), puppet) = (start(), Puppet::default());
    let [asker, other] = ["asker", "other"].map(|name| puppet.spawn(&system, name, plain()));
    let log = Log::default();
    for _ in 0..20 {
        let (other, log) = (other.clone(), log.clone());
        asker.tell(Do::run(move |_, _| {
            other.tell(Do::Note(0));
            let count = other.ask(Do::Count).timeout(HOUR);
            log.push(block_in_place(|| Handle::current().block_on(count)).unwrap());
        }));
    }
    asker.ask(Do::Count).timeout(HOUR).await.unwrap();
    assert_eq!(log.all(), Vec::from_iter(1..=20));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_handler_can_run_a_second_system_on_a_runtime_of_its_own() {
    let (system, _) = start();
    let outer = Puppet::default().spawn(&system, "outer", plain());
    let nested = |reply: Reply<usize>| {
        Do::run(move |_, _| {
            let work = async {
                let (system, _) = start();
                let inner = Puppet::default().spawn(&system, "inner", plain());
                inner.tell(Do::Note(1));
                let count = inner.ask(Do::Count).timeout(HOUR).await.unwrap();
                system.terminate().await.unwrap();
                count
            };
            let runtime = || Builder::new_current_thread().enable_time().build().unwrap();
            let count = block_in_place(|| runtime().block_on(work));
            reply.clone().send(count);
        })
    };
    assert_eq!(outer.ask(nested).timeout(HOUR).await.unwrap(), 1);
}

#[test]
fn an_ask_that_outlives_the_runtime_fails_as_stopped() {
    let runtime = Builder::new_current_thread().enable_time().build().unwrap();
    let kept = Log::<Reply<()>>::default();
    let asks = runtime.block_on(async {
        let actor = Puppet::default().spawn(&start().0, "a", plain());
        let mut asks = [(); 3].map(|()| {
            let kept = kept.clone();
            actor.ask(|reply| Do::run(move |_, _| kept.push(reply.clone())))
        });
        actor.ask(Do::Count).timeout(HOUR).await.unwrap();
        // One is never polled, one waits for its nudge, and one for its timer.
        for nth in [1, 2, 2] {
            assert!(futures::poll!(&mut asks[nth]).is_pending());
        }
        asks
    });
    drop(runtime);
    for ask in asks {
        assert!(futures::executor::block_on(ask).unwrap_err().is_stopped());
    }
}

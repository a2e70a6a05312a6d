//! Who stops before whom when nothing is set.

use std::time::Duration;

use crate::common::*;

/// Takes its time to stop, and then saves its number in a store.
struct Saver(u32, Duration, ActorRef<Cue>);

impl Actor for Saver {
    type Message = ();

    async fn handle(&mut self, (): (), _: &mut Context<Self>) -> ActorResult {
        Ok(())
    }

    async fn stopped(&mut self, _: &mut Context<Self>) -> ActorResult {
        tokio::time::sleep(self.1).await;
        Ok(self.2.try_tell(Cue::Note(self.0))?)
    }
}

#[tokio::test(start_paused = true)]
async fn entities_and_many_slow_actors_save_to_an_earlier_store_at_shutdown() {
    let kit = TestKit::new();
    let (store, saved) = puppet(&kit, "store");
    for n in 0..1_000 {
        let saver = Saver(n, ms(500), store.clone());
        kit.spawn_once(format!("saver-{n}"), saver).unwrap();
    }
    let carts = kit.entities("carts", move |_| Saver(0, ms(100), store.clone()));
    let carts = carts.unwrap();
    (0..1_000).for_each(|id| carts.tell(id.to_string(), ()));
    let report = kit.terminate().await.unwrap();
    assert!(report.is_clean() && report.elapsed() < secs(2), "{report}");
    assert_eq!(saved.drain().len(), 2_000);
}

#[tokio::test(start_paused = true)]
async fn children_save_to_an_earlier_sibling_when_their_parent_stops() {
    let kit = TestKit::new();
    let (parent, saved) = puppet(&kit, "parent");
    let store = reporting_to(&saved);
    parent.tell(act(|ctx| {
        let store = ctx.spawn("store", store).unwrap();
        for n in 0..3 {
            let saver = Saver(n, ms(10), store.clone());
            ctx.spawn_once(format!("saver-{n}"), saver).unwrap();
        }
    }));
    parent.stop();
    parent.terminated().await;
    assert_eq!(saved.drain(), [2, 1, 0]);
}

#[tokio::test(start_paused = true)]
async fn a_hook_that_never_ends_does_not_keep_earlier_actors_from_theirs() {
    for options in [
        SystemOptions::new(),
        SystemOptions::new().ordered_stop(true),
    ] {
        let (kit, other) = (TestKit::with_options(options), TestKit::new());
        let (store, saved) = puppet(&other, "store");
        kit.spawn_once("quick", Saver(1, ms(0), store.clone()))
            .unwrap();
        kit.spawn_once("stuck", Saver(2, secs(3_600), store))
            .unwrap();
        let report = kit.terminate().await.unwrap();
        assert!(report.to_string().contains("/user/stuck"), "{report}");
        saved.expect(1).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_hook_that_fails_at_shutdown_is_in_the_report() {
    let kit = TestKit::with_options(SystemOptions::new().ordered_stop(false));
    let (store, _) = puppet(&kit, "store");
    kit.spawn_once("saver", Saver(1, ms(10), store)).unwrap();
    let report = kit.terminate().await.unwrap();
    let text = report.to_string();
    assert!(!report.is_clean());
    assert!(
        text.contains("/user/saver") && text.contains("it has stopped"),
        "{text}"
    );
}

use std::time::Duration;

use quillon::prelude::*;
use quillon::testkit::TestKit;

use crate::common::*;

#[tokio::test(start_paused = true)]
async fn the_kit_sees_the_letters_that_a_built_system_stores_and_replays() {
    for site in Site::both() {
        let kit = TestKit::around(site.start().await.0);
        lose(&kit, "/user/recorder", [7]);
        let letter = kit.expect_dead_letter(Reason::NoSuchActor).await;
        let recorder = kit.probe_named("recorder");
        assert!(
            kit.dead_letters()
                .replay(letter.id())
                .await
                .unwrap()
                .is_replayed()
        );
        recorder.expect(order(7)).await;

        kit.scheduler()
            .once(Duration::from_secs(600), &recorder, order(8));
        kit.advance(Duration::from_secs(600)).await;
        assert_eq!(recorder.drain(), [order(8)]);
        kit.expect_no_leaked_actors().await;
        kit.shutdown().await;
    }
}

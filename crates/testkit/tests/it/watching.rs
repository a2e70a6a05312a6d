use crate::common::*;

#[tokio::test(start_paused = true)]
async fn watching_twice_gives_one_notice_after_the_last_words() {
    let kit = TestKit::new();
    let ((watcher, notes), (watched, _)) = (puppet(&kit, "a"), puppet(&kit, "b"));
    let target = watched.clone();
    within(&watcher, move |ctx| {
        (ctx.watch(&target), ctx.watch(&target))
    })
    .await;
    let busy = hold(&watcher).await;
    watched.tell(act(move |_| {
        (1..=3).for_each(|n| watcher.tell(Cue::Note(n)))
    }));
    watched.stop();
    kit.expect_terminated(&watched).await;
    drop(busy);
    notes.expect_all([1, 2, 3, DEATH]).await;
    notes.expect_none(secs(1)).await;
}

#[tokio::test(start_paused = true)]
async fn an_actor_that_is_already_dead_gives_the_chosen_message() {
    let kit = TestKit::new();
    let ((watcher, notes), (watched, _)) = (puppet(&kit, "a"), puppet(&kit, "b"));
    watched.stop();
    kit.expect_terminated(&watched).await;
    watcher.tell(act(move |ctx| ctx.watch_with(watched, Cue::Note(7))));
    notes.expect(7).await;
    notes.expect_none(secs(1)).await;
}

#[tokio::test(start_paused = true)]
async fn a_recipient_can_be_watched() {
    let kit = TestKit::new();
    let ((watcher, notes), (watched, _)) = (puppet(&kit, "a"), puppet(&kit, "b"));
    let member = watched.map(Cue::Note);
    within(&watcher, move |ctx| ctx.watch_with(&member, Cue::Note(7))).await;
    watched.stop();
    notes.expect(7).await;
}

#[tokio::test(start_paused = true)]
async fn unwatch_withdraws_a_notice_that_is_waiting() {
    let kit = TestKit::new();
    let ((watcher, notes), (watched, _)) = (puppet(&kit, "a"), puppet(&kit, "b"));
    watcher.tell(script(|ctx| {
        Box::pin(async move {
            ctx.watch(&watched);
            watched.stop_within(secs(1)).await;
            ctx.unwatch(&watched);
        })
    }));
    notes.expect_none(secs(60)).await;
}

#[tokio::test(start_paused = true)]
async fn a_watch_outlasts_restarts_of_both_but_not_one_on_a_child() {
    let kit = TestKit::new();
    let ((watcher, notes), (watched, _)) = (puppet(&kit, "a"), puppet(&kit, "b"));
    let (target, factory) = (watched.clone(), reporting_to(&notes));
    watcher.tell(act(move |ctx| {
        ctx.watch_with(&target, Cue::Note(1));
        ctx.watch_with(ctx.spawn("child", factory).unwrap(), Cue::Note(2));
    }));
    watcher.tell(Cue::Fail);
    watched.tell(Cue::Fail);
    notes.expect_none(secs(1)).await;
    watched.stop();
    notes.expect(1).await;
    kit.settle().await;
    assert_eq!((notes.drain(), watcher.erase().child_count()), (vec![], 0));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 3)]
async fn a_watch_that_races_with_the_stop_gives_exactly_one_notice() {
    let kit = TestKit::new();
    let (watcher, notes) = puppet(&kit, "watcher");
    for n in 0..2_000 {
        let watched = kit.spawn_anonymous(reporting_to(&notes)).unwrap();
        let target = watched.clone();
        watcher.tell(act(move |ctx| ctx.watch_with(target, Cue::Note(n))));
        watched.stop();
    }
    let mut seen = notes.receive_n(2_000).await;
    kit.settle().await;
    seen.extend(notes.drain());
    seen.sort();
    assert_eq!(seen, Vec::from_iter(0..2_000));
}

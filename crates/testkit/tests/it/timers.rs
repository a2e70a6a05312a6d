use crate::common::*;

#[tokio::test(start_paused = true)]
async fn a_timer_fires_once_and_its_key_replaces_it() {
    let kit = TestKit::new();
    let (actor, notes) = puppet(&kit, "a");
    actor.tell(act(|ctx| {
        ctx.timers().once("t", secs(1), Cue::Note(1));
        ctx.timers().once("t", secs(3), Cue::Note(2));
        ctx.timers().once(7, secs(2), Cue::Note(3));
        ctx.timers()
            .once("never", std::time::Duration::MAX, Cue::Note(4));
    }));
    notes.expect_all([3, 2]).await;
    notes.expect_none(secs(600)).await;
    assert!(!within(&actor, |ctx| ctx.timers().is_active("t")).await);
}

#[tokio::test(start_paused = true)]
async fn a_fixed_rate_makes_up_for_a_busy_spell_and_a_fixed_delay_does_not() {
    let kit = TestKit::new();
    let (actor, notes) = puppet(&kit, "a");
    actor.tell(act(|ctx| {
        ctx.timers().fixed_rate("rate", secs(1), || Cue::Note(1));
        ctx.timers().fixed_delay("delay", secs(1), || Cue::Note(2));
    }));
    actor.tell(nap(secs(5)));
    kit.advance(secs(10)).await;
    let ticks = notes.drain();
    let count = |n| ticks.iter().filter(|it| **it == n).count();
    assert_eq!((count(1), count(2)), (10, 6));
}

#[tokio::test(start_paused = true)]
async fn a_tick_that_is_already_due_is_stopped_by_a_cancel_or_a_replacement() {
    let kit = TestKit::new();
    let (actor, notes) = puppet(&kit, "a");
    actor.tell(act(|ctx| {
        ctx.timers().once("cancelled", secs(1), Cue::Note(1));
        ctx.timers()
            .fixed_rate("replaced", secs(1), || Cue::Note(2));
    }));
    actor.tell(nap(secs(2)));
    actor.tell(act(|ctx| {
        assert!(ctx.timers().cancel("cancelled"));
        ctx.timers().once("replaced", secs(9), Cue::Note(3));
    }));
    notes.expect(3).await;
    notes.expect_none(secs(60)).await;
    kit.expect_no_dead_letters().await;
}

#[tokio::test(start_paused = true)]
async fn a_tick_waits_behind_earlier_mail_and_ignores_the_bound() {
    let kit = TestKit::new();
    let (actor, notes) = puppet_with(&kit, "a", bounded(1));
    within(&actor, |ctx| ctx.timers().once("t", secs(1), Cue::Note(2))).await;
    let busy = hold(&actor).await;
    actor.tell(Cue::Note(1));
    kit.advance(secs(2)).await;
    drop(busy);
    notes.expect_all([1, 2]).await;
}

#[tokio::test(start_paused = true)]
async fn a_restart_and_a_stop_cancel_timers() {
    let kit = TestKit::new();
    let (actor, notes) = puppet(&kit, "a");
    for end in [Cue::Fail, act(|ctx| ctx.stop_now())] {
        actor.tell(act(|ctx| {
            ctx.timers().fixed_rate("t", secs(1), || Cue::Note(1));
            ctx.set_receive_timeout(secs(1), || Cue::Note(2));
        }));
        actor.tell(nap(secs(3)));
        actor.tell(end);
        notes.expect_none(secs(60)).await;
    }
    kit.expect_dead_letter(Reason::HandlerFailed).await;
    kit.expect_no_dead_letters().await;
}

#[tokio::test(start_paused = true)]
async fn a_panic_in_making_a_tick_goes_to_supervision() {
    let kit = TestKit::new();
    let failures = kit.events::<ActorFailed>();
    let (actor, _) = puppet(&kit, "a");
    actor.tell(act(|ctx| {
        ctx.timers().fixed_delay("t", secs(1), || panic!("no tick"))
    }));
    assert!(failures.receive().await.error.is_panic());
    failures.expect_none(secs(60)).await;
}

#[tokio::test(start_paused = true)]
async fn the_receive_timeout_counts_from_the_end_of_the_last_mail_and_repeats() {
    let kit = TestKit::new();
    let (actor, notes) = puppet(&kit, "a");
    actor.tell(act(|ctx| {
        ctx.set_receive_timeout(secs(10), || Cue::Note(1));
        ctx.timers().fixed_delay("no mail", secs(3), || act(|_| {}));
    }));
    kit.advance(secs(9)).await;
    actor.tell(nap(secs(20)));
    kit.advance(secs(30) - ms(1)).await;
    assert!(notes.drain().is_empty());
    kit.advance(secs(10) + ms(1)).await;
    assert_eq!(notes.drain(), [1, 1]);
    actor.tell(act(|ctx| ctx.cancel_receive_timeout()));
    notes.expect_none(secs(60)).await;
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_schedule_takes_back_what_it_had_queued() {
    let kit = TestKit::new();
    let (actor, notes) = puppet(&kit, "a");
    let once = kit.scheduler().once(secs(3), &actor, Cue::Note(2));
    let ticks = kit.scheduler().fixed_rate(secs(1), &actor, || Cue::Note(1));
    notes.expect(1).await;
    let busy = hold(&actor).await;
    kit.advance(secs(4)).await;
    assert_eq!(actor.mailbox_depth(), 5);
    once.cancel();
    ticks.cancel();
    drop(busy);
    notes.expect_none(secs(60)).await;
    kit.expect_no_dead_letters().await;
}

#[tokio::test(start_paused = true)]
async fn a_repeating_schedule_ends_with_its_recipient_and_a_single_one_is_a_letter() {
    let kit = TestKit::new();
    let (actor, notes) = puppet(&kit, "a");
    kit.scheduler()
        .fixed_delay(secs(1), &actor, || Cue::Note(1));
    kit.scheduler().once(secs(5), &actor, Cue::Note(2));
    notes.expect_all([1, 1]).await;
    actor.stop();
    assert_eq!(
        note_in(&kit.expect_dead_letter(Reason::Stopped).await),
        Some(2)
    );
    kit.letters().expect_none(secs(60)).await;

    kit.scheduler().once(secs(3600), &notes, 3);
    kit.shutdown().await;
    let letter = kit.expect_dead_letter(Reason::Cancelled).await;
    assert_eq!(letter.with(|n: &u32| *n), Some(3));
}

#[tokio::test(start_paused = true)]
async fn a_draining_stop_handles_the_tick_that_was_queued_and_no_later_one() {
    let kit = TestKit::new();
    let (actor, notes) = puppet(&kit, "a");
    actor.tell(act(|ctx| {
        ctx.timers().fixed_rate("t", secs(1), || Cue::Note(1))
    }));
    actor.tell(nap(secs(3)));
    actor.tell(act(|ctx| ctx.stop()));
    kit.expect_terminated(&actor).await;
    kit.settle().await;
    assert_eq!(notes.drain(), [1]);
}

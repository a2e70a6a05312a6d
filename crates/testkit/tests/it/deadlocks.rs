//! A handler that waits for itself gets an error or goes on; it never hangs.

use tokio::time::Instant;

use crate::common::*;

#[tokio::test(start_paused = true)]
async fn a_self_ask_fails_at_once_by_every_kind_of_address() {
    let kit = TestKit::new();
    let (actor, _) = puppet(&kit, "a");
    let errors = kit.probe();
    let (report, start) = (errors.recipient(), Instant::now());
    actor.tell(script(|ctx| {
        Box::pin(async move {
            let direct = ctx.myself().ask(|_: Reply<()>| Cue::Note(0));
            let mapped = ctx.myself().map(|_: Reply<()>| Cue::Note(0)).ask(|it| it);
            let selected = ctx.system().select("/user/a").ask(|it: Reply<()>| it);
            for ask in [direct, mapped, selected] {
                report.tell(ask.await.unwrap_err());
            }
        })
    }));
    for error in errors.receive_n(3).await {
        assert!(matches!(error.failure(), AskFailure::SelfAsk), "{error}");
        assert!(error.to_string().contains("/user/a"));
    }
    assert_eq!(start.elapsed(), secs(0));
}

#[tokio::test(start_paused = true)]
async fn a_cycle_of_asks_times_out_and_names_both_actors() {
    let kit = TestKit::new();
    let ((a, notes), (b, _)) = (puppet(&kit, "a"), puppet(&kit, "b"));
    let errors = kit.probe::<AskError>();
    let (report, back) = (errors.recipient(), a.clone());
    let ask_back = |reply: Reply<()>| {
        script(|_| {
            Box::pin(async move {
                let _ = back.ask(|it| act(|_| it.send(()))).timeout(secs(60)).await;
                reply.send(());
            })
        })
    };
    a.tell(script(|_| {
        Box::pin(async move { report.tell(b.ask(ask_back).await.unwrap_err()) })
    }));
    let text = errors.receive().await.to_string();
    assert!(
        text.contains("/user/a asked") && text.contains("/user/b"),
        "{text}"
    );
    a.tell(Cue::Note(1));
    notes.expect(1).await;
}

#[tokio::test(start_paused = true)]
async fn waiting_for_room_in_ones_own_mailbox_hands_the_message_back() {
    let kit = TestKit::new();
    let (actor, notes) = puppet_with(&kit, "a", bounded(1));
    let errors = kit.probe();
    let report = errors.recipient();
    actor.tell(script(|ctx| {
        Box::pin(async move {
            let myself = ctx.myself();
            myself.tell(Cue::Note(1));
            report.tell(myself.send(Cue::Note(2)).await.unwrap_err());
            report.tell(myself.recipient().send(Cue::Note(2)).await.unwrap_err());
        })
    }));
    for error in errors.receive_n(2).await {
        assert!(error.to_string().contains("/user/a could not send"));
        assert!(matches!(error.into_message(), Cue::Note(2)));
    }
    notes.expect(1).await;
    kit.expect_no_dead_letters().await;
}

#[tokio::test(start_paused = true)]
async fn awaiting_ones_own_stop_or_the_parents_returns() {
    let kit = TestKit::new();
    let (parent, notes) = puppet(&kit, "parent");
    let factory = reporting_to(&notes);
    let child = within(&parent, |ctx| ctx.spawn("child", factory).unwrap()).await;
    let (report, start) = (notes.recipient(), Instant::now());
    child.tell(script(|ctx| {
        Box::pin(async move {
            ctx.stop();
            ctx.myself().terminated().await;
            ctx.parent().unwrap().stop_within(secs(10)).await;
            report.tell(1);
        })
    }));
    notes.expect(1).await;
    kit.expect_terminated(&parent).await;
    assert_eq!(start.elapsed(), secs(0));
}

#[tokio::test(start_paused = true)]
async fn awaiting_shutdown_in_a_handler_is_an_error_and_shutdown_completes() {
    let kit = TestKit::new();
    let (actor, _) = puppet(&kit, "a");
    let error = actor.ask(|reply| {
        script(|ctx| Box::pin(async { reply.send(ctx.system().terminate().await.unwrap_err()) }))
    });
    assert!(error.await.unwrap().to_string().contains("/user/a"));
    assert!(kit.terminated().await.unwrap().is_clean());
}

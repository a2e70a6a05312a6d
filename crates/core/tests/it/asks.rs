use std::time::Duration;

use quillon_core::*;
use tokio::time::Instant;

use crate::support::*;

async fn failure_at_once(ask: Ask<usize>) -> AskFailure {
    let begun = Instant::now();
    let error = ask.await.unwrap_err();
    assert_eq!(begun.elapsed(), Duration::ZERO, "{error}");
    error.failure().clone()
}

#[tokio::test(start_paused = true)]
async fn an_ask_times_out_on_time_and_its_late_reply_is_counted() {
    let (system, _) = start();
    let (actor, gate) = held(&system, &Puppet::default(), "slow", plain()).await;
    for (timeout, expected) in [(None, 5_000), (Some(3), 3), (Some(90_000), 90_000)] {
        let (begun, ask) = (Instant::now(), actor.ask(Do::Count));
        let ask = match timeout {
            Some(millis) => ask.timeout(Duration::from_millis(millis)),
            None => ask,
        };
        let error = ask.await.unwrap_err();
        assert!(error.is_timeout() && error.to_string().contains("asked quillon://test/user/slow"));
        assert_eq!(begun.elapsed().as_millis(), expected);
    }
    gate.open();
    assert_eq!(
        actor.ask(Do::Count).timeout(Duration::MAX).await.unwrap(),
        0
    );
    assert_eq!(system.stats().late_replies, 3);
}

#[tokio::test(start_paused = true)]
async fn an_ask_fails_at_once_with_its_cause_while_the_sink_still_holds_it() {
    let ((system, sink), puppet) = (start(), Puppet::default());
    for (name, options) in [("consumed", plain()), ("kept", plain().keep_failed())] {
        let failure =
            failure_at_once(puppet.spawn(&system, name, options).ask(Do::FailToAnswer)).await;
        assert!(
            matches!(failure, AskFailure::HandlerFailed(error) if error.downcast_ref::<Bad>().is_some())
        );
    }

    let (full, _gate) = held(
        &system,
        &puppet,
        "full",
        plain().mailbox(Mailbox::bounded(1)),
    )
    .await;
    full.tell(Do::Note(1));
    let failure = failure_at_once(full.ask(Do::Count)).await;
    assert!(matches!(
        failure,
        AskFailure::Undelivered(Reason::MailboxFull)
    ));

    let sheds = plain().mailbox(Mailbox::bounded(1).overflow(Overflow::DropHead));
    let (sheds, _gate) = held(&system, &puppet, "sheds", sheds).await;
    let evicted = sheds.ask(Do::Count);
    sheds.tell(Do::Note(1));
    assert!(matches!(
        failure_at_once(evicted).await,
        AskFailure::Undelivered(Reason::Shed)
    ));

    full.stop();
    assert!(matches!(
        failure_at_once(full.ask(Do::Count)).await,
        AskFailure::Stopped
    ));
    let letters = sink.letters.all();
    assert!(letters.len() == 4 && letters.iter().all(DeadLetter::in_doubt));
}

#[tokio::test(start_paused = true)]
async fn a_dropped_reply_fails_the_ask_although_its_handler_goes_on() {
    struct Careless;

    impl Actor for Careless {
        type Message = Reply<usize>;

        async fn handle(&mut self, reply: Reply<usize>, _: &mut Context<Self>) -> ActorResult {
            drop((reply.clone(), reply));
            std::future::pending().await
        }
    }

    let actor = start().0.spawn("careless", || Careless).unwrap();
    assert!(matches!(
        failure_at_once(actor.ask(|reply| reply)).await,
        AskFailure::ReplyDropped
    ));
}

#[tokio::test(start_paused = true)]
async fn the_first_of_several_replies_wins() {
    let (system, _) = start();
    let actor = Puppet::default().spawn(&system, "a", plain());
    let twice = |reply: Reply<u8>| Do::run(move |_, _| (1..3).for_each(|n| reply.clone().send(n)));
    assert_eq!(actor.ask(twice).await.unwrap(), 1);
    assert_eq!(system.stats().late_replies, 0);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn asks_that_race_a_stop_all_end_with_a_reply_or_stopped() {
    let (system, _) = start_with(SystemOptions::new().ask_timeout(HOUR).log_dead_letters(0));
    let mut alive = Vec::new();
    for round in 0..2_000 {
        let actor = system.spawn_anonymous(Puppet::default).unwrap();
        let askers: Vec<_> = (0..64)
            .map(|nth| {
                let actor = actor.clone();
                tokio::spawn(async move {
                    match (nth == round % 64, round % 2) {
                        (true, 0) => actor.stop(),
                        (true, _) => actor.stop_now(),
                        (false, _) => {}
                    }
                    actor.ask(Do::Count).await
                })
            })
            .collect();
        for asker in askers {
            let outcome = asker.await.unwrap();
            assert!(
                outcome.as_ref().err().is_none_or(AskError::is_stopped),
                "{outcome:?}"
            );
        }
        alive.push(actor);
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_thread_with_no_runtime_can_ask_and_time_out() {
    let (system, _) = start();
    let actor = Puppet::default().spawn(&system, "a", plain());
    let asker = std::thread::spawn(move || {
        let answered = futures::executor::block_on(actor.ask(Do::Count).timeout(HOUR));
        actor.tell(Do::Wait(Gate::new()));
        (
            answered,
            futures::executor::block_on(actor.ask(Do::Count).timeout(Duration::from_millis(30))),
        )
    });
    let (answered, unanswered) = asker.join().unwrap();
    assert!(answered.is_ok() && unanswered.unwrap_err().is_timeout());
}

/// Awaits whatever it is given, as its own work.
struct Host;

impl Actor for Host {
    type Message = futures::future::BoxFuture<'static, ()>;

    async fn handle(&mut self, job: Self::Message, _: &mut Context<Self>) -> ActorResult {
        job.await;
        Ok(())
    }
}

async fn within_an_actor<T: Send + 'static>(
    system: &ActorSystem,
    job: impl Future<Output = T> + Send + 'static,
) -> T {
    let host = system.spawn_anonymous(|| Host).unwrap();
    let ask = host.ask(|reply: Reply<T>| Box::pin(async { reply.send(job.await) }));
    ask.timeout(HOUR).await.unwrap()
}

#[tokio::test(start_paused = true)]
async fn an_actors_ask_wakes_whoever_polled_it_last() {
    let (system, _) = start();
    let (target, gate) = held(&system, &Puppet::default(), "target", plain()).await;
    let begun = Instant::now();
    let answers = within_an_actor(&system, async move {
        let (mut away, mut back) = (target.ask(Do::Count), target.ask(Do::Count));
        assert!(futures::poll!(&mut away).is_pending());
        let away = tokio::spawn(away);
        assert!(futures::FutureExt::now_or_never(&mut back).is_none());
        gate.open();
        (back.await.unwrap(), away.await.unwrap().unwrap())
    });
    assert_eq!((answers.await, begun.elapsed()), ((0, 0), Duration::ZERO));
}

#[tokio::test(start_paused = true)]
async fn asks_in_a_row_each_have_their_own_asker_target_and_type() {
    let (system, _) = start();
    let [a, b] = ["a", "b"].map(|name| Puppet::default().spawn(&system, name, plain()));
    for _ in 0..2 {
        let (a, b) = (a.clone(), b.clone());
        let job = async move {
            let sender =
                |reply: Reply<_>| Do::run(move |_, ctx| reply.clone().send(ctx.sender().cloned()));
            assert_eq!(a.ask(Do::Count).await.unwrap(), 0);
            let error = b.ask(|_: Reply<u8>| Do::Unstash).await.unwrap_err();
            assert!(
                error.to_string().contains("asked quillon://test/user/b"),
                "{error}"
            );
            a.ask(Do::Count).await.unwrap();
            (a.ask(sender).await.unwrap().unwrap(), error.to_string())
        };
        let (asker, error) = within_an_actor(&system, job).await;
        assert!(error.contains(asker.as_str()), "{asker}: {error}");
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn an_actor_is_answered_from_a_plain_thread_a_blocking_actor_and_another_system() {
    let ((system, _), (other, _)) = (start(), start());
    let targets = [
        Puppet::default().spawn(&system, "blocking", plain().blocking()),
        Puppet::default().spawn(&other, "foreign", plain()),
    ];
    let from_a_thread = |reply: Reply<usize>| {
        Do::run(move |_, _| {
            let reply = reply.clone();
            std::thread::spawn(move || reply.send(1));
        })
    };
    let job = async move {
        let mut sum = 0;
        for target in targets.iter().cycle().take(500) {
            sum += target.ask(Do::Count).timeout(HOUR).await.unwrap();
            sum += target.ask(from_a_thread).timeout(HOUR).await.unwrap();
        }
        sum
    };
    assert_eq!(within_an_actor(&system, job).await, 500);
}

#[test]
fn an_asks_timeout_counts_from_the_send_however_late_it_is_awaited() {
    on_workers(2, async {
        let timeout = Duration::from_secs(1);
        let (system, _) = start_with(SystemOptions::new().ask_timeout(timeout));
        let (actor, _gate) = held(&system, &Puppet::default(), "slow", plain()).await;
        let began = Instant::now();
        let [prompt, late, set_late] = [(); 3].map(|()| actor.ask(Do::Count));
        assert!(prompt.await.unwrap_err().is_timeout() && began.elapsed() >= timeout);
        // Whose timer is due first does not depend on how busy the machine is.
        let mut later = std::pin::pin!(tokio::time::sleep(timeout * 9 / 10));
        for ask in [late, set_late.timeout(timeout)] {
            tokio::select! {
                biased;
                outcome = ask => assert!(outcome.unwrap_err().is_timeout()),
                () = &mut later => panic!("its timeout began when it was first polled"),
            }
        }
    });
}

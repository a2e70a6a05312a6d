use tokio::time::Instant;

use crate::common::*;

#[derive(Clone)]
struct Job {
    id: u32,
    failures: u32,
    done: Reply<u32>,
}

struct Flaky {
    streak: u32,
    attempts: Recipient<u32>,
}

impl Actor for Flaky {
    type Message = Job;

    async fn handle(&mut self, job: Job, _: &mut Context<Self>) -> ActorResult {
        self.attempts.tell(job.id);
        self.streak += 1;
        if self.streak <= job.failures {
            assert!(self.streak != 2, "a panic is retried too");
            return Err("not yet".into());
        }
        job.done.send(std::mem::take(&mut self.streak));
        Ok(())
    }
}

fn flaky(kit: &TestKit, options: SpawnOptions<Job>) -> (ActorRef<Job>, Probe<u32>) {
    let probe = kit.probe();
    let attempts = probe.recipient();
    let factory = move || Flaky {
        streak: 0,
        attempts: attempts.clone(),
    };
    (kit.spawn_with("flaky", options, factory).unwrap(), probe)
}

fn job(id: u32, failures: u32) -> impl FnOnce(Reply<u32>) -> Job {
    move |done| Job { id, failures, done }
}

#[tokio::test(start_paused = true)]
async fn a_message_is_retried_in_place_with_growing_pauses() {
    let kit = TestKit::new();
    let retry = Retry::new(5, Backoff::exponential(ms(100), secs(9)).jitter(0.0));
    let (actor, attempts) = flaky(&kit, SpawnOptions::new().retry(retry));
    let start = Instant::now();
    let (first, second) = (actor.ask(job(1, 3)), actor.ask(job(2, 0)));
    assert_eq!((first.await.unwrap(), second.await.unwrap()), (4, 1));
    assert_eq!(start.elapsed(), ms(700));
    attempts.expect_all([1, 1, 1, 1, 2]).await;
    kit.expect_no_dead_letters().await;
}

#[tokio::test(start_paused = true)]
async fn the_last_attempt_makes_one_whole_letter_and_spends_no_restart() {
    let kit = TestKit::new();
    let (actor, _) = flaky(&kit, SpawnOptions::new().retry(Retry::fixed(3, ms(10))));
    for id in 0..20 {
        let start = Instant::now();
        let error = actor.ask(job(id, u32::MAX)).await.unwrap_err();
        assert!(
            matches!(error.failure(), AskFailure::HandlerFailed(_)),
            "{error}"
        );
        assert_eq!(start.elapsed(), ms(20));
        let letter = kit.expect_dead_letter(Reason::RetriesExhausted).await;
        assert_eq!(
            (letter.attempts(), letter.with(|it: &Job| it.id)),
            (Some(3), Some(id))
        );
    }
    assert_eq!(actor.ask(job(20, 0)).await.unwrap(), 61);
    kit.expect_no_dead_letters().await;
}

#[tokio::test(start_paused = true)]
async fn a_stop_between_attempts_keeps_the_message() {
    let kit = TestKit::new();
    let (actor, attempts) = flaky(&kit, SpawnOptions::new().retry(Retry::fixed(3, secs(600))));
    actor.tell(job(1, 9)(Reply::detached()));
    attempts.expect(1).await;
    kit.shutdown().await;
    let letter = kit.expect_dead_letter(Reason::HandlerFailed).await;
    assert_eq!(letter.with(|it: &Job| it.id), Some(1));
}

#[tokio::test(start_paused = true)]
async fn keep_failed_keeps_the_message_and_a_restart_gives_fresh_state() {
    let kit = TestKit::new();
    let (actor, _) = flaky(&kit, SpawnOptions::new().keep_failed());
    actor.ask(job(1, 1)).await.unwrap_err();
    let letter = kit.expect_dead_letter(Reason::HandlerFailed).await;
    assert_eq!(letter.with(|it: &Job| it.id), Some(1));
    assert_eq!(actor.ask(job(2, 0)).await.unwrap(), 1);
}

/// Does its work, says so, and then fails.
struct Untidy(Recipient<u32>);

impl Actor for Untidy {
    type Message = u32;

    async fn handle(&mut self, id: u32, ctx: &mut Context<Self>) -> ActorResult {
        self.0.tell(id);
        ctx.acknowledge();
        Err("could not tidy up".into())
    }
}

#[tokio::test(start_paused = true)]
async fn a_failure_after_an_acknowledgement_restarts_the_actor_and_spares_the_message() {
    let kit = TestKit::new();
    let tries = kit.probe();
    let (to, options) = (
        tries.recipient(),
        SpawnOptions::new().retry(Retry::fixed(3, ms(10))),
    );
    let actor = kit
        .spawn_with("untidy", options, move || Untidy(to.clone()))
        .unwrap();
    actor.tell(1);
    actor.tell(2);
    tries.expect_all([1, 2]).await;
    kit.expect_no_dead_letters().await;
    assert_eq!(kit.stats().restarted, 2);
}

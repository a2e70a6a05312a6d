use crate::common::*;

enum Visit {
    Open,
    Close,
    Enter(u32),
    Knock(Reply<()>),
    Fail,
}

struct Door {
    open: bool,
    entered: Recipient<u32>,
}

impl Actor for Door {
    type Message = Visit;

    async fn handle(&mut self, visit: Visit, ctx: &mut Context<Self>) -> ActorResult {
        match (self.open, visit) {
            (_, Visit::Fail) => return Err("jammed".into()),
            (false, Visit::Open) => ctx.transition(&mut self.open, true),
            (false, early) => ctx.stash(early),
            (true, Visit::Close) => ctx.transition(&mut self.open, false),
            (true, Visit::Enter(n)) => self.entered.tell(n),
            (true, Visit::Knock(reply)) => reply.send(()),
            (true, other) => ctx.unhandled(other),
        }
        Ok(())
    }
}

fn door(kit: &TestKit, options: SpawnOptions<Visit>) -> (ActorRef<Visit>, Probe<u32>) {
    let probe = kit.probe();
    let entered = probe.recipient();
    let factory = move || Door {
        open: false,
        entered: entered.clone(),
    };
    (kit.spawn_with("door", options, factory).unwrap(), probe)
}

#[tokio::test(start_paused = true)]
async fn order_holds_when_the_state_changes_back_in_the_middle_of_the_stash() {
    use Visit::*;
    let kit = TestKit::new();
    let (door, entered) = door(&kit, SpawnOptions::new());
    for visit in [
        Enter(1),
        Close,
        Enter(2),
        Enter(3),
        Open,
        Enter(4),
        Open,
        Enter(5),
    ] {
        door.tell(visit);
    }
    entered.expect_all(1..=5).await;
    kit.expect_no_dead_letters().await;
}

#[tokio::test(start_paused = true)]
async fn a_stashed_ask_is_answered_later_and_an_unhandled_one_fails_at_once() {
    let kit = TestKit::new();
    let (door, _) = door(&kit, SpawnOptions::new());
    let knock = door.ask(Visit::Knock);
    kit.advance(secs(1)).await;
    door.tell(Visit::Open);
    knock.await.unwrap();

    let error = door.ask(|_: Reply<()>| Visit::Open).await.unwrap_err();
    assert!(!error.is_timeout(), "{error}");
    kit.expect_dead_letter(Reason::Unhandled).await;
}

#[tokio::test(start_paused = true)]
async fn a_restart_makes_letters_of_the_stash_and_keeps_the_mailbox() {
    let kit = TestKit::new();
    let (door, entered) = door(&kit, SpawnOptions::new());
    let knock = door.ask(Visit::Knock);
    for visit in [Visit::Fail, Visit::Enter(1), Visit::Open] {
        door.tell(visit);
    }
    let failed = kit.expect_dead_letter(Reason::HandlerFailed).await;
    assert!(matches!(failed.payload(), Payload::Degraded { .. }));
    kit.expect_dead_letter(Reason::StashDiscarded).await;
    let error = knock.await.unwrap_err();
    assert!(matches!(
        error.failure(),
        AskFailure::Undelivered(Reason::StashDiscarded)
    ));
    entered.expect(1).await;
}

#[tokio::test(start_paused = true)]
async fn a_full_stash_makes_a_letter_of_the_newest() {
    let kit = TestKit::new();
    let (door, entered) = door(&kit, SpawnOptions::new().stash_capacity(2));
    (1..=3).for_each(|n| door.tell(Visit::Enter(n)));
    door.tell(Visit::Open);
    let letter = kit.expect_dead_letter(Reason::StashDiscarded).await;
    assert_eq!(letter.with(|it| matches!(it, Visit::Enter(3))), Some(true));
    entered.expect_all([1, 2]).await;
}

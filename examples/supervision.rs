//! Bad input is passed over, a panic brings fresh state, and too many panics stop the actor.

use std::num::ParseIntError;
use std::time::Duration;

use quillon::prelude::*;

#[derive(Default)]
struct Summer {
    sum: u8,
}

struct Add(&'static str, Reply<u8>);

impl Actor for Summer {
    type Message = Add;

    async fn handle(&mut self, Add(text, reply): Add, _: &mut Context<Self>) -> ActorResult {
        self.sum = self.sum.checked_add(text.parse()?).expect("the sum fits");
        reply.send(self.sum);
        Ok(())
    }
}

#[tokio::main]
async fn main() -> ActorResult {
    let system = ActorSystem::builder("supervision").start().await?;
    let supervision = Supervision::decide(|error| match error.downcast_ref::<ParseIntError>() {
        Some(_) => Directive::Resume,
        None => Directive::Restart,
    })
    .max_restarts(1, Duration::from_secs(3600))
    .backoff(Backoff::fixed(Duration::from_millis(10)));
    let options = SpawnOptions::new().supervision(supervision);
    let summer = system.spawn_with("summer", options, Summer::default)?;

    for (text, expected) in [
        ("200", Some(200)),
        ("ten", None), // an error: it resumes
        ("10", Some(210)),
        ("100", None), // a panic: it restarts
        ("200", Some(200)),
        ("100", None), // another: it has no restart left
    ] {
        let answer = summer.ask(|reply| Add(text, reply)).await;
        println!("{text:>4} -> {answer:?}");
        assert_eq!(answer.ok(), expected);
    }
    summer.terminated().await;
    assert_eq!(system.stats().dead_letters[&Reason::HandlerFailed], 3);
    system.terminate().await?;
    Ok(())
}

#[test]
fn each_failure_gets_its_directive() -> ActorResult {
    main()
}

//! The smallest useful actor, told by many tasks at once and then asked.

use quillon::prelude::*;

#[derive(Default)]
struct Counter {
    total: u64,
}

enum Command {
    Add(u64),
    Total(Reply<u64>),
}

impl Actor for Counter {
    type Message = Command;

    async fn handle(&mut self, command: Command, _: &mut Context<Self>) -> ActorResult {
        match command {
            Command::Add(n) => self.total += n,
            Command::Total(reply) => reply.send(self.total),
        }
        Ok(())
    }
}

#[tokio::main]
async fn main() -> ActorResult {
    let system = ActorSystem::builder("counter").start().await?;
    let counter = system.spawn("counter", Counter::default)?;

    let mut tasks = tokio::task::JoinSet::new();
    for _ in 0..10 {
        let counter = counter.clone();
        tasks.spawn(async move { (1..=100).for_each(|n| counter.tell(Command::Add(n))) });
    }
    tasks.join_all().await;

    let total = counter.ask(Command::Total).await?;
    println!("the total is {total}");
    assert_eq!(total, 50_500);
    system.terminate().await?;
    Ok(())
}

#[test]
fn no_addition_is_lost() -> ActorResult {
    main()
}

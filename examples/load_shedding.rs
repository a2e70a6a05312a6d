//! A slow display keeps only the newest readings of a burst, and the books still balance.

use std::time::Duration;

use quillon::prelude::*;

const READINGS: u64 = 100_000;

#[derive(Default)]
struct Display {
    shown: Vec<u64>,
}

enum Command {
    Reading(u64),
    Shown(Reply<Vec<u64>>),
}

impl Actor for Display {
    type Message = Command;

    async fn handle(&mut self, command: Command, _: &mut Context<Self>) -> ActorResult {
        match command {
            Command::Reading(reading) => {
                tokio::time::sleep(Duration::from_millis(1)).await;
                self.shown.push(reading);
            }
            Command::Shown(reply) => reply.send(self.shown.clone()),
        }
        Ok(())
    }
}

#[tokio::main]
async fn main() -> ActorResult {
    let system = ActorSystem::builder("shedding").start().await?;
    let newest = Mailbox::bounded(10).overflow(Overflow::DropHead);
    let options = SpawnOptions::new().mailbox(newest);
    let display = system.spawn_with("display", options, Display::default)?;

    (1..=READINGS).for_each(|reading| display.tell(Command::Reading(reading)));

    let shown = display.ask(Command::Shown).await?;
    let shed = system.stats().shed_total();
    println!("{READINGS} sent = {} shown + {shed} shed", shown.len());
    assert_eq!(shown.len() as u64 + shed, READINGS);
    assert_eq!(shown.last(), Some(&READINGS));
    system.terminate().await?;
    Ok(())
}

#[test]
fn every_reading_is_shown_or_counted() -> ActorResult {
    main()
}

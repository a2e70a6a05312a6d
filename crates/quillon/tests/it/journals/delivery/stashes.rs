//! Mail in a stash, which its consumer has handed over and cannot finish.

use super::*;

#[tokio::test(start_paused = true)]
async fn a_recipient_with_a_stash_gets_mail_that_another_process_has_stored() {
    for place in places() {
        let site = Site::start(place.clone()).await;
        let builder = Site::builder(&place).same_journal_as(&site.kit);
        let other = Site::without_actors(place, builder).await;
        for (id, to) in both() {
            site.send(&to, [Command::Later(1)]).await;
            site.kit.advance(SECOND / 10).await;
            other.send(&to, [Command::Open]).await;
            site.drained().await;
            assert_eq!(site.world.numbers(id), [1]);
        }
    }
}

/// Stashes a `Text` until it is open. It then lets other tasks run, and sends itself a note.
struct Hesitant(Worker);

impl Actor for Hesitant {
    type Message = Command;

    async fn handle(&mut self, command: Command, ctx: &mut Context<Self>) -> ActorResult {
        match command {
            Command::Text(_) if !self.0.is_open => ctx.stash(command),
            Command::Text(_) => {
                for _ in 0..100 {
                    tokio::task::yield_now().await;
                }
                let own = ctx.address();
                ctx.system().deliver(&own, Command::Note(4)).await?;
            }
            command => drop(self.0.take(command, ctx).await?),
        }
        Ok(())
    }
}

#[tokio::test(start_paused = true)]
async fn nothing_overtakes_stashed_mail_that_is_withdrawn_bit_by_bit() {
    let site = Site::start(Place::at("memory:", "test")).await;
    let (world, to) = (site.world.clone(), Address::actor("/user/h"));
    let actor = site.kit.spawn("h", move || Hesitant(world.worker("h")));
    let actor = actor.unwrap();
    site.send(&to, [Command::Later(1)]).await;
    site.kit.advance(SECOND).await;
    actor.tell(Command::Text(String::new()));
    // The refusal withdraws the copies in the stash, so each is read again when it comes out.
    let rest = [Command::Later(2), Command::Refuse(0), Command::Later(3)];
    site.send(&to, rest).await;
    site.kit.advance(SECOND).await;
    actor.tell(Command::Open);
    site.drained().await;
    assert_eq!(site.world.numbers("h"), [1, 2, 3, 4]);
}

#[tokio::test(start_paused = true)]
async fn a_full_stash_lets_other_mail_through_and_comes_out_in_order() {
    for place in places() {
        let site = Site::start(place).await;
        for (id, to) in both() {
            site.send(&to, (1..=1_024).map(Command::Later)).await;
            site.send(&to, [Command::Note(0), Command::Open]).await;
            site.drained().await;
            assert_eq!(site.world.numbers(id), Vec::from_iter(0..=1_024));
        }
    }
}

//! Messages that a handler stashes or forwards.

use quillon_core::*;

use crate::support::*;

/// Forwards a message to itself until its count runs out.
struct Ring;

impl Actor for Ring {
    type Message = u32;

    async fn handle(&mut self, hops: u32, ctx: &mut Context<Self>) -> ActorResult {
        if hops > 0 {
            ctx.forward(ctx.myself(), hops - 1);
        }
        Ok(())
    }
}

#[tokio::test(start_paused = true)]
async fn a_message_that_is_forwarded_again_and_again_is_timed_once() {
    let (system, _) = start();
    system.spawn("ring", || Ring).unwrap().tell(5_000);
    settle().await;
    let stats = system.stats();
    assert_eq!(stats.delivered, 5_001);
    assert_eq!(
        (stats.mailbox_wait.count(), stats.handler_time.count()),
        (1, 1)
    );
}

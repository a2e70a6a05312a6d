//! `send` and `try_tell` to actors that are slow, far away, or nowhere yet.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use quillon::SendFailure;
use quillon::persistence::store::Membership;
use quillon::prelude::*;
use tokio::task::JoinHandle;

use crate::support::*;

const TOTAL: u64 = 3_000;
/// A sender waits when this many messages are unacknowledged.
const BACKLOG: u64 = 256;

/// Sends numbered notes as fast as `send` lets it.
struct Flood {
    sent: Arc<AtomicU64>,
    task: JoinHandle<()>,
}

impl Flood {
    /// Sends from `node` until a `send` waits with nothing in flight, and so waits for its recipient.
    /// Checks that this is at `least` notes or a few backlogs more, and goes on in the background.
    async fn until_stalled(
        node: &ActorSystem,
        least: u64,
        to: impl Into<Recipient<Command>>,
    ) -> Self {
        let (sent, to) = (Arc::<AtomicU64>::default(), to.into());
        let count = sent.clone();
        let mut flood = Box::pin(async move {
            for number in 0..TOTAL {
                to.send(Command::Note(number)).await.unwrap();
                count.fetch_add(1, SeqCst);
            }
        });
        in_time(async {
            loop {
                let (before, in_flight) = (sent.load(SeqCst), unacknowledged(node));
                let polled = futures::poll!(tokio::task::coop::unconstrained(&mut flood));
                let after = sent.load(SeqCst);
                assert!(
                    polled.is_pending() && after <= least + 4 * BACKLOG,
                    "{after} were sent"
                );
                if in_flight == 0 && after == before && after >= least {
                    break;
                }
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
        })
        .await;
        let task = tokio::spawn(flood);
        Self { sent, task }
    }

    async fn arrives_whole(self, clerk: &Clerk, nodes: &[&ActorSystem]) {
        let lost = || {
            nodes
                .iter()
                .map(|it| it.stats().dead_letters_total())
                .sum::<u64>()
        };
        until(async || clerk.notes.lock().len() as u64 + lost() == TOTAL).await;
        in_time(self.task).await.unwrap();
        assert_eq!(lost(), 0);
        assert!(clerk.notes.lock().iter().copied().eq(0..TOTAL));
    }
}

fn bounded(capacity: Option<usize>) -> SpawnOptions<Command> {
    SpawnOptions::new().mailbox(capacity.map_or_else(Mailbox::unbounded, Mailbox::bounded))
}

#[tokio::test(flavor = "multi_thread")]
async fn a_send_waits_for_a_slow_actor_on_another_node() {
    for (capacity, room) in [(None, 1_000), (Some(10), 10)] {
        let Some(site) = Site::new() else { return };
        let (a, b) = (site.node("a", "").await, site.node("b", "").await);
        let (clerk, turns) = Clerk::held();
        b.spawn_once_with("slow", bounded(capacity), clerk.clone())
            .unwrap();
        b.spawn("quick", Clerk::default).unwrap();
        let (slow, quick) = (
            remote(&a, "b", "slow").await,
            remote(&a, "b", "quick").await,
        );

        let flood = Flood::until_stalled(&a, room, slow.clone()).await;
        // It holds up no other actor's mail.
        in_time(quick.send(Command::Note(7))).await.unwrap();
        assert_eq!(quick.ask(Command::Notes).await.unwrap(), [7]);
        until(async || quillon_core::spi::try_reserve(&slow.erase()).is_err()).await;
        let refusal = slow.try_tell(Command::Note(0)).unwrap_err();
        assert_eq!(refusal.failure(), SendFailure::Full);

        // Some progress lets a sender through, long before the mailbox has room.
        let before = flood.sent.load(SeqCst);
        until(async || {
            turns.add_permits(1);
            tokio::time::sleep(Duration::from_millis(100)).await;
            flood.sent.load(SeqCst) > before
        })
        .await;
        assert!(clerk.notes.lock().len() < 400);
        turns.close();
        flood.arrives_whole(&clerk, &[&a, &b]).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_send_waits_for_a_slow_entity_on_another_node() {
    let Some(site) = Site::new() else { return };
    let (a, b) = (
        site.node("a", "host = false").await,
        site.node("b", "").await,
    );
    let (clerk, turns) = Clerk::held();
    let [far, _] = [&a, &b].map(|node| {
        let clerk = clerk.clone();
        let family = node.entities_with("clerks", bounded(Some(10)), move |_| clerk.clone());
        family.unwrap().get("a/b")
    });
    spread_over(&a, "clerks", &["b"]).await;
    // Until it has a route, sends would fill the shard's buffer instead.
    turns.add_permits(1);
    far.ask(Command::Notes).await.unwrap();
    let flood = Flood::until_stalled(&a, 10, far).await;
    turns.close();
    flood.arrives_whole(&clerk, &[&a, &b]).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_send_waits_for_a_singleton_to_have_a_host() {
    let Some(site) = Site::new() else { return };
    let a = site.node("a", "host = false, buffer-timeout = 1h").await;
    let chief = a.singleton("chief", Clerk::default).unwrap();
    let flood = Flood::until_stalled(&a, 1_000, chief).await;

    let (b, clerk) = (site.node("b", "").await, Clerk::default());
    let instance = clerk.clone();
    b.singleton_with("chief", bounded(Some(10)), move || instance.clone())
        .unwrap();
    flood.arrives_whole(&clerk, &[&a, &b]).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_send_waits_for_a_singleton_on_its_own_node() {
    let Some(site) = Site::new() else { return };
    let (a, (clerk, turns)) = (site.node("a", "").await, Clerk::held());
    let instance = clerk.clone();
    let chief = a.singleton_with("chief", bounded(Some(10)), move || instance.clone());
    let chief = chief.unwrap();
    turns.add_permits(1);
    chief.ask(Command::Notes).await.unwrap();
    let flood = Flood::until_stalled(&a, 10, chief.clone()).await;
    turns.close();
    flood.arrives_whole(&clerk, &[&a]).await;

    chief.stop();
    in_time(chief.terminated()).await;
    assert!(a.find_running("/user/chief/singleton").is_none());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_send_to_a_silent_node_waits_and_comes_back_when_that_is_gone() {
    let Some(site) = Site::new() else { return };
    let a = site.node("a", "lease = 2s, ack-timeout = 1h").await;
    let silent = stranger("b");
    site.journal
        .renew(&site.name, &silent, PATIENCE)
        .await
        .unwrap();
    let clerk = remote(&a, "b", "clerk").await;
    let taken = (0..TOTAL).take_while(|n| clerk.try_tell(Command::Note(*n)).is_ok());
    assert!((1..=BACKLOG).contains(&(taken.count() as u64)));

    let mut send = std::pin::pin!(clerk.send(Command::Note(7)));
    assert!(futures::poll!(&mut send).is_pending());
    site.journal.leave(silent.id).await.unwrap();
    assert_eq!(
        in_time(send).await.unwrap_err().failure(),
        SendFailure::Stopped
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_tell_to_a_mailbox_that_sends_have_overfilled_sheds_one_message() {
    let Some(site) = Site::new() else { return };
    let a = site.node("a", "host = false, buffer-timeout = 1h").await;
    let far = a.singleton("chief", Clerk::default).unwrap();
    (0..20).for_each(|n| far.try_tell(Command::Note(n)).unwrap());
    far.tell(Command::Note(20));

    let (b, (clerk, turns)) = (site.node("b", "").await, Clerk::held());
    let mailbox = Mailbox::bounded(2)
        .overflow(Overflow::DropHead)
        .dead_letter_drops(true);
    let (options, instance) = (SpawnOptions::new().mailbox(mailbox), clerk.clone());
    b.singleton_with("chief", options, move || instance.clone())
        .unwrap();
    until(async || b.stats().dead_letters_total() == 1).await;
    turns.close();
    until(async || clerk.notes.lock().len() == 20).await;
    assert_eq!(clerk.notes.lock().last(), Some(&20));
}

//! Durable mail for entities that move. The soak has the kills and the outages.

use std::sync::Arc;

use parking_lot::Mutex;
use quillon::{SystemBuilder, prelude::*};
use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;

use crate::support::{Site, server, spread_over, unique, until};

#[derive(Serialize, Deserialize)]
enum Post {
    /// Is passed on to the node's helper, if it has one.
    Chore,
    Note(u32),
}

impl Durable for Post {
    const NAME: &'static str = "test.Post";
}

/// Makes the builder for each node of one cluster, whose journal and letters are on PostgreSQL.
fn nodes() -> Option<impl Fn(&str) -> SystemBuilder> {
    let (site, database) = Site::new().zip(server("QUILLON_TEST_POSTGRES_URL"))?;
    let name = unique("m");
    Some(move |node: &str| {
        let config = format!(
            "quillon {{ cluster.lease = 30s, dead-letters {{ store = persistent, table = l{name} }} }}"
        );
        ActorSystem::builder(&name)
            .config_str(config)
            .cluster(ClusterOptions::new().url(&site.nats).node_name(node))
            .journal(JournalOptions::new().url(&database).table(&name))
            .register::<Post>()
    })
}

type Notes = Arc<Mutex<Vec<u32>>>;

struct Clerk(Notes, Option<ActorRef<Post>>);

impl Actor for Clerk {
    type Message = Post;

    async fn handle(&mut self, post: Post, ctx: &mut Context<Self>) -> ActorResult {
        match (&post, &self.1) {
            (Post::Chore, Some(helper)) => ctx.forward(helper, post),
            (Post::Chore, None) => {}
            (Post::Note(number), _) => self.0.lock().push(*number),
        }
        Ok(())
    }
}

/// Handles nothing until its gate is opened.
struct Helper(Arc<Semaphore>);

impl Actor for Helper {
    type Message = Post;

    async fn handle(&mut self, _: Post, _: &mut Context<Self>) -> ActorResult {
        Ok(self.0.acquire().await.map(drop)?)
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_node_that_gets_a_shard_back_does_not_hand_over_what_another_has_handled() {
    let Some(builder) = nodes() else { return };
    let (notes, gate) = (Notes::default(), Arc::new(Semaphore::new(0)));
    let node = async |name: &str, gate: Option<Arc<Semaphore>>| {
        let system = builder(name).start().await.unwrap();
        let helper = gate.map(|it| system.spawn("helper", move || Helper(it.clone())).unwrap());
        let notes = notes.clone();
        let clerk = move |_: &str| Clerk(notes.clone(), helper.clone());
        system.entities("clerks", clerk).unwrap();
        system
    };
    let a = node("a", Some(gate.clone())).await;
    spread_over(&a, "clerks", &["a"]).await;
    for number in 0..32 {
        let to = Address::entity("clerks", number.to_string());
        a.deliver(&to, Post::Chore).await.unwrap();
        a.deliver(&to, Post::Note(number)).await.unwrap();
    }

    let b = node("b", None).await;
    spread_over(&a, "clerks", &["a", "b"]).await;
    until(async || !notes.lock().is_empty()).await;
    b.terminate().await.unwrap();
    spread_over(&a, "clerks", &["a"]).await;
    gate.add_permits(1);
    until(async || a.count_mail().await.unwrap().is_empty()).await;
    a.terminate().await.unwrap();

    let mut notes = notes.lock().clone();
    notes.sort_unstable();
    assert_eq!(notes, Vec::from_iter(0..32));
}

#[derive(Default, Serialize, Deserialize)]
struct Logged;

impl Durable for Logged {
    const NAME: &'static str = "test.Logged";
}

/// With no book to write a note in, it commits an event, which consumes the mail, and stashes the note.
struct Scribe(Option<Notes>);

impl EventSourced for Scribe {
    type Command = Post;
    type Event = Logged;
    type State = Logged;

    async fn handle(
        &mut self,
        _: &Logged,
        post: Post,
        ctx: &mut Context<Persistent<Self>>,
    ) -> Result<Effect<Self>, ActorError> {
        match (&post, &self.0) {
            (Post::Note(number), Some(book)) => book.lock().push(*number),
            _ => ctx.stash(post),
        }
        Ok(Effect::persist(Logged))
    }

    fn apply(_: &mut Logged, _: Logged) {}
}

#[tokio::test(flavor = "multi_thread")]
async fn stashed_mail_that_a_commit_has_consumed_follows_its_entity() {
    let Some(builder) = nodes() else { return };
    let node = async |name: &str, book: Option<Notes>| {
        let system = builder(name).start().await.unwrap();
        let scribe = move |id: &str| Persistent::new(id, Scribe(book.clone()));
        system.entities("scribes", scribe).unwrap();
        system
    };
    let a = node("a", None).await;
    for number in 0..8 {
        let to = Address::entity("scribes", "one");
        a.deliver(&to, Post::Note(number)).await.unwrap();
    }
    until(async || a.count_mail().await.unwrap().is_empty()).await;

    let notes = Notes::default();
    let b = node("b", Some(notes.clone())).await;
    spread_over(&a, "scribes", &["a", "b"]).await;
    a.terminate().await.unwrap();
    assert_eq!(a.stats().dead_letters_total(), 0);
    until(async || notes.lock().len() >= 8).await;
    b.terminate().await.unwrap();
    assert_eq!(*notes.lock(), Vec::from_iter(0..8));
}

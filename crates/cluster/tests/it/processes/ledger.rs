//! The application that every process runs: numbered posts to event-sourced ledgers.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use quillon::prelude::*;
use serde::{Deserialize, Serialize};
use tokio::task::JoinHandle;

/// The last is the singleton.
pub(super) const LEDGERS: u64 = 24;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Post {
    pub(super) sender: String,
    pub(super) number: u64,
    reply: Reply<()>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Posted {
    pub(super) sender: String,
    pub(super) number: u64,
    pub(super) epoch: u64,
    pub(super) process: u32,
}

#[derive(Default, Serialize, Deserialize)]
struct Nothing;

impl Durable for Post {
    const NAME: &'static str = "test.Post";
}

impl Durable for Posted {
    const NAME: &'static str = "test.Posted";
}

impl Durable for Nothing {
    const NAME: &'static str = "test.Nothing";
}

/// Holds a file's lock for as long as it lives, and leaves a mark if another instance has it.
struct Ledger {
    _lock: File,
    /// Shared by all. Were the test to probe the other lock, it could pass for an instance.
    _running: File,
}

fn ledger(folder: &Path, id: &str) -> Persistent<Ledger> {
    let lock = File::create(folder.join(format!("lock-{id}"))).unwrap();
    if lock.try_lock().is_err() {
        File::create(folder.join("overlap")).unwrap();
    }
    let running = File::create(folder.join("running")).unwrap();
    running.lock_shared().unwrap();
    Persistent::new(
        id,
        Ledger {
            _lock: lock,
            _running: running,
        },
    )
}

impl EventSourced for Ledger {
    type Command = Post;
    type Event = Posted;
    type State = Nothing;

    async fn handle(
        &mut self,
        _: &Nothing,
        post: Post,
        ctx: &mut Context<Persistent<Self>>,
    ) -> Result<Effect<Self>, ActorError> {
        let posted = Posted {
            sender: post.sender,
            number: post.number,
            epoch: ctx.lease().ok_or("it has no lease")?.epoch,
            process: std::process::id(),
        };
        Ok(Effect::persist(posted).then_reply(post.reply, |_| ()))
    }

    fn apply(_: &mut Nothing, _: Posted) {}

    async fn stopped(&mut self, _: &Nothing, _: &mut Context<Persistent<Self>>) -> ActorResult {
        tokio::time::sleep(Duration::from_millis(300)).await;
        Ok(())
    }
}

#[derive(Clone)]
pub(super) struct App {
    pub(super) system: ActorSystem,
    ledgers: Vec<Recipient<Post>>,
}

impl App {
    pub(super) async fn start(name: &str, config: String, folder: PathBuf) -> Self {
        let builder = ActorSystem::builder(name).config_str(config);
        let system = builder.register::<Post>().start().await.unwrap();
        let (options, place) = (SpawnOptions::new().keep_failed(), folder.clone());
        let entities =
            system.entities_with("ledgers", options.clone(), move |id| ledger(&place, id));
        let last = LEDGERS - 1;
        let chief =
            system.singleton_with("chief", options, move || ledger(&folder, &last.to_string()));
        let entities = entities.unwrap();
        let ledgers = (0..last).map(|id| entities.get(id.to_string()));
        Self {
            ledgers: ledgers.chain([chief.unwrap().recipient()]).collect(),
            system,
        }
    }

    fn ledger(&self, number: u64) -> &Recipient<Post> {
        &self.ledgers[(number % LEDGERS) as usize]
    }

    /// Whether the post is in the journal, by its ledger's word.
    pub(super) async fn post(&self, sender: &str, number: u64) -> bool {
        let post = |reply| Post {
            sender: sender.into(),
            number,
            reply,
        };
        self.ledger(number).ask(post).await.is_ok()
    }

    /// Tells numbered posts until `stop` is set, and returns how many.
    pub(super) fn tell_posts(&self, sender: String, stop: Arc<AtomicBool>) -> JoinHandle<u64> {
        let app = self.clone();
        tokio::spawn(async move {
            let mut number = 0;
            while !stop.load(SeqCst) {
                let (sender, reply) = (sender.clone(), Reply::detached());
                app.ledger(number).tell(Post {
                    sender,
                    number,
                    reply,
                });
                number += 1;
                tokio::time::sleep(Duration::from_millis(4)).await;
            }
            number
        })
    }

    /// Asks one post after another until `stop` is set, and returns those that were acknowledged.
    pub(super) fn ask_posts(&self, sender: String, stop: Arc<AtomicBool>) -> JoinHandle<Vec<u64>> {
        let app = self.clone();
        tokio::spawn(async move {
            let mut acknowledged = Vec::new();
            for number in (0..).take_while(|_| !stop.load(SeqCst)) {
                acknowledged.extend(app.post(&sender, number).await.then_some(number));
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
            acknowledged
        })
    }
}

//! A live system with its admin server, and the ways to reach it.

use std::path::Path;
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use quillon::dead_letters::{DeadLetters, Entry, Parked, Source};
use quillon::prelude::*;
use quillon::{Encoded, Uuid};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tempfile::TempDir;
use tokio::runtime::Runtime;

pub(crate) const TOKEN: &str = "a-token-for-tests+&#%";
pub(crate) const PATIENCE: Duration = Duration::from_secs(90);
/// Markup, quotes, 7-bit and 8-bit escape codes, and a change of direction.
pub(crate) const HOSTILE: &str =
    "<img src=x onerror=\"document.title='hit'\">\u{1b}]0;hit\u{7}\u{9b}31m\u{202e}";
/// As much of that as an actor's name may hold.
pub(crate) const HOSTILE_NAME: &str = "<img src=x onerror=\"document.title='hit'\">&amp;#?\u{202e}";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Order {
    pub(crate) id: u64,
    pub(crate) note: String,
}

impl Durable for Order {
    const NAME: &'static str = "test.Order";
}

pub(crate) fn order(id: u64, note: &str) -> Order {
    Order {
        id,
        note: note.into(),
    }
}

struct Recorder(Arc<Mutex<Vec<Order>>>);

impl Actor for Recorder {
    type Message = Order;

    async fn handle(&mut self, order: Order, _: &mut Context<Self>) -> ActorResult {
        self.0.lock().unwrap().push(order);
        Ok(())
    }
}

/// Fails on each order that has a note, with the note as the error.
pub(crate) struct Failing;

impl Actor for Failing {
    type Message = Order;

    async fn handle(&mut self, order: Order, _: &mut Context<Self>) -> ActorResult {
        match order.note.is_empty() {
            true => Ok(()),
            false => Err(order.note.into()),
        }
    }
}

pub(crate) struct Site {
    pub(crate) system: ActorSystem,
    pub(crate) queue: DeadLetters,
    pub(crate) url: String,
    pub(crate) runtime: Runtime,
    /// Holds the database, and the `application.conf` through which the command finds the system.
    pub(crate) folder: TempDir,
    handled: Arc<Mutex<Vec<Order>>>,
}

pub(crate) fn config(folder: &Path, listen: &str, settings: &str) -> String {
    let database = format!("sqlite:{}", folder.join("test.db").display());
    format!(
        "quillon {{
           dead-letters {{ store = persistent, max-entries = 100000 }}
           diagnostics.log-dead-letters = 0
           journal.url = {database:?}
           admin.listen = {listen:?}
           {settings}
         }}"
    )
}

impl Site {
    pub(crate) fn new() -> Self {
        Self::with("")
    }

    /// `settings` go inside the `quillon` block.
    pub(crate) fn with(settings: &str) -> Self {
        let (runtime, folder) = (Runtime::new().unwrap(), TempDir::new().unwrap());
        let settings = format!("admin.token = {TOKEN:?}\n{settings}");
        let text = config(folder.path(), "127.0.0.1:0", &settings) + "\nshop.password = not-ours";
        let builder = ActorSystem::builder("test")
            .config_str(text)
            .register::<Order>();
        let system = runtime.block_on(builder.start()).unwrap();
        let address = system.admin_address().unwrap().to_string();
        std::fs::write(
            folder.path().join("application.conf"),
            config(folder.path(), &address, &settings),
        )
        .unwrap();
        Self {
            queue: system.dead_letters(),
            url: format!("http://{address}"),
            system,
            runtime,
            folder,
            handled: Arc::default(),
        }
    }

    /// Makes a letter of each order, and waits until it is stored.
    pub(crate) fn lose_orders(&self, path: &str, orders: impl IntoIterator<Item = Order>) {
        let nobody = self.system.select(path);
        orders.into_iter().for_each(|order| nobody.tell(order));
        self.runtime.block_on(self.queue.flush()).unwrap();
    }

    pub(crate) fn lose(&self, path: &str, ids: std::ops::Range<u64>) {
        self.lose_orders(path, ids.map(|id| order(id, "")));
    }

    pub(crate) fn park(
        &self,
        payload: Encoded,
        source: Source,
        edit: impl FnOnce(Parked) -> Parked,
    ) -> Uuid {
        let parked = Parked::new(
            &"/user/a".parse().unwrap(),
            Reason::Undecodable,
            payload,
            source,
        );
        self.runtime
            .block_on(self.queue.park(edit(parked)))
            .unwrap()
    }

    /// A letter whose recipient, payload and error are all hostile, from an actor that lives on.
    pub(crate) fn fail_hostile(&self) -> Uuid {
        let options = SpawnOptions::new().keep_failed();
        let actor = self
            .system
            .spawn_with(HOSTILE_NAME, options, || Failing)
            .unwrap();
        actor.tell(order(1, HOSTILE));
        let failed = || self.letters(Filter::new().reason(Reason::HandlerFailed));
        eventually("the handler fails", || !failed().is_empty());
        failed()[0].id
    }

    pub(crate) fn record(&self, name: &str) {
        let handled = self.handled.clone();
        self.system
            .spawn(name, move || Recorder(handled.clone()))
            .unwrap();
    }

    /// What the recorders got, once no replay is under way.
    pub(crate) fn handled(&self) -> Vec<Order> {
        eventually("replays end", || {
            self.letters(Filter::new().status(Status::Replaying))
                .is_empty()
        });
        self.handled.lock().unwrap().clone()
    }

    pub(crate) fn handled_ids(&self) -> Vec<u64> {
        self.handled().iter().map(|order| order.id).collect()
    }

    pub(crate) fn letters(&self, filter: Filter) -> Vec<Entry> {
        self.runtime
            .block_on(self.queue.list(filter.oldest_first()))
            .unwrap()
    }

    /// The orders that wait for a replay.
    pub(crate) fn waiting(&self) -> Vec<u64> {
        let letters = self.letters(Filter::new());
        letters
            .iter()
            .filter_map(|it| Some(it.payload.cloned::<Order>()?.id))
            .collect()
    }

    pub(crate) fn command(&self, arguments: &str) -> Command {
        command(self.folder.path(), arguments)
    }

    pub(crate) fn run(&self, arguments: &str) -> Run {
        Run::of(&mut self.command(arguments))
    }

    pub(crate) fn get(&self, path: &str) -> Answer {
        self.send(path, None, &[("authorization", &format!("Bearer {TOKEN}"))])
    }

    pub(crate) fn post(&self, path: &str, body: Value) -> Answer {
        self.send(
            path,
            Some(&body),
            &[("authorization", &format!("Bearer {TOKEN}"))],
        )
    }

    pub(crate) fn send(
        &self,
        path: &str,
        body: Option<&Value>,
        headers: &[(&str, &str)],
    ) -> Answer {
        send(&format!("{}{path}", self.url), body, headers)
    }
}

/// `quillon` with these space-separated arguments, in `folder`, which is also its home.
pub(crate) fn command(folder: &Path, arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_quillon"));
    command
        .args(arguments.split(' '))
        .current_dir(folder)
        .env("HOME", folder)
        .env("TERM", "xterm");
    command
        .env_remove("QUILLON_CONFIG")
        .env_remove("QUILLON_ADMIN_TOKEN");
    command
}

#[derive(Debug)]
pub(crate) struct Run {
    pub(crate) succeeded: bool,
    pub(crate) out: String,
    pub(crate) err: String,
}

impl Run {
    pub(crate) fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let [out, err] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Self {
            succeeded: output.status.success(),
            out,
            err,
        }
    }

    #[track_caller]
    pub(crate) fn ok(self) -> Self {
        assert!(self.succeeded, "{self:#?}");
        self
    }

    #[track_caller]
    pub(crate) fn fails(self, saying: &str) -> Self {
        assert!(!self.succeeded && self.err.contains(saying), "{self:#?}");
        self
    }

    #[track_caller]
    pub(crate) fn prints(self, text: &str) -> Self {
        assert!(self.out.contains(text), "no {text:?} in {self:#?}");
        self
    }

    /// The orders in JSON Lines of letters.
    pub(crate) fn orders(&self) -> Vec<u64> {
        json_lines(&self.out)
            .iter()
            .filter_map(|it| it["payload"]["json"]["id"].as_u64())
            .collect()
    }
}

pub(crate) struct Answer {
    pub(crate) status: u16,
    pub(crate) headers: ureq::http::HeaderMap,
    pub(crate) text: String,
}

impl Answer {
    #[track_caller]
    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.text).expect(&self.text)
    }
}

pub(crate) fn agent() -> ureq::Agent {
    let config = ureq::Agent::config_builder()
        .proxy(None)
        .http_status_as_error(false);
    config.timeout_global(Some(PATIENCE)).build().into()
}

/// A POST if there is a body, and else a GET.
pub(crate) fn send(url: &str, body: Option<&Value>, headers: &[(&str, &str)]) -> Answer {
    let mut request = ureq::http::Request::builder().uri(url);
    for (name, value) in headers {
        request = request.header(*name, *value);
    }
    let response = match body {
        Some(body) => agent().run(
            request
                .method("POST")
                .header("content-type", "application/json")
                .body(body.to_string())
                .unwrap(),
        ),
        None => agent().run(request.body(()).unwrap()),
    };
    let (head, body) = response.unwrap().into_parts();
    let text = std::io::read_to_string(body.into_reader()).unwrap();
    Answer {
        status: head.status.as_u16(),
        headers: head.headers,
        text,
    }
}

pub(crate) fn json_lines(text: &str) -> Vec<Value> {
    text.lines()
        .map(|line| serde_json::from_str(line).expect(line))
        .collect()
}

#[track_caller]
pub(crate) fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    let began = Instant::now();
    while !condition() {
        assert!(began.elapsed() < PATIENCE, "waited in vain until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

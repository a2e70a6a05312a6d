//! Nothing is stored that a recovery would fail on.

use std::time::Duration;

use quillon_core::*;
use quillon_persistence::store::JournalStore;
use quillon_persistence::*;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn a_command_on_whose_event_apply_panics_stores_nothing() {
    let policies = [
        SpawnOptions::new(),
        SpawnOptions::new().supervision(Supervision::resume()),
        SpawnOptions::new().retry(Retry::fixed(2, Duration::from_millis(1))),
    ];
    for (form, options) in FORMS
        .into_iter()
        .flat_map(|form| policies.clone().map(|it| (form, it)))
    {
        let (disk, system) = Disk::start();
        let mut letters = system.event_stream().subscribe::<DeadLetter>();
        let actor = form.spawn(&system, options, Notebook::default());
        let note = |numbers: Vec<u64>| actor.ask(move |reply| Note(numbers, reply));
        note(vec![1]).await.unwrap();
        let error = note(vec![2, POISON]).await.unwrap_err().to_string();
        assert!(error.contains("it is poison"), "{error}");
        assert_eq!(note(vec![3]).await.unwrap(), [1, 3], "{form:?}");
        assert_eq!(disk.head("a").await, 2);
        assert_eq!(drain(&mut letters).len(), 1);
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Stored {
    document: Value,
    /// Without `default`, an empty one is written in a way that cannot be read.
    #[serde(skip_serializing_if = "String::is_empty")]
    author: String,
    #[serde(skip)]
    draft: bool,
}

impl Durable for Stored {
    const NAME: &'static str = "test.Stored";
}

#[derive(Default, Serialize, Deserialize)]
struct Shelf(Vec<(Value, bool)>);

impl Durable for Shelf {
    const NAME: &'static str = "test.Shelf";
}

/// Answers with the number of documents, and of drafts.
struct Library;

impl EventSourced for Library {
    type Command = (Option<Stored>, Reply<(usize, usize)>);
    type Event = Stored;
    type State = Shelf;

    async fn handle(
        &mut self,
        _: &Shelf,
        (event, reply): Self::Command,
        _: &mut Context<Persistent<Self>>,
    ) -> Result<Effect<Self>, ActorError> {
        let count = |shelf: &Shelf| (shelf.0.len(), shelf.0.iter().filter(|it| it.1).count());
        Ok(Effect::persist_all(event).then_reply(reply, count))
    }

    fn apply(shelf: &mut Shelf, event: Stored) {
        shelf.0.push((event.document, event.draft));
    }

    fn snapshots(&self) -> Snapshots {
        Snapshots::every(1).delete_events()
    }
}

fn nested(depth: usize) -> Stored {
    let document = (0..depth).fold(json!(1), |inner, _| json!([inner]));
    Stored {
        document,
        author: "me".into(),
        draft: false,
    }
}

/// Stores `event` if there is one, in a system of its own.
async fn run(
    disk: &std::sync::Arc<Disk>,
    event: Option<Stored>,
) -> Result<(usize, usize), AskError> {
    let system = disk.system();
    let library = system.spawn("a", || Persistent::new("a", Library)).unwrap();
    let answer = library.ask(|reply| (event, reply)).await;
    system.terminate().await.unwrap();
    answer
}

#[tokio::test(start_paused = true)]
async fn an_event_that_does_not_read_back_is_refused() {
    for event in [nested(127), Stored::default()] {
        let (disk, _) = Disk::start();
        let error = run(&disk, Some(event)).await.unwrap_err().to_string();
        assert!(error.contains("would not read back"), "{error}");
        assert_eq!(run(&disk, None).await.unwrap(), (0, 0));
    }
}

#[tokio::test(start_paused = true)]
async fn the_running_state_holds_only_what_is_stored() {
    let (disk, _) = Disk::start();
    let draft = Stored {
        draft: true,
        ..nested(1)
    };
    assert_eq!(run(&disk, Some(draft)).await.unwrap(), (1, 0));
}

#[tokio::test(start_paused = true)]
async fn a_snapshot_that_does_not_read_back_is_not_saved_and_deletes_nothing() {
    let (disk, _) = Disk::start();
    run(&disk, Some(nested(1))).await.unwrap();
    // The state holds it one level deeper than the event does.
    run(&disk, Some(nested(126))).await.unwrap();
    assert_eq!(disk.snapshot("a").await.unwrap().unwrap().sequence, 1);
    assert_eq!(run(&disk, None).await.unwrap(), (2, 0));
}

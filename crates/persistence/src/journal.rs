//! A system's journal: its store, opened at first use, and the one writer in front of it.

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use futures::{FutureExt, Stream, TryStreamExt, stream};
use quillon_core::{ActorSystem, ShutdownError, SpawnError};
use tokio::sync::{OnceCell, mpsc, oneshot, watch};

use crate::store::{Append, Appended, JournalStore, NewEvent, Page, StoreError, StoredEvent};
use crate::writer::{self, Request};
use crate::{
    EventSource, FromJournal, JournalError, Projection, ProjectionHandle, ProjectionOptions,
    Recorded,
};

/// Ids and tags are index keys, which databases limit.
const MAX_NAME: usize = 512;
const MAX_APPEND: usize = 64 << 20;
/// A database that says nothing for this long is taken to be gone.
const CALL_TIMEOUT: Duration = Duration::from_secs(30);

type Opener =
    Box<dyn Fn() -> BoxFuture<'static, Result<Arc<dyn JournalStore>, StoreError>> + Send + Sync>;

/// Adds the journal and projections to [`ActorSystem`].
pub trait PersistenceExt {
    /// The system's journal. Its database is opened at first use.
    fn journal(&self) -> Journal;

    /// Starts a projection at `/user/<name>`, from the offset stored for that name and source.
    fn project<P: Projection>(
        &self,
        name: &str,
        source: EventSource,
        projection: P,
    ) -> Result<ProjectionHandle, SpawnError> {
        self.project_with(name, source, ProjectionOptions::new(), projection)
    }

    /// Like [`project`](Self::project), with options.
    fn project_with<P: Projection>(
        &self,
        name: &str,
        source: EventSource,
        options: ProjectionOptions,
        projection: P,
    ) -> Result<ProjectionHandle, SpawnError>;
}

impl PersistenceExt for ActorSystem {
    fn journal(&self) -> Journal {
        self.extension::<Journal>()
            .as_deref()
            .cloned()
            .unwrap_or_else(|| {
                let absent = "this system has none; start it with `ActorSystem::builder`";
                Journal::new(move || async move { Err(StoreError::new(absent)) }, self)
            })
    }

    fn project_with<P: Projection>(
        &self,
        name: &str,
        source: EventSource,
        options: ProjectionOptions,
        projection: P,
    ) -> Result<ProjectionHandle, SpawnError> {
        crate::projection::spawn(self, name, source, options, projection)
    }
}

/// Reads and writes events directly. Cheap to clone.
///
/// ```
/// # use futures::TryStreamExt;
/// # use quillon_core::*;
/// # use quillon_persistence::*;
/// # async fn run(system: ActorSystem) -> Result<(), JournalError> {
/// let history: Vec<Recorded<RawEvent>> = system.journal().events("account-7", 0).try_collect().await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Journal {
    pub(crate) database: Arc<Database>,
    writer: mpsc::UnboundedSender<Request>,
}

pub(crate) struct Database {
    open: Opener,
    store: OnceCell<Arc<dyn JournalStore>>,
    /// Changes after each of this process's commits.
    pub(crate) commits: watch::Sender<()>,
}

impl Database {
    pub(crate) fn lanes(&self) -> usize {
        self.store.get().map_or(1, |store| store.lanes().max(1))
    }

    /// Runs one call on the store, opening it first if need be.
    pub(crate) async fn call<'a, T, F>(
        &'a self,
        call: impl FnOnce(&'a dyn JournalStore) -> F,
    ) -> Result<T, StoreError>
    where
        F: Future<Output = Result<T, StoreError>>,
    {
        let mut in_doubt = false;
        let answer = tokio::time::timeout(CALL_TIMEOUT, async {
            let store = self.store.get_or_try_init(&self.open).await?;
            in_doubt = true;
            call(&**store).await
        });
        answer.await.unwrap_or_else(|_| {
            Err(StoreError {
                text: format!("no answer within {CALL_TIMEOUT:?}"),
                in_doubt,
            })
        })
    }
}

/// Gives `system` a journal on the store that `open` returns, and has its shutdown wait for the
/// appends under way.
pub fn attach<F>(
    system: &ActorSystem,
    open: impl Fn() -> F + Send + Sync + 'static,
) -> Result<(), ShutdownError>
where
    F: Future<Output = Result<Arc<dyn JournalStore>, StoreError>> + Send + 'static,
{
    let journal = Journal::new(open, system);
    system.set_extension(journal.clone());
    system
        .coordinated_shutdown()
        .add_final_task("close-journal", |_| async move {
            let (done, finished) = oneshot::channel();
            let _ = journal.writer.send(Request::Close(done));
            let _ = finished.await;
            Ok(())
        })
}

impl Journal {
    fn new<F>(open: impl Fn() -> F + Send + Sync + 'static, system: &ActorSystem) -> Self
    where
        F: Future<Output = Result<Arc<dyn JournalStore>, StoreError>> + Send + 'static,
    {
        let open: Opener = Box::new(move || open().boxed());
        let database = Arc::new(Database {
            open,
            store: OnceCell::new(),
            commits: watch::Sender::new(()),
        });
        let (writer, requests) = mpsc::unbounded_channel();
        system
            .runtime()
            .spawn(writer::run(database.clone(), requests));
        Self { database, writer }
    }

    /// Opens the database now, so that a wrong address shows at start-up and not at the first command.
    pub async fn open(&self) -> Result<(), JournalError> {
        Ok(self.database.call(|_| async { Ok(()) }).await?)
    }

    /// Commits all of `events` or none, if the last event of `persistence_id` is number `expected`
    /// (0 for a new id), and returns the new last number. Appends made meanwhile share the commit.
    ///
    /// Not cancel safe: once polled, it may be committed although the future is dropped.
    pub async fn append(
        &self,
        persistence_id: impl Into<Arc<str>>,
        expected: u64,
        events: Vec<NewEvent>,
    ) -> Result<u64, JournalError> {
        self.commit(Append::new(persistence_id, expected, events))
            .await
    }

    pub(crate) async fn commit(&self, mut append: Append) -> Result<u64, JournalError> {
        let expected = append.expected;
        check(&mut append)?;
        let (id, count) = (append.persistence_id.clone(), append.events.len() as u64);
        if count == 0 {
            return Ok(expected);
        }
        let (answer, answered) = oneshot::channel();
        let closed = |in_doubt| StoreError {
            text: "its system has terminated".into(),
            in_doubt,
        };
        self.writer
            .send(Request::Append(append, answer))
            .map_err(|_| closed(false))?;
        match answered.await.map_err(|_| closed(true))?? {
            Appended::Written => Ok(expected + count),
            Appended::Fenced => Err(JournalError::Fenced {
                persistence_id: id.to_string(),
            }),
            Appended::Conflict { head } => Err(JournalError::Conflict {
                persistence_id: id.to_string(),
                expected,
                actual: head,
            }),
        }
    }

    /// The events of `persistence_id` that are numbered above `after`, to the present end, read a
    /// page at a time. A missing or undecodable event is an error.
    pub fn events<E: FromJournal>(
        &self,
        persistence_id: &str,
        after: u64,
    ) -> impl Stream<Item = Result<Recorded<E>, JournalError>> + Send + use<E> {
        let start = (self.clone(), Arc::<str>::from(persistence_id), after);
        let pages = stream::try_unfold(start, |(journal, id, after)| async move {
            let events = journal.page(&id, after).await?.events;
            let last = events.last().map(|event| event.sequence);
            let events = stream::iter(events.into_iter().map(|event| event.recorded()));
            Ok::<_, JournalError>(last.map(|last| (events, (journal, id, last))))
        });
        pages.try_flatten()
    }

    /// Deletes the events of `persistence_id` up to and including number `sequence`. Their numbers
    /// are never used again. Its actor can then recover only from a snapshot that covers them.
    pub async fn delete_to(&self, persistence_id: &str, sequence: u64) -> Result<(), JournalError> {
        Ok(self
            .database
            .call(|store| store.delete_to(persistence_id, sequence, None))
            .await?)
    }

    /// The events that follow `after` with no gap; none only at the end.
    pub(crate) async fn page(&self, id: &str, after: u64) -> Result<Page, JournalError> {
        let mut page = self.database.call(|store| store.read(id, after)).await?;
        let in_step = |(event, before): &(&StoredEvent, u64)| event.sequence == before + 1;
        let whole = page
            .events
            .iter()
            .zip(after..u64::MAX)
            .take_while(in_step)
            .count();
        if whole == 0 && (page.head > after || !page.events.is_empty()) {
            return Err(JournalError::Gap {
                persistence_id: id.into(),
                sequence: after + 1,
            });
        }
        page.events.truncate(whole);
        Ok(page)
    }
}

impl std::fmt::Debug for Journal {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Journal").finish_non_exhaustive()
    }
}

/// Refuses what a store might, since there it would fail the whole commit and not one append.
fn check(append: &mut Append) -> Result<(), JournalError> {
    check_name("persistence id", &append.persistence_id)?;
    for event in &mut append.events {
        event
            .tags
            .iter()
            .try_for_each(|tag| check_name("tag", tag))?;
        event.tags.sort_unstable();
        event.tags.dedup();
    }
    if append.expected > i64::MAX as u64 / 2 {
        return Err(JournalError::Invalid(format!(
            "{} cannot be the number of an event",
            append.expected
        )));
    }
    match append.bytes() {
        ..=MAX_APPEND => Ok(()),
        bytes => Err(JournalError::Invalid(format!(
            "the events of one append take {bytes} bytes, and the limit is {MAX_APPEND}; keep large data outside the journal"
        ))),
    }
}

pub(crate) fn check_name(what: &str, name: &str) -> Result<(), JournalError> {
    match name.len() {
        1..=MAX_NAME => Ok(()),
        length => {
            let start = &name[..name.floor_char_boundary(40)];
            Err(JournalError::Invalid(format!(
                "a {what} takes 1 to {MAX_NAME} bytes, but the one that begins {start:?} has {length}"
            )))
        }
    }
}

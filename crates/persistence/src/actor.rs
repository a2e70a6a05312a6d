//! Event-sourced actors: recover, then for each command decide, commit, apply and answer.

use std::future::ready;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;

use futures::future::{OptionFuture, join};
use quillon_core::{Actor, ActorError, ActorResult, Context, Durable, Encoded, Lease, Terminated};

use crate::journal::check_name;
use crate::store::{Append, NewEvent, Page, Snapshot};
use crate::{Effect, Journal, JournalError, PersistenceExt, Snapshots};

/// An actor whose state is the sum of its events. [`Persistent::new`] makes it an [`Actor`].
///
/// `self` holds what is not stored, such as settings and refs.
///
/// ```
/// use quillon_core::*;
/// use quillon_persistence::*;
/// use serde::{Deserialize, Serialize};
///
/// #[derive(Serialize, Deserialize)]
/// struct Added(u64);
/// impl Durable for Added { const NAME: &'static str = "counter.Added"; }
///
/// #[derive(Default, Serialize, Deserialize)]
/// struct Total(u64);
/// impl Durable for Total { const NAME: &'static str = "counter.Total"; }
///
/// struct Counter;
///
/// impl EventSourced for Counter {
///     type Command = (u64, Reply<u64>);
///     type Event = Added;
///     type State = Total;
///
///     async fn handle(
///         &mut self,
///         _: &Total,
///         (n, reply): Self::Command,
///         _: &mut Context<Persistent<Self>>,
///     ) -> Result<Effect<Self>, ActorError> {
///         Ok(Effect::persist(Added(n)).then_reply(reply, |total: &Total| total.0))
///     }
///
///     fn apply(total: &mut Total, Added(n): Added) {
///         total.0 += n;
///     }
/// }
///
/// # async fn run(system: ActorSystem) -> ActorResult {
/// let counter = system.spawn("counter", || Persistent::new("counter-1", Counter))?;
/// assert_eq!(counter.ask(|reply| (2, reply)).await?, 2);
/// # Ok(()) }
/// ```
#[allow(unused_variables)]
pub trait EventSourced: Sized + Send + 'static {
    /// All that this actor can be sent.
    type Command: Send + 'static;
    /// What it stores.
    type Event: Durable;
    /// What its events add up to. The default is the state before the first.
    type State: Durable + Default + Sync;

    /// Decides what a command comes to. The next one waits until that effect is complete.
    fn handle(
        &mut self,
        state: &Self::State,
        command: Self::Command,
        ctx: &mut Context<Persistent<Self>>,
    ) -> impl Future<Output = Result<Effect<Self>, ActorError>> + Send;

    /// Changes the state by one committed event. Every recovery runs it again, so it must do no more.
    fn apply(state: &mut Self::State, event: Self::Event);

    /// The tags by which [projections](crate::Projection) find this event.
    fn tags(&self, event: &Self::Event) -> Vec<String> {
        Vec::new()
    }

    /// When the state is saved.
    fn snapshots(&self) -> Snapshots {
        Snapshots::default()
    }

    /// Runs once for each instance, when its state is recovered and before its first command.
    fn recovered(
        &mut self,
        state: &Self::State,
        ctx: &mut Context<Persistent<Self>>,
    ) -> impl Future<Output = ActorResult> + Send {
        ready(Ok(()))
    }

    /// Like [`Actor::stopped`], for an instance that had recovered.
    fn stopped(
        &mut self,
        state: &Self::State,
        ctx: &mut Context<Persistent<Self>>,
    ) -> impl Future<Output = ActorResult> + Send {
        ready(Ok(()))
    }

    /// Like [`Actor::on_terminated`]. To store something, tell this actor a command.
    fn on_terminated(
        &mut self,
        notice: Terminated,
        ctx: &mut Context<Persistent<Self>>,
    ) -> impl Future<Output = ActorResult> + Send {
        ready(Ok(()))
    }
}

/// An [`EventSourced`] as an ordinary [`Actor`], which can be spawned in every way that one can.
pub struct Persistent<A: EventSourced> {
    behaviour: A,
    id: Arc<str>,
    state: A::State,
    /// The number of the last event in `state`.
    sequence: u64,
    snapshot_at: u64,
    /// Present only while `state` is known to hold every committed event.
    in_step: Option<Journal>,
    has_recovered: bool,
    lease: Option<Lease>,
}

impl<A: EventSourced> Persistent<A> {
    /// `persistence_id` names its events in the journal: any text of 1 to 512 bytes that no other
    /// running actor has.
    pub fn new(persistence_id: impl AsRef<str>, behaviour: A) -> Self {
        Self {
            behaviour,
            id: persistence_id.as_ref().into(),
            state: A::State::default(),
            sequence: 0,
            snapshot_at: 0,
            in_step: None,
            has_recovered: false,
            lease: None,
        }
    }

    /// Brings the state up to the journal's end. After an error it can go on from where it was.
    async fn catch_up(&mut self, journal: &Journal) -> Result<(), JournalError> {
        check_name("persistence id", &self.id)?;
        if self.sequence == 0 {
            self.load_snapshot(journal).await?;
        }
        let id = &*self.id.clone();
        let Page { mut events, head } = journal.page(id, self.sequence).await?;
        if head < self.sequence {
            return Err(JournalError::Gap {
                persistence_id: id.into(),
                sequence: head + 1,
            });
        }
        while let Some(last) = events.last().map(|event| event.sequence) {
            // The next page is read while this one is applied.
            let next = OptionFuture::from((last < head).then(|| journal.page(id, last)));
            let apply = async {
                events
                    .iter()
                    .try_for_each(|event| event.decode().map(|event| self.apply(event)))
            };
            let (next, applied) = join(next, apply).await;
            applied?;
            events = next.transpose()?.unwrap_or_default().events;
        }
        Ok(())
    }

    /// A snapshot only saves time. If one is unusable and its events are gone, that shows as a gap.
    async fn load_snapshot(&mut self, journal: &Journal) -> Result<(), JournalError> {
        let id = &*self.id;
        let Some(snapshot) = journal.database.call(|store| store.snapshot(id)).await? else {
            return Ok(());
        };
        match snapshot.state.decode() {
            Ok(state) => {
                (self.state, self.sequence, self.snapshot_at) =
                    (state, snapshot.sequence, snapshot.sequence)
            }
            Err(_) => tracing::warn!(
                persistence_id = ?id,
                state_type = ?snapshot.state.name,
                version = snapshot.state.version,
                "a snapshot cannot be decoded, so recovery starts from the first event"
            ),
        }
        Ok(())
    }

    /// A panic leaves the state half changed, so an actor that resumes rebuilds it.
    fn apply(&mut self, event: A::Event) {
        if let Err(panic) = catch_unwind(AssertUnwindSafe(|| A::apply(&mut self.state, event))) {
            (self.state, self.sequence, self.snapshot_at) = (A::State::default(), 0, 0);
            resume_unwind(panic);
        }
        self.sequence += 1;
    }

    /// `Ok(Err(..))` is an outage, which is no failure of this actor: the next command tries again.
    async fn recover(
        &mut self,
        ctx: &mut Context<Self>,
    ) -> Result<Result<Journal, JournalError>, ActorError> {
        let journal = ctx.system().journal();
        self.lease = ctx.lease();
        match self.catch_up(&journal).await {
            Ok(()) => {}
            Err(outage @ JournalError::Unavailable(_)) => return Ok(Err(outage)),
            Err(error) => return Err(stop(error, ctx)),
        }
        if !self.has_recovered {
            self.behaviour.recovered(&self.state, ctx).await?;
            self.has_recovered = true;
        }
        Ok(Ok(journal))
    }

    fn encode(&self, events: &[A::Event]) -> Result<Vec<NewEvent>, JournalError> {
        let encode = |event| {
            Encoded::new(event).map(|payload| NewEvent {
                payload,
                tags: self.behaviour.tags(event),
            })
        };
        events
            .iter()
            .map(encode)
            .collect::<Result<_, _>>()
            .map_err(JournalError::Unencodable)
    }

    async fn save_snapshot(&mut self, journal: &Journal) -> Result<(), JournalError> {
        // Even if it fails, so that a state that cannot be saved is not tried at every command.
        self.snapshot_at = self.sequence;
        let state = Encoded::new(&self.state).map_err(JournalError::Unencodable)?;
        let (id, sequence, delete) = (
            &*self.id,
            self.sequence,
            self.behaviour.snapshots().delete_events,
        );
        if delete {
            // It is about to be the only copy.
            state
                .decode::<A::State>()
                .map_err(JournalError::Unencodable)?;
        }
        // Unfenced, these could take events from under the next holder's recovery.
        let (database, lease) = (&journal.database, self.lease.as_ref());
        database
            .call(|store| store.save_snapshot(id, Snapshot { sequence, state }, lease))
            .await?;
        if delete {
            database
                .call(|store| store.delete_to(id, sequence, lease))
                .await?;
        }
        Ok(())
    }
}

/// For errors that a restart would only meet again, or would hide.
fn stop<A: Actor>(error: JournalError, ctx: &Context<A>) -> ActorError {
    tracing::error!(actor = %ctx.path(), %error, "an event-sourced actor stops");
    ctx.stop_now();
    error.into()
}

impl<A: EventSourced> Actor for Persistent<A> {
    type Message = A::Command;

    async fn started(&mut self, ctx: &mut Context<Self>) -> ActorResult {
        let outage = |error: &JournalError| tracing::warn!(%error, "recovery is put off until the next command");
        self.in_step = Box::pin(self.recover(ctx)).await?.inspect_err(outage).ok();
        Ok(())
    }

    async fn handle(&mut self, command: A::Command, ctx: &mut Context<Self>) -> ActorResult {
        if self.in_step.is_none() {
            match Box::pin(self.recover(ctx)).await? {
                Ok(journal) => self.in_step = Some(journal),
                Err(outage) => {
                    ctx.reject(Some(command), &outage.into(), false);
                    return Ok(());
                }
            }
        }
        let Effect {
            events,
            steps,
            snapshot,
        } = self.behaviour.handle(&self.state, command, ctx).await?;
        let encoded = self.encode(&events)?;
        // Put back only when the outcome is known and applied.
        let journal = self.in_step.take().expect("the actor has recovered");
        let writes = !encoded.is_empty();
        if writes {
            let mut append = Append::new(self.id.clone(), self.sequence, encoded);
            append.lease = self.lease.clone();
            match journal.commit(append).await {
                Ok(_) => {}
                Err(rival @ (JournalError::Conflict { .. } | JournalError::Fenced { .. })) => {
                    return Err(stop(rival, ctx));
                }
                Err(error) => {
                    let in_doubt = error.in_doubt();
                    self.in_step = Some(journal).filter(|_| !in_doubt);
                    ctx.reject(None, &error.into(), in_doubt);
                    return Ok(());
                }
            }
        }
        let finished = catch_unwind(AssertUnwindSafe(|| {
            events.into_iter().for_each(|event| self.apply(event));
            steps
                .into_iter()
                .for_each(|step| step(&mut self.behaviour, &self.state, ctx));
        }));
        if let Err(panic) = finished {
            if writes {
                // Neither a retry policy nor a bulk replay may run this command a second time.
                ctx.reject(
                    None,
                    &"the actor panicked after the command's events were committed".into(),
                    true,
                );
            }
            resume_unwind(panic);
        }
        // A stop that cuts the snapshot short must not make a letter of a command that is done.
        ctx.acknowledge();
        if (snapshot
            || self
                .behaviour
                .snapshots()
                .is_due(self.sequence - self.snapshot_at))
            && let Err(error) = Box::pin(self.save_snapshot(&journal)).await
        {
            tracing::warn!(actor = %ctx.path(), %error, "a snapshot was not saved, or its events not deleted");
        }
        self.in_step = Some(journal);
        Ok(())
    }

    async fn stopped(&mut self, ctx: &mut Context<Self>) -> ActorResult {
        if self.has_recovered {
            self.behaviour.stopped(&self.state, ctx).await
        } else {
            Ok(())
        }
    }

    async fn on_terminated(&mut self, notice: Terminated, ctx: &mut Context<Self>) -> ActorResult {
        self.behaviour.on_terminated(notice, ctx).await
    }
}

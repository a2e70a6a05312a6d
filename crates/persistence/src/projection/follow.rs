//! A projection's loop: read a page, handle its events, store the offset.

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use quillon_core::spi::{Failed, retry};
use quillon_core::{ActorError, ActorRef, ActorSystem, Backoff};
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use super::{EventSource, Parking, Projection, ProjectionError, Shared, Skipped, SkippedEvent};
use crate::journal::check_name;
use crate::store::{Page, StoreError, StoredEvent};
use crate::{Journal, JournalError};

/// Offsets are stored no oftener than this, since each takes a commit from the writers.
const SAVE_EVERY: Duration = Duration::from_millis(100);

pub(super) struct Follower<P> {
    shared: Arc<Shared<P>>,
    system: ActorSystem,
    journal: Journal,
    actor: ActorRef<SkippedEvent>,
    stopping: watch::Receiver<bool>,
    /// The projection and source, as the offset is stored under them.
    key: (String, String),
    offset: u64,
    saved: (u64, Instant),
    /// How often the journal had been rewound when the offset was loaded.
    rewinds: u64,
}

impl<P: Projection> Follower<P> {
    pub(super) fn new(
        shared: Arc<Shared<P>>,
        system: ActorSystem,
        actor: ActorRef<SkippedEvent>,
        stopping: watch::Receiver<bool>,
    ) -> Self {
        let key = (actor.path().to_string(), shared.source.to_string());
        Self {
            journal: Journal::of(&system),
            shared,
            system,
            actor,
            stopping,
            key,
            offset: 0,
            saved: (0, Instant::now()),
            rewinds: 0,
        }
    }

    pub(super) async fn run(mut self) {
        let Err(end) = self.follow().await;
        let actor = self.actor.path();
        if self.offset != self.saved.0
            && let Err(error) = self.store_offset().await
        {
            tracing::warn!(%actor, %error, "a projection's last offset was not stored, so some events will come again");
        }
        match &end {
            ProjectionError::Stopped => return,
            // The error's text can quote the event.
            ProjectionError::Failed {
                persistence_id,
                sequence,
                error,
            } => {
                tracing::error!(%actor, ?persistence_id, sequence, error_type = error.type_name(), "a projection failed, and stops");
            }
            ProjectionError::Journal(error) => {
                tracing::error!(%actor, %error, "a projection failed, and stops")
            }
        }
        self.shared
            .signals
            .progress
            .send_modify(|progress| *progress = Err(end));
        self.actor.stop_now();
    }

    async fn follow(&mut self) -> Result<std::convert::Infallible, ProjectionError> {
        let (EventSource::PersistenceId(name) | EventSource::Tag(name)) = &self.shared.source;
        check_name("projection's source", name).map_err(ProjectionError::Journal)?;
        self.load_offset().await?;

        let (mut asked, mut commits) = (
            self.shared.signals.asked.subscribe(),
            self.journal.database().commits.subscribe(),
        );
        // The latest `caught_up` call that is being served, and the offset that will satisfy it.
        let (mut answered, mut goal) = (0, None);
        loop {
            commits.mark_unchanged();
            let ticket = *asked.borrow_and_update();
            let page = self.insist(|| self.read()).await?;
            if self.journal.database().rewinds() != self.rewinds {
                // The offset may be that of a lost event, whose number a new one will take.
                goal = None;
                self.load_offset().await?;
                continue;
            }
            let Page { events, head } = page.map_err(ProjectionError::Journal)?;
            for event in &events {
                if !event.is_repair() {
                    self.project(event).await?;
                }
                self.offset = event.offset;
                if self.saved.1.elapsed() >= SAVE_EVERY {
                    self.save().await?;
                }
                tokio::task::coop::consume_budget().await;
            }
            goal = goal.or((ticket > answered).then_some((ticket, head)));
            if let Some((ticket, _)) =
                goal.take_if(|(_, end)| events.is_empty() || self.offset >= *end)
            {
                self.save().await?;
                answered = ticket;
                self.shared
                    .signals
                    .progress
                    .send_modify(|progress| *progress = Ok(ticket));
            }
            if !events.is_empty() || ticket > answered {
                continue;
            }
            if self.saved.1.elapsed() >= SAVE_EVERY {
                self.save().await?;
            }
            tokio::select! {
                _ = commits.changed() => {}
                _ = asked.changed() => {}
                paused = self.pause(self.shared.settings.poll_interval()) => paused?,
            }
        }
    }

    async fn load_offset(&mut self) -> Result<(), ProjectionError> {
        self.rewinds = self.journal.database().rewinds();
        let (projection, source) = &self.key;
        self.offset = self
            .insist(|| {
                self.journal
                    .database()
                    .call(|store| store.offset(projection, source))
            })
            .await?;
        self.saved.0 = self.offset;
        if self.offset == 0 {
            // From now on, every process keeps the events that this projection has yet to read.
            self.insist(|| self.store_offset()).await?;
        }
        Ok(())
    }

    /// The outer error is an outage, and the inner one is for good.
    async fn read(&self) -> Result<Result<Page, JournalError>, StoreError> {
        match &self.shared.source {
            EventSource::Tag(tag) => self
                .journal
                .database()
                .call(|store| store.read_tag(tag, self.offset))
                .await
                .map(Ok),
            EventSource::PersistenceId(id) => match self.journal.page(id, self.offset).await {
                Err(JournalError::Unavailable(outage)) => Err(outage),
                page => Ok(page),
            },
        }
    }

    /// `Ok` means that the offset may pass the event.
    async fn project(&self, event: &StoredEvent) -> Result<(), ProjectionError> {
        let mut attempts = 0;
        let error = loop {
            if *self.stopping.borrow() {
                return Err(ProjectionError::Stopped);
            }
            attempts += 1;
            let handled = match event.recorded() {
                Ok(recorded) => self.shared.handle(recorded).await,
                Err(undecodable) => break ActorError::from(undecodable),
            };
            let Err(error) = handled else { return Ok(()) };
            let Some(delay) = self.shared.settings.retry().delay_after(attempts) else {
                break error;
            };
            tracing::warn!(actor = %self.actor.path(), attempts, error_type = error.type_name(), "a projection failed, and retries");
            self.pause(delay).await?;
        };
        let Some(reason) = self.shared.settings.skip_reason() else {
            let (persistence_id, sequence) = (event.persistence_id.to_string(), event.sequence);
            return Err(ProjectionError::Failed {
                persistence_id,
                sequence,
                error,
            });
        };
        let skipped = Skipped {
            projection: self.actor.path().clone(),
            event: SkippedEvent::new(event),
            reason,
            error,
            attempts,
        };
        if let Some(parking) = self.system.extension::<Parking>() {
            self.insist(|| (parking.0)(self.system.clone(), skipped.clone()))
                .await?;
        } else {
            self.system.failed_letter(
                &skipped.projection,
                skipped.event,
                reason,
                &skipped.error,
                attempts,
            );
        }
        Ok(())
    }

    async fn save(&mut self) -> Result<(), ProjectionError> {
        if self.offset != self.saved.0 {
            self.insist(|| self.store_offset()).await?;
            self.saved = (self.offset, Instant::now());
        }
        Ok(())
    }

    /// Stores nothing if the journal has been rewound since the offset was loaded.
    async fn store_offset(&self) -> Result<(), StoreError> {
        let (database, (projection, source)) = (self.journal.database(), &self.key);
        let save = database.call(|store| async move {
            match store.rewinds() == self.rewinds {
                true => store.save_offset(projection, source, self.offset).await,
                false => Ok(()),
            }
        });
        save.await
    }

    /// Repeats a call to the database until it works, or the projection is stopped.
    async fn insist<T, E: Display, F: Future<Output = Result<T, E>>>(
        &self,
        call: impl Fn() -> F,
    ) -> Result<T, ProjectionError> {
        let backoff = Backoff::exponential(Duration::from_millis(50), Duration::from_secs(5));
        retry(backoff, call, |Failed { error, earlier, delay }| {
            if earlier == 0 {
                tracing::warn!(actor = %self.actor.path(), %error, "a projection waits for its database");
            }
            self.pause(delay)
        })
        .await
    }

    async fn pause(&self, delay: Duration) -> Result<(), ProjectionError> {
        let mut stopping = self.stopping.clone();
        tokio::select! {
            () = sleep(delay) => Ok(()),
            _ = stopping.wait_for(|&stopping| stopping) => Err(ProjectionError::Stopped),
        }
    }
}

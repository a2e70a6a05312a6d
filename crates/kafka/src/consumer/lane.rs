//! One partition's loop: read a batch, claim its keys, run its handlers, park what fails.

use std::convert::Infallible;
use std::ops::Range;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::join_all;
use quillon_core::{ActorRef, Reason};
use tokio::task::JoinHandle;
use uuid::Uuid;

use super::claims::{self, Claims, Scope};
use super::feed::{Feed, Halted};
use super::host::{self, Failure, Job};
use super::parking::{self, Verdict};
use super::routing::Route;
use crate::KafkaError;
use crate::record::Batch;

/// Runs until the feed is halted. `earlier` is this member's last lane of the same partition.
pub(super) async fn run(feed: Arc<Feed>, earlier: Option<JoinHandle<()>>) {
    if let Some(earlier) = earlier {
        let _ = earlier.await;
    }
    let shared = &feed.shared;
    let scope = |it: &host::Registered| {
        claims::scope(&shared.settings.group, &it.id).filter(|_| !it.idempotent)
    };
    let mut lane = Lane {
        feed: &feed,
        owner: Uuid::now_v7(),
        scopes: shared.routing.handlers.iter().map(scope).collect(),
        hosts: Vec::new(),
    };
    // Otherwise the partition would stand still with nobody told.
    if AssertUnwindSafe(lane.consume())
        .catch_unwind()
        .await
        .is_err()
    {
        feed.fail(KafkaError::Invalid(format!(
            "the task of partition {} panicked",
            feed.partition
        )));
    }
    lane.hosts.iter().for_each(ActorRef::stop);
    join_all(lane.hosts.iter().map(ActorRef::terminated)).await;
}

struct Lane<'a> {
    feed: &'a Feed,
    owner: Uuid,
    scopes: Vec<Scope>,
    hosts: Vec<ActorRef<Job>>,
}

impl Lane<'_> {
    async fn consume(&mut self) -> Result<Infallible, Halted> {
        let (feed, shared) = (self.feed, &self.feed.shared);
        let prefix = if *feed.topic == shared.settings.topic {
            ""
        } else {
            "replay-"
        };
        for (handler, parent) in shared.routing.handlers.iter().zip(&shared.parents) {
            self.check_halt()?;
            let host = handler.spawn(parent, format!("{prefix}{}", feed.partition));
            self.hosts
                .push(host.await.map_err(|error| feed.fail(error))?);
        }
        loop {
            let batch = Arc::new(feed.next().await?);
            let route = |index| shared.routing.route(batch.get(index));
            let (mut routes, mut next) = (Vec::from_iter((0..batch.len()).map(route)), 0);
            while next < routes.len() {
                self.check_halt()?;
                let claims =
                    Claims::take(feed, self.owner, &self.scopes, (&batch, &mut routes), next)
                        .await?;
                let run = Run {
                    lane: self,
                    batch: &batch,
                    routes: &routes[..claims.end],
                    claims: &claims,
                };
                let work = run.work_from(next).inspect(|_| claims.close());
                let (reached, kept) = tokio::join!(work, claims.keep());
                next = kept.and(reached)?;
            }
            tokio::task::yield_now().await;
        }
    }

    fn check_halt(&self) -> Result<(), Halted> {
        if self.feed.halt.is_cancelled() {
            Err(Halted)
        } else {
            Ok(())
        }
    }
}

/// Records whose keys are claimed.
struct Run<'a> {
    lane: &'a Lane<'a>,
    batch: &'a Arc<Batch>,
    routes: &'a [Route<'a>],
    claims: &'a Claims<'a>,
}

impl Run<'_> {
    /// Returns the first record that it did not get to.
    async fn work_from(&self, mut next: usize) -> Result<usize, Halted> {
        loop {
            self.lane.check_halt()?;
            next = self.step(next).await?;
            self.claims.advance(self.batch.get(next - 1).offset() + 1);
            if next == self.routes.len() || !self.claims.are_sound() {
                return Ok(next);
            }
        }
    }

    /// Sees one record or more to their end, and returns the one after.
    async fn step(&self, record: usize) -> Result<usize, Halted> {
        let route = &self.routes[record];
        let verdicts = match route.handlers[..] {
            [] => Vec::from_iter(
                route
                    .unknown
                    .then(|| Verdict::unknown(self.batch.get(record))),
            ),
            // Neighbours that are for one and the same handler cost one message to its actor.
            [handler] => {
                let alike = self.routes[record..]
                    .iter()
                    .take_while(|it| it.handlers[..] == [handler]);
                let (handled, failure) = self
                    .attempt(handler, record..record + alike.count())
                    .await?;
                let Some(failure) = failure else {
                    return Ok(record + handled);
                };
                let failed = record + handled;
                self.claims.advance(self.batch.get(failed).offset());
                let verdict = self.retry(handler, failed, failure).await?;
                return self.park(failed, Vec::from_iter(verdict)).await;
            }
            ref handlers => {
                let each = handlers.iter().map(|&handler| self.handle(handler, record));
                let verdicts = join_all(each).await.into_iter();
                verdicts
                    .filter_map(Result::transpose)
                    .collect::<Result<_, _>>()?
            }
        };
        self.park(record, verdicts).await
    }

    async fn handle(&self, handler: usize, record: usize) -> Result<Option<Verdict>, Halted> {
        match self.attempt(handler, record..record + 1).await?.1 {
            Some(failure) => self.retry(handler, record, failure).await,
            None => Ok(None),
        }
    }

    async fn attempt(
        &self,
        handler: usize,
        records: Range<usize>,
    ) -> Result<host::Progress, Halted> {
        let first = records.start;
        let progress = host::run(&self.lane.hosts[handler], self.batch, records).await;
        let (handled, failure) = progress.map_err(|error| self.lane.feed.fail(error))?;
        self.claims.finish(first..first + handled, handler, true);
        Ok((handled, failure))
    }

    /// Follows a first failure to a success, or to the reason for a letter.
    async fn retry(
        &self,
        handler: usize,
        record: usize,
        mut failure: Failure,
    ) -> Result<Option<Verdict>, Halted> {
        let (feed, mut attempts) = (self.lane.feed, 1);
        let (reason, error) = loop {
            match (failure, feed.shared.settings.retry.delay_after(attempts)) {
                (Failure::Undecodable(error), _) => break (Reason::Undecodable, error),
                (Failure::Handler(error), None) => break (Reason::RetriesExhausted, error),
                (Failure::Handler(error), Some(delay)) => {
                    let (actor, offset) = (
                        self.lane.hosts[handler].path(),
                        self.batch.get(record).offset(),
                    );
                    tracing::warn!(%actor, offset, attempts, error_type = error.type_name(), "a Kafka handler failed, and retries");
                    feed.pause(delay).await?;
                }
            }
            attempts += 1;
            match self.attempt(handler, record..record + 1).await?.1 {
                Some(again) => failure = again,
                None => return Ok(None),
            }
        };
        self.claims.finish(record..record + 1, handler, false);
        Ok(Some(Verdict {
            handler: Some(handler),
            reason,
            error,
            attempts,
        }))
    }

    async fn park(&self, record: usize, verdicts: Vec<Verdict>) -> Result<usize, Halted> {
        if !verdicts.is_empty() {
            let letters = &self.routes[record].letters;
            parking::park(self.lane.feed, self.batch.get(record), letters, &verdicts).await?;
        }
        Ok(record + 1)
    }
}

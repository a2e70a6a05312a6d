//! The task that hands one recipient its mail, in order, and records how each message ends.

mod hand_over;
mod marks;
mod read;
mod settle;

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::sync::OwnedSemaphorePermit;
use tokio::time::{Instant, sleep, timeout_at};

use self::marks::MOST_CRASHES;
use super::Dispatcher;
use super::claim::Claim;
use super::dispatcher::{Group, Presence, Sweep};
use super::due::between;
use super::queue::{Held, Next, Queue, Report, Signals};
use crate::store::{Append, Change, MailChanges};

/// Why a consumer has finished.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Exit {
    /// Its recipient has no mail that can be handed over now.
    Drained,
    /// Other recipients wait for its slot.
    Yielded,
    /// Its recipient is not on this node.
    Away,
    /// The system is shutting down, or another node has claimed the recipient.
    Stopped,
}

/// A message that has been handed over.
struct Handed {
    held: Arc<Held>,
    is_marked: bool,
}

pub(super) struct Consumer {
    dispatcher: Arc<Dispatcher>,
    group: Arc<Group>,
    recipient: Arc<str>,
    signals: Arc<Signals>,
    /// Those that are stashed, and last the one that is waited for.
    handed: VecDeque<Handed>,
    /// What is still to be written.
    unwritten: Vec<Change>,
    run_ends: Option<Instant>,
    is_event_sourced: bool,
    /// The last read found the mark of a crash, so each of its messages is marked.
    is_careful: bool,
    is_first_of_read: bool,
    reads: u32,
    was_released: bool,
    /// How many reads in a row have followed a release.
    setbacks: u32,
    /// In a cluster, that of the lease under which the queue was copied.
    epoch: Option<u64>,
}

impl Consumer {
    pub(super) fn new(
        dispatcher: Arc<Dispatcher>,
        group: Arc<Group>,
        recipient: Arc<str>,
        signals: Arc<Signals>,
    ) -> Self {
        Self {
            is_event_sourced: group.is_event_sourced.load(Relaxed),
            epoch: dispatcher.epoch(&group, &recipient),
            dispatcher,
            group,
            recipient,
            signals,
            handed: VecDeque::new(),
            unwritten: Vec::new(),
            run_ends: None,
            is_careful: false,
            is_first_of_read: false,
            reads: 0,
            was_released: false,
            setbacks: 0,
        }
    }

    /// Runs until it has taken its queue out of the group.
    pub(super) async fn run(mut self) -> Exit {
        loop {
            let exit = match self.dispatcher.is_contested(&self.group, &self.recipient) {
                true => Box::pin(self.drain_under_claim()).await,
                false => self.drain().await,
            };
            let mut queues = self.group.queues.lock();
            if exit != Exit::Drained || queues[&self.recipient].is_finished() {
                queues.remove(&self.recipient);
                return exit;
            }
        }
    }

    async fn drain_under_claim(&mut self) -> Exit {
        let Some(mut claim) = Claim::take(&self.dispatcher.journal, &self.recipient).await else {
            return Exit::Stopped;
        };
        // Another node may have handled what is in memory.
        self.signals.withdraw();
        let signals = self.signals.clone();
        let keep = async {
            claim.keep().await;
            signals.stop();
            std::future::pending().await
        };
        let exit = tokio::select! {
            biased;
            never = keep => never,
            exit = self.drain() => exit,
        };
        claim.release().await;
        exit
    }

    fn with_queue<T>(&self, visit: impl FnOnce(&mut Queue) -> T) -> T {
        let mut queues = self.group.queues.lock();
        visit(
            queues
                .get_mut(&self.recipient)
                .expect("only its consumer removes it"),
        )
    }

    /// Returns when nothing is handed over any more, and all is written.
    async fn drain(&mut self) -> Exit {
        loop {
            self.settle_reports().await;
            let stashed = self.handed.iter().map(|it| it.held.position);
            let next = match self.dispatcher.is_closing.load(Relaxed) || self.signals.is_stopped() {
                true => None,
                false => Some(self.with_queue(|queue| queue.next(stashed))),
            };
            if let Some(Next::Deliver(held, generation)) = next {
                if self.deliver(held, generation).await {
                    continue;
                }
                self.signals.withdraw();
                self.write().await;
                let presence = self.dispatcher.presence(&self.group, &self.recipient);
                if self.handed.is_empty() && presence != Presence::Here {
                    return Exit::Away;
                }
                continue;
            }
            self.write().await;
            self.run_ends = None;
            match (next, self.handed.is_empty()) {
                (Some(Next::Read), true) if self.reads > 0 && self.is_slot_wanted() => {
                    return Exit::Yielded;
                }
                (Some(Next::Read), _) => Box::pin(self.read()).await,
                (Some(Next::Finish), true) => return Exit::Drained,
                (None, true) => return Exit::Stopped,
                _ => self.signals.changed.notified().await,
            }
        }
    }

    fn is_slot_wanted(&self) -> bool {
        self.group.slots.available_permits() == 0 && *self.group.sweep.lock() != Sweep::Idle
    }

    /// Sees one message to its end, or into a stash. False if the recipient is not on this node.
    async fn deliver(&mut self, held: Arc<Held>, generation: u64) -> bool {
        let mail = &held.mail;
        if mail.unfinished >= MOST_CRASHES {
            Box::pin(self.park_deadly(&held)).await;
            return true;
        }
        if mail.is_timed() && !Box::pin(self.wait_until_due(&held)).await {
            return true;
        }
        let turn = match mail.unfinished {
            0 | 1 => None,
            crashes => Box::pin(self.suspects_turn(crashes)).await,
        };
        let (position, is_marked) = (held.position, false);
        let needs_mark = self.needs_mark(&held);
        self.handed.push_back(Handed {
            held: held.clone(),
            is_marked,
        });
        if needs_mark {
            self.mark().await;
        }
        match self.hand_over(held, generation).await {
            Ok(true) => {}
            Ok(false) => {
                Box::pin(self.settle(position, Report::Released)).await;
                return false;
            }
            Err(failure) => {
                self.signals.withdraw();
                self.signals
                    .report(position, Report::Failed(failure.into()));
            }
        }
        self.wait_for(position, turn).await;
        true
    }

    /// The node that found it due may have a clock that is ahead. False if it was put off.
    async fn wait_until_due(&mut self, held: &Held) -> bool {
        let (mail, system) = (&held.mail, &self.dispatcher.system);
        let early = between(system.now(), mail.due);
        if !early.is_zero() {
            sleep(early.min(Duration::from_secs(1))).await;
        }
        let now = system.now();
        if now < mail.due {
            self.signals.withdraw();
            self.count(held, mail.attempts, mail.unfinished, Some(mail.due), None);
            return false;
        }
        if mail.attempts == 0 {
            let mut stats = self.dispatcher.stats.lock();
            stats.lateness.record(between(mail.due, now));
        }
        true
    }

    /// Settles reports until there has been one for the message at `position`.
    async fn wait_for(&mut self, position: u64, mut turn: Option<(OwnedSemaphorePermit, Instant)>) {
        loop {
            while let Some((of, report)) = self.signals.next_report() {
                self.settle(of, report).await;
                if of == position {
                    // Or the next suspect's crash would be counted against this one too.
                    if turn.is_some() {
                        self.write().await;
                    }
                    return;
                }
            }
            let is_marked = self.handed.back().is_some_and(|it| it.is_marked);
            let owes = !self.unwritten.is_empty() || !(is_marked || self.is_event_sourced);
            let run_ends = owes.then(|| self.run_ends.unwrap_or_else(Instant::now));
            let changed = self.signals.changed.notified();
            match run_ends.or(turn.as_ref().map(|it| it.1)) {
                None => changed.await,
                Some(deadline) => match Box::pin(timeout_at(deadline, changed)).await {
                    Ok(()) => {}
                    Err(_) if owes => self.mark().await,
                    Err(_) => turn = None,
                },
            }
        }
    }

    fn count(
        &mut self,
        held: &Held,
        attempts: u32,
        unfinished: u32,
        wake_at: Option<jiff::Timestamp>,
        error: Option<String>,
    ) {
        let is_outdated = |it: &Change| matches!(it, Change::Count { mail, .. } if mail.position == held.position);
        self.unwritten.retain(|it| !is_outdated(it));
        self.unwritten.push(Change::Count {
            mail: held.identity(),
            attempts,
            unfinished,
            wake_at,
            error,
        });
    }

    /// Commits what is unwritten, however long that takes. Cancel safe.
    async fn write(&mut self) {
        if self.unwritten.is_empty() {
            return;
        }
        let commit = || {
            self.dispatcher.journal.write(Append::of_mail(MailChanges {
                changes: self.unwritten.clone(),
                ..MailChanges::default()
            }))
        };
        Box::pin(self.dispatcher.insist("record its progress", commit)).await;
        let times = self.unwritten.drain(..).filter_map(|it| it.wake_at());
        times.for_each(|time| self.dispatcher.wake_by(time));
    }
}

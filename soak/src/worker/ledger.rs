//! Follows each message from its sending to its one ending.
//!
//! Only what is unfinished is held, so memory is bounded. An ending for an id that is not held is a
//! duplicate, and an id that is held for too long is a loss.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use parking_lot::Mutex;
use quillon::{ReplayInfo, Uuid, dead_letters::Entry, prelude::*};

use crate::{
    fact::{Counts, Fact, violation},
    job::{Mail, job_of, job_of_entry},
};

/// What takes longer than this counts as hung. Far more than any fault lasts.
pub(super) const PATIENCE: Duration = Duration::from_secs(90);

#[derive(Clone)]
pub(super) struct Ledger(Arc<Mutex<Books>>);

#[derive(Default)]
struct Books {
    last_id: u64,
    /// Jobs that have not ended, with the lane that each was sent to.
    open: BTreeMap<u64, (&'static str, Instant)>,
    /// Watches that have had no notice.
    watches: BTreeMap<u64, Instant>,
    /// Letters that were neither handled on replay nor purged.
    letters: BTreeMap<Uuid, Letter>,
    counts: Counts,
}

struct Letter {
    job: u64,
    /// Unknown for one that an earlier round left.
    replays: Option<u32>,
    flushed: bool,
    since: Instant,
}

impl Books {
    fn count(&mut self, what: &str) {
        *self.counts.entry(what.into()).or_default() += 1;
    }

    fn end(&mut self, job: u64, how: &str) {
        if self.open.remove(&job).is_none() {
            violation(format_args!("job {job} was {how}, but had already ended"));
        }
        self.count(how);
    }

    fn end_replay(&mut self, job: u64, replay: ReplayInfo, tried: bool, how: &str) {
        let next = |letter: &Letter| letter.replays.is_none_or(|n| n + 1 == replay.count);
        match self.letters.get_mut(&replay.id) {
            Some(letter) if letter.job == job && next(letter) => {
                letter.replays = Some(replay.count - u32::from(!tried))
            }
            _ => violation(format_args!("{how}: job {job} was not due for {replay:?}")),
        }
        self.count(how);
    }

    fn keep(&mut self, id: Uuid, job: u64, replays: Option<u32>) {
        let letter = Letter {
            job,
            replays,
            flushed: false,
            since: Instant::now(),
        };
        if self.letters.insert(id, letter).is_some() {
            violation(format_args!("two letters have the id {id}"));
        }
    }
}

/// Sees a job go that a mailbox sheds without a letter.
struct Witness(Ledger, u64);

impl Drop for Witness {
    fn drop(&mut self) {
        let mut books = self.0.0.lock();
        if books.open.contains_key(&self.1) {
            books.end(self.1, "shed");
        }
    }
}

impl Ledger {
    /// Begins a round with the letters that earlier ones left.
    pub(super) fn new(round: u64, inherited: &[Entry]) -> Self {
        let mut books = Books {
            last_id: round * 1_000_000_000_000,
            ..Books::default()
        };
        for entry in inherited.iter().filter(|it| it.status != Status::Replayed) {
            let job = job_of_entry(entry).unwrap_or_else(|| violation(format_args!("{entry:?}")));
            books.keep(entry.id, job, None);
        }
        Self(Arc::new(Mutex::new(books)))
    }

    pub(super) fn count(&self, what: &str) {
        self.0.lock().count(what);
    }

    pub(super) fn counts(&self) -> Counts {
        self.0.lock().counts.clone()
    }

    /// The id of a new job.
    pub(super) fn sent(&self, lane: &'static str) -> u64 {
        let books = &mut *self.0.lock();
        books.last_id += 1;
        books.open.insert(books.last_id, (lane, Instant::now()));
        books.count("sent");
        books.last_id
    }

    pub(super) fn witness(&self, job: u64) -> Arc<dyn Send + Sync> {
        Arc::new(Witness(self.clone(), job))
    }

    pub(super) fn handed_back(&self, job: u64) {
        self.0.lock().end(job, "handed back");
    }

    pub(super) fn handled(&self, job: u64, replay: Option<ReplayInfo>) {
        let mut books = self.0.lock();
        let Some(replay) = replay else {
            return books.end(job, "handled");
        };
        books.end_replay(job, replay, true, "replays handled");
        books.letters.remove(&replay.id);
        Fact::Released(vec![replay.id]).print();
    }

    pub(super) fn dead_letter(&self, letter: &DeadLetter) {
        let job = letter.with(|mail: &Mail| job_of(Some(mail), None));
        let Some(job) = job.unwrap_or_else(|| job_of(None, letter.error())) else {
            violation(format_args!("a letter holds no job: {letter:?}"));
        };
        let mut books = self.0.lock();
        books.count(&format!("reason {}", letter.reason()));
        match letter.replay() {
            Some(replay) => {
                let tried = letter.attempts().is_some() || letter.reason() == Reason::Unhandled;
                books.end_replay(job, replay, tried, "replays failed");
            }
            None if !books.open.contains_key(&job) => {
                violation(format_args!("job {job} had already ended: {letter:?}"))
            }
            None => {
                books.end(job, "dead-lettered");
                books.keep(letter.id(), job, Some(0));
            }
        }
    }

    /// The id of a new watch.
    pub(super) fn watching(&self) -> u64 {
        let books = &mut *self.0.lock();
        books.last_id += 1;
        books.watches.insert(books.last_id, Instant::now());
        books.last_id
    }

    pub(super) fn noticed(&self, watch: u64) {
        let mut books = self.0.lock();
        if books.watches.remove(&watch).is_none() {
            violation(format_args!("watch {watch} had a second notice"));
        }
        books.count("death notices");
    }

    /// The letters that the driver does not yet expect in the store.
    pub(super) fn unflushed(&self) -> Vec<Uuid> {
        let books = self.0.lock();
        let letters = books.letters.iter().filter(|(_, letter)| !letter.flushed);
        letters.map(|(id, _)| *id).collect()
    }

    /// Prints under the lock, so that the release of a letter cannot come before this.
    pub(super) fn flushed(&self, ids: Vec<Uuid>) {
        let mut books = self.0.lock();
        let still_held = ids.into_iter().filter_map(|id| {
            let letter = books.letters.get_mut(&id)?;
            letter.flushed = true;
            Some((id, letter.job))
        });
        Fact::Flushed(still_held.collect()).print();
    }

    /// Whether the store and the event stream have said the same of this letter.
    pub(super) fn agrees_with(&self, entry: &Entry) -> bool {
        self.0.lock().letters.get(&entry.id).is_some_and(|letter| {
            Some(letter.job) == job_of_entry(entry)
                && letter.replays.is_none_or(|n| n == entry.replay_count)
        })
    }

    pub(super) fn purged(&self, id: Uuid) {
        let mut books = self.0.lock();
        books.letters.remove(&id);
        books.count("purged");
    }

    pub(super) fn check_nothing_hangs(&self) -> Result<()> {
        let books = self.0.lock();
        if let Some((job, (lane, since))) = books.open.first_key_value() {
            ensure!(
                since.elapsed() < PATIENCE,
                "job {job}, sent to {lane}, has no ending"
            );
        }
        if let Some((watch, since)) = books.watches.first_key_value() {
            ensure!(
                since.elapsed() < PATIENCE,
                "watch {watch} has had no notice"
            );
        }
        if let Some((id, letter)) = books.letters.first_key_value() {
            ensure!(
                letter.since.elapsed() < PATIENCE,
                "letter {id} is not waiting in the store"
            );
        }
        Ok(())
    }

    /// After shutdown: every job has ended, and the system's own counters say the same.
    pub(super) fn check_balance(&self, system: &ActorSystem) -> Result<()> {
        let books = self.0.lock();
        let lost: Vec<_> = books
            .open
            .iter()
            .map(|(job, (lane, _))| (job, lane))
            .take(5)
            .collect();
        ensure!(
            lost.is_empty(),
            "{} jobs have no ending, such as {lost:?}",
            books.open.len()
        );

        let seen = |names: &[&str]| {
            names
                .iter()
                .filter_map(|it| books.counts.get(*it))
                .sum::<u64>()
        };
        let (stats, queue) = (system.stats(), system.dead_letters().metrics());
        for (counter, theirs, ours) in [
            (
                "dead letters",
                stats.dead_letters_total(),
                seen(&["dead-lettered", "replays failed"]),
            ),
            (
                "shed messages",
                stats.shed_total(),
                seen(&["shed", "reason shed"]),
            ),
            ("captured letters", queue.captured, seen(&["dead-lettered"])),
            (
                "replays",
                queue.replayed,
                seen(&["replays handled", "replays failed"]),
            ),
            (
                "failed replays",
                queue.replay_failed,
                seen(&["replays failed"]),
            ),
            ("evictions", queue.evictions, 0),
            ("stopped actors", stats.terminated, stats.created),
        ] {
            ensure!(
                theirs == ours,
                "the system counts {theirs} {counter}, and there were {ours}"
            );
        }
        Ok(())
    }
}

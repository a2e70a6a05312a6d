//! Durable mail in memory.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound::{Excluded, Unbounded};
use std::sync::Arc;

use hashbrown::HashMap;
use jiff::Timestamp;
use quillon_deadletters::Entry;
use quillon_deadletters::store::{LetterStore, LetterWrite};

use super::{MemoryJournal, Tables};
use crate::store::{
    Append, Appended, CHUNK_ROWS, Change, Committed, MOST_AHEAD, Mail, MailId, MailKind, MailStore,
    MailTally, Placed, StoreError, Wanted, async_trait,
};

#[derive(Default)]
pub(super) struct Queues {
    /// All mail, by position.
    pub(super) rows: HashMap<u64, Mail>,
    /// The last error of each that has had one.
    pub(super) errors: HashMap<u64, String>,
    pub(super) queued: BTreeSet<(Arc<str>, u64)>,
    by_time: BTreeSet<(Timestamp, u64)>,
    by_name: HashMap<(Arc<str>, String), u64>,
    position: u64,
    /// The token and the end of each.
    receipts: BTreeMap<Vec<u8>, (i64, Timestamp)>,
}

impl Queues {
    fn queue(&self, recipient: &Arc<str>) -> impl Iterator<Item = u64> {
        let range = (recipient.clone(), 0)..=(recipient.clone(), u64::MAX);
        self.queued.range(range).map(|it| it.1)
    }

    pub(super) fn is_queued(&self, mail: &Mail) -> bool {
        self.queued
            .contains(&(mail.recipient.clone(), mail.position))
    }

    pub(super) fn has(&self, wanted: &MailId) -> bool {
        let row = self.rows.get(&wanted.position);
        row.is_some_and(|it| it.identity() == *wanted && self.is_queued(it))
    }

    pub(super) fn put(&mut self, mail: Mail, is_queued: bool) {
        let (recipient, position) = (&mail.recipient, mail.position);
        self.queued
            .extend(is_queued.then(|| (recipient.clone(), position)));
        self.by_time.extend(mail.wake_at.map(|at| (at, position)));
        let name = mail.reminder.clone();
        self.by_name
            .extend(name.map(|name| ((recipient.clone(), name), position)));
        self.rows.insert(position, mail);
    }

    pub(super) fn take(&mut self, position: u64) -> Mail {
        let mail = self.rows.remove(&position).expect("it is indexed");
        self.queued.remove(&(mail.recipient.clone(), position));
        mail.wake_at.map(|at| self.by_time.remove(&(at, position)));
        if let Some(name) = mail.reminder.clone() {
            self.by_name.remove(&(mail.recipient.clone(), name));
        }
        mail
    }

    fn take_queued(&mut self, mail: &MailId) -> Option<Mail> {
        self.has(mail).then(|| self.take(mail.position))
    }

    fn cancel(&mut self, recipient: &Arc<str>, name: &str) {
        let position = self.by_name.get(&(recipient.clone(), name.into())).copied();
        position.map(|position| (self.take(position), self.errors.remove(&position)));
    }

    fn send(&mut self, mut mail: Mail) -> Placed {
        if let Some(name) = &mail.reminder {
            self.cancel(&mail.recipient, name);
        }
        self.position += 1;
        let ahead = self.queue(&mail.recipient).take(MOST_AHEAD).collect();
        let (position, is_queued) = (self.position, mail.wake_at.is_none());
        mail.position = position;
        self.put(mail, is_queued);
        Placed { position, ahead }
    }

    fn apply(&mut self, change: &Change) -> Option<Placed> {
        match change {
            Change::Send { mail, is_watched } => {
                return Some(self.send(Mail::clone(mail))).filter(|_| *is_watched);
            }
            Change::Cancel {
                recipient,
                reminder,
            } => self.cancel(recipient, reminder),
            Change::Remove(mail) => {
                self.take_queued(mail)?;
                self.errors.remove(&mail.position);
            }
            Change::Repeat { mail, id, due } => {
                let mut mail = self.take_queued(mail)?;
                (mail.id, mail.due, mail.wake_at) = (*id, *due, Some(*due));
                (mail.attempts, mail.unfinished) = (0, 0);
                self.errors.remove(&mail.position);
                self.put(mail, false);
            }
            Change::Count {
                mail,
                attempts,
                unfinished,
                wake_at,
                error,
            } => {
                let mut mail = self.take_queued(mail)?;
                self.errors
                    .extend(error.clone().map(|it| (mail.position, it)));
                (mail.attempts, mail.unfinished, mail.wake_at) = (*attempts, *unfinished, *wake_at);
                self.put(mail, true);
            }
        }
        None
    }
}

impl Tables {
    fn commit(&mut self, append: &Append) -> Committed {
        let Some(mail) = &append.mail else {
            return self.append(append).into();
        };
        if let Some(receipt) = &mail.receipt {
            match self.mail.receipts.get(&receipt.key) {
                Some((token, _)) if *token == append.token => return Appended::Written.into(),
                Some((_, until)) if *until > receipt.now => return Appended::Duplicate.into(),
                _ => {}
            }
        }
        if let Some(outcome) = self.refusal(append) {
            return outcome.into();
        }
        if mail.required.as_ref().is_some_and(|it| !self.mail.has(it)) {
            return Appended::Gone.into();
        }
        self.write(append);
        let receipt = mail.receipt.as_ref();
        let receipt = receipt.map(|it| (it.key.clone(), (append.token, it.until)));
        self.mail.receipts.extend(receipt);
        let changes = mail.changes.iter();
        Committed {
            outcome: Appended::Written,
            placed: changes.filter_map(|it| self.mail.apply(it)).collect(),
        }
    }
}

/// A crash takes all of this with it, so two writes in a row are as good as one commit.
#[async_trait]
impl MailStore for MemoryJournal {
    async fn commit(&self, appends: Arc<Vec<Append>>) -> Result<Vec<Committed>, StoreError> {
        let mut tables = self.0.lock();
        Ok(appends.iter().map(|append| tables.commit(append)).collect())
    }

    async fn read_queues(&self, queues: Vec<Wanted>) -> Result<Vec<Vec<Mail>>, StoreError> {
        let all = &self.0.lock().mail;
        let read = |wanted: &Wanted| {
            let mut bytes = 0;
            let is_wanted = |position: &u64| wanted.skip.binary_search(position).is_err();
            let queue = all
                .queue(&wanted.recipient)
                .filter(is_wanted)
                .take(wanted.limit);
            let queue = queue.map(|position| &all.rows[&position]);
            let fits = |mail: &&Mail| {
                let before = bytes;
                bytes += mail.payload.bytes.len();
                before < wanted.bytes
            };
            queue.take_while(fits).cloned().collect()
        };
        Ok(queues.iter().map(read).collect())
    }

    async fn recipients(
        &self,
        after: &str,
        before: &str,
        limit: usize,
    ) -> Result<Vec<(Arc<str>, bool)>, StoreError> {
        let all = &self.0.lock().mail;
        let next = |after: Arc<str>| {
            let mut later = all.queued.range((Excluded((after, u64::MAX)), Unbounded));
            let (recipient, first) = later.next().filter(|it| *it.0 < *before)?;
            Some((recipient.clone(), all.rows[first].wake_at.is_some()))
        };
        let found = std::iter::successors(next(after.into()), |last| next(last.0.clone()));
        Ok(found.take(limit).collect())
    }

    async fn next_wake(&self) -> Result<Option<Timestamp>, StoreError> {
        Ok(self.0.lock().mail.by_time.first().map(|it| it.0))
    }

    async fn wake(&self, now: Timestamp) -> Result<Vec<Arc<str>>, StoreError> {
        let all = &mut self.0.lock().mail;
        let due = all.by_time.range(..=(now, u64::MAX)).take(CHUNK_ROWS);
        let due = Vec::from_iter(due.map(|it| it.1));
        let wake = |position| {
            let was_queued = all.is_queued(&all.rows[&position]);
            let mut mail = all.take(position);
            let recipient = mail.recipient.clone();
            mail.wake_at = None;
            match was_queued {
                true => all.put(mail, true),
                false => drop(all.send(mail)),
            }
            recipient
        };
        Ok(due.into_iter().map(wake).collect())
    }

    async fn forget_receipts(&self, now: Timestamp) -> Result<usize, StoreError> {
        let receipts = &mut self.0.lock().mail.receipts;
        Ok(receipts.extract_if(.., |_, it| it.1 <= now).count())
    }

    async fn tally(&self, prefix: &str) -> Result<Vec<MailTally>, StoreError> {
        let (all, mut tallies) = (&self.0.lock().mail, Vec::new());
        for mail in all.rows.values() {
            if let Some(rest) = mail.recipient.strip_prefix(prefix) {
                let (is_waiting, is_named) = (mail.wake_at.is_some(), mail.reminder.is_some());
                let kind = MailKind::of(all.is_queued(mail), is_waiting, is_named);
                MailTally::count(&mut tallies, rest, mail.due, kind);
            }
        }
        Ok(tallies)
    }

    fn shares_commits_with(&self, _: &dyn LetterStore) -> bool {
        true
    }

    async fn park(
        &self,
        letters: Arc<dyn LetterStore>,
        letter: LetterWrite,
        mail: MailId,
        change: Change,
    ) -> Result<bool, StoreError> {
        if !self.0.lock().mail.has(&mail) {
            return Ok(false);
        }
        let is_written = match letter {
            LetterWrite::Insert(entry) => letters.insert(vec![entry].into()).await.map(|()| true),
            LetterWrite::Swap(entry) => {
                let swapped = letters.swap(vec![entry].into()).await;
                swapped.map(|it| it[0].is_some())
            }
        };
        let is_written = is_written.map_err(StoreError::new)?;
        is_written.then(|| self.0.lock().mail.apply(&change));
        Ok(is_written)
    }

    async fn requeue(
        &self,
        letters: Arc<dyn LetterStore>,
        mail: Vec<(Entry, Mail)>,
    ) -> Result<Vec<bool>, StoreError> {
        let (entries, mail): (Vec<_>, Vec<_>) = mail.into_iter().unzip();
        let won = letters.swap(entries.into()).await;
        let (won, all) = (won.map_err(StoreError::new)?, &mut self.0.lock().mail);
        let send = |(won, mail): (Option<u64>, _)| won.map(|_| all.send(mail)).is_some();
        Ok(won.into_iter().zip(mail).map(send).collect())
    }
}

//! Holds the database to what its workers were told.

use std::{collections::BTreeMap, path::Path};

use anyhow::{Context, Result, ensure};
use futures::TryStreamExt;
use quillon::{Uuid, prelude::*};

use crate::{
    fact::Fact,
    job::{Done, SYSTEM, Tally, job_of_entry},
};

#[derive(Default)]
pub(super) struct Audit {
    /// The letters that must be in the store, with their jobs.
    letters: BTreeMap<Uuid, u64>,
    accounts: BTreeMap<String, Account>,
}

#[derive(Default)]
struct Account {
    acknowledged: Tally,
    /// As far as the journal has been read.
    read: Tally,
    projected: u64,
    /// What the projection must reach before it says that it has caught up.
    due: u64,
}

impl Audit {
    pub(super) fn note(&mut self, fact: Fact) -> Result<()> {
        match fact {
            Fact::Flushed(letters) => self.letters.extend(letters),
            Fact::Released(ids) => ids.iter().for_each(|id| _ = self.letters.remove(id)),
            Fact::Acknowledged(id, tally) => {
                let account = self.accounts.entry(id.clone()).or_default();
                let known = account.acknowledged.events.max(account.read.events);
                ensure!(
                    tally.events > known,
                    "account {id} went from {known} events to {tally:?}"
                );
                account.acknowledged = tally;
            }
            Fact::Projected(id, sequence) => {
                let projected = &mut self.accounts.entry(id.clone()).or_default().projected;
                ensure!(
                    sequence <= *projected + 1,
                    "the projection went from event {projected} of account {id} to {sequence}"
                );
                *projected = sequence.max(*projected);
            }
            Fact::CatchingUp => self
                .accounts
                .values_mut()
                .for_each(|it| it.due = it.acknowledged.events),
            Fact::CaughtUp => {
                for (id, Account { projected, due, .. }) in &self.accounts {
                    ensure!(
                        projected >= due,
                        "the projection lacks event {due} of account {id}"
                    );
                }
            }
            Fact::Started | Fact::Progress(..) => {}
        }
        Ok(())
    }

    /// Opens the database after a round. Gives the letters and the new events that it found.
    pub(super) async fn check(&mut self, file: &Path, killed: bool) -> Result<(usize, u64)> {
        let url = format!("sqlite:{}", file.display());
        let letters = self.check_letters(&url, killed).await?;
        let events = self.check_events(&url).await?;
        let verdict: String =
            rusqlite::Connection::open(file)?
                .query_row("PRAGMA quick_check", [], |row| row.get(0))?;
        ensure!(verdict == "ok", "the file is damaged: {verdict}");
        Ok((letters, events))
    }

    async fn check_letters(&mut self, url: &str, killed: bool) -> Result<usize> {
        let archive = quillon::open_dead_letters(url, "dead_letters", Some(SYSTEM)).await?;
        let (mut owed, mut waiting) = (std::mem::take(&mut self.letters), 0);
        let (flushed, mut entries) = (
            owed.len(),
            archive.export(Filter::new().any_status()).await?,
        );
        while let Some(entry) = entries.try_next().await? {
            let job = job_of_entry(&entry).with_context(|| format!("no job is in {entry:?}"))?;
            let (expected, unfinished) = (owed.remove(&entry.id), entry.status != Status::Replayed);
            match expected {
                Some(expected) => ensure!(
                    expected == job && unfinished,
                    "job {expected} became {entry:?}"
                ),
                // A kill leaves letters that nobody had flushed, and replays whose end is unwritten.
                None => ensure!(
                    killed || !unfinished,
                    "this should not be waiting: {entry:?}"
                ),
            }
            if unfinished {
                self.letters.insert(entry.id, job);
            }
            waiting += u64::from(entry.status == Status::Failed);
        }
        let first = owed.first_key_value();
        ensure!(
            first.is_none(),
            "{} flushed letters are lost, such as {first:?}",
            owed.len()
        );
        let counted = archive.count(Filter::new()).await?;
        ensure!(
            counted == waiting,
            "the store counts {counted} waiting letters, and has {waiting}"
        );
        Ok(flushed)
    }

    async fn check_events(&mut self, url: &str) -> Result<u64> {
        let builder = ActorSystem::builder("audit").config_str("");
        let system = builder
            .journal(JournalOptions::new().url(url))
            .start()
            .await?;
        let (journal, mut found) = (system.journal(), 0);
        for (
            id,
            Account {
                acknowledged, read, ..
            },
        ) in &mut self.accounts
        {
            let mut events = std::pin::pin!(journal.events::<Done>(id, read.events));
            while let Some(recorded) = events.try_next().await? {
                read.add(recorded.event);
                found += 1;
                ensure!(
                    read.events != acknowledged.events || read == acknowledged,
                    "account {id} acknowledged {acknowledged:?}, and its events give {read:?}"
                );
            }
            ensure!(
                read.events >= acknowledged.events,
                "account {id} acknowledged {} events, and the journal has {}",
                acknowledged.events,
                read.events
            );
        }
        system.terminate().await?;
        Ok(found)
    }
}

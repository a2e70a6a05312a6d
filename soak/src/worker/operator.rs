//! Tends the dead-letter queue: flushes, replays and purges. The store may fail under any of them.

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use fastrand::Rng;
use quillon::{
    Timestamp,
    dead_letters::{DeadLetters, Entry, Selection},
    prelude::*,
};
use tokio::time::{Instant, sleep};

use super::{Site, ledger::Ledger};
use crate::fact::Fact;

/// Letters are purged at this age.
const KEPT_FOR: Duration = Duration::from_secs(2);
/// The longest that the event stream may lag behind the store.
const LAG: Duration = Duration::from_secs(20);

struct Operator<'a> {
    queue: DeadLetters,
    ledger: &'a Ledger,
    rng: Rng,
}

pub(super) async fn run(site: &Site, rng: Rng) -> Result<()> {
    let mut operator = Operator {
        queue: site.system.dead_letters(),
        ledger: &site.ledger,
        rng,
    };
    while site.is_running() {
        operator.flush().await;
        match operator.rng.u8(..4) {
            0 => operator.replay_some().await?,
            1 => operator.replay_in_bulk().await?,
            2 => operator.purge().await?,
            _ => {}
        }
        sleep(Duration::from_millis(operator.rng.u64(..150))).await;
    }
    Ok(())
}

impl Operator<'_> {
    async fn flush(&self) {
        let letters = self.ledger.unflushed();
        match self.queue.flush().await {
            Ok(()) => self.ledger.flushed(letters),
            Err(_) => self.ledger.count("flushes failed"),
        }
    }

    /// A selection, and at least the letters in it. A letter is stored before it is published, so
    /// this waits for the ledger to hear of each.
    async fn select(&self, filter: Filter) -> Result<(Selection, Vec<Entry>)> {
        let began = Instant::now();
        loop {
            let selection = self.queue.select(filter.clone()).await?;
            let entries = self.queue.list(filter.clone()).await?;
            match entries.iter().find(|entry| !self.ledger.agrees_with(entry)) {
                None => return Ok((selection, entries)),
                Some(entry) if began.elapsed() > LAG => {
                    bail!("this should not be waiting: {entry:?}")
                }
                Some(_) => sleep(Duration::from_millis(20)).await,
            }
        }
    }

    async fn replay_some(&mut self) -> Result<()> {
        for entry in self.select(Filter::new().limit(8)).await?.1 {
            let options = match self.rng.u8(..3) {
                0 => ReplayOptions::new().to("/user/plain"),
                _ => ReplayOptions::new(),
            };
            match self.queue.replay_with(entry.id, options).await {
                Ok(replay) if replay.is_replayed() => self.ledger.count("single replays"),
                Ok(_) => self.ledger.count("replays refused"),
                Err(_) => break,
            }
        }
        Ok(())
    }

    /// Two jobs race for the same letters, and one may be cancelled.
    async fn replay_in_bulk(&mut self) -> Result<()> {
        let (selection, _) = self.select(Filter::new()).await?;
        let options = || ReplayOptions::new().include_in_doubt(true);
        let first = self.queue.replay_all(&selection, options())?;
        let second = self.queue.replay_all(&selection, options())?;
        let (canceller, after) = (
            second.canceller(),
            Duration::from_millis(self.rng.u64(..20)),
        );
        let cancel = async {
            sleep(after).await;
            canceller.cancel();
        };
        let (first, second, ()) = tokio::join!(first.finish(), second.finish(), cancel);
        self.ledger.count(match first.and(second) {
            Ok(_) => "bulk replays",
            Err(_) => "bulk replays cut short",
        });
        Ok(())
    }

    async fn purge(&self) -> Result<()> {
        let old = Filter::new().until(Timestamp::now() - KEPT_FOR);
        let (selection, before) = self.select(old).await?;
        let before: Vec<_> = before.iter().map(|entry| entry.id).collect();
        Fact::Released(before.clone()).print();
        let purged = self.queue.purge(&selection).await;

        // One by one: a list in any status would hold the whole table, and swell the memory that is judged.
        let mut gone = 0;
        for &id in &before {
            if self.queue.get(id).await?.is_none() {
                self.ledger.purged(id);
                gone += 1;
            }
        }
        self.ledger.flushed(before);
        if let Ok(purged) = purged {
            ensure!(purged == gone, "a purge of {purged} letters removed {gone}");
        }
        Ok(())
    }
}

//! A client of one dead-letter queue, through its running system or straight from its store.

use std::ops::ControlFlow;

use futures::TryStreamExt;
use quillon::admin::wire::{Line, Purge, TopStats};
use quillon::dead_letters::{Archive, Filter, Selection};
use tokio::runtime::Runtime;

use crate::Result;
use crate::client::Client;

pub(super) enum QueueClient {
    Running(Client),
    Stored(Archive, Runtime),
}

impl QueueClient {
    /// Gives `each` every match as a line of JSON, in bounded memory.
    pub(super) fn export(&self, filter: Filter, mut each: impl FnMut(&str) -> Result) -> Result {
        match self {
            Self::Running(client) => client.get("export", &filter)?.lines(|line, _| each(line)),
            Self::Stored(archive, runtime) => runtime.block_on(async {
                let mut entries = archive.export(filter).await?;
                while let Some(entry) = entries.try_next().await? {
                    each(&serde_json::to_string(&entry)?)?;
                }
                Ok(())
            }),
        }
    }

    pub(super) fn count(&self, filter: Filter) -> Result<u64> {
        #[derive(serde::Deserialize)]
        struct Count {
            count: u64,
        }
        match self {
            Self::Running(client) => Ok(client.get("count", &filter)?.json::<Count>()?.count),
            Self::Stored(archive, runtime) => Ok(runtime.block_on(archive.count(filter))?),
        }
    }

    pub(super) fn stats(&self, filter: Filter, groups: usize) -> Result<TopStats> {
        match self {
            Self::Running(client) => client.get("stats", &filter.limit(groups))?.json(),
            Self::Stored(archive, runtime) => Ok(TopStats::new(
                runtime.block_on(archive.stats(filter))?,
                groups,
            )),
        }
    }

    pub(super) fn select(&self, filter: Filter) -> Result<Selection> {
        match self {
            Self::Running(client) => client.post("select", &filter)?.json(),
            Self::Stored(archive, runtime) => Ok(runtime.block_on(archive.select(filter))?),
        }
    }

    pub(super) fn purge(&self, selection: Selection, progress: impl Fn(u64) + Sync) -> Result<u64> {
        match self {
            Self::Running(client) => client.post("purge", &Purge { selection })?.work(|line, _| {
                match line {
                    Line::Purged(purged) => return Ok(Some(purged)),
                    Line::Progress(purged) => progress(purged),
                    _ => {}
                }
                Ok(None)
            }),
            Self::Stored(archive, runtime) => {
                Ok(runtime.block_on(archive.purge_with(&selection, |purged| {
                    progress(purged);
                    ControlFlow::Continue(())
                }))?)
            }
        }
    }
}

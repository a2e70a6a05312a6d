//! `quillon journal repair`.

use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use clap::{ArgGroup, Args};
use quillon::Encoded;
use quillon::persistence::store::StoredEvent;
use quillon::persistence::{Journal, JournalError, Repair};
use serde_json::json;

use super::show::{inspect, summary};
use crate::Result;
use crate::terminal::{Output, confirm, inert};

/// The most events that are quoted before the question.
const QUOTED: usize = 10;

#[derive(Args)]
#[command(group = ArgGroup::new("change").required(true))]
#[command(group = ArgGroup::new("file"))]
pub(super) struct RepairCommand {
    /// The persistence id
    id: String,
    /// Leave out this event, or a range such as 3-7, stored or missing
    #[arg(long, group = "change", value_name = "N", value_parser = range)]
    skip: Option<RangeInclusive<u64>>,
    /// Apply the --payload in the place of this event
    #[arg(long, group = "change", requires = "payload", value_name = "N")]
    replace: Option<u64>,
    /// Take the JSON in this file as the state after the last event
    #[arg(long, groups = ["change", "file"], value_name = "FILE")]
    set_state: Option<PathBuf>,
    /// Take the stored snapshot as a state of this version
    #[arg(long, group = "change", value_name = "VERSION")]
    accept_snapshot: Option<u32>,
    /// Recover from the events, without the stored snapshot
    #[arg(long, group = "change")]
    ignore_snapshot: bool,
    /// A file with the new event, as JSON
    #[arg(long, group = "file", conflicts_with_all = ["skip", "accept_snapshot", "ignore_snapshot"], value_name = "FILE")]
    payload: Option<PathBuf>,
    /// The `Durable::NAME` of the file's value [default: that of the stored event or snapshot]
    #[arg(long = "type", requires = "file", value_name = "NAME")]
    name: Option<String>,
    /// Its `Durable::VERSION` [default: likewise]
    #[arg(long, requires = "file", value_name = "N")]
    type_version: Option<u32>,
    /// Show what would be done, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Do not ask
    #[arg(long)]
    force: bool,
}

fn range(text: &str) -> Result<RangeInclusive<u64>> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    let numbers = first.parse().ok().zip(last.parse().ok());
    let (first, last) = numbers.ok_or("write an event's number, or a range such as 3-7")?;
    Ok(first..=last)
}

impl RepairCommand {
    pub(super) async fn run(&self, journal: &Journal, out: &mut Output) -> Result {
        let snapshot = inspect(journal, &self.id)
            .await?
            .snapshot
            .map(|it| it.state);
        let affected = self.affected(journal).await?;
        let repair = self.repair(affected.first().map(|it| &it.payload), snapshot.as_ref())?;
        let plan = journal.plan_repair(&self.id, repair.clone()).await?;

        let note = |label: &str, text: &str| eprintln!("  {label}: {}", inert(text));
        eprintln!("{}", inert(&plan.to_string()));
        for event in affected.iter().take(QUOTED) {
            note(
                &format!("Event {}", event.sequence),
                &summary(&event.payload),
            );
        }
        if affected.len() > QUOTED {
            note("And more", "`quillon journal events` lists them");
        }
        if let Some(snapshot) = snapshot.filter(|_| self.skip.is_none() && self.replace.is_none()) {
            note("Snapshot", &summary(&snapshot));
        }
        if let Repair::Replace(_, new) | Repair::SetState(new) = &repair {
            note("New", &summary(new));
        }
        eprintln!("Only the application can tell whether the result decodes and applies.");

        let description = plan.to_string();
        let recorded = match self.dry_run {
            true => None,
            false => {
                if !self.force {
                    confirm("Record this repair?")?;
                }
                Some(plan.apply().await.map_err(explain)?)
            }
        };
        match recorded {
            _ if out.json => out.value(&json!({ "plan": description, "recorded": recorded })),
            Some(number) => Ok(out.line(&format!(
                "Recorded as number {number}. The actor takes it up at its next recovery."
            ))?),
            None => Ok(out.line("This was a dry run; nothing was changed.")?),
        }
    }

    /// The first of the stored events that are to be skipped or replaced.
    async fn affected(&self, journal: &Journal) -> Result<Vec<StoredEvent>> {
        let Some(range) = self.skip.clone().or(self.replace.map(|at| at..=at)) else {
            return Ok(Vec::new());
        };
        let mut events = journal
            .stored_events(&self.id, range.start().saturating_sub(1))
            .await?;
        events.retain(|event| range.contains(&event.sequence));
        Ok(events)
    }

    fn repair(&self, event: Option<&Encoded>, snapshot: Option<&Encoded>) -> Result<Repair> {
        Ok(if let Some(range) = &self.skip {
            Repair::Skip(range.clone())
        } else if let (Some(sequence), Some(file)) = (self.replace, &self.payload) {
            Repair::Replace(sequence, self.read(file, event)?)
        } else if let Some(file) = &self.set_state {
            Repair::SetState(self.read(file, snapshot)?)
        } else if let Some(version) = self.accept_snapshot {
            Repair::AcceptSnapshot(version)
        } else {
            Repair::IgnoreSnapshot
        })
    }

    /// The file's JSON, labelled as the options say, or else as the value that it takes the place of.
    fn read(&self, file: &Path, stored: Option<&Encoded>) -> Result<Encoded> {
        let name = self.name.clone().or(stored.map(|it| it.name.to_string()));
        let version = self.type_version.or(stored.map(|it| it.version));
        let (name, version) = name
            .zip(version)
            .ok_or("nothing is stored to take the type from; pass --type and --type-version")?;
        let text = std::fs::read_to_string(file)
            .map_err(|error| format!("cannot read {}: {error}", file.display()))?;
        Ok(Encoded::json(name, version, text.trim_end()))
    }
}

fn explain(error: JournalError) -> String {
    match error {
        JournalError::Conflict { .. } => {
            "the stream was written meanwhile, so nothing was changed; look at it again".into()
        }
        error if error.in_doubt() => {
            format!("{error}; `quillon journal show` says whether the repair was recorded")
        }
        error => error.to_string(),
    }
}

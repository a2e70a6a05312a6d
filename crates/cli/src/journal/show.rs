//! `quillon journal show` and `events`.

use std::ops::RangeInclusive;

use clap::Args;
use quillon::Encoded;
use quillon::persistence::store::StoredEvent;
use quillon::persistence::{Journal, StreamReport};
use serde_json::{Value, json};

use crate::Result;
use crate::terminal::{Output, shorten};

/// How much of a payload a table shows.
const WIDTH: usize = 100;

#[derive(Args)]
pub(super) struct Events {
    /// The persistence id
    id: String,
    /// The number of the first event
    #[arg(long, default_value_t = 1, value_name = "N")]
    from: u64,
    /// The most events to list
    #[arg(long, default_value_t = 50, value_name = "N")]
    limit: usize,
    /// List every event
    #[arg(long, conflicts_with = "limit")]
    all: bool,
}

impl Events {
    pub(super) async fn run(&self, journal: &Journal, out: &mut Output) -> Result {
        let mut after = self.from.saturating_sub(1);
        let mut left = if self.all { usize::MAX } else { self.limit };
        let mut is_first = true;
        loop {
            let page = journal.stored_events(&self.id, after).await?;
            let shown = &page[..page.len().min(left)];
            let Some(last) = shown.last() else {
                match page.first() {
                    Some(next) => eprintln!("More follow; pass --from {} or --all.", next.sequence),
                    None if is_first => {
                        eprintln!("No event is stored from number {} on.", self.from)
                    }
                    None => {}
                }
                return Ok(());
            };
            if out.json {
                shown
                    .iter()
                    .try_for_each(|event| out.value(&event_json(event)))?;
            } else {
                let header = ["NUMBER", "WRITTEN", "TYPE", "PAYLOAD"].map(String::from);
                out.table(
                    is_first
                        .then_some(header)
                        .into_iter()
                        .chain(shown.iter().map(row)),
                )?;
            }
            (after, left, is_first) = (last.sequence, left - shown.len(), false);
        }
    }
}

pub(super) async fn inspect(journal: &Journal, id: &str) -> Result<StreamReport> {
    match journal.inspect(id).await? {
        StreamReport { head: 0, snapshot: None, .. } => Err(format!(
            "the journal has no stream {id:?}; give the id that the application passes to `Persistent::new`"
        )
        .into()),
        report => Ok(report),
    }
}

pub(super) async fn show(journal: &Journal, id: &str, out: &mut Output) -> Result {
    let report = inspect(journal, id).await?;
    let (snapshot, repairs) = (report.snapshot.as_ref(), report.repairs());
    if out.json {
        let repairs = repairs
            .iter()
            .map(|(at, what)| json!({ "sequence": at, "does": what }));
        return out.value(&json!({
            "persistence_id": id,
            "head": report.head,
            "events": report.events,
            "missing": Vec::from_iter(report.missing.iter().map(|it| [it.start(), it.end()])),
            "first_lacking": report.first_lacking(),
            "snapshot": snapshot.map(|it| json!({ "sequence": it.sequence, "payload": payload_json(&it.state) })),
            "repairs": Vec::from_iter(repairs),
        }));
    }
    let mut rows = vec![
        ("Stream", id.to_owned()),
        ("Last number", report.head.to_string()),
        ("Events stored", report.events.to_string()),
    ];
    rows.extend(
        report
            .missing
            .iter()
            .map(|gap| ("Deleted or lost", span(gap))),
    );
    rows.push(match snapshot {
        Some(it) => (
            "Snapshot",
            format!("after event {}: {}", it.sequence, summary(&it.state)),
        ),
        None => ("Snapshot", "none".into()),
    });
    rows.extend(
        repairs
            .iter()
            .map(|(at, what)| ("Repair", format!("number {at}: {what}"))),
    );
    rows.push(match report.first_lacking() {
        Some(lacking) => (
            "Recovery",
            format!("fails, since event {lacking} is missing"),
        ),
        None => (
            "Recovery",
            "finds all that it needs; if it fails, the application's log says on what".into(),
        ),
    });
    Ok(out.table(rows.into_iter().map(|(name, value)| [name.into(), value]))?)
}

fn span(range: &RangeInclusive<u64>) -> String {
    match range.start() == range.end() {
        true => range.start().to_string(),
        false => format!("{}-{}", range.start(), range.end()),
    }
}

fn kind(payload: &Encoded) -> String {
    format!("{} v{}", payload.name, payload.version)
}

fn excerpt(payload: &Encoded) -> String {
    match str::from_utf8(&payload.bytes) {
        Ok(text) => shorten(text, WIDTH).into(),
        Err(_) => format!("({} bytes of {})", payload.bytes.len(), payload.codec),
    }
}

pub(super) fn summary(payload: &Encoded) -> String {
    format!("{} {}", kind(payload), excerpt(payload))
}

fn row(event: &StoredEvent) -> [String; 4] {
    let written = format!("{:.3}", event.written_at);
    [
        event.sequence.to_string(),
        written,
        kind(&event.payload),
        excerpt(&event.payload),
    ]
}

/// The bytes are a string even if they are JSON, since the broken ones are those that matter here.
fn payload_json(payload: &Encoded) -> Value {
    let mut json =
        json!({ "name": payload.name, "version": payload.version, "codec": payload.codec });
    match str::from_utf8(&payload.bytes) {
        Ok(text) => json["text"] = text.into(),
        Err(_) => json["bytes"] = json!(payload.bytes),
    }
    json
}

fn event_json(event: &StoredEvent) -> Value {
    json!({
        "sequence": event.sequence,
        "written_at": event.written_at,
        "payload": payload_json(&event.payload),
    })
}

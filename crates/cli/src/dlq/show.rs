//! `show`.

use quillon::dead_letters::{Entry, EntryPayload, Filter, Source};
use quillon::{Codec, Uuid};

use super::client::QueueClient;
use crate::Result;
use crate::terminal::Output;

pub(super) fn show(queue: &QueueClient, id: Uuid, out: &mut Output) -> Result {
    let mut found = None;
    queue.export(Filter::new().id(id), |line| {
        found = Some(line.to_owned());
        Ok(())
    })?;
    let line = found.ok_or_else(|| missing(id))?;
    if out.json {
        return Ok(out.json_line(&line)?);
    }
    let entry: Entry = serde_json::from_str(&line)?;
    let fields = fields(&entry)
        .into_iter()
        .chain(entry.source.iter().flat_map(|source| source_fields(source)));
    out.table(fields.filter_map(|(name, value)| Some([name.into(), value?])))?;

    let sections = [
        ("Error", entry.error.clone()),
        ("Payload", Some(payload_text(&entry.payload))),
        (
            "Original payload",
            entry.original.as_deref().map(payload_text),
        ),
    ];
    for (title, text) in sections {
        let Some(text) = text else { continue };
        heading(title, out)?;
        text.lines()
            .try_for_each(|line| out.line(&format!("  {line}")))?;
    }

    heading("History", out)?;
    let mut rows = vec![[
        format!("  {:.3}", entry.failed_at),
        "failed".into(),
        String::new(),
    ]];
    for event in entry.history {
        let kind = serde_json::to_value(event.kind)?;
        let via = event
            .via
            .map(|via| format!(" via {via}"))
            .unwrap_or_default();
        let what = format!("{}{via}", kind.as_str().unwrap_or_default());
        rows.push([
            format!("  {:.3}", event.at),
            what,
            event.detail.unwrap_or_default(),
        ]);
    }
    Ok(out.table(rows)?)
}

pub(super) fn missing(id: Uuid) -> String {
    format!("no letter has the id {id}; it may have aged out or been purged")
}

fn heading(title: &str, out: &mut Output) -> std::io::Result<()> {
    out.line("")?;
    out.line(title)
}

type Field = (&'static str, Option<String>);

fn fields(entry: &Entry) -> Vec<Field> {
    let encoding = entry.payload.encoded().map(|it| {
        format!(
            "{:?}, version {}, {} bytes",
            it.codec,
            it.version,
            it.bytes.len()
        )
        .to_lowercase()
    });
    vec![
        ("Id", Some(entry.id.to_string())),
        ("Status", Some(entry.status.to_string())),
        ("Failed at", Some(format!("{:.3}", entry.failed_at))),
        ("Recipient", Some(entry.recipient.clone())),
        ("Sender", entry.sender.clone()),
        ("Type", Some(entry.message_type.to_string())),
        ("Encoding", encoding),
        ("Reason", Some(entry.reason.to_string())),
        ("Error type", entry.error_type.clone()),
        (
            "Attempts",
            entry.attempts.map(|attempts| attempts.to_string()),
        ),
        ("Replays", Some(entry.replay_count.to_string())),
        ("Due", entry.due_at.map(|at| at.to_string())),
        ("Trace", entry.trace_id.clone()),
        (
            "In doubt",
            entry
                .in_doubt
                .then(|| "it may already have taken effect".into()),
        ),
        (
            "Redacted",
            entry.redacted.then(|| "a sanitizer changed it".into()),
        ),
    ]
}

fn source_fields(source: &Source) -> Vec<Field> {
    let mut fields = vec![
        ("Transport", source.transport.clone()),
        ("Handler", source.handler.clone()),
        ("Position", Some(source.position.clone())),
        ("Event", source.event_id.clone()),
        ("Key", source.key.as_deref().map(text_or_escapes)),
    ];
    fields.extend(source.headers.iter().map(|header| {
        let value = header
            .value
            .as_deref()
            .map(text_or_escapes)
            .unwrap_or_default();
        ("Header", Some(format!("{}: {value}", header.name)))
    }));
    fields
}

/// The stored text itself: parsing it as JSON could round its numbers.
pub(super) fn payload_text(payload: &EntryPayload) -> String {
    match (payload, payload.encoded()) {
        (EntryPayload::Degraded { reason, .. }, _) => format!("(not kept: {reason})"),
        (_, None) => "(in memory only; register its type to see it)".into(),
        (_, Some(encoded)) if encoded.codec == Codec::Bincode => {
            encoded.bytes.escape_ascii().to_string()
        }
        (_, Some(encoded)) => text_or_escapes(&encoded.bytes),
    }
}

fn text_or_escapes(bytes: &[u8]) -> String {
    str::from_utf8(bytes).map_or_else(|_| bytes.escape_ascii().to_string(), String::from)
}

//! Naming the actor and the trace in log lines, at a cost only to lines that are written.

use std::io::{self, Write};

use tracing::Metadata;
use tracing_subscriber::fmt::MakeWriter;

use crate::path::ActorPath;
use crate::trace::scope;
use crate::tree::current;

/// The actor whose handler, hook or piped future is running on this thread.
pub fn current_actor() -> Option<ActorPath> {
    current::actor(|actor| actor.base().path().clone()).or_else(scope::actor)
}

/// The id of the trace that the message being handled on this thread belongs to.
pub fn current_trace_id() -> Option<String> {
    scope::trace().map(|trace| trace.to_string())
}

/// Adds the fields `actor` and `trace_id` to each log line that an actor writes, be it text or JSON.
///
/// ```
/// tracing_subscriber::fmt().map_writer(quillon_core::name_actors).init();
/// ```
pub fn name_actors<W>(writer: W) -> NameActors<W> {
    NameActors(writer)
}

/// The writer that [`name_actors`] makes.
#[derive(Clone, Debug)]
pub struct NameActors<W>(W);

impl<'a, W: MakeWriter<'a>> MakeWriter<'a> for NameActors<W> {
    type Writer = Line<W::Writer>;

    fn make_writer(&'a self) -> Self::Writer {
        Line::new(self.0.make_writer(), |_| true)
    }

    fn make_writer_for(&'a self, event: &Metadata<'_>) -> Self::Writer {
        let is_missing = |name: &str| event.fields().field(name).is_none();
        Line::new(self.0.make_writer_for(event), is_missing)
    }
}

/// Writes one event, which the subscriber gives it in one piece.
#[derive(Debug)]
pub struct Line<W> {
    writer: W,
    fields: Vec<(&'static str, String)>,
}

impl<W> Line<W> {
    fn new(writer: W, is_wanted: impl Fn(&str) -> bool) -> Self {
        let actor = current_actor().map(|path| path.to_string());
        let fields = [("actor", actor), ("trace_id", current_trace_id())].into_iter();
        let fields =
            fields.filter_map(|(name, value)| Some((name, value.filter(|_| is_wanted(name))?)));
        Self {
            writer,
            fields: fields.collect(),
        }
    }
}

impl<W: Write> Write for Line<W> {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        if self.fields.is_empty() {
            return self.writer.write(event);
        }
        let text = event.trim_ascii_end();
        let object = text.strip_suffix(b"}").filter(|_| text.starts_with(b"{\""));
        let (start, end) = event.split_at(object.unwrap_or(text).len());
        let mut line = start.to_vec();
        for (name, value) in self.fields.drain(..) {
            // An entity's name is the user's text, and must not pass for further fields.
            let is_one_word = !value.contains(|c: char| !c.is_ascii_graphic() || "\"=".contains(c));
            match object {
                Some(_) => write!(line, ",\"{name}\":{}", serde_json::Value::from(value))?,
                None if is_one_word => write!(line, " {name}={value}")?,
                None => write!(line, " {name}={value:?}")?,
            }
        }
        line.extend(end);
        self.writer.write_all(&line).map(|()| event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.writer.flush()
    }
}

//! Inspecting a stream that can no longer be recovered, and repairing it.

mod report;

use std::fmt;
use std::ops::RangeInclusive;

use quillon_core::{Codec, Encoded};

use crate::recovery::Replay;
use crate::recovery::amendments::Amendment;
use crate::store::NewEvent;
use crate::{EventSourced, Journal, JournalError};
pub use report::StreamReport;

/// The most numbers of lost events that one repair sets aside.
const MOST_LOST: u64 = 1_000_000;

/// A change to how one stream is recovered.
///
/// It is recorded at the end of the stream, under a number of its own. No stored event or snapshot
/// is changed, and a later repair beats an earlier one. Projections see the events as they were written.
///
/// ```
/// # use quillon_persistence::*;
/// # async fn run<Account: EventSourced>(journal: Journal) -> Result<(), JournalError> {
/// let plan = journal.plan_repair("account-7", Repair::Skip(3..=3)).await?;
/// println!("{plan}");
/// let state = plan.preview::<Account>().await?;
/// plan.apply().await?;
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Repair {
    /// Leaves out these events, whether they are stored or missing.
    Skip(RangeInclusive<u64>),
    /// Applies another event in the place of the one with this number.
    Replace(u64, Encoded),
    /// Takes this as the state after the stream's last event.
    SetState(Encoded),
    /// Takes the stored snapshot as a state of this `VERSION`, whatever it was written as.
    AcceptSnapshot(u32),
    /// Recovers from the events, without the stored snapshot.
    IgnoreSnapshot,
}

/// A repair that has been checked against its stream, and not yet made. `Display` says what it will do.
#[derive(Debug)]
#[must_use = "a plan changes nothing until `apply`"]
pub struct RepairPlan {
    journal: Journal,
    /// The head when the plan was made.
    head: u64,
    /// The stream as it will be.
    after: StreamReport,
}

impl Journal {
    /// Checks that `repair` makes sense for the stream as it is now. It changes nothing.
    pub async fn plan_repair(
        &self,
        persistence_id: &str,
        repair: Repair,
    ) -> Result<RepairPlan, JournalError> {
        let before = self.inspect(persistence_id).await?;
        let refuse =
            |problem| JournalError::Invalid(format!("cannot repair {persistence_id:?}: {problem}"));
        // A snapshot beyond the head shows that events were lost. Records take their numbers, or
        // the snapshot would one day pass for that of the new events.
        let end = before
            .snapshot
            .as_ref()
            .map_or(0, |it| it.sequence)
            .max(before.head);
        let amendment = amendment(&before, end, repair).map_err(refuse)?;
        let mut after = before.clone();
        let fillers = (before.head + 1..=end).map(|at| (at, Amendment::Rebuild));
        after
            .amendments
            .0
            .extend(fillers.chain([(end + 1, amendment)]));
        after.head = end + 1;
        if let (None, Some(lacking)) = (before.first_lacking(), after.first_lacking()) {
            return Err(refuse(format!(
                "recovery could then not use the snapshot, and event {lacking} is missing; set the state instead"
            )));
        }
        Ok(RepairPlan {
            journal: self.clone(),
            head: before.head,
            after,
        })
    }
}

/// `end` is the last number that the stream is known to have used.
fn amendment(stream: &StreamReport, end: u64, repair: Repair) -> Result<Amendment, String> {
    if end == 0 {
        return Err("the journal has no such stream".into());
    }
    if end - stream.head > MOST_LOST {
        return Err(format!(
            "its snapshot is of event {end}, far beyond its head, {}; restore the database",
            stream.head
        ));
    }
    let snapshot = stream.snapshot.as_ref().ok_or("it has no snapshot");
    let amendment = match repair {
        Repair::Skip(events) => Amendment::Skip {
            first: *events.start(),
            last: *events.end(),
        },
        Repair::Replace(sequence, event) => Amendment::Replace {
            sequence,
            event: well_formed(event)?.into(),
        },
        Repair::SetState(state) => Amendment::State {
            sequence: end,
            state: well_formed(state)?.into(),
        },
        Repair::AcceptSnapshot(version) => {
            let snapshot = snapshot?;
            let state = well_formed(Encoded {
                version,
                ..snapshot.state.clone()
            })?;
            Amendment::State {
                sequence: snapshot.sequence,
                state: state.into(),
            }
        }
        Repair::IgnoreSnapshot => snapshot.map(|_| Amendment::Rebuild)?,
    };
    let Some((first, last)) = amendment.events().map(RangeInclusive::into_inner) else {
        return Ok(amendment);
    };
    if first == 0 || first > last || last > stream.head {
        let asked = span(first, last);
        return Err(format!(
            "it has events 1 to {}, and not {asked}",
            stream.head
        ));
    }
    if let Some((at, _)) = stream
        .amendments
        .0
        .iter()
        .find(|(at, _)| (first..=last).contains(at))
    {
        return Err(format!(
            "number {at} is the record of a repair; to undo that, make another"
        ));
    }
    match stream.amendments.base() {
        Some((base, _)) if first <= base => Err(format!(
            "an earlier repair set the state after event {base}, so event {first} is not applied"
        )),
        _ => Ok(amendment),
    }
}

fn well_formed(value: Encoded) -> Result<Encoded, String> {
    if value.codec == Codec::Json {
        let parsed = serde_json::from_slice::<serde_json::Value>(&value.bytes);
        parsed.map_err(|error| {
            format!("the `{}` is not JSON that can be read: {error}", value.name)
        })?;
    }
    Ok(value)
}

impl RepairPlan {
    /// The state that an `A` would recover after the repair, or the error that it would still meet.
    pub async fn preview<A: EventSourced>(&self) -> Result<A::State, JournalError> {
        let replay = Replay {
            journal: &self.journal,
            id: &self.after.persistence_id,
            amendments: &self.after.amendments,
            snapshot: self.after.snapshot.as_ref(),
        };
        Ok(replay.recover(A::apply).await?.state)
    }

    /// Records the repair, unless the stream has been written since the plan was made, and returns
    /// the record's number. An actor that is failing to recover takes it up at its next try. One
    /// that is running does so when it next writes, and that command fails.
    pub async fn apply(self) -> Result<u64, JournalError> {
        let new = self
            .after
            .amendments
            .0
            .iter()
            .filter(|(at, _)| *at > self.head);
        let record = |(_, it): &(u64, Amendment)| {
            let payload = Encoded::new(it).map_err(JournalError::Unencodable)?;
            Ok(NewEvent {
                payload,
                tags: Vec::new(),
            })
        };
        let records = new.map(record).collect::<Result<_, JournalError>>()?;
        self.journal
            .append(self.after.persistence_id, self.head, records)
            .await
    }
}

/// Quotes no payload.
impl fmt::Display for RepairPlan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (record, amendment) = self
            .after
            .amendments
            .0
            .last()
            .expect("it holds the new one");
        write!(
            f,
            "Recovery of {:?} will {}.",
            self.after.persistence_id,
            describe(amendment)
        )?;
        if *record > self.head + 1 {
            write!(
                f,
                " The numbers of lost {} will not be used again.",
                span(self.head + 1, record - 1)
            )?;
        }
        write!(
            f,
            " This is recorded as number {record}; no stored event or snapshot is changed."
        )?;
        match self.after.first_lacking() {
            Some(lacking) => write!(
                f,
                " Event {lacking} is missing, so it will need another repair."
            ),
            None => Ok(()),
        }
    }
}

fn describe(amendment: &Amendment) -> String {
    let label = |it: Encoded| {
        format!(
            "`{}` of version {} ({} bytes)",
            it.name,
            it.version,
            it.bytes.len()
        )
    };
    match amendment {
        Amendment::Skip { first, last } => format!("leave out {}", span(*first, *last)),
        Amendment::Replace { sequence, event } => {
            format!(
                "apply a {} in the place of event {sequence}",
                label(event.encoded())
            )
        }
        Amendment::State { sequence, state } => {
            format!(
                "begin after event {sequence}, with a {} as the state",
                label(state.encoded())
            )
        }
        Amendment::Rebuild => "use no snapshot from before this repair".into(),
    }
}

fn span(first: u64, last: u64) -> String {
    match first == last {
        true => format!("event {first}"),
        false => format!("events {first} to {last}"),
    }
}

//! The order in which the children of one parent stop.

use std::time::Duration;

use hashbrown::HashMap;
use tokio::time::timeout;

use super::{AnyCell, CellRef, Children, signal};

/// How long [`StopOrder::Patient`] goes one by one, and how long it then waits for each group.
const ONE_BY_ONE: Duration = Duration::from_secs(1);
const FOR_A_GROUP: Duration = Duration::from_secs(5);
/// So many actors of one class in a row, or so many such rows, can still go one after another.
const FEW: usize = 4;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum StopOrder {
    AtOnce,
    /// The last started first, since it may use an earlier one, and however long each takes.
    Strict,
    /// Likewise, as long as that is quick. Then many of one actor type go together, so that their slow
    /// hooks overlap and still come before those of the type that they use.
    Patient,
}

impl StopOrder {
    /// The order that an `ordered-stop` setting asks for.
    pub(crate) fn of(ordered_stop: Option<bool>) -> Self {
        ordered_stop.map_or(
            Self::Patient,
            |on| if on { Self::Strict } else { Self::AtOnce },
        )
    }
}

async fn all_ended(actors: &[CellRef]) {
    for actor in actors {
        actor.ended().await;
    }
}

/// The groups that `actors`, which are oldest first, stop in, the last to stop first. They keep the
/// order of spawning, except that a class which is spread all over goes at the place of its first.
fn groups(actors: &[CellRef]) -> Vec<Vec<CellRef>> {
    let class = |actor: &CellRef| (actor.base().class)();
    let rows = || actors.chunk_by(|a, b| class(a) == class(b));
    let mut rows_of = HashMap::<_, usize>::new();
    rows().for_each(|row| *rows_of.entry(class(&row[0])).or_default() += 1);
    // The parents of entities have one class, whatever their entities are.
    let is_family = |actor: &CellRef| {
        let children = actor.base().children();
        children.is_some_and(|it| it.on_demand.get().is_some())
    };
    let (mut places, mut groups) = (HashMap::new(), Vec::new());
    for row in rows() {
        let is_spread = rows_of[class(&row[0])] > FEW;
        if is_family(&row[0]) || (!is_spread && row.len() <= FEW) {
            groups.extend(row.chunks(1).map(<[_]>::to_vec));
        } else if is_spread {
            let place = *places.entry(class(&row[0])).or_insert_with(|| {
                groups.push(Vec::new());
                groups.len() - 1
            });
            groups[place].extend_from_slice(row);
        } else {
            groups.push(row.to_vec());
        }
    }
    groups
}

impl dyn AnyCell {
    /// Whether a stop would cut nothing short: it waits for mail, or for a restart with no mail.
    pub(crate) fn is_at_rest(&self) -> bool {
        self.is_idle() || (self.base().has(signal::BACKING_OFF) && self.depth() == 0)
    }
}

impl Children {
    /// Takes no more children, stops those there are with `signals`, and waits until all have terminated.
    pub(crate) async fn stop_all(&self, order: StopOrder, signals: u32) {
        self.set_closed(true);
        // Entities are started by whichever message comes first, so their order means nothing.
        let is_ordered = order != StopOrder::AtOnce && self.on_demand.get().is_none();
        if !is_ordered || self.len() < 2 {
            let children = self.list();
            children.iter().for_each(|child| child.stop(signals));
            return all_ended(&children).await;
        }
        let mut left = self.list_in_order();
        let one_by_one = async {
            while let Some(child) = left.last() {
                child.stop(signals);
                child.ended().await;
                left.pop();
            }
        };
        if order == StopOrder::Strict {
            return one_by_one.await;
        }
        let _ = timeout(ONE_BY_ONE, one_by_one).await;
        for group in groups(&left).iter().rev() {
            group.iter().rev().for_each(|child| child.stop(signals));
            let _ = timeout(FOR_A_GROUP, all_ended(group)).await;
        }
        all_ended(&left).await;
    }
}

//! The order in which the children of one parent stop.

use std::time::Duration;

use hashbrown::HashMap;
use tokio::time::timeout;

use super::{CellRef, Children};

/// How long [`StopOrder::Patient`] goes one by one, and how long it then waits for each class.
const ONE_BY_ONE: Duration = Duration::from_secs(1);
const FOR_A_CLASS: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum StopOrder {
    AtOnce,
    /// The last started first, since it may use an earlier one, and however long each takes.
    Strict,
    /// Likewise, as long as that is quick. Then all of one actor type go together, so that many slow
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

/// Those of `actors`, which are oldest first, by class, the class that came first first.
fn by_class(actors: &[CellRef]) -> Vec<Vec<CellRef>> {
    let (mut places, mut classes) = (HashMap::new(), Vec::new());
    for actor in actors {
        let place = *places.entry((actor.base().class)()).or_insert_with(|| {
            classes.push(Vec::new());
            classes.len() - 1
        });
        classes[place].push(actor.clone());
    }
    classes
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
        for class in by_class(&left).iter().rev() {
            class.iter().rev().for_each(|child| child.stop(signals));
            let _ = timeout(FOR_A_CLASS, all_ended(class)).await;
        }
        all_ended(&left).await;
    }
}

//! The actors that run under one lease.

use std::collections::HashSet;
use std::ops::Deref;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::cell::{signal, walk};
use crate::{AnyRef, Lease};

/// One node's time with one lease.
pub struct Tenure {
    lease: Lease,
    pub(crate) actors: Mutex<HashSet<AnyRef>>,
}

/// Lets its holder start entities under a tenure, which does not end while there is a pass.
pub type Pass = Arc<Admission>;

/// What a [`Pass`] counts.
pub struct Admission(pub(crate) Arc<Tenure>);

impl Deref for Admission {
    type Target = Arc<Tenure>;

    fn deref(&self) -> &Arc<Tenure> {
        &self.0
    }
}

impl Tenure {
    /// Begins a tenure, and gives the first pass.
    pub fn begin(lease: Lease) -> Pass {
        let actors = Mutex::default();
        Arc::new(Admission(Arc::new(Self { lease, actors })))
    }

    /// The lease.
    pub fn lease(&self) -> &Lease {
        &self.lease
    }

    fn list(&self) -> Vec<AnyRef> {
        self.actors.lock().iter().cloned().collect()
    }

    /// Has the actors handle what they have and stop, and waits for that. No pass may be left.
    pub async fn drain(&self) {
        let actors = self.list();
        actors
            .iter()
            .for_each(|actor| actor.stop_with(signal::MOVING));
        for actor in actors {
            actor.ended().await;
        }
    }

    /// Cuts handlers short, and makes dead letters of the mail. `stopped` hooks still run.
    pub fn cancel(&self) {
        walk(self.list()).for_each(|actor| actor.stop_with(signal::CANCEL));
    }

    /// Drops the actors' tasks.
    pub fn kill(&self) {
        AnyRef::kill_all(self.list());
    }
}

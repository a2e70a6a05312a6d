//! The two references of a runner's last ask, kept for its next.
//!
//! An actor that asks often asks again. Taking over the references saves four of that ask's atomic
//! operations. They are let go at the end of the slice, so they keep nothing alive for long.

use std::cell::Cell;
use std::sync::Arc;

use super::Address;
use crate::scheduler::current;
use crate::{ActorRef, AnyRef};

#[derive(Default)]
pub(crate) struct LastAsk {
    asker: Cell<Option<AnyRef>>,
    target: Cell<Option<AnyRef>>,
}

impl LastAsk {
    /// The running actor.
    #[inline(always)]
    pub(super) fn asker() -> Option<AnyRef> {
        current::actor(|actor| {
            let last = current::shift(|shift| shift.last_ask.asker.take()).flatten();
            last.filter(|last| std::ptr::addr_eq(Arc::as_ptr(&last.0), actor.address()))
                .unwrap_or_else(|| actor.share())
        })
    }

    #[inline(always)]
    pub(crate) fn target<M>(target: &ActorRef<M>) -> Option<AnyRef> {
        current::shift(|shift| shift.last_ask.target.take())?.filter(|last| last == target)
    }

    #[inline(always)]
    pub(super) fn keep(asker: Option<AnyRef>, target: Option<Address>) {
        let Some(Address::Actor(target)) = target else {
            return;
        };
        // Only an actor has an asker, and outside a shift there is nowhere to keep anything.
        if let Some(asker) = asker {
            current::with_shift(
                #[inline(always)]
                |shift| {
                    let last = &shift?.last_ask;
                    drop((
                        last.asker.replace(Some(asker)),
                        last.target.replace(Some(target)),
                    ));
                    Some(())
                },
            );
        }
    }

    #[inline(always)]
    pub(crate) fn forget(&self) {
        drop((self.asker.take(), self.target.take()));
    }
}

//! An actor's future as the scheduler sees it, and what follows its end.

use std::convert::Infallible;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;

use futures::task::waker_ref;
use pin_project_lite::pin_project;
use quillon_mailbox::Until;

use super::{Factory, live};
use crate::cell::{AnyCell, Cell, Sleeper, signal};
use crate::observe::is_tracing;
use crate::refs::AnyRef;
use crate::scheduler::{Run, Shift, Task, Wait, current};
use crate::unwind::{catch, discard};
use crate::{Actor, Context, Terminated};

#[inline]
pub(crate) fn task<A: Actor>(factory: impl Factory<A>, ctx: Context<A>) -> Task {
    let Ok(task) = task_ahead(factory, || Ok::<_, Infallible>(ctx));
    task
}

/// Allocates the task before `enrol` makes the cell. Of actors that are spawned in a row, each then
/// ends in the part of its cell that is seldom read, and shares no busy cache line with the next.
#[inline]
pub(crate) fn task_ahead<A: Actor, E>(
    factory: impl Factory<A>,
    enrol: impl FnOnce() -> Result<Context<A>, E>,
) -> Result<Task, E> {
    let (place, ctx) = (Box::new_uninit(), enrol()?);
    let remains = Remains(ctx.own_ref().0.clone());
    let future = live(factory, ctx);
    Ok(Box::into_pin(Box::write(place, Body { future, remains })) as Task)
}

pin_project! {
    /// The fields drop in this order, so the state is gone before anybody hears of the end.
    struct Body<F, M>
    where
        M: Send,
        M: 'static,
    {
        #[pin]
        future: F,
        remains: Remains<M>,
    }
}

impl<F: Future<Output = ()> + Send + 'static, M: Send + 'static> Run for Body<F, M> {
    fn run(mut self: Pin<Box<Self>>, shift: &Shift) -> Option<Task> {
        let this = self.as_mut().project();
        let cell = &this.remains.0;
        shift.wait.set(Wait::Wake);
        let pending = !cell.node.has(signal::KILL) && {
            let _entered = is_tracing().then(|| cell.node.span().enter());
            let waker = waker_ref(cell);
            let mut cx = std::task::Context::from_waker(&waker);
            let poll = current::as_actor(cell, || catch(|| this.future.poll(&mut cx)));
            matches!(poll, Ok(Poll::Pending))
        };
        if !pending {
            discard(self);
            return None;
        }

        let until = match shift.wait.get() {
            Wait::Turn => return Some(self),
            Wait::Mail => Until::Item,
            Wait::Wake => Until::Woken,
        };
        // The task is about to move into the very mailbox that it keeps alive. A second `Arc` for
        // that moment would cost a fifth of a hop.
        // SAFETY: the cell lives as long as the task. Until `occupy` releases the lock nobody else
        // can get at the task, and after that release this reference is not used again.
        #[allow(unsafe_code)]
        let Some(berth) = unsafe { &*Arc::as_ptr(cell) }.queue.berth(until) else {
            shift.last_sender.take();
            return Some(self);
        };
        berth.occupy(Sleeper {
            task: self,
            last_sender: shift.last_sender.take(),
        });
        None
    }
}

/// Winds up an actor when its task is dropped, whether that ran to its end or not.
struct Remains<M: Send + 'static>(Arc<Cell<M>>);

impl<M: Send + 'static> Drop for Remains<M> {
    fn drop(&mut self) {
        let (cell, node) = (&self.0, &self.0.node);
        if !node.has(signal::DRAINED) {
            cell.close_mailbox();
        }
        cell.sweep();
        // Children are left only if the task was cut short.
        if let Some(family) = node.children() {
            family.set_closed(true);
            AnyRef::kill_all(family.list());
        }
        node.parent.remove(node, || true);
        let system = node.system();
        system.0.counters.terminated.fetch_add(1, Relaxed);

        node.terminate(|| AnyRef(cell.clone()));
        if system.event_stream().has_subscribers::<Terminated>() {
            system
                .event_stream()
                .publish(Terminated(AnyRef(cell.clone())));
        }
    }
}

//! The races for a reply slot. Two threads at a time, since loom lets two that spin starve a third.

use std::future::poll_fn;
use std::task::Poll;

use loom::sync::Arc;
use loom::thread;

use super::{Slot, new};

/// Polls as an `Ask` does. loom fails the model if the answer is leaked, or dropped twice.
fn await_seven(slot: Slot<Arc<u8>>) {
    let (mut slot, mut polled) = (Some(slot), false);
    let answer = loom::future::block_on(poll_fn(|cx| {
        if let Some(answer) = Slot::take_answer(&mut slot) {
            return Poll::Ready(answer);
        }
        let is_first = !std::mem::replace(&mut polled, true);
        if is_first && slot.as_ref().unwrap().listen(cx.waker()) {
            return Poll::Pending;
        }
        match slot.take().unwrap().poll(cx.waker()) {
            Ok(outcome) => Poll::Ready(outcome.unwrap()),
            Err(again) => {
                slot = Some(again);
                Poll::Pending
            }
        }
    }));
    assert_eq!(*answer, 7);
}

#[test]
fn an_asker_gets_its_answer_and_the_last_holder_frees_the_slot() {
    for envelope_goes_first in [false, true] {
        loom::model(move || {
            let (asker, reply, envelope) = new(None, false, None);
            let mut envelope = Some(envelope);
            let handler = thread::spawn(move || {
                envelope.take_if(|_| envelope_goes_first);
                assert!(reply.answer(Arc::new(7)).is_none());
            });
            await_seven(asker);
            handler.join().unwrap();
        });
    }
}

#[test]
fn an_answer_that_nobody_takes_is_dropped_once() {
    loom::model(|| {
        let (asker, reply, envelope) = new(None, false, None);
        let replier = thread::spawn(move || reply.answer(Arc::new(7)));
        drop((asker, envelope.clone(), envelope));
        replier.join().unwrap();
    });
}

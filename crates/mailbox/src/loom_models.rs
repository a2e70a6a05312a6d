//! Every interleaving of the races between producers, the consumer and the close.

use std::future::poll_fn;

use loom::sync::Arc;
use loom::thread;

use crate::{Cursor, Discipline, Overflow, Queue, Room, Until};

#[derive(Default)]
struct Consumer {
    cursor: Cursor<u8>,
    got: Vec<u8>,
}

type Shared = Arc<Queue<u8, Consumer>>;

/// Runs the consumer until it suspends, or returns what it got once the queue has ended.
fn run(queue: &Shared, mut consumer: Consumer) -> Option<Vec<u8>> {
    loop {
        match queue.pop(&mut consumer.cursor) {
            Some(item) => consumer.got.push(item),
            None if consumer.cursor.has_ended() => return Some(consumer.got),
            None => consumer = queue.suspend(consumer, Until::Item).err()?,
        }
    }
}

/// Returns the accepted items, and the consumer's if it ended on this thread.
fn produce(queue: &Shared, items: &[u8]) -> (Vec<u8>, Option<Vec<u8>>) {
    let (mut accepted, mut ended) = (Vec::new(), None);
    for &item in items {
        let quickly = queue.vacancy().ok().map(|vacancy| vacancy.fill(|| item));
        let slowly = || Some(queue.push(item, 0, Room::Free).ok()?.consumer);
        if let Some(consumer) = quickly.or_else(slowly) {
            accepted.push(item);
            ended = ended.or(consumer.and_then(|consumer| run(queue, consumer)));
        }
    }
    (accepted, ended)
}

fn spawn<R: 'static>(queue: &Shared, f: fn(&Shared) -> R) -> thread::JoinHandle<R> {
    let queue = queue.clone();
    thread::spawn(move || f(&queue))
}

fn bounded(overflow: Overflow) -> Discipline {
    Discipline {
        capacity: Some(1),
        overflow,
        prioritized: false,
    }
}

#[test]
fn loom_no_item_is_left_behind_a_sleeping_consumer() {
    loom::model(|| {
        let queue = Shared::new(Queue::new(Discipline::default()));
        let producer = spawn(&queue, |queue| produce(queue, &[1, 2, 3]));
        run(&queue, Consumer::default());
        producer.join().unwrap();
        assert_eq!(queue.wake().expect("suspended").got, [1, 2, 3]);
    });
}

#[test]
fn loom_a_close_ends_the_consumer_once_with_all_that_was_accepted() {
    for discipline in [Discipline::default(), bounded(Overflow::Reject)] {
        loom::model(move || {
            let queue = Shared::new(Queue::new(discipline));
            let producer = spawn(&queue, |queue| produce(queue, &[1, 2]));
            let closer = spawn(&queue, |queue| queue.close().and_then(|it| run(queue, it)));
            let here = run(&queue, Consumer::default());
            let (accepted, there) = producer.join().unwrap();
            let ends: Vec<_> = [here, there, closer.join().unwrap()]
                .into_iter()
                .flatten()
                .collect();
            assert_eq!(ends, [accepted]);
        });
    }
}

#[test]
fn loom_a_wake_is_never_lost() {
    loom::model(|| {
        let queue = Shared::new(Queue::new(Discipline::default()));
        let waker = spawn(&queue, |queue| queue.wake().is_some());
        let handed_back = queue.suspend(Consumer::default(), Until::Woken).is_err();
        assert_ne!(handed_back, waker.join().unwrap());
    });
}

#[test]
fn loom_a_drain_and_the_consumer_share_out_the_items_in_order() {
    loom::model(|| {
        let queue = Shared::new(Queue::new(Discipline::default()));
        produce(&queue, &[1, 2, 3]);
        assert!(queue.close().is_none());
        let rescuer = spawn(&queue, |queue| queue.drain());
        let mut got = run(&queue, Consumer::default()).expect("closed");
        got.extend(rescuer.join().unwrap());
        assert_eq!(got, [1, 2, 3]);
    });
}

#[test]
fn loom_an_evicted_item_is_not_also_consumed() {
    loom::model(|| {
        let queue = Shared::new(Queue::new(bounded(Overflow::DropHead)));
        produce(&queue, &[1]);
        let producer = spawn(&queue, |queue| {
            let (push, evicted) = queue.displace(2, 0).ok().expect("the head gives way");
            push.consumer.and_then(|consumer| run(queue, consumer));
            evicted
        });
        run(&queue, Consumer::default());
        let mut all = Vec::from_iter(producer.join().unwrap());
        all.extend(queue.wake().expect("suspended").got);
        assert_eq!(all, [1, 2]);
    });
}

#[test]
fn loom_room_passes_from_a_producer_that_gave_up_to_the_next() {
    loom::model(|| {
        let queue = Shared::new(Queue::new(bounded(Overflow::Reject)));
        produce(&queue, &[1]);
        let mut place = None;
        assert!(
            queue
                .poll_reserve(&mut place, Some(std::task::Waker::noop()))
                .is_pending()
        );
        let patient = spawn(&queue, |queue| {
            let mut place = None;
            loom::future::block_on(poll_fn(|cx| {
                queue.poll_reserve(&mut place, Some(cx.waker()))
            }))
        });
        let consumer = spawn(&queue, |queue| queue.pop(&mut Cursor::default()) == Some(1));
        queue.give_up(place);
        assert!(consumer.join().unwrap());
        assert_eq!(patient.join().unwrap(), Ok(()));
        assert!(
            queue.push(2, 0, Room::Free).is_err(),
            "the only room is reserved"
        );
    });
}

#[test]
fn loom_closing_an_unused_queue_loses_no_item() {
    loom::model(|| {
        let queue = Shared::new(Queue::new(Discipline::default()));
        let producer = spawn(&queue, |queue| produce(queue, &[1]).0);
        let closed = queue.close_if_unused();
        assert_eq!(closed, producer.join().unwrap().is_empty());
    });
}

/// Keeps its own queue alive, as an actor's task does.
struct Owner(Arc<Queue<u8, Owner>>);

#[test]
#[allow(unsafe_code)]
fn loom_a_consumer_that_owns_its_queue_can_be_freed_the_moment_that_it_is_suspended() {
    loom::model(|| {
        let queue = Arc::new(Queue::new(Discipline::default()));
        let owner = Owner(queue.clone());
        // Whichever thread comes second frees the queue. loom fails the model if it leaks.
        let waker = thread::spawn(move || queue.wake().is_some());
        let queue: *const Queue<_, _> = &*owner.0;
        let mut owner = Some(owner);
        // SAFETY: the owner holds the queue.
        unsafe { Queue::suspend_owner(queue, Until::Woken, || owner.take()) };
        let handed_back = owner.is_some();
        assert_ne!(handed_back, waker.join().unwrap());
    });
}

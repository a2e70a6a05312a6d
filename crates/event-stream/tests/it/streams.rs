use std::{iter, thread};

use futures::StreamExt;
use futures::executor::block_on;
use quillon_event_stream::{DEFAULT_CAPACITY, EventStream, Missed, Subscription};

fn waiting<E>(subscription: &mut Subscription<E>) -> Vec<Result<E, Missed>> {
    iter::from_fn(|| subscription.try_recv()).collect()
}

#[test]
fn a_paused_subscriber_is_told_what_it_missed_and_a_fast_one_gets_everything() {
    let events = EventStream::new();
    let (mut fast, mut paused) = (events.subscribe::<usize>(), events.subscribe::<usize>());
    let total = 10 * DEFAULT_CAPACITY;
    for n in 0..total {
        events.publish(n);
        assert_eq!(fast.try_recv(), Some(Ok(n)));
    }
    let lost = total - DEFAULT_CAPACITY;
    let expected = iter::once(Err(Missed(lost as u64))).chain((lost..total).map(Ok));
    assert_eq!(waiting(&mut paused), expected.collect::<Vec<_>>());
    events.publish(total);
    assert_eq!(waiting(&mut paused), [Ok(total)]);
}

#[test]
fn rejected_events_and_other_types_take_no_room() {
    let events = EventStream::new();
    let mut even = events.subscribe_where_with_capacity(2, |n: &u8| n.is_multiple_of(2));
    (1..=5_u8).for_each(|n| events.publish(n));
    events.publish(6_u16);
    assert_eq!(waiting(&mut even), [Ok(2), Ok(4)]);
}

#[test]
fn capacity_may_be_zero_or_huge() {
    let events = EventStream::new();
    let mut none = events.subscribe_with_capacity::<u8>(0);
    let mut all = events.subscribe_with_capacity::<u8>(usize::MAX);
    events.publish(1_u8);
    assert_eq!(
        (waiting(&mut none), waiting(&mut all)),
        (vec![Err(Missed(1))], vec![Ok(1)])
    );
}

#[test]
fn closing_or_dropping_the_bus_ends_streams_after_their_events() {
    let events = EventStream::new();
    let before = events.subscribe::<u8>();
    events.publish(1_u8);
    events.close();
    let mut after = events.subscribe::<u16>();
    events.publish(2_u8);
    assert_eq!(block_on(before.collect::<Vec<_>>()), [Ok(1)]);
    assert_eq!(block_on(after.recv()), None);

    let mut orphan = EventStream::new().subscribe::<u8>();
    assert_eq!(block_on(orphan.recv()), None);
}

#[test]
fn each_gap_is_exact_while_another_thread_publishes() {
    let events = EventStream::new();
    let mut numbers = events.subscribe_with_capacity::<u64>(8);
    let publisher = thread::spawn(move || (0..50_000_u64).for_each(|n| events.publish(n)));
    let mut next = 0;
    while let Some(item) = block_on(numbers.recv()) {
        next += item
            .map(|n| assert_eq!(n, next))
            .map_or_else(|Missed(count)| count, |()| 1);
    }
    assert_eq!(next, 50_000);
    publisher.join().unwrap();
}

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;
use quillon_event_stream::{EventStream, Listener};

fn count_into(events: &EventStream, calls: &Arc<AtomicUsize>) -> Listener {
    let calls = Arc::clone(calls);
    events.listen(move |_: &u8| _ = calls.fetch_add(1, Relaxed))
}

#[test]
fn a_type_has_subscribers_until_the_last_is_dropped() {
    let events = EventStream::new();
    let (listener, stream) = (events.listen(|_: &u8| {}), events.subscribe::<u8>());
    assert!(!events.has_subscribers::<u16>() && !EventStream::new().has_subscribers::<u8>());
    drop(listener);
    assert!(events.has_subscribers::<u8>());
    drop(stream);
    assert!(!events.has_subscribers::<u8>());
}

#[test]
fn a_callback_may_publish_subscribe_and_unsubscribe() {
    let (events, calls) = (EventStream::new(), Arc::default());
    let mut echoes = events.subscribe::<u8>();
    let guards = Arc::new(Mutex::new(Vec::new()));
    let (bus, own_guards) = (events.clone(), Arc::clone(&guards));
    let first = events.listen(move |n: &u8| {
        own_guards.lock().clear();
        drop(bus.subscribe::<u8>());
        bus.publish(n + 1);
    });
    guards.lock().extend([first, count_into(&events, &calls)]);
    events.publish(1_u8);
    assert_eq!(
        [(); 3].map(|()| echoes.try_recv()),
        [Some(Ok(1)), Some(Ok(2)), None]
    );
    assert_eq!(calls.load(Relaxed), 0, "it was dropped before its turn");
}

#[test]
fn a_panic_reaches_neither_the_publisher_nor_other_subscribers() {
    let (events, calls) = (EventStream::new(), Arc::default());
    let _broken = events.listen(|_: &u8| panic!("in a callback"));
    let mut picky = events.subscribe_where(|n: &u8| *n > 1 || panic!("in a predicate"));
    let _counter = count_into(&events, &calls);
    events.publish(1_u8);
    events.publish(2_u8);
    assert_eq!((calls.load(Relaxed), picky.try_recv()), (2, Some(Ok(2))));
}

#[test]
fn closing_frees_callbacks_whose_guards_live_on() {
    let (events, calls) = (EventStream::new(), Arc::default());
    let _outer = {
        let inner = count_into(&events, &calls);
        events.listen(move |_: &u8| _ = &inner)
    };
    events.publish(1_u8);
    events.close();
    let _late = count_into(&events, &calls);
    assert_eq!(Arc::strong_count(&calls), 1);
    assert!(!events.has_subscribers::<u8>());
}

#[test]
fn a_hundred_thousand_listeners_come_and_go_between_publishes() {
    let (events, calls) = (EventStream::new(), Arc::default());
    let mut listeners = Vec::new();
    for _ in 0..4 {
        listeners.extend((0..25_000).map(|_| count_into(&events, &calls)));
        events.publish(0_u8);
    }
    while !listeners.is_empty() {
        listeners.drain(..25_000);
        events.publish(0_u8);
    }
    assert_eq!(
        (calls.load(Relaxed), Arc::strong_count(&calls)),
        (400_000, 1)
    );
}

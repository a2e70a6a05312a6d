//! The parts that Quillon builds itself, beside the libraries that it could have used.

use std::hint::black_box;
use std::thread;
use std::time::Instant;

use crossbeam_queue::SegQueue;
use dashmap::DashMap;
use quillon_mailbox::{Cursor, Discipline, Queue, Room};

use super::nanos_each;
use crate::rows::Params;

/// The size of an envelope with a small message in it.
type Item = [u64; 4];

/// Four threads push `size` items in all while this one pops them, in nanoseconds for each.
fn fan_in(size: u64, push: impl Fn(Item) + Sync, mut pop: impl FnMut() -> Option<Item>) -> f64 {
    let each = size.div_ceil(4);
    let start = Instant::now();
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| (0..each).for_each(|_| push([1; 4])));
        }
        let mut popped = 0;
        while popped < 4 * each {
            pop().map_or_else(thread::yield_now, |item| popped += item[0]);
        }
    });
    nanos_each(start, 4 * each)
}

pub(crate) fn own_queue(Params { size, .. }: Params) -> f64 {
    let (queue, mut cursor) = (
        Queue::<Item, ()>::new(Discipline::default()),
        Cursor::default(),
    );
    let push = |item| match queue.vacancy() {
        Ok(vacancy) => _ = vacancy.fill(|| item),
        Err(_) => assert!(queue.push(item, 0, Room::Free).is_ok()),
    };
    fan_in(size, push, || queue.pop(&mut cursor))
}

pub(crate) fn crossbeam_queue(Params { size, .. }: Params) -> f64 {
    let queue = SegQueue::new();
    fan_in(size, |item| queue.push(item), || queue.pop())
}

/// What one registry of whole paths would add to each spawn and stop, 1,000 actors at a time.
pub(crate) fn path_registry(Params { size, .. }: Params) -> f64 {
    let registry = DashMap::new();
    let batches = size.div_ceil(1_000);
    let start = Instant::now();
    for batch in 0..batches {
        let path = |n| std::sync::Arc::<str>::from(format!("/user/${}", batch * 1_000 + n));
        let paths: Vec<_> = (0..1_000).map(path).collect();
        paths.iter().for_each(|path| {
            assert!(
                registry
                    .insert(path.clone(), black_box([0_usize; 2]))
                    .is_none()
            )
        });
        paths
            .iter()
            .for_each(|path| assert!(registry.remove(path).is_some()));
    }
    nanos_each(start, batches * 1_000)
}

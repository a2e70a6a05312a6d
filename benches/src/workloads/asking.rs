//! Request and reply, in nanoseconds for each round trip.

use std::{
    future::poll_fn,
    sync::{Arc, OnceLock},
    task::{Poll, Waker},
    time::Instant,
};

use futures::FutureExt;

use super::{Counter, Finish, nanos_each};
use crate::frameworks::Framework;

/// A plain task asks one actor, one ask at a time.
pub(crate) async fn ask<F: Framework>(framework: F, size: u64) -> f64 {
    let actor = framework.spawn(Counter::<1>(1)).await;
    let start = Instant::now();
    assert_eq!(ask_repeatedly::<F>(actor, size).await, size);
    nanos_each(start, size)
}

/// As [`ask`], from inside another actor's handler.
pub(crate) async fn ask_between_actors<F: Framework>(framework: F, size: u64) -> f64 {
    let actor = framework.spawn(Counter::<1>(1)).await;
    let (finish, sum) = Finish::new();
    let job = ask_repeatedly::<F>(actor, size).map(move |sum| finish.with(sum));
    let start = Instant::now();
    framework.spawn_job(job.boxed()).await;
    assert_eq!(sum.await, size);
    nanos_each(start, size)
}

async fn ask_repeatedly<F: Framework>(actor: F::Ref<Counter>, times: u64) -> u64 {
    let mut sum = 0;
    for _ in 0..times {
        sum += F::ask::<Counter>(&actor).await;
    }
    sum
}

/// Two tasks that do nothing but wake each other: what any ask from a task costs at the least.
pub(crate) async fn two_switches(size: u64) -> f64 {
    let asker = poll_fn(|cx| Poll::Ready(cx.waker().clone())).await;
    let partner = Arc::new(OnceLock::<Waker>::new());
    let known = partner.clone();
    tokio::spawn(poll_fn(move |cx| {
        known.get_or_init(|| cx.waker().clone());
        asker.wake_by_ref();
        Poll::<()>::Pending
    }));
    let (start, mut rounds) = (Instant::now(), 0);
    poll_fn(|_| {
        if rounds == size {
            return Poll::Ready(nanos_each(start, size));
        }
        if let Some(partner) = partner.get() {
            rounds += 1;
            partner.wake_by_ref();
        }
        Poll::Pending
    })
    .await
}

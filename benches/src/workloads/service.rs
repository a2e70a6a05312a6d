//! What a web service does: 64 tasks, each inside a span, ask 1,000 actors at random.

use std::time::{Duration, Instant};

use futures::FutureExt;
use tracing::{Instrument, info_span};

use super::{Counter, Finish, ask_each, nanos_each};
use crate::frameworks::Framework;

const TASKS: u64 = 64;
const ACTORS: usize = 1_000;

/// In nanoseconds for each ask of any task.
pub(crate) async fn throughput<F: Framework>(framework: F, size: u64) -> f64 {
    serve::<F, false>(framework, size).await.0
}

/// The 99th percentile of an ask, in nanoseconds.
pub(crate) async fn p99<F: Framework>(framework: F, size: u64) -> f64 {
    let mut samples = serve::<F, true>(framework, size).await.1;
    let rank = samples.len() * 99 / 100;
    samples.select_nth_unstable(rank).1.as_nanos() as f64
}

async fn serve<F: Framework, const TIMED: bool>(framework: F, size: u64) -> (f64, Vec<Duration>) {
    let mut actors = Vec::new();
    for worker in 0..ACTORS {
        actors.push(framework.spawn_on(worker, Counter::<1>(1)).await);
    }
    ask_each::<F, Counter>(&actors).await;
    let (actors, each) = (std::sync::Arc::new(actors), size.div_ceil(TASKS));
    let (samples, all_samples) = std::sync::mpsc::channel();
    let start = Instant::now();
    let sums = (0..TASKS).map(|task| {
        let ((finish, sum), actors, samples) = (Finish::new(), actors.clone(), samples.clone());
        let request = async move {
            let (mut random, mut sum) = (fastrand::Rng::with_seed(task), 0);
            let mut times = Vec::with_capacity(if TIMED { each as usize } else { 0 });
            for _ in 0..each {
                let asked = TIMED.then(Instant::now);
                sum += F::ask::<Counter>(&actors[random.usize(..ACTORS)]).await;
                times.extend(asked.map(|asked| asked.elapsed()));
            }
            samples.send(times).expect("the driver waits");
            finish.with(sum);
        };
        framework.spawn_task(
            task as usize,
            request.instrument(info_span!("request", task)).boxed(),
        );
        sum
    });
    let sums = futures::future::join_all(Vec::from_iter(sums)).await;
    let nanos = nanos_each(start, each * TASKS);
    assert_eq!(sums, [each; TASKS as usize]);
    (nanos, all_samples.try_iter().flatten().collect())
}

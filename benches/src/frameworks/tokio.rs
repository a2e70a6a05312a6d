//! No framework: a task for each actor, reading an mpsc channel.

use tokio::sync::{mpsc, oneshot};

use super::{Behavior, Bounded, Framework, Job, Scope, on_tokio};

#[derive(Clone)]
pub(crate) struct Tokio;

pub(crate) enum Mail<M> {
    Tell(M),
    Ask(oneshot::Sender<u64>),
    Stop,
}

type Sender<M> = mpsc::UnboundedSender<Mail<M>>;

struct Task<M> {
    myself: Sender<M>,
    stopped: bool,
}

fn spawn<B: Behavior<Tokio>>(mut behavior: B) -> Sender<B::Message> {
    let (sender, mut receiver) = mpsc::unbounded_channel();
    let mut task = Task {
        myself: sender.clone(),
        stopped: false,
    };
    tokio::spawn(async move {
        while !task.stopped {
            match receiver.recv().await {
                Some(Mail::Tell(message)) => behavior.handle(message, &mut task),
                Some(Mail::Ask(reply)) => reply.send(behavior.answer()).expect("the asker waits"),
                Some(Mail::Stop) | None => break,
            }
        }
    });
    sender
}

impl<B: Behavior<Tokio>> Scope<Tokio, B> for Task<B::Message> {
    fn myself(&self) -> Sender<B::Message> {
        self.myself.clone()
    }

    fn spawn(&mut self, child: B, first: B::Message) {
        Tokio::tell::<B>(&spawn(child), first);
    }

    fn stop(&mut self) {
        self.stopped = true;
    }
}

impl Framework for Tokio {
    type Ref<B: Behavior<Self>> = Sender<B::Message>;

    fn run<D>(workers: usize, driver: impl FnOnce(Self) -> D + Send + 'static) -> f64
    where
        D: Future<Output = f64> + Send + 'static,
    {
        on_tokio(workers, driver(Self))
    }

    async fn spawn<B: Behavior<Self>>(&self, behavior: B) -> Self::Ref<B> {
        spawn(behavior)
    }

    async fn spawn_job(&self, job: Job) {
        tokio::spawn(job);
    }

    #[inline(always)]
    fn tell<B: Behavior<Self>>(actor: &Self::Ref<B>, message: B::Message) {
        actor.send(Mail::Tell(message)).expect("the actor runs");
    }

    async fn ask<B: Behavior<Self>>(actor: &Self::Ref<B>) -> u64 {
        let (reply, answer) = oneshot::channel();
        actor.send(Mail::Ask(reply)).expect("the actor runs");
        answer.await.expect("the actor answers")
    }

    async fn stop_all<B: Behavior<Self>>(actors: &[Self::Ref<B>]) {
        for actor in actors {
            actor.send(Mail::Stop).expect("the actor runs");
        }
        for actor in actors {
            actor.closed().await;
        }
    }
}

/// A bounded channel has types of its own, and the one workload that uses it needs no scope.
struct NoScope;

impl<B: Behavior<Tokio>> Scope<Tokio, B> for NoScope {
    fn myself(&self) -> Sender<B::Message> {
        unreachable!("an actor with a bounded channel has no unbounded sender")
    }

    fn spawn(&mut self, _: B, _: B::Message) {
        unreachable!("an actor with a bounded channel only receives")
    }

    fn stop(&mut self) {
        unreachable!("an actor with a bounded channel only receives")
    }
}

impl Bounded for Tokio {
    type BoundedRef<B: Behavior<Self>> = mpsc::Sender<B::Message>;

    fn spawn_bounded<B: Behavior<Self>>(
        &self,
        mut behavior: B,
        capacity: usize,
    ) -> Self::BoundedRef<B> {
        let (sender, mut receiver) = mpsc::channel(capacity);
        tokio::spawn(async move {
            while let Some(message) = receiver.recv().await {
                behavior.handle(message, &mut NoScope);
            }
        });
        sender
    }

    async fn send<B: Behavior<Self>>(actor: &Self::BoundedRef<B>, message: B::Message) {
        actor.send(message).await.expect("the actor runs");
    }
}

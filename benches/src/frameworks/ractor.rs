//! ractor, with native async traits and with span propagation only in the `traced` setting. Actors are unnamed and unlinked.

use std::marker::PhantomData;

use futures::FutureExt;
use ractor::{Actor, ActorProcessingErr, ActorRef, RpcReplyPort};

use super::{Behavior, Framework, Job, Scope, on_tokio};

#[derive(Clone)]
pub(crate) struct Ractor;

pub(crate) enum Mail<M> {
    Tell(M),
    Ask(RpcReplyPort<u64>),
}

struct Host<B>(PhantomData<B>);

impl<B: Behavior<Ractor>> Actor for Host<B> {
    type Msg = Mail<B::Message>;
    type State = B;
    type Arguments = B;

    async fn pre_start(
        &self,
        _: ActorRef<Self::Msg>,
        behavior: B,
    ) -> Result<B, ActorProcessingErr> {
        Ok(behavior)
    }

    async fn handle(
        &self,
        myself: ActorRef<Self::Msg>,
        mail: Self::Msg,
        behavior: &mut B,
    ) -> Result<(), ActorProcessingErr> {
        let children = Vec::new();
        let mut turn = Turn { myself, children };
        match mail {
            Mail::Tell(message) => behavior.handle(message, &mut turn),
            Mail::Ask(reply) => reply.send(behavior.answer())?,
        }
        if !turn.children.is_empty() {
            spawn_children(turn.children).await;
        }
        Ok(())
    }
}

/// Spawning is async in ractor, so children wait here until the behavior returns. `spawn_instant`
/// would not wait, but costs a second task for each actor.
struct Turn<B: Behavior<Ractor>> {
    myself: ActorRef<Mail<B::Message>>,
    children: Vec<(B, B::Message)>,
}

/// Boxed, so that it adds nothing to the size of a handler that never spawns.
fn spawn_children<B: Behavior<Ractor>>(children: Vec<(B, B::Message)>) -> Job {
    async move {
        for (child, first) in children {
            let child = Ractor.spawn(child).await;
            Ractor::tell::<B>(&child, first);
        }
    }
    .boxed()
}

impl<B: Behavior<Ractor>> Scope<Ractor, B> for Turn<B> {
    fn myself(&self) -> ActorRef<Mail<B::Message>> {
        self.myself.clone()
    }

    fn spawn(&mut self, child: B, first: B::Message) {
        self.children.push((child, first));
    }

    fn stop(&mut self) {
        self.myself.stop(None);
    }
}

struct JobHost;

impl Actor for JobHost {
    type Msg = Job;
    type State = ();
    type Arguments = ();

    async fn pre_start(&self, _: ActorRef<Job>, (): ()) -> Result<(), ActorProcessingErr> {
        Ok(())
    }

    async fn handle(
        &self,
        _: ActorRef<Job>,
        job: Job,
        (): &mut (),
    ) -> Result<(), ActorProcessingErr> {
        job.await;
        Ok(())
    }
}

impl Framework for Ractor {
    type Ref<B: Behavior<Self>> = ActorRef<Mail<B::Message>>;

    fn run<D>(workers: usize, driver: impl FnOnce(Self) -> D + Send + 'static) -> f64
    where
        D: Future<Output = f64> + Send + 'static,
    {
        on_tokio(workers, driver(Self))
    }

    async fn spawn<B: Behavior<Self>>(&self, behavior: B) -> Self::Ref<B> {
        let spawned = Actor::spawn(None, Host(PhantomData), behavior).await;
        spawned.expect("the actor starts").0
    }

    async fn spawn_job(&self, job: Job) {
        let (actor, _) = Actor::spawn(None, JobHost, ())
            .await
            .expect("the actor starts");
        actor.cast(job).expect("the actor runs");
    }

    #[inline(always)]
    fn tell<B: Behavior<Self>>(actor: &Self::Ref<B>, message: B::Message) {
        actor.cast(Mail::Tell(message)).expect("the actor runs");
    }

    async fn ask<B: Behavior<Self>>(actor: &Self::Ref<B>) -> u64 {
        let call = actor.call(Mail::Ask, None).await;
        call.expect("the actor runs").expect("the actor answers")
    }

    async fn stop_all<B: Behavior<Self>>(actors: &[Self::Ref<B>]) {
        for actor in actors {
            actor.stop(None);
        }
        for actor in actors {
            actor.wait(None).await.expect("there is no timeout");
        }
    }
}

//! kameo, with its tracing feature only in the `traced` setting. Actors are unlinked.

use kameo::{
    Actor,
    actor::{ActorRef, Spawn},
    error::Infallible,
    mailbox,
    message::{Context, Message},
};

use super::{Behavior, Bounded, Framework, Job, Scope, on_tokio};

#[derive(Clone)]
pub(crate) struct Kameo;

pub(crate) struct Host<B>(B);

impl<B: Send + 'static> Actor for Host<B> {
    type Args = B;
    type Error = Infallible;

    async fn on_start(behavior: B, _: ActorRef<Self>) -> Result<Self, Infallible> {
        Ok(Self(behavior))
    }
}

struct Tell<M>(M);

impl<B: Behavior<Kameo>> Message<Tell<B::Message>> for Host<B> {
    type Reply = ();

    async fn handle(&mut self, message: Tell<B::Message>, ctx: &mut Context<Self, ()>) {
        self.0.handle(message.0, ctx);
    }
}

struct Ask;

impl<B: Behavior<Kameo>> Message<Ask> for Host<B> {
    type Reply = u64;

    async fn handle(&mut self, _: Ask, _: &mut Context<Self, u64>) -> u64 {
        self.0.answer()
    }
}

impl Message<Job> for Host<()> {
    type Reply = ();

    async fn handle(&mut self, job: Job, _: &mut Context<Self, ()>) {
        job.await;
    }
}

fn spawn<B: Send + 'static>(behavior: B) -> ActorRef<Host<B>> {
    Host::spawn_with_mailbox(behavior, mailbox::unbounded())
}

impl<B: Behavior<Kameo>> Scope<Kameo, B> for Context<Host<B>, ()> {
    fn myself(&self) -> ActorRef<Host<B>> {
        self.actor_ref().clone()
    }

    fn spawn(&mut self, child: B, first: B::Message) {
        Kameo::tell(&spawn(child), first);
    }

    fn stop(&mut self) {
        Context::stop(self);
    }
}

impl Framework for Kameo {
    type Ref<B: Behavior<Self>> = ActorRef<Host<B>>;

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
        spawn(()).tell(job).try_send().expect("the actor runs");
    }

    #[inline(always)]
    fn tell<B: Behavior<Self>>(actor: &Self::Ref<B>, message: B::Message) {
        actor
            .tell(Tell(message))
            .try_send()
            .expect("the actor runs");
    }

    /// `send()` avoids the box that awaiting the request itself would allocate.
    async fn ask<B: Behavior<Self>>(actor: &Self::Ref<B>) -> u64 {
        actor.ask(Ask).send().await.expect("the actor answers")
    }

    async fn stop_all<B: Behavior<Self>>(actors: &[Self::Ref<B>]) {
        for actor in actors {
            actor.stop_gracefully().await.expect("the actor runs");
        }
        for actor in actors {
            actor.wait_for_shutdown().await;
        }
    }
}

impl Bounded for Kameo {
    type BoundedRef<B: Behavior<Self>> = ActorRef<Host<B>>;

    fn spawn_bounded<B: Behavior<Self>>(
        &self,
        behavior: B,
        capacity: usize,
    ) -> Self::BoundedRef<B> {
        Host::spawn_with_mailbox(behavior, mailbox::bounded(capacity))
    }

    async fn send<B: Behavior<Self>>(actor: &Self::BoundedRef<B>, message: B::Message) {
        actor
            .tell(Tell(message))
            .send()
            .await
            .expect("the actor runs");
    }
}

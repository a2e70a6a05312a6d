//! Quillon, through its public API and with its default settings.

use quillon::prelude::*;

use super::{Behavior, Bounded, Framework, Job, Scope, on_tokio};

#[derive(Clone)]
pub(crate) struct Quillon {
    /// For the workloads that only Quillon runs, which use its API directly.
    pub(crate) system: ActorSystem,
}

async fn start() -> ActorSystem {
    // No config file, so that one in the working directory cannot change the defaults.
    let builder = ActorSystem::builder("bench").config_str("");
    builder.start().await.expect("the system starts")
}

pub(crate) enum Mail<M> {
    Tell(M),
    Ask(Reply<u64>),
}

struct Host<B>(B);

fn factory<B: Clone>(behavior: B) -> impl Fn() -> Host<B> {
    move || Host(behavior.clone())
}

impl<B: Behavior<Quillon>> Actor for Host<B> {
    type Message = Mail<B::Message>;

    async fn handle(&mut self, mail: Self::Message, ctx: &mut Context<Self>) -> ActorResult {
        match mail {
            Mail::Tell(message) => self.0.handle(message, ctx),
            Mail::Ask(reply) => reply.send(self.0.answer()),
        }
        Ok(())
    }
}

struct JobHost;

impl Actor for JobHost {
    type Message = Job;

    async fn handle(&mut self, job: Job, _: &mut Context<Self>) -> ActorResult {
        job.await;
        Ok(())
    }
}

impl<B: Behavior<Quillon>> Scope<Quillon, B> for Context<Host<B>> {
    fn myself(&self) -> ActorRef<Mail<B::Message>> {
        Context::myself(self)
    }

    fn spawn(&mut self, child: B, first: B::Message) {
        let child = self.spawn_anonymous(factory(child));
        child.expect("the actor starts").tell(Mail::Tell(first));
    }

    fn stop(&mut self) {
        Context::stop(self);
    }
}

impl Framework for Quillon {
    type Ref<B: Behavior<Self>> = ActorRef<Mail<B::Message>>;

    fn run<D>(workers: usize, driver: impl FnOnce(Self) -> D + Send + 'static) -> f64
    where
        D: Future<Output = f64> + Send + 'static,
    {
        on_tokio(workers, async {
            let system = start().await;
            driver(Self { system }).await
        })
    }

    async fn spawn<B: Behavior<Self>>(&self, behavior: B) -> Self::Ref<B> {
        let actor = self.system.spawn_anonymous(factory(behavior));
        actor.expect("the actor starts")
    }

    async fn spawn_job(&self, job: Job) {
        let actor = self.system.spawn_anonymous(|| JobHost);
        actor.expect("the actor starts").tell(job);
    }

    #[inline(always)]
    fn tell<B: Behavior<Self>>(actor: &Self::Ref<B>, message: B::Message) {
        actor.tell(Mail::Tell(message));
    }

    async fn ask<B: Behavior<Self>>(actor: &Self::Ref<B>) -> u64 {
        actor.ask(Mail::Ask).await.expect("the actor answers")
    }

    async fn stop_all<B: Behavior<Self>>(actors: &[Self::Ref<B>]) {
        for actor in actors {
            actor.stop();
        }
        for actor in actors {
            actor.terminated().await;
        }
    }
}

impl Bounded for Quillon {
    type BoundedRef<B: Behavior<Self>> = Self::Ref<B>;

    fn spawn_bounded<B: Behavior<Self>>(&self, behavior: B, capacity: usize) -> Self::Ref<B> {
        let options = SpawnOptions::new().mailbox(Mailbox::bounded(capacity));
        let actor = self
            .system
            .spawn_with("bounded", options, factory(behavior));
        actor.expect("the actor starts")
    }

    async fn send<B: Behavior<Self>>(actor: &Self::Ref<B>, message: B::Message) {
        actor
            .send(Mail::Tell(message))
            .await
            .expect("the actor runs");
    }
}

//! actix. The driver and the actors share the system's arbiter, where messages are cheapest,
//! unless a workload places an actor on another worker.

use std::{iter, sync::OnceLock};

use actix::{
    Actor, ActorContext, Addr, Arbiter, ArbiterHandle, AsyncContext, Context, Handler, Message,
    System, WrapFuture, dev::channel::channel, prelude::SendError,
};

use super::{Behavior, Bounded, Framework, Job, Scope};

#[derive(Clone)]
pub(crate) struct Actix {
    workers: usize,
    arbiters: OnceLock<Vec<ArbiterHandle>>,
}

pub(crate) struct Host<B>(B);

// actix wants its actors `Unpin`, and nothing pins the behavior.
impl<B> Unpin for Host<B> {}

impl<B: Behavior<Actix>> Actor for Host<B> {
    type Context = Context<Self>;
}

struct Tell<M>(M);

impl<M> Message for Tell<M> {
    type Result = ();
}

impl<B: Behavior<Actix>> Handler<Tell<B::Message>> for Host<B> {
    type Result = ();

    fn handle(&mut self, Tell(message): Tell<B::Message>, ctx: &mut Context<Self>) {
        self.0.handle(message, ctx);
    }
}

struct Ask;

impl Message for Ask {
    type Result = u64;
}

impl<B: Behavior<Actix>> Handler<Ask> for Host<B> {
    type Result = u64;

    fn handle(&mut self, _: Ask, _: &mut Context<Self>) -> u64 {
        self.0.answer()
    }
}

struct Stop;

impl Message for Stop {
    type Result = ();
}

impl<B: Behavior<Actix>> Handler<Stop> for Host<B> {
    type Result = ();

    fn handle(&mut self, _: Stop, ctx: &mut Context<Self>) {
        ActorContext::stop(ctx);
    }
}

struct JobHost;

impl Actor for JobHost {
    type Context = Context<Self>;
}

impl Handler<Tell<Job>> for JobHost {
    type Result = ();

    fn handle(&mut self, Tell(job): Tell<Job>, ctx: &mut Context<Self>) {
        ctx.wait(job.into_actor(self));
    }
}

impl<B: Behavior<Actix>> Scope<Actix, B> for Context<Host<B>> {
    fn myself(&self) -> Addr<Host<B>> {
        self.address()
    }

    fn spawn(&mut self, child: B, first: B::Message) {
        Host(child).start().do_send(Tell(first));
    }

    fn stop(&mut self) {
        ActorContext::stop(self);
    }
}

impl Actix {
    fn arbiter(&self, worker: usize) -> &ArbiterHandle {
        let arbiters = self.arbiters.get_or_init(|| {
            let others = (1..self.workers).map(|_| Arbiter::new().handle());
            iter::once(Arbiter::current()).chain(others).collect()
        });
        &arbiters[worker % self.workers]
    }
}

impl Framework for Actix {
    type Ref<B: Behavior<Self>> = Addr<Host<B>>;

    fn run<D>(workers: usize, driver: impl FnOnce(Self) -> D + Send + 'static) -> f64
    where
        D: Future<Output = f64> + Send + 'static,
    {
        let arbiters = OnceLock::new();
        let driver = driver(Self { workers, arbiters });
        let system = Box::leak(Box::new(System::new()));
        system
            .block_on(async { actix::spawn(driver).await })
            .expect("the driver finishes")
    }

    async fn spawn<B: Behavior<Self>>(&self, behavior: B) -> Self::Ref<B> {
        Host(behavior).start()
    }

    async fn spawn_on<B: Behavior<Self>>(&self, worker: usize, behavior: B) -> Self::Ref<B> {
        Host::start_in_arbiter(self.arbiter(worker), |_| Host(behavior))
    }

    fn spawn_task(&self, worker: usize, job: Job) {
        self.arbiter(worker).spawn(job);
    }

    async fn spawn_job(&self, job: Job) {
        JobHost.start().do_send(Tell(job));
    }

    /// `do_send` ignores the mailbox's capacity.
    #[inline(always)]
    fn tell<B: Behavior<Self>>(actor: &Self::Ref<B>, message: B::Message) {
        actor.do_send(Tell(message));
    }

    async fn ask<B: Behavior<Self>>(actor: &Self::Ref<B>) -> u64 {
        actor.send(Ask).await.expect("the actor answers")
    }

    /// actix has no future for an actor's end. On one arbiter, yielding to the actor brings it about.
    async fn stop_all<B: Behavior<Self>>(actors: &[Self::Ref<B>]) {
        for actor in actors {
            actor.do_send(Stop);
        }
        for actor in actors {
            while actor.connected() {
                tokio::task::yield_now().await;
            }
        }
    }
}

impl Bounded for Actix {
    type BoundedRef<B: Behavior<Self>> = Addr<Host<B>>;

    fn spawn_bounded<B: Behavior<Self>>(
        &self,
        behavior: B,
        capacity: usize,
    ) -> Self::BoundedRef<B> {
        let (_sender, receiver) = channel(capacity);
        Context::with_receiver(receiver).run(Host(behavior))
    }

    /// actix's own `send` also waits for the handler, so it is used only when the mailbox is full.
    async fn send<B: Behavior<Self>>(actor: &Self::BoundedRef<B>, message: B::Message) {
        match actor.try_send(Tell(message)) {
            Ok(()) => {}
            Err(SendError::Full(message)) => actor.send(message).await.expect("the actor runs"),
            Err(SendError::Closed(_)) => panic!("the actor has stopped"),
        }
    }
}

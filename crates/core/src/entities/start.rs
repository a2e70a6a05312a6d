//! Starting a family of entities, or a singleton, which is a family of one.

use std::any::TypeId;
use std::convert::Infallible;
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use compact_str::CompactString;

use super::region::{Bypass, PREFIX, SINGLETON, name_of};
use super::{Entities, Placed, Region, Running};
use crate::cell::{Family, signal};
use crate::remote::{Pass, Tenure, stand_in};
use crate::spawn::{Name, Plain, enrol};
use crate::{Actor, ActorRef, ActorResult, ActorSystem, Context, SpawnError, SpawnOptions};

const UNREGISTERED: &str = "in a cluster its messages must be able to travel: make their type `Durable` \
    and `.register` it on the builder, or spawn with `SpawnOptions::node_local()`";

/// Lives as long as an entity's task, and takes it out of the index after that.
struct Listed<M: Send + 'static> {
    running: Running<M>,
    id: CompactString,
    actor: ActorRef<M>,
    tenure: Option<Arc<Tenure>>,
}

impl<M: Send + 'static> Drop for Listed<M> {
    fn drop(&mut self) {
        self.running
            .remove_if(&self.id, |_, listed| *listed == self.actor);
        if let Some(tenure) = &self.tenure {
            tenure.actors.lock().remove(&self.actor.erase());
        }
    }
}

/// The entities' parent, which only holds them.
struct Parent;

impl Actor for Parent {
    type Message = Infallible;

    async fn handle(&mut self, message: Infallible, _: &mut Context<Self>) -> ActorResult {
        match message {}
    }
}

/// A singleton's parent, which is on every node. Its mail takes the [`Bypass`].
struct Proxy<M>(PhantomData<M>);

impl<M: Send + 'static> Actor for Proxy<M> {
    type Message = M;

    async fn handle(&mut self, message: M, ctx: &mut Context<Self>) -> ActorResult {
        ctx.unhandled(message);
        Ok(())
    }
}

impl ActorSystem {
    /// Starts a family of entities at `/user/<name>`. `factory` builds the state for an id.
    pub fn entities<A: Actor>(
        &self,
        name: impl AsRef<str>,
        factory: impl Fn(&str) -> A + Send + Sync + 'static,
    ) -> Result<Entities<A::Message>, SpawnError> {
        self.entities_with(name, SpawnOptions::new(), factory)
    }

    /// Like [`entities`](Self::entities), with options for each entity.
    pub fn entities_with<A: Actor>(
        &self,
        name: impl AsRef<str>,
        options: SpawnOptions<A::Message>,
        factory: impl Fn(&str) -> A + Send + Sync + 'static,
    ) -> Result<Entities<A::Message>, SpawnError> {
        let started = self.start_family(name.as_ref(), false, options, factory, || Parent)?;
        Ok(started.1)
    }

    /// Starts an actor of which a cluster has one, and returns its proxy at `/user/<name>`. Call it
    /// on every node. The instance is `/user/<name>/singleton`; if it stops, the next message starts
    /// another. Without a cluster it runs here.
    ///
    /// ```
    /// # use quillon_core::*;
    /// # #[derive(Default)] struct Numbers(u64);
    /// # impl Actor for Numbers {
    /// #     type Message = Reply<u64>;
    /// #     async fn handle(&mut self, reply: Reply<u64>, _: &mut Context<Self>) -> ActorResult { self.0 += 1; Ok(reply.send(self.0)) }
    /// # }
    /// # #[tokio::main] async fn main() {
    /// # let system = ActorSystem::start("shop", SystemOptions::new(), None).unwrap();
    /// let numbers = system.singleton("invoice-numbers", Numbers::default).unwrap();
    /// assert_eq!(numbers.ask(|reply| reply).await.unwrap(), 1);
    /// # }
    /// ```
    pub fn singleton<A: Actor>(
        &self,
        name: impl AsRef<str>,
        factory: impl Fn() -> A + Send + Sync + 'static,
    ) -> Result<ActorRef<A::Message>, SpawnError> {
        self.singleton_with(name, SpawnOptions::new(), factory)
    }

    /// Like [`singleton`](Self::singleton), with options for the instance.
    pub fn singleton_with<A: Actor>(
        &self,
        name: impl AsRef<str>,
        options: SpawnOptions<A::Message>,
        factory: impl Fn() -> A + Send + Sync + 'static,
    ) -> Result<ActorRef<A::Message>, SpawnError> {
        let (options, factory) = (options.passivate_after(Duration::ZERO), move |_: &str| {
            factory()
        });
        let (proxy, family) =
            self.start_family(name.as_ref(), true, options, factory, || Proxy(PhantomData))?;
        if family.placed.placement.is_none() {
            family.locate("");
        }
        Ok(proxy)
    }

    #[allow(clippy::type_complexity)]
    fn start_family<A: Actor, P: Actor>(
        &self,
        name: &str,
        is_singleton: bool,
        options: SpawnOptions<A::Message>,
        factory: impl Fn(&str) -> A + Send + Sync + 'static,
        new_parent: fn() -> P,
    ) -> Result<(ActorRef<P::Message>, Entities<A::Message>), SpawnError> {
        let child = if is_singleton { SINGLETON } else { PREFIX };
        crate::spawn::check_entity::<A>(self, name, child, &options)?;
        let message = TypeId::of::<A::Message>();
        let remoting = self.remoting().filter(|_| !options.node_local);
        if remoting.as_ref().is_some_and(|it| !it.carries(message)) {
            return Err(SpawnError::InvalidOptions {
                path: self.family()?.path.child(name),
                problem: UNREGISTERED,
            });
        }
        let bypass = is_singleton.then(Arc::<Bypass>::default);
        let relayed = bypass.clone().map(|bypass| SpawnOptions {
            relay: Some(bypass),
            ..SpawnOptions::new()
        });
        let ctx = enrol::<P>(self.family()?, Name::Given(name), relayed)?;
        let parent = ctx.myself();
        let family = parent.erase().family().clone();

        // The parent's task owns the factory, so that a handle which lingers does not keep it.
        let owned = Arc::new(factory);
        let (factory, running) = (Arc::downgrade(&owned), Running::<A::Message>::default());
        let index = running.clone();
        let locate = move |family: &Arc<Family>, id: &str, pass: Option<&Pass>| {
            let listed = index.get(id).map(|it| it.erase());
            if let Some(entity) = listed.filter(|it| !it.node().has(signal::RETIRED)) {
                return Some(entity);
            }
            let (name, factory) = (name_of(id, is_singleton), factory.upgrade()?);
            let ctx = loop {
                match enrol::<A>(family.clone(), Name::Entity(&name), Some(options.clone())) {
                    Ok(ctx) => break ctx,
                    Err(SpawnError::NameTaken(_)) => match family.get(&name) {
                        Some(winner) => return Some(winner),
                        None => continue,
                    },
                    Err(_) => return None,
                }
            };
            let (actor, tenure) = (ctx.myself(), pass.map(|pass| Arc::clone(pass.as_ref())));
            if let Some(tenure) = &tenure {
                actor.0.node.links().tenure.get_or_init(|| tenure.clone());
                tenure.actors.lock().insert(actor.erase());
            }
            index.insert(id.into(), actor.clone());
            let listed = Listed {
                running: index.clone(),
                id: id.into(),
                actor: actor.clone(),
                tenure,
            };
            let factory = Plain(move || {
                let listed = &listed;
                factory(&listed.id)
            });
            actor.0.node.schedule(crate::life::task(factory, ctx));
            Some(actor.erase())
        };
        let region = Region {
            system: self.clone(),
            path: parent.path().clone(),
            family: Arc::downgrade(&family),
            is_singleton,
            message,
            locate: Arc::new(locate),
            stand_in: |system, path, relay| stand_in::<A::Message>(system, path, relay).erase(),
        };
        let placement = remoting.map(|it| it.spread(region.clone()));
        let placed = Arc::new(Placed { region, placement });
        family.region.get_or_init(|| placed.clone());
        if let Some(bypass) = bypass {
            bypass.0.get_or_init(|| placed.clone());
        }
        let entities = Entities {
            parent: parent.erase(),
            running,
            placed,
        };

        let factory = Plain(move || {
            let _factory = &owned;
            new_parent()
        });
        parent.0.node.schedule(crate::life::task(factory, ctx));
        Ok((parent, entities))
    }
}

//! Refs as data, and finding the actor again.

use std::any::{TypeId, type_name};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{Mail, Relay, end, stand_in};
use crate::cell::signal;
use crate::{ActorPath, ActorRef, ActorSystem, AnyRef, Reason};

/// Which actor a ref is for.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Locator {
    /// Its path, with its node's name if it has a node.
    pub path: ActorPath,
    /// The process and the actor's serial in it. Without them, it is whoever has the path.
    pub instance: Option<(Uuid, u64)>,
}

impl Locator {
    pub(super) fn of<M: Send + 'static>(actor: &ActorRef<M>) -> Self {
        let (node, path) = (&actor.0.node, actor.path().clone());
        let unbound = |path| Self {
            path,
            instance: None,
        };
        match (actor.0.stands_in(), node.system().remoting()) {
            (Some(relay), _) => relay.locator().unwrap_or_else(|| unbound(path)),
            (None, None) => unbound(path),
            (None, Some(remoting)) => {
                let (id, name) = remoting.node();
                Self {
                    path: path.on_node(name),
                    instance: Some((id, node.serial)),
                }
            }
        }
    }

    /// The actor of `system` at the local `path`, if it has that serial. One is started only if any
    /// will do.
    pub fn here(system: &ActorSystem, path: &str, serial: Option<u64>) -> Option<AnyRef> {
        match serial {
            Some(serial) => system
                .find_running(path)
                .filter(|it| it.node().serial == serial),
            None => system.resolve(path),
        }
    }

    /// Whether supervision stopped `actor`.
    pub fn has_failed(actor: &AnyRef) -> bool {
        actor.node().has(signal::FAILED)
    }

    /// If this is the path of an entity or a singleton that `system` knows, a ref that follows it
    /// from node to node.
    pub fn follow(&self, system: &ActorSystem) -> Option<AnyRef> {
        let (parent, name) = self.path.local().rsplit_once('/')?;
        if parent == "/user" {
            let actor = system.find_running(self.path.local())?;
            let is_singleton = actor.node().children()?.region.get()?.is_singleton();
            return is_singleton.then_some(actor);
        }
        let parent = system.find_running(parent)?;
        parent.node().children()?.region.get()?.stand_in(name)
    }

    fn find(self, system: &ActorSystem, message: TypeId) -> Option<AnyRef> {
        let path = &self.path;
        let Some(name) = path.node() else {
            return system.resolve(path);
        };
        let remoting = system.remoting()?;
        let (id, own_name) = remoting.node();
        if self.instance.map_or(name == own_name, |it| it.0 == id) {
            let serial = self.instance.map(|(_, serial)| serial);
            return Self::here(system, path.local(), serial).or_else(|| self.follow(system));
        }
        // A ref to one instance of an entity needs a stand-in of its own, to be watched.
        let is_top_level = path.parent().local() == "/user";
        let follows = self.instance.is_none() || is_top_level;
        let followed = follows.then(|| self.follow(system)).flatten();
        followed.or_else(|| remoting.import(self, message))
    }

    /// The ref that this stands for. If its actor is gone, that is a ref which has terminated.
    pub(super) fn into_ref<M: Send + 'static>(
        self,
        system: &ActorSystem,
    ) -> Result<ActorRef<M>, String> {
        let (path, message) = (self.path.clone(), TypeId::of::<M>());
        if let Some(actor) = self.find(system, message).and_then(|it| it.downcast()) {
            return Ok(actor);
        }
        if system.remoting().is_some_and(|it| !it.carries(message)) && path.node().is_some() {
            return Err(format!(
                "it holds an `ActorRef<{0}>`; call `.register::<{0}>()` on the builder",
                type_name::<M>()
            ));
        }
        let gone = stand_in(system, &path, Arc::new(Gone(system.clone(), path.clone())));
        end(&gone.erase(), false, false);
        Ok(gone)
    }
}

struct Gone(ActorSystem, ActorPath);

impl Relay for Gone {
    fn send(&self, mail: Mail) {
        mail.lose(&self.0, &self.1, Reason::Stopped);
    }
}

impl ActorSystem {
    /// Like [`resolve`](Self::resolve), but also for a path on another node of a cluster, such as
    /// `quillon://orders@node-b/user/audit`. That actor is taken to accept `message`.
    pub fn resolve_as(&self, path: impl AsRef<str>, message: TypeId) -> Option<AnyRef> {
        let path = path.as_ref();
        match crate::path::split(path).0.and_then(|it| it.split_once('@')) {
            Some((system, _)) if system == self.name() => {
                let (path, instance) = (path.parse().ok()?, None);
                Locator { path, instance }.find(self, message)
            }
            _ => self.resolve(path),
        }
    }
}

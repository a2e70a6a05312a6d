//! Staying a member, and holding the leases that this node should.
//!
//! Invariants:
//!
//! 1. A renewal that was sent at `t` keeps this node a member until `t + lease` at least. Its shards
//!    close at 80% of that, by its own clock, and their actors are dropped at 90%.
//! 2. A shard that has closed, or whose time has run out, opens only under a new epoch.
//! 3. A lease is released only when all its actors have ended.

use std::sync::Arc;

use hashbrown::HashMap;
use quillon_persistence::store::StoreError;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};

use crate::node::Node;
use crate::sharding::Plan;

pub(crate) async fn join(node: &Arc<Node>) -> Result<(), StoreError> {
    renew(node).await?;
    let roster = patiently(node, node.store.roster(node.system.name())).await?;
    *node.roster.write() = roster.into();
    node.transport.announce();
    Ok(())
}

/// The three run side by side, so that a slow acquisition delays no renewal.
pub(crate) async fn run(node: Arc<Node>) {
    tokio::join!(heartbeat(&node), reviews(&node), chores(&node));
}

/// Gives up in time for another try within the lease.
pub(crate) async fn patiently<T>(
    node: &Node,
    call: impl Future<Output = Result<T, StoreError>>,
) -> Result<T, StoreError> {
    let patience = node.settings.lease / 2;
    let late = |_| Err(StoreError::new(format!("no answer within {patience:?}")));
    timeout(patience, call).await.unwrap_or_else(late)
}

async fn rest(node: &Node, early: &Notify) {
    let _ = timeout(node.settings.beat(), early.notified()).await;
}

/// Returns whether this node was a member still.
async fn renew(node: &Node) -> Result<bool, StoreError> {
    let _renewing = node.renewing.lock().await;
    let (lease, member, sent) = (node.settings.lease, node.member(), Instant::now());
    let renewal = node.store.renew(node.system.name(), &member, lease);
    let was_member = patiently(node, renewal).await?;
    let until = sent + lease.mul_f64(0.8);
    for family in node.families() {
        family.extend(if was_member { until } else { sent });
    }
    *node.safe_until.lock() = until;
    Ok(was_member)
}

async fn heartbeat(node: &Arc<Node>) {
    let (mut published, mut failing) = (None, false);
    loop {
        rest(node, &node.renew_now).await;
        let member = Some(node.member());
        match renew(node).await {
            Ok(was_member) => {
                if !was_member {
                    tracing::warn!(
                        node = node.name,
                        "this node was evicted, and has joined again"
                    );
                    node.transport.fail_asks();
                } else if failing {
                    tracing::info!(node = node.name, "this node renews its lease again");
                }
                // A renewal whose answer was lost may have hidden an eviction.
                if !was_member || failing {
                    node.transport.watch_again();
                }
                if !was_member || failing || member != published {
                    node.transport.announce();
                    node.review_now.notify_one();
                }
                (published, failing) = (member, false);
            }
            Err(error) if !std::mem::replace(&mut failing, true) => tracing::warn!(
                node = node.name, %error,
                "this node cannot renew its lease; its shards close unless it soon can"
            ),
            Err(_) => {}
        }
    }
}

async fn reviews(node: &Arc<Node>) {
    let grace = node.settings.lease / 2;
    // This node may be starting just as the database comes back.
    let (mut evict_from, mut last) = (Instant::now() + grace, Instant::now());
    loop {
        // After an outage of the database, the others need a moment to renew too.
        if last.elapsed() > grace {
            evict_from = Instant::now() + grace;
        }
        match review(node, Instant::now() >= evict_from).await {
            Ok(()) => last = Instant::now(),
            Err(error) => tracing::debug!(%error, "the cluster's members could not be reviewed"),
        }
        rest(node, &node.review_now).await;
    }
}

/// Reads who holds what, routes by that, and moves this node's leases towards what it should hold.
async fn review(node: &Arc<Node>, may_evict: bool) -> Result<(), StoreError> {
    let (cluster, store, began) = (node.system.name(), &node.store, Instant::now());
    if may_evict {
        patiently(node, store.evict(cluster)).await?;
    }
    let roster = Arc::new(patiently(node, store.roster(cluster)).await?);
    let before = std::mem::replace(&mut *node.roster.write(), roster.clone());
    let ids = |roster: &quillon_persistence::store::Roster| {
        Vec::from_iter(roster.members.iter().map(|it| it.id))
    };
    if ids(&before) != ids(&roster) {
        let members = Vec::from_iter(roster.members.iter().map(|it| &it.name));
        tracing::info!(
            node = node.name,
            ?members,
            "the cluster's members have changed"
        );
    }
    node.transport.keep_members(node, &roster, began);

    let owners = roster.leases.iter();
    let owners = HashMap::from_iter(owners.map(|(it, owner)| (&*it.name, (*owner, it.epoch))));
    let mut plan = Plan::default();
    for family in node.families() {
        family.review(&roster.members, &owners, &mut plan);
    }
    let (release, wanted) = (plan.release, plan.acquire);
    if !release.is_empty() {
        patiently(node, store.release(&release)).await?;
        node.transport.announce();
        node.review_now.notify_one();
    }
    // Read first: a renewal made after the acquisition may follow an eviction.
    let until = *node.safe_until.lock();
    if wanted.is_empty() || until <= Instant::now() {
        return Ok(());
    }
    let names = wanted
        .iter()
        .map(|(family, shard)| family.begin_acquiring(*shard));
    let names = Vec::from_iter(names);
    let won = patiently(node, store.acquire(cluster, node.id, &names)).await;
    let leases: HashMap<_, _> = won.iter().flatten().map(|it| (&*it.name, it)).collect();
    for ((family, shard), name) in wanted.iter().zip(names) {
        family.end_acquiring(*shard, leases.get(name).copied(), until);
    }
    if !leases.is_empty() {
        node.transport.announce();
        node.review_now.notify_one();
    }
    drop(leases);
    won.map(drop)
}

/// What must go on while the database is away.
async fn chores(node: &Node) {
    let pause = node.settings.beat().min(node.settings.buffer_timeout / 10);
    loop {
        sleep(pause).await;
        node.transport.tidy();
        node.families().iter().for_each(|family| family.expire());
    }
}

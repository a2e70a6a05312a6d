//! A cluster whose database fails over to a standby that lacks the last leases.

use quillon::prelude::*;
use tokio::task::block_in_place;
use xtask::servers::failover::Pair;

use crate::support::*;

#[tokio::test(flavor = "multi_thread")]
async fn an_entity_that_ran_across_a_failover_goes_on_under_a_higher_epoch() {
    let (Some(site), Some(_)) = (Site::new(), server("QUILLON_TEST_POSTGRES_URL")) else {
        return;
    };
    let mut pair = block_in_place(Pair::start).unwrap();
    let url = pair.url();
    let start = async |name: &str| {
        let builder = ActorSystem::builder(&site.name)
            .config_str("quillon.cluster.lease = 4s")
            .cluster(ClusterOptions::new().url(&site.nats).node_name(name))
            .journal(JournalOptions::new().url(&url));
        let system = builder.register::<Command>().start().await.unwrap();
        let clerks = system.entities("clerks", |_| Clerk::default()).unwrap();
        spread_over(&system, "clerks", &[name]).await;
        (system, clerks)
    };
    let epoch = async |clerks: &Entities<Command>| clerks.ask("7", Command::Where).await.ok()?.1;

    let (first, _) = start("first").await;
    block_in_place(|| pair.hold_back()).unwrap();
    first.terminate().await.unwrap();
    let (second, clerks) = start("second").await;
    let lost = epoch(&clerks).await;
    assert!(lost > Some(1));

    // The standby knows only of the first node, and has it holding every lease.
    block_in_place(|| pair.fail_over()).unwrap();
    until(async || epoch(&clerks).await > lost).await;
    spread_over(&second, "clerks", &["second"]).await;
    second.terminate().await.unwrap();
}

//! On each database, what one run stores the next can recover and project.

use quillon::Encoded;
use quillon::persistence::Repair;
use quillon::persistence::store::NewEvent;

use super::*;
use crate::common::until;

#[derive(Serialize, Deserialize)]
struct Moved(i64);

impl Durable for Moved {
    const NAME: &'static str = "test.Moved";
}

#[derive(Default, Serialize, Deserialize)]
struct Stock {
    units: u64,
}

impl Durable for Stock {
    const NAME: &'static str = "test.Stock";
}

/// A command is a change and a reply. A change of zero only reads.
struct Shelf(Snapshots);

impl EventSourced for Shelf {
    type Command = (i64, Reply<u64>);
    type Event = Moved;
    type State = Stock;

    async fn handle(
        &mut self,
        _: &Stock,
        (by, reply): Self::Command,
        _: &mut Context<Persistent<Self>>,
    ) -> Result<Effect<Self>, ActorError> {
        let effect = Effect::persist_all((by != 0).then_some(Moved(by)));
        Ok(effect.then_reply(reply, |stock: &Stock| stock.units))
    }

    fn apply(stock: &mut Stock, Moved(by): Moved) {
        stock.units = stock
            .units
            .checked_add_signed(by)
            .expect("stock below zero");
    }

    fn tags(&self, _: &Moved) -> Vec<String> {
        vec!["stock".into()]
    }

    fn snapshots(&self) -> Snapshots {
        self.0
    }
}

/// Gives these commands to one shelf in a system of its own, and returns the answers.
async fn run(place: &Place, snapshots: Snapshots, changes: &[i64]) -> Vec<Option<u64>> {
    let (system, mut answers) = (place.start().await, Vec::new());
    let shelves = system
        .entities("shelves", move |id| Persistent::new(id, Shelf(snapshots)))
        .unwrap();
    for &by in changes {
        let ask = shelves.ask("a", |reply| (by, reply));
        answers.push(ask.timeout(std::time::Duration::from_secs(120)).await.ok());
    }
    system.terminate().await.unwrap();
    answers
}

#[tokio::test(flavor = "multi_thread")]
async fn a_panic_in_apply_does_not_ruin_the_entity() {
    for place in Place::each() {
        assert_eq!(
            run(&place, Snapshots::default(), &[5, -6]).await,
            [Some(5), None]
        );
        assert_eq!(run(&place, Snapshots::default(), &[0]).await, [Some(5)]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_snapshot_from_before_a_new_field_does_not_change_the_result() {
    /// The next build's state. Serde reads the old shape, so the version is left alone.
    #[derive(Default, Serialize, Deserialize)]
    struct Later {
        units: u64,
        #[serde(default)]
        moves: u64,
    }
    impl Durable for Later {
        const NAME: &'static str = Stock::NAME;
    }
    struct LaterShelf;
    impl EventSourced for LaterShelf {
        type Command = ();
        type Event = Moved;
        type State = Later;
        async fn handle(
            &mut self,
            _: &Later,
            (): (),
            _: &mut Context<Persistent<Self>>,
        ) -> Result<Effect<Self>, ActorError> {
            Ok(Effect::none())
        }
        fn apply(state: &mut Later, Moved(by): Moved) {
            (state.units, state.moves) = (state.units + by as u64, state.moves + 1);
        }
    }

    for place in Place::each() {
        run(&place, Snapshots::every(2), &[1, 1, 1]).await;
        let system = place.start().await;
        let state = system.journal().state_of::<LaterShelf>("a").await.unwrap();
        assert_eq!((state.units, state.moves), (3, 3));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_projection_that_was_away_sees_the_events_that_a_snapshot_covers() {
    #[derive(Clone, Default)]
    struct View(Arc<Mutex<Vec<u64>>>);
    impl Projection for View {
        type Event = Moved;
        async fn handle(&mut self, recorded: Recorded<Moved>) -> ActorResult {
            self.0.lock().push(recorded.sequence);
            Ok(())
        }
    }

    for place in Place::each() {
        let view = View::default();
        for changes in [&[1][..], &[1, 1, 1, 1]] {
            run(&place, Snapshots::every(2).delete_events(), changes).await;
            let system = place.start().await;
            let projection = system.project("view", EventSource::tag("stock"), view.clone());
            projection.unwrap().caught_up().await.unwrap();
            system.terminate().await.unwrap();
        }
        assert_eq!(*view.0.lock(), [1, 2, 3, 4, 5]);
        run(&place, Snapshots::every(2).delete_events(), &[1]).await;
        let journal = quillon::open_journal(&place.url, &place.table)
            .await
            .unwrap();
        assert_eq!(journal.inspect("a").await.unwrap().missing, [1..=5]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stream_is_repaired_from_outside_its_system() {
    for place in Place::each() {
        assert!(
            quillon::open_journal(&place.url, &place.table)
                .await
                .is_err()
        );
        run(&place, Snapshots::default(), &[5]).await;
        let journal = quillon::open_journal(&place.url, &place.table)
            .await
            .unwrap();
        let poison = NewEvent {
            payload: Encoded::new(&Moved(-6)).unwrap(),
            tags: Vec::new(),
        };
        journal.append("a", 1, vec![poison]).await.unwrap();

        let system = place.start().await;
        system
            .spawn("shelf", || {
                Persistent::new("a", Shelf(Snapshots::default()))
            })
            .unwrap();
        until(async || system.journal().stats().unrecoverable > 0).await;
        let plan = journal.plan_repair("a", Repair::Skip(2..=2)).await.unwrap();
        plan.apply().await.unwrap();
        assert_eq!(run(&place, Snapshots::default(), &[1]).await, [Some(6)]);
    }
}

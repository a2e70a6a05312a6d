//! Every interleaving of senders with runners that sleep, steal, are replaced and are dismissed,
//! over the real mailbox and the real lanes.

use std::future::poll_fn;
use std::task::Poll;

use loom::future::block_on;
use loom::sync::{Arc, Mutex};
use loom::thread;
use quillon_mailbox::{Cursor, Discipline, Queue, Room, Until};

use super::Turn;
use super::lanes::{Health, Lanes, Next, Seat, Seen};

struct World {
    lanes: Lanes<Cursor<u8>>,
    mailbox: Queue<u8, Cursor<u8>>,
    handled: Mutex<Vec<u8>>,
}

impl World {
    fn new(lanes: usize) -> Arc<Self> {
        let mailbox = Queue::new(Discipline::default());
        assert!(mailbox.park(Cursor::default(), Until::Item).is_ok());
        Arc::new(Self {
            lanes: Lanes::new(lanes),
            mailbox,
            handled: Mutex::default(),
        })
    }

    fn schedule(&self, lane: usize, task: Option<Cursor<u8>>) {
        let Some(task) = task else { return };
        assert!(self.lanes.push(lane, task, Turn::Last, || 1).is_ok());
    }

    fn tell(&self, item: u8) {
        self.schedule(0, self.mailbox.push(item, 0, Room::Free).unwrap().consumer);
    }

    /// The actor's end closes the lanes, so a lost wake shows as a deadlock.
    fn turn(&self, lane: usize, mut task: Cursor<u8>) {
        loop {
            match self.mailbox.pop(&mut task) {
                Some(item) => self.handled.lock().unwrap().push(item),
                None if !task.has_ended() => {
                    return self.schedule(lane, self.mailbox.park(task, Until::Item).err());
                }
                None => return assert!(self.lanes.close().is_empty()),
            }
        }
    }
}

fn runner(world: &Arc<World>, seat: Seat) -> thread::JoinHandle<()> {
    let world = world.clone();
    thread::spawn(move || {
        block_on(poll_fn(|cx| {
            world.lanes.set_running(seat.lane, true);
            loop {
                match world.lanes.next(seat, cx.waker(), true) {
                    Next::Task(task) => world.turn(seat.lane, task),
                    Next::Stolen => {}
                    Next::Asleep => return Poll::Pending,
                    Next::Dismissed => return Poll::Ready(()),
                }
            }
        }));
    })
}

fn model(lanes: usize, examine: bool) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(3);
    builder.check(move || {
        let world = World::new(lanes);
        let mut runners: Vec<_> = (0..lanes)
            .map(|lane| {
                runner(
                    &world,
                    Seat {
                        lane,
                        generation: 0,
                    },
                )
            })
            .collect();
        world.tell(1);
        let mut seen = Seen::default();
        for _ in 0..if examine { 2 } else { 0 } {
            if let Health::Stalled(seat) = world.lanes.examine(0, &mut seen) {
                runners.push(runner(&world, seat));
            }
        }
        world.tell(2);
        world.schedule(0, world.mailbox.close());
        runners
            .into_iter()
            .for_each(|runner| runner.join().unwrap());
        assert_eq!(*world.handled.lock().unwrap(), [1, 2]);
    });
}

#[test]
fn loom_a_send_wakes_a_runner_that_is_falling_asleep() {
    model(1, false);
}

#[test]
fn loom_a_stolen_actor_runs_in_one_place_and_in_order() {
    model(2, false);
}

#[test]
fn loom_replacing_a_runner_strands_no_actor() {
    model(1, true);
}

//! Every interleaving of senders with workers that sleep, steal, are relieved and end, over the real
//! mailbox and the real run queues.

use std::future::poll_fn;
use std::task::Poll;

use loom::future::block_on;
use loom::sync::{Arc, Mutex};
use loom::thread;
use quillon_mailbox::{Cursor, Discipline, Queue, Room, Until};

use crate::order::Arrival;
use crate::run_queue::{Health, Next, Role, RunQueue, Seen, activity};

struct World {
    queues: Vec<RunQueue<Cursor<u8>>>,
    mailbox: Queue<u8, Cursor<u8>>,
    handled: Mutex<Vec<u8>>,
}

impl World {
    fn new(queues: usize) -> Arc<Self> {
        let mailbox = Queue::new(Discipline::default());
        assert!(mailbox.suspend(Cursor::default(), Until::Item).is_ok());
        Arc::new(Self {
            queues: (0..queues).map(|_| RunQueue::new()).collect(),
            mailbox,
            handled: Mutex::default(),
        })
    }

    fn schedule(&self, queue: usize, task: Option<Cursor<u8>>) {
        let Some(task) = task else { return };
        let pushed = self.queues[queue].push(task, Arrival::Last, activity::YIELDED);
        assert!(pushed.is_ok());
    }

    fn tell(&self, item: u8) {
        self.schedule(0, self.mailbox.push(item, 0, Room::Free).unwrap().consumer);
    }

    /// The task's end closes the queues, so a lost wake shows as a deadlock.
    fn turn(&self, queue: usize, mut task: Cursor<u8>) {
        loop {
            match self.mailbox.pop(&mut task) {
                Some(item) => self.handled.lock().unwrap().push(item),
                None if !task.has_ended() => {
                    return self.schedule(queue, self.mailbox.suspend(task, Until::Item).err());
                }
                None => return assert!(self.queues.iter().all(|it| it.close().is_empty())),
            }
        }
    }
}

fn worker(world: &Arc<World>, index: usize, role: Role) -> thread::JoinHandle<()> {
    let world = world.clone();
    thread::spawn(move || {
        let queue = &world.queues[index];
        block_on(poll_fn(|cx| {
            if role == Role::Resident {
                queue.set_resident(cx.waker());
            }
            if index > 0 {
                // The task may have ended, and closed the queues, before the thief comes.
                let refused = queue.steal_from(&world.queues[0]).err();
                assert!(refused.is_none_or(|tasks| tasks.is_empty()));
            }
            loop {
                match queue.next(role) {
                    Next::Task(task) => world.turn(index, task),
                    Next::Sleep => return Poll::Pending,
                    Next::End => return Poll::Ready(()),
                }
            }
        }));
    })
}

fn model(queues: usize, examine: bool) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(3);
    builder.check(move || {
        let world = World::new(queues);
        let residents = (0..queues).map(|index| worker(&world, index, Role::Resident));
        let mut workers = Vec::from_iter(residents);
        world.tell(1);
        // The queue knows of no worker that runs, so a task that waits calls for relief at once.
        if examine && let Health::Stalled(role) = world.queues[0].examine(&mut Seen::default()) {
            workers.push(worker(&world, 0, role));
        }
        world.tell(2);
        world.schedule(0, world.mailbox.close());
        workers.into_iter().for_each(|it| it.join().unwrap());
        assert_eq!(*world.handled.lock().unwrap(), [1, 2]);
    });
}

#[test]
fn loom_a_push_wakes_a_worker_that_is_falling_asleep() {
    model(1, false);
}

#[test]
fn loom_a_stolen_task_runs_in_one_place_and_in_order() {
    model(2, false);
}

#[test]
fn loom_relieving_a_worker_strands_no_task() {
    model(1, true);
}

//! The run queues, and the rules by which their runners sleep, steal and are replaced.
//!
//! Invariants, under each lane's lock:
//!
//! 1. A runner sleeps only on an empty lane, and the next push wakes it.
//! 2. Only the lane's latest runner may take from it or sleep on it.
//! 3. No two locks are held at once.
//! 4. A lane knows what is next up for each of its runners, and is awake while it has several.
//!
//! The atomics beside the lock are hints for choosing a lane. No guarantee rests on them.

use std::cell::Cell;
use std::mem;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::task::Waker;

use crossbeam_utils::CachePadded;
use quillon_mailbox::Lock;

use super::backlog::{Backlog, Turn};
use super::current;
use super::next_up::{NextUp, Place};

/// What a lane's runner is doing. Any smaller value is the number of the thread that woke it.
const ASLEEP: u64 = u64::MAX;
const RUNNING: u64 = u64::MAX - 1;
const YIELDED: u64 = u64::MAX - 2;

/// A runner that is stuck in a handler is replaced at once. One that waits for another tokio task
/// gets this many looks: that task is often a sender in mid-burst, and would be slowed down by
/// recipients that chase it from another core.
const LOOKS_BEHIND_A_TASK: u32 = 4;

pub(super) struct Lanes<T>(Box<[CachePadded<Lane<T>>]>);

struct Lane<T> {
    state: Lock<State<T>>,
    depth: AtomicUsize,
    activity: AtomicU64,
}

struct State<T> {
    tasks: Backlog<T>,
    /// Of the latest runner, and of replaced ones that are still in a handler.
    next_up: Vec<Arc<Place<T>>>,
    /// The latest runner's, kept from one sleep to the next.
    waker: Option<Waker>,
    asleep: bool,
    generation: u64,
    /// The latest runner has not taken anything yet, so a newer one would do no better.
    fresh: bool,
    closed: bool,
}

impl<T> State<T> {
    /// Moves what is next up into the backlog, where any runner can take it.
    fn collect(&mut self) {
        for task in self.next_up.iter().filter_map(|place| place.take()) {
            self.tasks.push(task, Turn::First);
        }
    }

    /// Wakes under the lock, which only queues a tokio task, and so needs no clone of the waker.
    #[inline(never)]
    fn wake(&mut self) -> bool {
        let asleep = mem::take(&mut self.asleep);
        self.waker
            .iter()
            .filter(|_| asleep)
            .for_each(Waker::wake_by_ref);
        asleep
    }
}

/// A runner's claim to a lane.
#[derive(Clone, Copy)]
pub(super) struct Seat {
    pub(super) lane: usize,
    pub(super) generation: u64,
}

#[must_use]
pub(super) enum Next<T> {
    Task(T),
    /// Tasks were stolen into the lane. That may have woken it unseen, so rouse the monitor.
    Stolen,
    Asleep,
    /// The runner was replaced, or the lanes are closed.
    Dismissed,
}

#[must_use]
pub(super) enum Health {
    Asleep,
    Awake,
    /// Tasks wait behind a runner that has not moved. Start a new one at this seat.
    Stalled(Seat),
}

/// What the monitor remembers of a lane.
#[derive(Clone, Default)]
pub(super) struct Seen {
    /// Its turns so far, if tasks were waiting.
    turns: Option<u64>,
    /// The looks in a row that found no change.
    still: u32,
}

impl<T> Lanes<T> {
    pub(super) fn new(count: usize) -> Self {
        let lane = |_| {
            let tasks = Backlog::new();
            let state = State {
                tasks,
                next_up: Vec::new(),
                waker: None,
                asleep: false,
                generation: 0,
                fresh: true,
                closed: false,
            };
            let (depth, activity) = (AtomicUsize::new(0), AtomicU64::new(ASLEEP));
            CachePadded::new(Lane {
                state: Lock::new(state),
                depth,
                activity,
            })
        };
        Self((0..count).map(lane).collect())
    }

    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    /// For a new runner of this lane.
    pub(super) fn next_up(&self, lane: usize) -> NextUp<T> {
        let (next_up, place) = NextUp::new();
        self.0[lane].state.lock().next_up.push(place);
        next_up
    }

    #[inline]
    pub(super) fn depth(&self, lane: usize) -> usize {
        self.0[lane].depth.load(Relaxed)
    }

    #[inline]
    fn starting_at(&self, first: usize) -> impl Iterator<Item = usize> {
        let len = self.len();
        (first..first + len).map(move |lane| lane.checked_sub(len).unwrap_or(lane))
    }

    /// The lane for work from a thread that is no runner: one that will run on that thread, if any.
    #[inline]
    pub(super) fn choose(&self, thread: u32) -> usize {
        // Starting at the last choice, a thread need not look at a lane that is busy elsewhere.
        thread_local!(static LAST: Cell<usize> = const { Cell::new(usize::MAX) });
        let last = Some(LAST.get()).filter(|&lane| lane < self.len());
        let first = last.unwrap_or_else(|| current::shard(thread, self.len()));
        let free = |&lane: &usize| {
            let activity = self.0[lane].activity.load(Relaxed);
            activity == ASLEEP || activity == u64::from(thread)
        };
        let lane = self.starting_at(first).find(free).unwrap_or(first);
        LAST.set(lane);
        lane
    }

    /// Adds a task, and says whether that woke the runner. Closed lanes hand the task back.
    #[inline(always)]
    pub(super) fn push(
        &self,
        lane: usize,
        task: T,
        turn: Turn,
        thread: impl FnOnce() -> u32,
    ) -> Result<bool, T> {
        let lane = &self.0[lane];
        let mut state = lane.state.lock();
        if state.closed {
            return Err(task);
        }
        state.tasks.push(task, turn);
        lane.depth.store(state.tasks.len(), Relaxed);
        if state.asleep {
            lane.activity.store(thread().into(), Relaxed);
        }
        Ok(state.asleep && state.wake())
    }

    #[inline]
    pub(super) fn set_running(&self, lane: usize, running: bool) {
        self.0[lane]
            .activity
            .store(if running { RUNNING } else { YIELDED }, Relaxed);
    }

    /// The runner's next task, from its own lane or another's. With none, it is put to sleep.
    #[inline]
    pub(super) fn next(&self, seat: Seat, waker: &Waker, may_steal: bool) -> Next<T> {
        if may_steal
            && self.depth(seat.lane) == 0
            && let Some(stolen) = self.steal(seat.lane)
        {
            return stolen;
        }
        let lane = &self.0[seat.lane];
        let mut state = lane.state.lock();
        if state.generation != seat.generation {
            // This runner has marked the lane since it was replaced.
            lane.activity
                .store(if state.asleep { ASLEEP } else { RUNNING }, Relaxed);
            return Next::Dismissed;
        }
        (state.fresh, state.asleep) = (false, false);
        if let Some(task) = state.tasks.pop() {
            lane.depth.store(state.tasks.len(), Relaxed);
            return Next::Task(task);
        }
        state.tasks.shrink();
        state.waker.get_or_insert_with(|| waker.clone());
        state.asleep = true;
        lane.activity.store(ASLEEP, Relaxed);
        Next::Asleep
    }

    /// Takes half of another lane. A lone task is left to a runner that is about to come back.
    #[inline]
    fn steal(&self, thief: usize) -> Option<Next<T>> {
        let has_spare = |&lane: &usize| match self.depth(lane) {
            0 => false,
            1 => self.0[lane].activity.load(Relaxed) == RUNNING,
            _ => true,
        };
        let victim = self
            .starting_at(thief)
            .find(|lane| *lane != thief && has_spare(lane))?;
        self.steal_from(victim, thief)
    }

    #[cold]
    fn steal_from(&self, victim: usize, thief: usize) -> Option<Next<T>> {
        let loot = {
            let mut state = self.0[victim].state.lock();
            let half = Vec::from_iter(state.tasks.take_half());
            self.0[victim].depth.store(state.tasks.len(), Relaxed);
            Some(half).filter(|half| !half.is_empty())?
        };
        // Even a lone task goes through the lane, so that the monitor knows its runner to be at work.
        let lane = &self.0[thief];
        let mut state = lane.state.lock();
        if state.closed {
            drop(state);
            return Some(Next::Dismissed);
        }
        loot.into_iter()
            .for_each(|task| state.tasks.push(task, Turn::Last));
        lane.depth.store(state.tasks.len(), Relaxed);
        // The thief may have been replaced meanwhile, by a runner that has since gone to sleep.
        state.wake();
        Some(Next::Stolen)
    }

    /// Wakes a sleeping runner, if there is one and `lane` has tasks to spare for it.
    pub(super) fn recruit(&self, lane: usize) -> bool {
        let wake = |lane: &CachePadded<Lane<T>>| {
            let mut state = lane.state.lock();
            if state.asleep {
                lane.activity.store(YIELDED, Relaxed);
            }
            state.wake()
        };
        self.depth(lane) >= 2
            && self
                .0
                .iter()
                .filter(|lane| lane.activity.load(Relaxed) == ASLEEP)
                .any(wake)
    }

    /// Compares a lane with the last look at it, which `seen` remembers.
    pub(super) fn examine(&self, lane: usize, seen: &mut Seen) -> Health {
        let mut state = self.0[lane].state.lock();
        state.collect();
        if state.tasks.len() > 0 {
            self.0[lane].depth.store(state.tasks.len(), Relaxed);
            state.wake();
        }
        // A runner that has ended left nothing there.
        state.next_up.retain(|place| Arc::strong_count(place) > 1);
        let waiting = (state.tasks.len() > 0 && !state.fresh).then_some(state.tasks.turns);
        let is_still = mem::replace(&mut seen.turns, waiting) == waiting && waiting.is_some();
        seen.still = if is_still { seen.still + 1 } else { 0 };
        let is_running = self.0[lane].activity.load(Relaxed) == RUNNING;
        if seen.still >= if is_running { 1 } else { LOOKS_BEHIND_A_TASK } {
            state.generation += 1;
            state.fresh = true;
            state.waker = None;
            return Health::Stalled(Seat {
                lane,
                generation: state.generation,
            });
        }
        if state.asleep && state.next_up.len() <= 1 {
            Health::Asleep
        } else {
            Health::Awake
        }
    }

    /// Dismisses every runner, and returns the tasks that will now never run.
    pub(super) fn close(&self) -> Vec<T> {
        let mut tasks = Vec::new();
        for lane in &self.0 {
            let mut state = lane.state.lock();
            state.closed = true;
            state.generation += 1;
            state.collect();
            tasks.extend(state.tasks.take_all());
            lane.depth.store(0, Relaxed);
            state.wake();
            state.waker = None;
        }
        tasks
    }
}

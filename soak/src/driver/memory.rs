//! Judges whether a worker's memory stays flat.
//!
//! A fault makes mail and letters pile up for a while, so it is the floor that must not rise: the
//! least that the worker held in the last fifth of its round, against the least in the second.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use crate::fact::Memory;

/// A shorter round is still warming up.
const JUDGED_FROM: Duration = Duration::from_secs(60);
const MIB: usize = 1 << 20;
const HEAP_SLACK: usize = MIB;
/// SQLite's page caches fill as the file grows: 16 MiB for the writer, and 2 for each of 8 readers.
const RESIDENT_SLACK: usize = 32 * MIB;

pub(super) struct Trend {
    began: Instant,
    length: Duration,
    floors: [Option<Memory>; 5],
}

impl Trend {
    pub(super) fn new(length: Duration) -> Self {
        Self {
            began: Instant::now(),
            length,
            floors: [None; 5],
        }
    }

    pub(super) fn add(&mut self, now: Memory) {
        let fifth = 5.0 * self.began.elapsed().div_duration_f64(self.length);
        if let Some(floor) = self.floors.get_mut(fifth as usize) {
            let floor = floor.get_or_insert(now);
            floor.heap = floor.heap.min(now.heap);
            floor.resident = floor.resident.min(now.resident);
        }
    }

    pub(super) fn check(&self) -> Result<()> {
        if self.length < JUDGED_FROM {
            return Ok(());
        }
        let floors: Vec<_> = self.floors.iter().flatten().collect();
        ensure!(
            floors.len() == 5,
            "the worker was silent for a fifth of its round"
        );
        let heap = floors.iter().map(|floor| floor.heap).collect::<Vec<_>>();
        let resident = floors.iter().map(|floor| floor.resident).collect();
        for (name, bytes, slack) in [
            ("heap", heap, HEAP_SLACK),
            ("resident", resident, RESIDENT_SLACK),
        ] {
            let shown: Vec<_> = bytes
                .iter()
                .map(|&bytes| bytes as f64 / MIB as f64)
                .collect();
            println!("least {name} memory in each fifth of the round: {shown:.2?} MiB");
            ensure!(
                bytes[4] <= bytes[1] + slack,
                "the worker's {name} memory grows"
            );
        }
        Ok(())
    }
}

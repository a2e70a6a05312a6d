//! Judges whether a process's memory stays flat.
//!
//! A fault makes mail and letters pile up for a while, so it is the floor that must not rise: the
//! least that it held in the last fifth of its round, against the least in the second.

use std::alloc::System;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use cap::Cap;
use serde::{Deserialize, Serialize};

#[global_allocator]
static HEAP: Cap<System> = Cap::new(System, usize::MAX);

/// A shorter round is still warming up.
pub(crate) const JUDGED_FROM: Duration = Duration::from_secs(60);
const MIB: usize = 1 << 20;
/// The history of failures swells to 3,000 actors before it is cut back, which is over 1 MiB.
const HEAP_SLACK: usize = 2 * MIB;
/// SQLite's page caches fill as the file grows: 16 MiB for the writer, and 2 for each of 8 readers.
const RESIDENT_SLACK: usize = 32 * MIB;

/// A process's memory, in bytes.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Memory {
    /// What Rust code holds, which leaves out SQLite and the allocator's slack.
    heap: usize,
    resident: usize,
}

impl Memory {
    pub(crate) fn now() -> Result<Self> {
        let process = memory_stats::memory_stats().context("cannot read the process's memory")?;
        Ok(Self {
            heap: HEAP.allocated(),
            resident: process.physical_mem,
        })
    }
}

pub(crate) struct Trend {
    began: Instant,
    length: Duration,
    floors: [Option<Memory>; 5],
}

impl Trend {
    pub(crate) fn new(length: Duration) -> Self {
        Self {
            began: Instant::now(),
            length,
            floors: [None; 5],
        }
    }

    pub(crate) fn add(&mut self, now: Memory) {
        let fifth = 5.0 * self.began.elapsed().div_duration_f64(self.length);
        if let Some(floor) = self.floors.get_mut(fifth as usize) {
            let floor = floor.get_or_insert(now);
            floor.heap = floor.heap.min(now.heap);
            floor.resident = floor.resident.min(now.resident);
        }
    }

    pub(crate) fn check(&self) -> Result<()> {
        if self.length < JUDGED_FROM {
            return Ok(());
        }
        let floors: Vec<_> = self.floors.iter().flatten().collect();
        ensure!(
            floors.len() == 5,
            "the process was silent for a fifth of its round"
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
                "the process's {name} memory grows"
            );
        }
        Ok(())
    }
}

//! Writes records in batches until SIGTERM or Ctrl-C. Shutdown closes the intake first, then the
//! writer saves its last batch, so that every accepted record is in the file.

use std::io::Write;
use std::time::Duration;

use quillon::phase;
use quillon::prelude::*;
use tokio::sync::watch;

struct Writer {
    file: std::fs::File,
    batch: Vec<u64>,
}

impl Writer {
    fn save(&mut self) -> ActorResult {
        let mut records = self.batch.drain(..);
        Ok(records.try_for_each(|record| writeln!(self.file, "{record}"))?)
    }
}

impl Actor for Writer {
    type Message = u64;

    async fn handle(&mut self, record: u64, _: &mut Context<Self>) -> ActorResult {
        self.batch.push(record);
        if self.batch.len() == 1_000 {
            self.save()?;
        }
        Ok(())
    }

    async fn stopped(&mut self, _: &mut Context<Self>) -> ActorResult {
        self.save()
    }
}

#[tokio::main]
async fn run(when_ready: impl FnOnce()) -> ActorResult {
    let system = ActorSystem::builder("records").start().await?;
    let output = tempfile::NamedTempFile::new()?;
    let writer = Writer {
        file: output.reopen()?,
        batch: Vec::new(),
    };
    let writer = system.spawn_once_with("writer", SpawnOptions::new().blocking(), writer)?;

    let (close, closed) = watch::channel(false);
    let intake = tokio::spawn(async move {
        for accepted in 1.. {
            writer.tell(accepted);
            tokio::time::sleep(Duration::from_millis(1)).await;
            if *closed.borrow() {
                return accepted;
            }
        }
        unreachable!("a u64 does not run out")
    });
    let close_intake = |_| async move {
        close.send(true)?;
        close.closed().await;
        Ok(())
    };
    let shutdown = system.coordinated_shutdown();
    shutdown.add_task(phase::SERVICE_UNBIND, "close-intake", close_intake)?;

    let terminated = system.run_until_terminated();
    when_ready();
    let report = terminated.await?;

    let saved = std::fs::read_to_string(&output)?.lines().count() as u64;
    println!("{report}: {saved} records saved");
    assert!(report.is_clean());
    assert_eq!(saved, intake.await?);
    Ok(())
}

fn main() -> ActorResult {
    run(|| println!("press Ctrl-C, or run: kill {}", std::process::id()))
}

#[cfg(unix)]
#[test]
fn sigterm_loses_no_record() -> ActorResult {
    run(|| {
        let mut kill = std::process::Command::new("sh");
        kill.args(["-c", &format!("kill -TERM {}", std::process::id())]);
        assert!(kill.status().unwrap().success());
    })
}

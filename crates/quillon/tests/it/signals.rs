//! The test runs itself again as a child process, and sends that SIGTERM.

use std::ffi::OsString;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use quillon::phase;
use quillon::prelude::*;

use crate::common::*;

const DATABASE: &str = "QUILLON_TEST_SIGNALLED_DATABASE";
const TEST: &str = "signals::sigterm_runs_each_task_once_and_stores_what_was_not_handled";

async fn serve(database: OsString) {
    // The child ends with its parent, even if the parent fails first.
    std::thread::spawn(|| std::process::exit(1 + std::io::stdin().lines().count() as i32));
    // The phases would outlast the test by far: only the overall deadline can end them.
    let config = "quillon.coordinated-shutdown {
        timeout = 3s
        phases { service-stop.timeout = 1h, actor-system-terminate.timeout = 1h }
    }";
    let builder = ActorSystem::builder("test")
        .config_str(config)
        .dead_letters(DeadLetterOptions::new().store(Store::Persistent))
        .journal(JournalOptions::new().sqlite(database));
    let system = builder.register::<Order>().start().await.unwrap();

    let shutdown = system.coordinated_shutdown();
    let panics = |_| async {
        println!("ran panics");
        panic!("on purpose")
    };
    let again = system.clone();
    let hangs = |_| async move {
        println!("ran hangs");
        drop(again.terminate());
        std::future::pending().await
    };
    shutdown
        .add_task(phase::SERVICE_STOP, "panics", panics)
        .unwrap();
    shutdown
        .add_task(phase::SERVICE_STOP, "hangs", hangs)
        .unwrap();

    Recorder::spawn_with(&system, "stuck", SpawnOptions::new().keep_failed()).pause(true);
    lose(&system, "/user/stuck", 0..100);
    let terminated = system.run_until_terminated();
    println!("ready");
    println!("{}", terminated.await.unwrap());
    // At once, so that only what shutdown itself has saved is there.
    std::process::exit(0);
}

#[tokio::test(flavor = "multi_thread")]
async fn sigterm_runs_each_task_once_and_stores_what_was_not_handled() {
    if let Some(database) = std::env::var_os(DATABASE) {
        return serve(database).await;
    }
    let site = Site::new(Store::Persistent);
    let mut child = Command::new(std::env::current_exe().unwrap())
        .args(["--exact", TEST, "--nocapture"])
        .env(DATABASE, site.database())
        .env("RUST_BACKTRACE", "0")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let _lifeline = child.stdin.take();
    let mut log = String::new();
    for line in BufReader::new(child.stdout.take().unwrap()).lines() {
        let line = line.unwrap();
        // The second signal comes in the middle of the shutdown.
        if line.ends_with("ready") || line == "ran hangs" {
            let kill = format!("kill -TERM {}", child.id());
            assert!(
                Command::new("sh")
                    .args(["-c", &kill])
                    .status()
                    .unwrap()
                    .success()
            );
        }
        log += &(line + "\n");
    }
    assert!(child.wait().unwrap().success(), "{log}");
    for once in [
        "ran panics",
        "ran hangs",
        "SIGTERM was received",
        r#"task "panics" of phase "service-stop" panicked: on purpose"#,
        r#"task "hangs" of phase "service-stop" ran over"#,
    ] {
        assert_eq!(log.matches(once).count(), 1, "{once} in {log}");
    }
    let (_system, queue) = site.start().await;
    let mut stored = ids(&queue, Filter::new()).await;
    stored.sort();
    assert_eq!(stored, Vec::from_iter(0..100));
}

//! A bulk replay that is cut short, and a server in a process of its own.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Lines};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};

use quillon::prelude::*;

use crate::site::*;

const FOLDER: &str = "QUILLON_TEST_SERVER_FOLDER";

#[test]
fn a_client_that_stops_or_dies_leaves_each_letter_handled_or_stored() {
    let site = Site::new();
    site.lose("/user/a", 0..1_000);
    site.record("a");
    let ids = |filter| Vec::from_iter(site.letters(filter).iter().map(|it| it.id));
    let before = ids(Filter::new());
    let slow = || site.command("dlq replay --force --all --rate 5");
    let started = || {
        let mut child = slow()
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
        assert!(
            lines
                .next()
                .unwrap()
                .unwrap()
                .contains("replayed to /user/a")
        );
        (child, lines)
    };

    let mut terminal = crate::terminal::spawn(slow());
    terminal.exp_string("replayed to /user/a").unwrap();
    terminal.exp_regex(r"\d+/1,000").expect("a progress bar");
    terminal.send_control('c').unwrap();
    terminal.exp_eof().unwrap();

    let (mut killed, _lines) = started();
    killed.kill().unwrap();
    killed.wait().unwrap();

    let (piped, lines) = started();
    drop(lines);
    let piped = piped.wait_with_output().unwrap();
    assert!(
        !piped.status.success() && String::from_utf8_lossy(&piped.stderr).contains("still stored")
    );

    // A job that went on would hand over a letter every 200 ms.
    eventually("the jobs stop", || {
        let waiting = site.waiting();
        std::thread::sleep(std::time::Duration::from_millis(600));
        waiting == site.waiting()
    });
    assert!(!site.waiting().is_empty());
    assert_eq!(ids(Filter::new().any_status()), before);
    site.run("dlq replay --force --all").ok();
    assert_eq!(site.handled_ids(), Vec::from_iter(0..1_000));
}

/// The test that started it, run again as a server. It ends when its input does.
struct Server {
    child: Child,
    lines: Lines<BufReader<ChildStdout>>,
    url: String,
}

impl Server {
    fn start(test: &str, folder: &Path) -> Self {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command
            .args(["--exact", test, "--nocapture"])
            .env(FOLDER, folder)
            .env("HOME", folder);
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(File::create(folder.join("log")).unwrap());
        let mut child = command.spawn().unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
        let url = lines
            .find_map(|line| Some(line.unwrap().split_once("serving ")?.1.to_owned()))
            .unwrap();
        Self { child, lines, url }
    }

    /// In the child, serves a thousand letters with no token configured, and does not return.
    fn run_if_child() {
        struct Stalls;
        impl Actor for Stalls {
            type Message = Order;

            async fn handle(&mut self, order: Order, _: &mut Context<Self>) -> ActorResult {
                if order.id == 300 {
                    std::future::pending::<()>().await;
                }
                println!("handled {}", order.id);
                Ok(())
            }
        }

        let Some(folder) = std::env::var_os(FOLDER) else {
            return;
        };
        let everything = tracing_subscriber::filter::LevelFilter::TRACE;
        tracing_subscriber::fmt()
            .with_max_level(everything)
            .with_writer(std::io::stderr)
            .init();
        tokio::runtime::Runtime::new().unwrap().block_on(async {
            let builder =
                ActorSystem::builder("test").config_str(config(folder.as_ref(), "127.0.0.1:0", ""));
            let system = builder.register::<Order>().start().await.unwrap();
            (0..1_000).for_each(|id| system.select("/user/a").tell(order(id, "")));
            system
                .spawn_with(
                    "a",
                    SpawnOptions::new().mailbox(Mailbox::bounded(64)),
                    || Stalls,
                )
                .unwrap();
            println!("serving http://{}", system.admin_address().unwrap());
            std::io::stdin().lines().count();
            system.terminate().await.unwrap();
        });
        std::process::exit(0);
    }
}

#[test]
fn a_server_that_is_killed_leaves_each_letter_handled_or_stored() {
    Server::run_if_child();
    let folder = tempfile::tempdir().unwrap();
    let mut server = Server::start(
        "interrupted::a_server_that_is_killed_leaves_each_letter_handled_or_stored",
        folder.path(),
    );
    let run = |arguments: String| Run::of(&mut command(folder.path(), &arguments));
    let before = json_lines(&run(format!("dlq export --url {}", server.url)).ok().out);

    let handled: BTreeSet<u64> = std::thread::scope(|scope| {
        let replay = scope.spawn(|| run(format!("dlq replay --force --all --url {}", server.url)));
        let handled = server
            .lines
            .by_ref()
            .filter_map(|line| line.unwrap().strip_prefix("handled ")?.parse().ok());
        let handled = handled.take(300).collect();
        server.child.kill().unwrap();
        server.child.wait().unwrap();
        replay.join().unwrap().fails("still stored");
        handled
    });

    let after = json_lines(
        &run("dlq export --status any --store sqlite:test.db".into())
            .ok()
            .out,
    );
    assert_eq!((before.len(), after.len()), (1_000, 1_000));
    for (order, (before, after)) in (0..).zip(before.iter().zip(&after)) {
        assert_eq!(
            (&after["id"], &after["payload"]),
            (&before["id"], &before["payload"])
        );
        assert!(
            after["status"] != "replayed" || handled.contains(&order),
            "{after}"
        );
    }
}

#[test]
fn a_generated_token_is_private_found_by_the_command_never_logged_and_gone_afterwards() {
    Server::run_if_child();
    let folder = tempfile::tempdir().unwrap();
    let test = "interrupted::a_generated_token_is_private_found_by_the_command_never_logged_and_gone_afterwards";
    let mut server = Server::start(test, folder.path());
    let file = fs::read_dir(folder.path().join(".quillon"))
        .unwrap()
        .next()
        .unwrap()
        .unwrap()
        .path();
    assert_eq!(
        fs::metadata(&file).unwrap().permissions().mode() & 0o777,
        0o600
    );
    let token = fs::read_to_string(&file).unwrap();

    Run::of(&mut command(
        folder.path(),
        &format!("dlq stats --url {}", server.url),
    ))
    .ok()
    .prints("1,000  in all");
    assert!(server.child.wait().unwrap().success());
    let log = fs::read_to_string(folder.path().join("log")).unwrap();
    assert!(log.contains("wrote the admin token") && !log.contains(token.trim()));
    assert!(!file.exists());
}

//! Three nodes of the cluster example, on throwaway servers.

use std::{
    fs,
    net::{Ipv4Addr, TcpStream},
    process::Command,
    thread,
};

use anyhow::{Context, Result};
use serde_json::json;
use xtask::{
    process,
    servers::{Server, Servers, free_port},
};

const POSTGRES: &str = "QUILLON_TEST_POSTGRES_URL";
const NATS: &str = "QUILLON_TEST_NATS_URL";

pub(crate) fn run() -> Result<()> {
    process::run(&mut process::cargo(
        "build -p quillon-examples --features cluster --example cluster",
    ))?;
    let program = process::target_dir()?.join("debug/examples/cluster");
    let servers = Servers::start_those(|variable| [POSTGRES, NATS].contains(&variable))?;
    let address = |variable, package| {
        let address = servers
            .address(variable)
            .and_then(|it| it.into_string().ok());
        address.with_context(|| format!("install {package}, or set {variable}"))
    };
    let journal = address(POSTGRES, "postgresql")?;
    let nats = address(NATS, "nats-server")?;
    let token = format!("{:016x}{:016x}", getrandom::u64()?, getrandom::u64()?);

    let mut admin = String::new();
    for name in ["a", "b", "c"] {
        let folder = tempfile::Builder::new().prefix("quillon-node-").tempdir()?;
        process::output(Command::new("chmod").arg("700").arg(folder.path()))?;
        let (port, log) = (free_port()?, folder.path().join("log"));
        let config = json!({ "quillon": {
            "journal": { "url": journal },
            "cluster": { "url": nats, "node-name": name },
            "dead-letters": { "store": "persistent" },
            // Ctrl-C reaches the database too, and no hand-over can end without it.
            "coordinated-shutdown": { "phases": {
                "cluster-sharding-shutdown-region": { "timeout": "1s" },
                "cluster-exiting": { "timeout": "1s" },
            }},
            "admin": { "listen": format!("127.0.0.1:{port}"), "token": token },
        }});
        fs::write(folder.path().join("application.conf"), config.to_string())?;
        let mut node = Command::new(&program);
        node.env("QUILLON_CONFIG", "application.conf");
        let ready = move || TcpStream::connect((Ipv4Addr::LOCALHOST, port)).is_ok();
        let node = Server::start(node, folder, "TERM", ready)?;
        admin = format!("http://127.0.0.1:{port}");
        println!(
            "node {name}: pid {}, log {}",
            node.id().unwrap_or_default(),
            log.display()
        );
        println!("        {admin}/inspector#token={token}");
        servers.adopt(node);
    }
    println!(
        "\nSee the shards with\n  QUILLON_ADMIN_TOKEN={token} cargo run -p quillon-cli -- cluster --url {admin}"
    );
    println!("and then `kill` a node, or `kill -9` it, and look again. Ctrl-C stops everything.");
    loop {
        thread::park();
    }
}

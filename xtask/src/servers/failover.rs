//! A throwaway PostgreSQL primary with an asynchronous standby, for tests of a failover.

use std::{path::PathBuf, process::Command};

use anyhow::{Context, Result, ensure};

use super::{
    postgres::{self, port_and_password},
    server::{Server, eventually, private_folder, unprivileged},
};
use crate::process::output;

/// Both servers stop when this is dropped.
pub struct Pair {
    standby: Server,
    /// The first primary.
    pub primary: Server,
    /// Its URL.
    pub primary_url: String,
    /// The standby's URL.
    pub standby_url: String,
    programs: PathBuf,
}

impl Pair {
    /// Starts a primary, and a standby that streams from it.
    pub fn start() -> Result<Self> {
        let programs = postgres::find().context("PostgreSQL is not installed")?;
        let (primary, primary_url) = postgres::start(&programs)?;
        let (port, password) = port_and_password(&primary_url)?;
        let folder = private_folder("quillon-standby-", &[])?;
        output(
            unprivileged(&programs.join("pg_basebackup"))?
                .current_dir(&folder)
                .env("PGPASSWORD", password)
                .args([
                    "-h",
                    "127.0.0.1",
                    "-p",
                    port,
                    "--username=postgres",
                    "--pgdata=data",
                ])
                .args([
                    "--write-recovery-conf",
                    "--checkpoint=fast",
                    "--no-sync",
                    "--no-manifest",
                ]),
        )?;
        let (standby, standby_url) = postgres::serve(&programs, folder, password, "--fsync=off")?;
        Ok(Self {
            standby,
            primary,
            primary_url,
            standby_url,
            programs,
        })
    }

    /// A URL for whichever of the two is the primary.
    pub fn url(&self) -> String {
        let (primary, _) = self.primary_url.rsplit_once('/').unwrap_or_default();
        let (_, standby) = self.standby_url.split_once('@').unwrap_or_default();
        format!("{primary},{standby}?target_session_attrs=primary")
    }

    /// Lets the standby catch up, and then keeps all later commits from it.
    pub fn hold_back(&mut self) -> Result<()> {
        let end = self.sql(&self.primary_url, "SELECT pg_current_wal_flush_lsn()")?;
        self.await_standby(&format!("pg_last_wal_replay_lsn() >= '{end}'"))?;
        self.sql(&self.standby_url, "ALTER SYSTEM SET primary_conninfo = ''")?;
        self.sql(&self.standby_url, "SELECT pg_reload_conf()")?;
        self.await_standby("NOT EXISTS (TABLE pg_stat_wal_receiver)")
    }

    /// Stops the primary, and promotes the standby.
    pub fn fail_over(&mut self) -> Result<()> {
        self.primary.stop();
        self.sql(&self.standby_url, "SELECT pg_promote(wait => false)")?;
        self.await_standby("NOT pg_is_in_recovery()")
    }

    /// After [`fail_over`](Self::fail_over), has the new primary answer at the old one's address.
    pub fn take_over_address(&mut self) -> Result<()> {
        let (port, _) = port_and_password(&self.primary_url)?;
        self.standby_url = self.primary_url.clone();
        self.standby
            .restart_with(&["-p", port], postgres::is_ready(&self.programs, port))
    }

    fn await_standby(&self, condition: &str) -> Result<()> {
        let sql = format!("SELECT {condition}");
        let holds = || {
            self.sql(&self.standby_url, &sql)
                .is_ok_and(|answer| answer == "t")
        };
        ensure!(eventually(holds), "the standby never came to `{condition}`");
        Ok(())
    }

    fn sql(&self, url: &str, sql: &str) -> Result<String> {
        let (port, password) = port_and_password(url)?;
        output(
            Command::new(self.programs.join("psql"))
                .env("PGPASSWORD", password)
                .args([
                    "-XAt",
                    "-h",
                    "127.0.0.1",
                    "-p",
                    port,
                    "-U",
                    "postgres",
                    "-d",
                    "postgres",
                    "-c",
                    sql,
                ]),
        )
    }
}

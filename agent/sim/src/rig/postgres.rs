//! Debian's PostgreSQL on loopback.

use std::fs;
use std::os::unix::fs::chown;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use rustix::process::{Signal, geteuid};
use tempfile::TempDir;

use super::{Process, free_port, wait_until};

/// PostgreSQL refuses to run as root, so root runs it as `nobody`.
const NOBODY: u32 = 65534;

/// A server with a port and a folder of its own, which can be stopped and started again.
pub struct Postgres {
    programs: PathBuf,
    folder: TempDir,
    port: String,
    process: Option<Process>,
}

impl Postgres {
    /// A running server with no databases of ours.
    pub fn started() -> Result<Self> {
        let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
        let programs = versions.map(|version| version.path().join("bin"));
        let programs = programs.filter(|folder| folder.join("initdb").exists()).max();
        let mut server = Self {
            programs: programs.context("PostgreSQL is not installed")?,
            folder: tempfile::tempdir_in("/tmp")?,
            port: free_port()?.to_string(),
            process: None,
        };
        if geteuid().is_root() {
            chown(&server.folder, Some(NOBODY), Some(NOBODY))?;
        }
        output(server.command("initdb").args([
            "-D",
            "data",
            "-U",
            "postgres",
            "-A",
            "trust",
            "-E",
            "UTF8",
            "--no-sync",
        ]))?;
        server.start()?;
        Ok(server)
    }

    /// Starts it again.
    pub fn start(&mut self) -> Result<()> {
        let mut command = self.command("postgres");
        command.args(["-D", "data", "-h", "127.0.0.1", "-k", "", "-p", &self.port]);
        self.process = Some(Process::spawn(&mut command)?);
        wait_until("PostgreSQL", || self.query("postgres", "SELECT 1").is_ok())
    }

    /// Stops it as a crash would.
    pub fn stop(&mut self) -> Result<()> {
        let Some(mut process) = self.process.take() else { return Ok(()) };
        process.signal(Signal::QUIT)?;
        process.wait().map(drop)
    }

    /// Makes an empty database, and returns its URL.
    pub fn create(&self, database: &str) -> Result<String> {
        self.query("postgres", &format!("CREATE DATABASE {database}"))?;
        Ok(self.url(database))
    }

    /// What `psql` prints for `sql`, with `|` between columns.
    pub fn query(&self, database: &str, sql: &str) -> Result<String> {
        output(self.command("psql").args(["-XAt", "-c", sql, &self.url(database)]))
    }

    fn url(&self, database: &str) -> String {
        format!("postgres://postgres@127.0.0.1:{}/{database}", self.port)
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(self.programs.join(program));
        command.current_dir(&self.folder).env("LC_ALL", "C").env("HOME", self.folder.path());
        if geteuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        let _ = self.stop();
    }
}

fn output(command: &mut Command) -> Result<String> {
    let ended = command.output()?;
    ensure!(ended.status.success(), "{command:?}: {}", String::from_utf8_lossy(&ended.stderr));
    Ok(String::from_utf8(ended.stdout)?.trim().to_owned())
}

//! The real agent and collector, run as their users run them.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use rooivalk_contracts::NodeName;
use serde_json::Value;
use tempfile::TempDir;

use super::{Process, capped, free_port, json_lines, wait_for, workspace};

/// `rooivalk-agent`, of the same build as this program unless `ROOIVALK_AGENT` names another.
pub fn agent_command() -> Result<Command> {
    Ok(Command::new(match std::env::var_os("ROOIVALK_AGENT") {
        Some(other) => std::path::absolute(other)?,
        None => binaries()?.join("rooivalk-agent"),
    }))
}

/// `rooivalk-cloud`, of the same build as this program.
pub fn cloud_command() -> Result<Command> {
    Ok(Command::new(binaries()?.join("rooivalk-cloud")))
}

fn binaries() -> Result<&'static Path> {
    static FOLDER: OnceLock<Result<PathBuf>> = OnceLock::new();
    FOLDER.get_or_init(build_binaries).as_deref().map_err(|error| anyhow!("{error:#}"))
}

/// Cargo builds no other package's binaries for a test or a `cargo run`, so they could be stale.
fn build_binaries() -> Result<PathBuf> {
    let Some(cargo) = std::env::var_os("CARGO") else {
        return Ok(std::env::current_exe()?.with_file_name(""));
    };
    let profile = if cfg!(debug_assertions) { "dev" } else { "release" };
    let mut build = Command::new(cargo);
    build
        .args(["build", "--quiet", "--workspace", "--bins", "--profile", profile])
        .arg("--message-format=json-render-diagnostics")
        .current_dir(workspace());
    // Build scripts watch these, and would all run again.
    for (name, _) in std::env::vars()
        .filter(|(name, _)| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_"))
    {
        build.env_remove(name);
    }
    let built = build.output()?;
    ensure!(
        built.status.success(),
        "cannot build the binaries: {}",
        String::from_utf8_lossy(&built.stderr)
    );
    let messages = super::json_lines(str::from_utf8(&built.stdout)?)?;
    let program = messages.iter().find_map(|message| message["executable"].as_str());
    Ok(Path::new(program.context("cargo built no program")?).with_file_name(""))
}

/// A client of a node's local API.
#[derive(Clone)]
pub struct Http {
    client: ureq::Agent,
    /// Where the API listens, as `http://127.0.0.1:PORT`.
    pub url: String,
}

impl Http {
    /// A client of the API on `port`.
    pub fn new(port: u16) -> Self {
        let config = ureq::Agent::config_builder().http_status_as_error(false).proxy(None);
        let client = config.timeout_global(Some(Duration::from_secs(60))).build().into();
        Self { client, url: format!("http://127.0.0.1:{port}") }
    }

    /// The status code and body of a GET.
    pub fn get(&self, path: &str) -> Result<(u16, String)> {
        let mut response = self.client.get(format!("{}{path}", self.url)).call()?;
        Ok((response.status().as_u16(), response.body_mut().read_to_string()?))
    }

    /// The status code and body of a POST of JSON lines.
    pub fn post(&self, path: &str, body: &str) -> Result<(u16, String)> {
        let request =
            self.client.post(format!("{}{path}", self.url)).content_type("application/x-ndjson");
        let mut response = request.send(body)?;
        Ok((response.status().as_u16(), response.body_mut().read_to_string()?))
    }

    /// `GET /v1/status`.
    pub fn status(&self) -> Result<Value> {
        Ok(serde_json::from_str(&self.get("/v1/status")?.1)?)
    }

    /// The first status of which `holds` is true.
    pub fn wait_for_status(&self, what: &str, holds: impl Fn(&Value) -> bool) -> Result<Value> {
        wait_for(what, || self.status().ok().filter(&holds))
            .with_context(|| format!("status: {:?}", self.status().map(|s| s.to_string())))
    }
}

/// A node named `depot-north/mast-2`: its folder, its config and, once started, its process.
pub struct Agent {
    /// Holds `agent.toml` and `state/`.
    pub folder: TempDir,
    /// Change it before [`Self::configure`] for another name.
    pub name: NodeName,
    /// Its API.
    pub http: Http,
    /// The API's port.
    pub port: u16,
    process: Option<Process>,
}

impl Agent {
    /// A node that is not running yet, configured as [`Self::configure`] says.
    pub fn new(broker_url: &str, more: &str) -> Result<Self> {
        let (port, name) = (free_port()?, "depot-north/mast-2".parse()?);
        let agent =
            Self { folder: tempfile::tempdir()?, name, http: Http::new(port), port, process: None };
        agent.configure(broker_url, more)?;
        Ok(agent)
    }

    /// A running node.
    pub fn started(broker_url: &str, more: &str) -> Result<Self> {
        let mut agent = Self::new(broker_url, more)?;
        agent.start()?;
        Ok(agent)
    }

    /// A running node under the caps.
    pub fn capped(broker_url: &str, more: &str) -> Result<Self> {
        let mut agent = Self::new(broker_url, more)?;
        agent.start_as(capped(&agent.command(&["run"])?))?;
        Ok(agent)
    }

    /// Writes the config. `more` follows `url` in `[uplink]`, so it can add keys there and then more tables.
    pub fn configure(&self, broker_url: &str, more: &str) -> Result<()> {
        let Self { name: NodeName { site_id, node_id }, port, .. } = self;
        let names =
            format!("site_id = \"{site_id}\"\nnode_id = \"{node_id}\"\nstate_dir = \"state\"");
        let config = format!(
            "{names}\n[api]\nlisten = \"127.0.0.1:{port}\"\n[uplink]\nurl = \"{broker_url}\"\n{more}\n"
        );
        Ok(std::fs::write(self.config_path(), config)?)
    }

    /// The config file.
    pub fn config_path(&self) -> PathBuf {
        self.folder.path().join("agent.toml")
    }

    /// The state directory.
    pub fn state_dir(&self) -> PathBuf {
        self.folder.path().join("state")
    }

    /// `rooivalk-agent ARGUMENTS --config` this node's config.
    pub fn command(&self, arguments: &[&str]) -> Result<Command> {
        let mut command = agent_command()?;
        command.args(arguments).arg("--config").arg(self.config_path());
        Ok(command)
    }

    /// Starts it, after a `kill -9` if it is running, and waits for its API.
    pub fn start(&mut self) -> Result<()> {
        self.start_as(self.command(&["run"])?)
    }

    /// As [`Self::start`], with a command of the caller's making.
    pub fn start_as(&mut self, mut command: Command) -> Result<()> {
        self.kill();
        let process = self.process.insert(Process::spawn(&mut command)?);
        let ended = wait_for("the agent's API", || {
            process.exit_status().map(Some).or(self.http.status().ok().map(|_| None))
        })?;
        ensure!(ended.is_none(), "the agent did not start: {}", process.stderr());
        Ok(())
    }

    /// `kill -9`.
    pub fn kill(&mut self) {
        self.process.iter_mut().for_each(Process::kill);
    }

    /// Its latest process.
    pub fn process(&mut self) -> Result<&mut Process> {
        self.process.as_mut().context("the agent was never started")
    }

    /// The log of its latest process.
    pub fn log(&self) -> String {
        self.process.as_ref().map_or_default(Process::stderr)
    }
}

/// A running collector.
pub struct Collector {
    /// Its `--data`.
    pub data: TempDir,
    /// Its latest process.
    pub process: Process,
}

impl Collector {
    /// `rooivalk-cloud run` on a new data folder, with `more` arguments.
    pub fn start(broker_url: &str, more: &[&str]) -> Result<Self> {
        let data = tempfile::tempdir()?;
        Ok(Self { process: Process::spawn(&mut Self::run(data.path(), broker_url, more)?)?, data })
    }

    /// As [`Self::start`], under the caps.
    pub fn capped(broker_url: &str, more: &[&str]) -> Result<Self> {
        let data = tempfile::tempdir()?;
        let mut run = capped(&Self::run(data.path(), broker_url, more)?);
        Ok(Self { process: Process::spawn(&mut run)?, data })
    }

    /// `kill -9`, then a new process on the same data.
    pub fn restart(&mut self, broker_url: &str, more: &[&str]) -> Result<()> {
        self.process.kill();
        self.process = Process::spawn(&mut Self::run(self.data.path(), broker_url, more)?)?;
        Ok(())
    }

    fn run(data: &Path, broker_url: &str, more: &[&str]) -> Result<Command> {
        let mut command = cloud_command()?;
        command.args(["run", "--broker", broker_url, "--data"]).arg(data).args(more);
        Ok(command)
    }

    /// `rooivalk-cloud ARGUMENTS --data` this collector's data.
    pub fn command(&self, arguments: &[&str]) -> Result<Command> {
        let mut command = cloud_command()?;
        command.args(arguments).arg("--data").arg(self.data.path());
        Ok(command)
    }

    /// The lines that its latest process has printed, once there are at least `count`.
    pub fn wait_for_packets(&self, count: usize) -> Result<Vec<Value>> {
        let enough =
            || Some(self.process.stdout()).filter(|text| text.matches('\n').count() >= count);
        json_lines(
            &wait_for(&format!("{count} packets at the collector"), enough)
                .with_context(|| self.process.stderr())?,
        )
    }
}

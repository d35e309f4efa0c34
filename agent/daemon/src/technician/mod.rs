//! The technician's tools: set a node up, see what it sees, and learn what is wrong.

mod check;
mod doctor;
mod drill;
mod export;
mod file;
mod init;
mod screen;
mod service;
mod status;
mod tail;

use std::path::Path;

use crate::cli::output::Exit;

/// One tool.
#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Sets the node up: finds its receivers, writes its config, makes its key and starts it.
    ///
    /// It asks for whatever the flags leave open, and takes the defaults where there is no terminal.
    Init(Box<init::Args>),
    /// Reports every fault in the config, each with its line and its cure.
    Check,
    /// Tests every link from the config to the collector, and names the first that is broken, with its cure.
    ///
    /// It works whether or not the agent runs. While the agent is connected, doctor does not log in beside
    /// it, but sends one packet through it that is marked as a test.
    Doctor(doctor::Args),
    /// Shows the link, the queue and each sensor. It exits 1 if the agent is not running.
    Status(status::Args),
    /// Shows incidents, their packets and the cloud's advisories as they happen. Ctrl-C ends it.
    Tail(tail::Args),
    /// Writes the stored packets and tracks as JSON lines, CSV, GeoJSON, KML or a signed bundle.
    Export(export::Args),
    /// Sends a packet marked as a test, and follows it to the collector's receipt and advisory.
    Drill(drill::Args),
}

/// Runs `command` for the node whose config is at `config`.
pub fn run(command: Command, config: &Path) -> Result<(), Exit> {
    match command {
        Command::Init(args) => init::run(*args, config),
        Command::Check => check::run(config),
        Command::Doctor(args) => doctor::run(args, config),
        Command::Status(args) => status::run(args, config),
        Command::Tail(args) => tail::run(args, config),
        Command::Export(args) => export::run(args, config),
        Command::Drill(args) => drill::run(args, config),
    }
}

/// `rooivalk-agent WORDS`, with `--config` if the technician would need it.
fn command_line(words: &str, config: &Path) -> String {
    if config == Path::new(crate::config::DEFAULT_PATH) {
        return format!("rooivalk-agent {words}");
    }
    let config = config.to_string_lossy();
    format!("rooivalk-agent {words} --config {}", shlex::try_quote(&config).unwrap_or_default())
}

/// The command that starts the agent with this config.
fn start_command(config: &Path) -> String {
    if init::is_served_by_systemd(config) {
        "sudo systemctl enable --now rooivalk-agent".to_owned()
    } else {
        command_line("run", config)
    }
}

//! The command line.

pub mod decode_live_wire;
pub mod decode_remote_id;
pub mod output;

mod classify;
mod run;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use output::Exit;

use crate::{config, logging, technician};

/// Receive-only drone monitor for a site's perimeter.
///
/// Results go to standard output and logs to standard error. The exit status is 0 on success, 1 on a
/// failure, 2 on a wrong call, and 78 for a config that `run` cannot use.
#[derive(Debug, Parser)]
#[command(name = "rooivalk-agent", version)]
pub struct Cli {
    /// The config file [default: /etc/rooivalk/agent.toml]
    #[arg(long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// Runs the daemon. SIGHUP applies a changed config, and SIGTERM stops it.
    Run,
    Classify(classify::Args),
    /// Prints what Remote ID or live-wire frames hold.
    #[command(subcommand)]
    Decode(Decode),
    #[command(flatten)]
    Technician(technician::Command),
}

#[derive(Debug, Subcommand)]
enum Decode {
    RemoteId(decode_remote_id::Args),
    LiveWire(decode_live_wire::Args),
}

/// Runs the command that the process was given.
pub fn main() -> ExitCode {
    let Cli { config: named, command } = Cli::parse();
    let config = named.as_deref().unwrap_or(Path::new(config::DEFAULT_PATH));
    match command {
        Command::Run => logging::for_daemon(),
        _ => logging::for_command(),
    }
    let ended = match command {
        Command::Run => run::run(config),
        Command::Classify(args) => classify::run(args, named.as_deref()),
        Command::Decode(Decode::RemoteId(args)) => decode_remote_id::run(args),
        Command::Decode(Decode::LiveWire(args)) => decode_live_wire::run(args),
        Command::Technician(command) => technician::run(command, config),
    };
    let (status, message) = match ended {
        Ok(()) | Err(Exit::PipeClosed) => (0, None),
        Err(Exit::Reported) => (1, None),
        Err(Exit::Failed(fault)) => (1, Some(fault.to_string())),
        Err(Exit::Config(findings)) => (1, Some(findings.to_string())),
        Err(Exit::Usage(fault)) => (2, Some(fault.to_string())),
        Err(Exit::CannotRun(findings)) => (78, Some(findings.to_string())),
    };
    message.iter().for_each(complain);
    ExitCode::from(status)
}

/// Prints an error to standard error, which may be closed.
pub fn complain(error: &impl std::fmt::Display) {
    let _ = writeln!(std::io::stderr(), "error: {error}");
}

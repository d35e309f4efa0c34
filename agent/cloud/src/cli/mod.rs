//! The command line.

mod blob;
mod import;
mod list;
mod nodes;
mod output;
mod policy;
mod run;
mod spool;
mod trace;
mod verify;

use std::io;
use std::process::ExitCode;

use clap::Parser;

pub(crate) use self::output::json;
use crate::Settings;

/// Verifies, stores and answers what rooivalk nodes send.
#[derive(Parser)]
#[command(name = "rooivalk-cloud", version)]
enum Command {
    /// Receive from the broker, and print each verified packet once as a JSON line
    Run(Box<Settings>),
    /// List nodes: when each was last seen, its queue, deaf sensors and version
    Nodes(nodes::Scope),
    /// List packets, oldest first
    Packets(list::Packets),
    /// Show one packet's decision, tools, model calls, evidence and advisory
    Trace(trace::Trace),
    /// Write a blob's bytes to standard output
    Blob(blob::Blob),
    /// List site incidents: what several nodes saw together
    Incidents(list::Selection),
    /// List alerts: silent nodes, changed keys, declared losses
    Alerts(list::Selection),
    /// List messages that are quarantined, or held for their node's key
    Quarantine(list::Selection),
    /// Check every stored signature and chain, and name any gap or altered row
    Verify(nodes::Scope),
    /// Pin a node's key beforehand, or replace it
    #[command(alias = "enroll")]
    Enrol(Box<nodes::Enrol>),
    /// Sign and publish thresholds, mutes and own aircraft
    Policy(Box<policy::Args>),
    /// Verify and store a bundle that `rooivalk-agent export` wrote
    Import(import::Import),
}

/// Runs the command that the program's arguments name.
pub fn main() -> ExitCode {
    let command = Command::parse();
    let logs = tracing_subscriber::fmt().with_writer(io::stderr).with_target(false);
    logs.with_ansi(false).log_internal_errors(false).init();
    let outcome = match command {
        Command::Run(settings) => run::run(*settings),
        Command::Nodes(args) => nodes::list(&args),
        Command::Packets(args) => list::packets(&args),
        Command::Trace(args) => trace::run(&args),
        Command::Blob(args) => blob::run(&args),
        Command::Incidents(args) => list::incidents(&args),
        Command::Alerts(args) => list::alerts(&args),
        Command::Quarantine(args) => list::quarantine(&args),
        Command::Verify(args) => verify::run(&args),
        Command::Enrol(args) => nodes::enrol(&args),
        Command::Policy(args) => policy::run(&args),
        Command::Import(args) => import::run(&args),
    };
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    if error.downcast_ref().is_some_and(is_closed_pipe) {
        return ExitCode::SUCCESS;
    }
    tell(describe(&error));
    ExitCode::FAILURE
}

/// A line for a person. Unlike `eprintln!`, it does not panic when nobody reads on.
fn tell(line: impl std::fmt::Display) {
    let _ = io::Write::write_fmt(&mut io::stderr(), format_args!("{line}\n"));
}

fn is_closed_pipe(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::BrokenPipe
}

/// The causes in one line, then the cure.
fn describe(error: &anyhow::Error) -> String {
    let (mut causes, mut cure) = (Vec::new(), None);
    for text in error.chain().map(ToString::to_string) {
        let (cause, fix) = text.split_once("\nfix: ").unwrap_or((&text, ""));
        causes.push(cause.to_owned());
        cure = cure.or((!fix.is_empty()).then(|| format!("\nfix: {fix}")));
    }
    format!("error: {}{}", causes.join(": ").trim_end(), cure.unwrap_or_default())
}

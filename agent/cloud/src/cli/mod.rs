//! The command line.

mod output;
mod run;

use std::io;
use std::process::ExitCode;

use clap::Parser;

pub(crate) use self::output::json;
use crate::Settings;

/// Verifies, stores and answers what rooivalk nodes send.
#[derive(Parser)]
#[command(name = "rooivalk-cloud", version)]
enum Command {
    Run(Box<Settings>),
}

/// Runs the command that the program's arguments name.
pub fn main() -> ExitCode {
    let command = Command::parse();
    let logs = tracing_subscriber::fmt().with_writer(io::stderr).with_target(false);
    logs.with_ansi(false).init();
    let outcome = match command {
        Command::Run(settings) => run::run(*settings),
    };
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    let closed = |cause: &io::Error| cause.kind() == io::ErrorKind::BrokenPipe;
    if error.downcast_ref().is_some_and(closed) {
        return ExitCode::SUCCESS;
    }
    eprintln!("{}", describe(&error));
    ExitCode::FAILURE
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

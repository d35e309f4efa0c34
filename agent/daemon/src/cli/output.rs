//! Standard output, and how a command ends.

use std::io::{self, BufWriter, Write};

use serde::Serialize;

use crate::Fault;
use crate::config::Findings;

/// Why a command ended early.
#[derive(Debug)]
pub enum Exit {
    /// Whoever read the output has had enough. Status 0, in silence.
    PipeClosed,
    /// Status 1, with this message.
    Failed(Fault),
    /// Status 1. The reasons have been printed.
    Reported,
    /// A wrong call: status 2.
    Usage(Fault),
    /// A config with faults: status 1.
    Config(Findings),
    /// A config that `run` cannot use: status 78.
    CannotRun(Findings),
}

impl From<Fault> for Exit {
    fn from(fault: Fault) -> Self {
        Self::Failed(fault)
    }
}

impl From<Findings> for Exit {
    fn from(findings: Findings) -> Self {
        Self::Config(findings)
    }
}

impl Exit {
    /// A failed write to standard output.
    pub fn from_write(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::BrokenPipe => Self::PipeClosed,
            _ => Self::Failed(Fault::io("write to standard output", &error)),
        }
    }
}

/// Buffered standard output. Flush it before waiting for input, and at the end.
pub struct Output(BufWriter<io::Stdout>);

impl Default for Output {
    fn default() -> Self {
        Self(BufWriter::with_capacity(64 << 10, io::stdout()))
    }
}

impl Output {
    /// Prints `value` as one line of JSON.
    pub fn json(&mut self, value: &impl Serialize) -> Result<(), Exit> {
        let written = serde_json::to_writer(&mut self.0, value).map_err(io::Error::from);
        written.and_then(|()| self.0.write_all(b"\n")).map_err(Exit::from_write)
    }

    /// Prints one line of text.
    pub fn line(&mut self, text: impl std::fmt::Display) -> Result<(), Exit> {
        writeln!(self.0, "{text}").map_err(Exit::from_write)
    }

    /// Hands on all that was printed.
    pub fn flush(&mut self) -> Result<(), Exit> {
        self.0.flush().map_err(Exit::from_write)
    }

    /// The buffer, for other formats. Pass its errors to [`Exit::from_write`].
    pub fn writer(&mut self) -> &mut impl Write {
        &mut self.0
    }
}

//! Other programs, run with no shell.

use std::fmt;
use std::io;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process_group, waitid};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::config::Check;

/// A program and its arguments: a list, or one string that is split at spaces outside quotes.
#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(try_from = "Typed")]
pub struct CommandLine {
    /// The program, then its arguments. Never empty.
    pub words: Vec<String>,
    folder: Option<PathBuf>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "a command in quotes, or a list of its words")]
enum Typed {
    Line(String),
    Words(Vec<String>),
}

impl TryFrom<Typed> for CommandLine {
    type Error = &'static str;

    fn try_from(typed: Typed) -> Result<Self, Self::Error> {
        let words = match typed {
            Typed::Line(line) => {
                let words = shlex::split(&line).ok_or("a command whose quotes are closed")?;
                if words
                    .iter()
                    .any(|word| ["|", "&&", ";", ">", "<", "2>&1"].contains(&word.as_str()))
                {
                    return Err(
                        "a single command, as no shell reads it; for a pipeline, use [\"sh\", \"-c\", \"...\"]",
                    );
                }
                words
            }
            Typed::Words(words) => words,
        };
        if words.is_empty() {
            Err("a command that is not empty")
        } else {
            Ok(Self { words, folder: None })
        }
    }
}

impl CommandLine {
    /// A command that the agent makes up itself.
    pub fn new(program: &str, arguments: impl IntoIterator<Item = String>) -> Self {
        Self { words: std::iter::once(program.to_owned()).chain(arguments).collect(), folder: None }
    }

    /// Makes the command run in the folder of the config file.
    pub fn settle(&mut self, check: &Check<'_>) {
        self.folder = Some(check.folder().to_owned());
    }

    /// The command with its output piped, in a process group of its own so that all of it can be stopped.
    pub fn command(&self) -> Command {
        let mut command = Command::new(self.words.first().map_or("", String::as_str));
        command.args(self.words.iter().skip(1)).env_remove("NOTIFY_SOCKET").process_group(0);
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        if let Some(folder) = &self.folder {
            command.current_dir(folder);
        }
        command
    }
}

/// Shows the program alone, as arguments can hold a password.
impl fmt::Display for CommandLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}`", self.words.first().map_or("", String::as_str))
    }
}

/// A running command, stopped with its children when dropped.
pub(super) struct Process(pub(super) Child);

impl Process {
    /// Time for a receiver's driver to release its USB device.
    const GRACE: Duration = Duration::from_millis(500);

    /// Whether it failed, once it has ended within the grace. It stays unreaped, so its group id stays ours.
    pub(super) fn failure(&self) -> io::Result<Option<String>> {
        let (pid, started) = (Pid::from_child(&self.0), Instant::now());
        while started.elapsed() < Self::GRACE {
            let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
            if let Some(status) = waitid(WaitId::Pid(pid), options)? {
                return Ok(match status.exit_status() {
                    Some(0) => None,
                    Some(code) => Some(format!("exited with status {code}")),
                    None => Some("was killed by a signal".to_owned()),
                });
            }
            std::thread::sleep(Duration::from_millis(2));
        }
        Ok(None)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let group = Pid::from_child(&self.0);
        let _ = kill_process_group(group, Signal::TERM);
        let _ = self.failure();
        let _ = kill_process_group(group, Signal::KILL);
        let _ = self.0.wait();
    }
}

//! A child process whose output is kept and whose cost can be read.

use std::fs::{self, File};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use super::wait_for;

/// A child process, killed when dropped.
pub struct Process {
    child: Child,
    output: TempDir,
}

impl Process {
    /// Starts `command` with no input.
    pub fn spawn(command: &mut Command) -> Result<Self> {
        let output = tempfile::tempdir()?;
        let file = |name| File::create(output.path().join(name));
        command.stdin(Stdio::null()).stdout(file("stdout")?).stderr(file("stderr")?);
        let child = command
            .spawn()
            .with_context(|| format!("cannot run {:?}; is it installed?", command.get_program()))?;
        Ok(Self { child, output })
    }

    /// Its process id.
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Its standard output so far.
    pub fn stdout(&self) -> String {
        self.printed("stdout")
    }

    /// Its standard error so far.
    pub fn stderr(&self) -> String {
        self.printed("stderr")
    }

    fn printed(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.output.path().join(name)).unwrap_or_default())
            .into_owned()
    }

    /// Sends it a signal.
    pub fn signal(&self, signal: Signal) -> Result<()> {
        Ok(kill_process(Pid::from_child(&self.child), signal)?)
    }

    /// How it ended, if it has.
    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().ok().flatten()
    }

    /// Waits for it to end.
    pub fn wait(&mut self) -> Result<ExitStatus> {
        wait_for("the process to end", || self.exit_status())
    }

    /// Sends SIGTERM and waits.
    pub fn terminate(&mut self) -> Result<ExitStatus> {
        self.signal(Signal::TERM)?;
        self.wait()
    }

    /// `kill -9`, and waits.
    pub fn kill(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }

    /// The number after `key` in one of its `/proc` files, such as `VmHWM` (KiB) in `status` or `write_bytes` in `io`.
    pub fn figure(&self, file: &str, key: &str) -> Result<u64> {
        let text = fs::read_to_string(format!("/proc/{}/{file}", self.id()))?;
        let number = |line: &str| {
            line.strip_prefix(key)?.strip_prefix(':')?.split_whitespace().next()?.parse().ok()
        };
        text.lines().find_map(number).with_context(|| format!("no {key} in {file}"))
    }

    /// The most memory that it has held, in MiB.
    pub fn peak_mib(&self) -> Result<f64> {
        Ok(self.figure("status", "VmHWM")? as f64 / 1024.0)
    }

    /// The processor time of its living threads.
    pub fn cpu_time(&self) -> Result<Duration> {
        let threads = fs::read_dir(format!("/proc/{}/task", self.id()))?.flatten();
        let nanos = |thread: fs::DirEntry| {
            fs::read_to_string(thread.path().join("schedstat"))
                .ok()?
                .split(' ')
                .next()?
                .parse::<u64>()
                .ok()
        };
        Ok(Duration::from_nanos(threads.filter_map(nanos).sum()))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            let log = self.stderr();
            let lines: Vec<_> = log.lines().collect();
            eprintln!(
                "--- end of the log of process {}\n{}",
                self.id(),
                lines[lines.len().saturating_sub(30)..].join("\n")
            );
        }
    }
}

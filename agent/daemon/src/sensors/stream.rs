//! Bytes from a file, a command, a TCP connection or a serial port, read so that a stop is never missed.

use std::collections::VecDeque;
use std::fmt;
use std::fs::File;
use std::io::{self, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use rooivalk_contracts::text::printable;
use rustix::fs::{Mode, OFlags};
use rustix::net::sockopt;
use rustix::termios::{ControlModes, OptionalActions, tcgetattr, tcsetattr};

use super::command::Process;
use super::{CommandLine, Monitor};
use crate::Fault;

/// Where bytes come from.
#[derive(Debug, Clone, PartialEq)]
pub enum Origin {
    /// A file or a named pipe. `-` is standard input.
    File(PathBuf),
    /// A program's standard output.
    Command(CommandLine),
    /// `host:port`.
    Tcp(String),
    /// A serial port, read only.
    Serial {
        /// The device.
        path: PathBuf,
        /// Its speed.
        baud: u32,
    },
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) if path == Path::new("-") => f.write_str("standard input"),
            Self::File(path) | Self::Serial { path, .. } => path.display().fmt(f),
            Self::Command(command) => command.fmt(f),
            Self::Tcp(address) => address.fmt(f),
        }
    }
}

/// An open [`Origin`], unbuffered. A read gives 0 once the sensor is stopping, and an error after a silence
/// that makes it deaf or when a command fails. Only a TCP connection can be written to.
pub struct Stream {
    origin: Origin,
    input: File,
    opened: Instant,
    size: Option<u64>,
    peeked: VecDeque<u8>,
    monitor: Arc<Monitor>,
    complaints: Option<File>,
    last_complaint: String,
    process: Option<Process>,
    progress: Option<ProgressBar>,
}

impl Stream {
    /// Opens `origin` for the sensor that `monitor` watches.
    pub fn open(origin: &Origin, monitor: Arc<Monitor>) -> Result<Self, Fault> {
        let (mut process, mut complaints) = (None, None);
        let input = match origin {
            Origin::File(path) if path == Path::new("-") => {
                io::stdin().as_fd().try_clone_to_owned()
            }
            Origin::File(path) => File::open(path).map(OwnedFd::from),
            Origin::Tcp(address) => connect(address),
            Origin::Serial { path, baud } => open_serial(path, *baud),
            Origin::Command(command) => {
                let mut child = command.command().spawn().map_err(|error| match error.kind() {
                    io::ErrorKind::NotFound => Fault::new(
                        format!("cannot run {command}: not found"),
                        "install it, or give its full path",
                    ),
                    _ => Fault::io(format_args!("run {command}"), &error),
                })?;
                complaints = child.stderr.take().map(|pipe| File::from(OwnedFd::from(pipe)));
                let output = child.stdout.take().map(OwnedFd::from);
                process = Some(Process(child));
                output.ok_or_else(|| io::ErrorKind::BrokenPipe.into())
            }
        };
        let input =
            File::from(input.map_err(|error| Fault::io(format_args!("open {origin}"), &error))?);
        // 64 KiB, the default, is under 2 ms of a HackRF. It fails harmlessly on what is no pipe.
        let _ = rustix::pipe::fcntl_setpipe_size(&input, 1 << 20);
        let size = input.metadata().ok().filter(|file| file.is_file()).map(|file| file.len());
        let (origin, peeked, last_complaint) = (origin.clone(), VecDeque::new(), String::new());
        Ok(Self {
            origin,
            input,
            opened: Instant::now(),
            size,
            peeked,
            monitor,
            complaints,
            last_complaint,
            process,
            progress: None,
        })
    }

    /// Where the bytes come from.
    pub fn origin(&self) -> &Origin {
        &self.origin
    }

    /// The length of a regular file.
    pub fn size(&self) -> Option<u64> {
        self.size
    }

    /// The first bytes, which are then read again: at least `least` unless it ends first, and at most 4096.
    pub fn peek(&mut self, least: usize) -> Result<Vec<u8>, Fault> {
        let (mut head, mut filled) = (vec![0; 4096], 0);
        while filled < least.min(head.len()) {
            match self.read(&mut head[filled..]).map_err(|error| self.fault(&error))? {
                0 => break,
                count => filled += count,
            }
        }
        head.truncate(filled);
        self.peeked = head.iter().copied().chain(self.peeked.drain(..)).collect();
        Ok(head)
    }

    /// Draws a progress bar for a long file, if standard error is a terminal.
    pub fn show_progress(&mut self) {
        let style = ProgressStyle::with_template("{prefix} {wide_bar} {percent}% {eta}");
        self.progress =
            self.size.filter(|size| *size > 64 << 20).zip(style.ok()).map(|(size, style)| {
                let name = printable(self.monitor.name(), 40);
                ProgressBar::new(size)
                    .with_style(style)
                    .with_prefix(name)
                    .with_finish(ProgressFinish::AndClear)
            });
    }

    /// A failed read, put for people.
    pub fn fault(&self, error: &io::Error) -> Fault {
        let fault = Fault::io(format_args!("read {}", self.origin), error);
        match self.origin {
            Origin::Command(_) => Fault {
                fix: "check the receiver, and run the command by hand as the agent's user".into(),
                ..fault
            },
            _ => fault,
        }
    }

    /// Waits for input, and meanwhile keeps a command from blocking on its standard error.
    fn wait(&mut self) -> io::Result<()> {
        while let Some(complaints) = &mut self.complaints {
            let [has_input, complained] =
                self.monitor.wait_any([self.input.as_fd(), complaints.as_fd()])?;
            if complained {
                let mut text = [0; 4096];
                let count = complaints.read(&mut text)?;
                if let Some(line) = String::from_utf8_lossy(&text[..count])
                    .lines()
                    .rfind(|line| !line.trim().is_empty())
                {
                    self.last_complaint = printable(line.trim(), 120);
                }
                self.complaints.take_if(|_| count == 0);
            }
            if has_input || self.monitor.is_stopping() {
                return Ok(());
            }
            // A driver that prints statistics for ever must not hide that its samples have stopped.
            if self
                .monitor
                .deaf_after()
                .is_some_and(|limit| self.monitor.silence().min(self.opened.elapsed()) > limit)
            {
                return Err(io::Error::new(
                    io::ErrorKind::TimedOut,
                    format!("it only says: {}", self.last_complaint),
                ));
            }
        }
        self.monitor.wait_readable(&self.input).map(drop)
    }
}

impl Read for Stream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if !self.peeked.is_empty() || buffer.is_empty() {
            return self.peeked.read(buffer);
        }
        if self.size.is_none() {
            self.wait()?;
        }
        if self.monitor.is_stopping() {
            return Ok(0);
        }
        let count = self.input.read(buffer)?;
        self.progress.iter().for_each(|bar| bar.inc(count as u64));
        if let Some(process) = self.process.as_ref().filter(|_| count == 0)
            && let Some(failure) = process.failure()?
        {
            self.wait()?; // Collects its last words.
            let said = if self.last_complaint.is_empty() { "" } else { ", saying: " };
            return Err(io::Error::other(format!("it {failure}{said}{}", self.last_complaint)));
        }
        Ok(count)
    }
}

impl Write for Stream {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.input.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn connect(address: &str) -> io::Result<OwnedFd> {
    const PATIENCE: Duration = Duration::from_secs(5);
    let mut attempt = Err(io::ErrorKind::HostUnreachable.into());
    for address in address.to_socket_addrs()? {
        attempt = attempt.or_else(|_| TcpStream::connect_timeout(&address, PATIENCE));
    }
    let socket = attempt?;
    socket.set_nodelay(true)?;
    socket.set_write_timeout(Some(PATIENCE))?;
    // A feed that is rightly silent for hours must still notice that its server has gone.
    sockopt::set_socket_keepalive(&socket, true)?;
    sockopt::set_tcp_keepidle(&socket, Duration::from_secs(30))?;
    sockopt::set_tcp_keepintvl(&socket, PATIENCE)?;
    Ok(socket.into())
}

fn open_serial(path: &Path, baud: u32) -> io::Result<OwnedFd> {
    // Non-blocking, or the open would wait for a carrier that a three-wire port never raises.
    let flags = OFlags::RDONLY | OFlags::NOCTTY | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let port = rustix::fs::open(path, flags, Mode::empty())?;
    let mut settings = tcgetattr(&port)?;
    settings.make_raw();
    settings.control_modes |= ControlModes::CLOCAL | ControlModes::CREAD;
    settings.set_speed(baud)?;
    tcsetattr(&port, OptionalActions::Now, &settings)?;
    Ok(port)
}

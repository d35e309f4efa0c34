//! MQTT brokers on loopback.

use std::net::TcpStream;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use super::{Process, free_port, wait_for, wait_until};

fn is_listening(port: u16) -> bool {
    TcpStream::connect(("127.0.0.1", port)).is_ok()
}

/// Starts a broker inside this process and returns its port. It runs until the process ends. It sends
/// no reason codes and no Receive Maximum, so test delivery against [`Mosquitto`].
pub fn embedded_broker() -> Result<u16> {
    let port = free_port()?;
    let config: rumqttd::Config = toml::from_str(&format!(
        "id = 0
         router = {{ max_connections = 2000, max_outgoing_packet_count = 200, max_segment_size = 16777216, max_segment_count = 4 }}
         [v5.loopback]
         name = 'broker'
         listen = '127.0.0.1:{port}'
         next_connection_delay_ms = 0
         connections = {{ connection_timeout_ms = 10000, max_payload_size = 4194304, max_inflight_count = 100, dynamic_filters = true }}"
    ))?;
    std::thread::spawn(move || rumqttd::Broker::new(config).start().is_ok());
    wait_until("the embedded broker", || is_listening(port))?;
    Ok(port)
}

/// A Mosquitto with a port of its own, which can be stopped and started again.
pub struct Mosquitto {
    /// Its port.
    pub port: u16,
    /// Holds its config, and any files that the config names.
    pub folder: TempDir,
    /// The program: `mosquitto` on the path, or else Debian's.
    pub program: PathBuf,
    /// Its process, while it runs.
    pub process: Option<Process>,
}

impl Mosquitto {
    /// A broker that is not running yet.
    pub fn new() -> Result<Self> {
        let path = std::env::var_os("PATH").unwrap_or_default();
        let mut programs = std::env::split_paths(&path)
            .chain(["/usr/sbin".into()])
            .map(|folder| folder.join("mosquitto"));
        let program =
            programs.find(|program| program.is_file()).context("Mosquitto is not installed")?;
        Ok(Self { port: free_port()?, folder: tempfile::tempdir()?, program, process: None })
    }

    /// A running broker that anyone may use.
    pub fn started() -> Result<Self> {
        let mut broker = Self::new()?;
        broker.start("")?;
        Ok(broker)
    }

    /// Starts it, after a `kill -9` if it is running. `settings` follow the listener and overrule the defaults.
    pub fn start(&mut self, settings: &str) -> Result<()> {
        self.process = None;
        let defaults = [
            "user root",
            "allow_anonymous true",
            "max_queued_messages 10000000",
            "set_tcp_nodelay true",
        ];
        let overruled = |line: &&str| {
            settings.lines().any(|own| own.split_whitespace().next() == line.split(' ').next())
        };
        let defaults: Vec<_> = defaults.into_iter().filter(|line| !overruled(line)).collect();
        let config = self.folder.path().join("mosquitto.conf");
        std::fs::write(
            &config,
            format!("{}\nlistener {} 127.0.0.1\n{settings}\n", defaults.join("\n"), self.port),
        )?;
        let mut command = Command::new(&self.program);
        let process = self
            .process
            .insert(Process::spawn(command.arg("-c").arg(config).current_dir(&self.folder))?);
        let up = wait_for("Mosquitto", || {
            process.exit_status().map(|_| false).or(is_listening(self.port).then_some(true))
        })?;
        ensure!(up, "Mosquitto did not start: {}", process.stderr());
        Ok(())
    }

    /// `mqtt://127.0.0.1:PORT`.
    pub fn url(&self) -> String {
        format!("mqtt://127.0.0.1:{}", self.port)
    }
}

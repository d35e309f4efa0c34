//! A site on loopback, for tests, benchmarks and the demo: real programs, brokers and a link that can be cut.

mod broker;
mod caps;
mod client;
mod postgres;
mod process;
mod programs;
mod proxy;
mod scripted;
mod server;

use std::collections::BTreeSet;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
pub use broker::{Mosquitto, embedded_broker};
pub use caps::{MEMORY_CAP_BYTES, capped};
pub use client::{Client, Message};
pub use postgres::Postgres;
pub use process::Process;
pub use programs::{Agent, Collector, Http, agent_command, cloud_command};
pub use proxy::{Link, Proxy};
pub use scripted::{Publisher, ScriptedNode};
pub(crate) use scripted::{options, publication};
pub use server::Server;

/// How long a condition may take on a loaded machine.
const PATIENCE: Duration = Duration::from_secs(90);

/// The root of the checkout that this program was built from.
pub fn workspace() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

/// A file or folder of the corpora, which stand in `../shared` beside the checkout.
pub fn corpus(path: &str) -> Result<PathBuf> {
    let path = workspace().join("../shared").join(path);
    path.canonicalize().with_context(|| format!("the corpus file {} is missing", path.display()))
}

/// A loopback port that nothing listens on. It lies below the range that the kernel hands to
/// outgoing connections, so it stays free while its server is down.
pub fn free_port() -> Result<u16> {
    static GIVEN: Mutex<BTreeSet<u16>> = Mutex::new(BTreeSet::new());
    let mut given = GIVEN.lock().unwrap_or_else(PoisonError::into_inner);
    let mut candidates = std::iter::repeat_with(|| fastrand::u16(12_000..32_000)).take(1000);
    candidates
        .find(|port| given.insert(*port) && TcpListener::bind(("127.0.0.1", *port)).is_ok())
        .context("no free port")
}

/// Asks `probe` until it gives a value. `what` follows "gave up waiting for".
pub fn wait_for<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> Result<T> {
    let started = Instant::now();
    loop {
        if let Some(value) = probe() {
            return Ok(value);
        }
        ensure!(started.elapsed() < PATIENCE, "gave up waiting for {what}");
        std::thread::sleep(
            (started.elapsed() / 20).clamp(Duration::from_millis(2), Duration::from_millis(100)),
        );
    }
}

/// Asks `holds` until it is true.
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) -> Result<()> {
    wait_for(what, || holds().then_some(()))
}

/// Each whole line of `text` as JSON.
pub fn json_lines(text: &str) -> Result<Vec<serde_json::Value>> {
    let whole = text.split_inclusive('\n').filter(|line| line.ends_with('\n'));
    whole
        .map(|line| serde_json::from_str(line).with_context(|| format!("not JSON: {line}")))
        .collect()
}

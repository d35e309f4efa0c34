//! The node's only queue: SQLite, behind one writer thread. `docs/store.md` describes the files.
//!
//! [`Store`] is the handle that the agent's tasks share, and [`Reader`] looks on from anywhere. The
//! rules live in `Engine`, which has no thread and takes the time as an argument.

mod accept;
mod audit;
mod engine;
mod evidence;
mod home;
mod ids;
mod ledger;
mod marks;
mod now;
mod outbox;
mod reader;
mod rescue;
mod room;
mod row;
mod schema;
mod submission;
mod writer;

#[cfg(test)]
pub(crate) mod tests;

use std::path::Path;
use std::sync::Arc;

use crossbeam_channel::Sender;
use rooivalk_contracts::link::{NodeKey, Queue, Rescue, RunId};
use rooivalk_contracts::units::Size;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::sync::{Notify, oneshot, watch};

pub(crate) use self::engine::Engine;
pub use self::home::{DATABASE, KEY, load_key, make_key};
pub(crate) use self::now::Now;
pub(crate) use self::outbox::{Cargo, Order, Report, Supply, TELEMETRY};
pub use self::reader::{Blob, Delivery, Reader, StoredPacket};
pub use self::submission::{Entry, Evidence, Stored, Submission, Why};
use self::writer::Command;
use crate::Fault;
use crate::config::{Check, Section};

/// `[store]`: the queue on disk.
#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// The most disk space that the database and its log may take. Default: "256 MiB".
    pub max_size: Size,
}

impl Default for Settings {
    fn default() -> Self {
        Self { max_size: Size(256 << 20) }
    }
}

impl Section for Settings {
    fn settle(&mut self, check: &mut Check<'_>) {
        if self.max_size < Size(250_000) {
            let what = format!("a store of {} has no room for packets", self.max_size);
            check.fault("max_size", Fault::new(what, "write \"256 KiB\" or more, with the unit"));
        }
    }
}

/// The store at a glance.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Status {
    /// The counts of packets.
    #[serde(flatten)]
    pub queue: Queue,
    /// The highest `seq`.
    pub seq: u64,
    /// The database's size.
    pub bytes: u64,
    /// The cap, or 0 when read from outside the agent.
    pub max_bytes: u64,
    /// Why packets are being refused or given up right now.
    pub fault: Option<Fault>,
    /// The latest time that the store was found damaged.
    pub rescue: Option<Rescue>,
}

/// A handle to the open store.
#[derive(Clone)]
pub struct Store {
    commands: Sender<Command>,
    status: watch::Receiver<Status>,
    shared: Arc<Shared>,
}

struct Shared {
    key: NodeKey,
    run: RunId,
    rescued: Option<Rescue>,
    work: Arc<Notify>,
}

fn stopped() -> Fault {
    Fault::new("the store is closed, as the agent is stopping", "try again when it has restarted")
}

impl Store {
    /// Opens the store in `state_dir` for this process alone. It makes the folder, the key and the
    /// database if need be, and replaces a damaged database with what can be read of it.
    pub fn open(state_dir: &Path, settings: &Settings) -> Result<Self, Fault> {
        let home = home::Home::lock(state_dir)?;
        let key = make_key(state_dir)?;
        let run = RunId(u64::from_be_bytes(home::random()?));
        let (engine, rescued) = Engine::open(home, settings.max_size.0, run)?;
        let (commands, inbox) = crossbeam_channel::unbounded();
        let (board, status) = watch::channel(engine.status());
        let work = Arc::new(Notify::new());
        let writer = writer::Writer::new(engine, inbox, board, work.clone());
        let thread = std::thread::Builder::new().name("store".to_owned());
        thread.spawn(|| writer.run()).map_err(|error| Fault::io("start a thread", &error))?;
        Ok(Self { commands, status, shared: Arc::new(Shared { key, run, rescued, work }) })
    }

    /// Commits `submission` in one transaction, and returns once that is on the disk.
    ///
    /// A sensor's packets are never refused. On a full disk they are sent from memory, and in a full
    /// store they displace older ones.
    pub async fn submit(&self, submission: Submission) -> Result<Stored, Fault> {
        self.send(submission).await.map_err(|_| stopped())?
    }

    /// [`Self::submit`] for a thread outside the runtime.
    pub fn submit_blocking(&self, submission: Submission) -> Result<Stored, Fault> {
        self.send(submission).blocking_recv().map_err(|_| stopped())?
    }

    fn send(&self, submission: Submission) -> oneshot::Receiver<Result<Stored, Fault>> {
        let (reply, answer) = oneshot::channel();
        // A command that is not taken drops its `reply`, which the caller sees.
        let _ = self.commands.send(Command::Submit(submission, reply));
        answer
    }

    /// The note last submitted under `key`.
    pub async fn note(&self, key: &str) -> Option<Vec<u8>> {
        let key = key.to_owned();
        self.call(move |engine| engine.note(&key)).await.ok()?
    }

    /// [`Self::note`] for a thread outside the runtime.
    pub fn note_blocking(&self, key: &str) -> Option<Vec<u8>> {
        let key = key.to_owned();
        self.call(move |engine| engine.note(&key)).blocking_recv().ok()?
    }

    /// The counts, at no cost.
    pub fn status(&self) -> Status {
        self.status.borrow().clone()
    }

    /// The counts, as they change.
    pub fn watch(&self) -> watch::Receiver<Status> {
        self.status.clone()
    }

    /// The damage that [`Self::open`] found, if any.
    pub fn rescued(&self) -> Option<&Rescue> {
        self.shared.rescued.as_ref()
    }

    /// The node's key.
    pub fn key(&self) -> &NodeKey {
        &self.shared.key
    }

    /// This run of the agent.
    pub fn run(&self) -> RunId {
        self.shared.run
    }

    /// Applies a changed cap. A store that is over it shrinks as more comes in.
    pub fn set_max_size(&self, settings: &Settings) {
        let cap = settings.max_size.0;
        drop(self.call(move |engine| engine.set_cap(cap)));
    }

    /// Whether the writer still answers. It touches no disk.
    pub async fn probe(&self) -> bool {
        self.call(|_| ()).await.is_ok()
    }

    /// Saves what is only in memory and gives up the folder. Later calls on any handle fail.
    pub async fn close(&self) {
        let (reply, closed) = oneshot::channel();
        let _ = self.commands.send(Command::Close(reply));
        let _ = closed.await;
    }

    /// Runs `work` on the writer's thread.
    pub(crate) fn call<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Engine) -> T + Send + 'static,
    ) -> oneshot::Receiver<T> {
        let (reply, answer) = oneshot::channel();
        let _ =
            self.commands.send(Command::Call(Box::new(|engine| drop(reply.send(work(engine))))));
        answer
    }

    /// Returns when there may be something new to send.
    pub(crate) async fn more_work(&self) {
        self.shared.work.notified().await;
    }
}

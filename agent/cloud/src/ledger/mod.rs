//! What the collector does with each message. It takes the time as an argument and touches only
//! the database.
//!
//! [`Ledger::commit`] takes work for some nodes, locks their sites, and pays each node a `Visit` in
//! one transaction. Whatever must reach the world comes back as [`Effects`], which the caller
//! carries out only after the commit. So no receipt runs ahead of the disk, and any number of
//! collectors can share a database.

mod advice;
mod alerts;
mod chain;
mod effects;
mod evidence;
mod keys;
mod live_wire;
mod mesh;
mod node;
mod records;
mod set_aside;
mod status;
mod visit;

pub mod outbox;

use std::time::Duration;

use rooivalk_contracts::link::{Digest, Heartbeat};
use rooivalk_contracts::{NodeName, Timestamp};
use uuid::Uuid;

pub use self::alerts::Alert;
pub use self::effects::{Effects, Publication, Reason};
pub use self::evidence::{Upload, claim_uploads, trim_uploads, want_blob};
pub use self::keys::{Enrolment, enrol};
pub use self::mesh::SiteIncident;
pub use self::node::{Node, census, nodes_due};
pub use self::set_aside::{released, trim_set_aside};
use self::visit::Visit;
use crate::advisory::Call;
use crate::db::{self, Db, Durability};
use crate::inbound::{Inbound, Records};

/// One thing to do for one node.
pub struct Task {
    pub node: NodeName,
    pub work: Work,
}

pub enum Work {
    /// A message from the broker.
    Message(Box<Inbound>),
    /// The heartbeat of a bundle, whose key is the node's.
    ImportedStatus(Box<Heartbeat>),
    /// Records of a bundle.
    ImportedRecords(Records),
    /// Evidence of a bundle, which the object store already has.
    ImportedBlob { digest: Digest, bytes: Vec<u8> },
    /// The object store has taken this evidence.
    BlobStored(Digest),
    /// The model has written more of an advisory.
    ModelText { event_id: Uuid, text: String },
    /// The model has finished or failed.
    ModelDone { event_id: Uuid, call: Call },
    /// A policy has been signed.
    Policy { revision: u64, signed: Vec<u8> },
    /// Something has fallen due.
    Wake,
}

/// How this collector behaves.
#[derive(Debug, Clone, Default)]
pub struct Rules {
    /// Never pin a key at first contact.
    pub enrolled_only: bool,
    /// How long a node may be overdue before that is an alert.
    pub silence_grace: Duration,
    /// Whether this collector has listened for long enough to say that a node is silent.
    pub judges_silence: bool,
    /// How long other collectors get to commit their share before a record is called missing.
    pub answer_delay: Duration,
    /// The longest that a model takes over an advisory, if there is a model.
    pub model_time: Option<Duration>,
    /// Whether to queue posts for a webhook.
    pub webhook: bool,
}

pub struct Ledger {
    pub db: Db,
    pub rules: Rules,
}

impl Ledger {
    /// Does `tasks` in one synced transaction. Those of one node must stand together, in order.
    pub fn commit<'t>(&self, tasks: &'t [Task], now: Timestamp) -> db::Result<Effects<'t>> {
        let mut sites: Vec<_> = tasks.iter().map(|task| task.node.site_id.as_str()).collect();
        sites.dedup();
        self.db.transaction(Durability::Synced, &sites, || {
            let mut effects = Effects::default();
            for tasks in tasks.chunk_by(|a, b| a.node == b.node) {
                Visit::pay(self, tasks, now, &mut effects)?;
            }
            outbox::queue(self, &mut effects, now)?;
            Ok(effects)
        })
    }
}

/// The time `span` before `time`.
pub fn earlier(time: Timestamp, span: Duration) -> Timestamp {
    Timestamp::EPOCH + time.since(Timestamp::EPOCH).saturating_sub(span)
}

//! What goes into the store.

use rooivalk_contracts::cloud::Advisory;
use rooivalk_contracts::link::{Digest, MAX_BLOB_BYTES, pack_blob};
use rooivalk_contracts::{Escalation, RoutingDecision, Telemetry};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

/// What one transaction commits.
#[derive(Debug, Clone, Default)]
pub struct Submission {
    /// Packets. One whose `event_id` the store holds already is skipped.
    pub escalations: Vec<Entry>,
    /// Records for the `telemetry/` topics.
    pub telemetry: Vec<Telemetry>,
    /// The cloud's answers. The first for each packet is kept.
    pub advisories: Vec<Advisory>,
    /// Values to remember across restarts, by key. An empty value removes the key.
    pub notes: Vec<(String, Vec<u8>)>,
    /// Whether a program posted this and can be told to try again. If so it is stored whole or not at
    /// all, and displaces no unconfirmed packet of its own lane.
    pub posted: bool,
}

/// A packet with what belongs to it.
#[derive(Debug, Clone)]
pub struct Entry {
    /// The packet.
    pub escalation: Escalation,
    /// Its evidence.
    pub evidence: Vec<Evidence>,
    /// Why it was sent, for the console.
    pub why: Option<Why>,
}

impl From<Escalation> for Entry {
    fn from(escalation: Escalation) -> Self {
        Self { escalation, evidence: Vec::new(), why: None }
    }
}

/// The gate's decision about a packet.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Why {
    /// The decision.
    pub decision: RoutingDecision,
    /// Its reason in words.
    pub reason: String,
}

/// A blob, ready to store.
#[derive(Debug, Clone)]
pub struct Evidence {
    pub(super) digest: Digest,
    /// `None` if it is too large for a collector to take.
    pub(super) packed: Option<Vec<u8>>,
    pub(super) media_type: String,
    pub(super) may_leave: bool,
}

impl Evidence {
    /// Hashes and compresses `bytes` on the caller's thread. Unless it `may_leave`, the blob is neither
    /// sent nor put in a bundle. One over [`MAX_BLOB_BYTES`] is counted as dropped.
    pub fn new(bytes: &[u8], media_type: &str, may_leave: bool) -> Self {
        let packed = (bytes.len() <= MAX_BLOB_BYTES).then(|| pack_blob(bytes));
        Self { digest: Digest::of(bytes), packed, media_type: media_type.to_owned(), may_leave }
    }

    pub(super) fn cost(&self) -> u64 {
        self.packed.as_ref().map_or(0, |packed| (packed.len() + packed.len() / 16 + 256) as u64)
    }
}

/// What a submission added.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Stored {
    /// How many packets were new.
    pub packets: usize,
    /// The advisories that were new.
    pub advisories: Vec<Uuid>,
}

//! Writes advisories. An advisory is only ever text: nothing reads it back to decide anything.

mod evidence;
mod model;
mod reply;
mod rules;

use rooivalk_contracts::{EdgeEscalationPacket, IncidentState, Name, RiskLevel, Timestamp};
use serde::Serialize;
use uuid::Uuid;

pub use self::evidence::describe_evidence;
pub use self::model::{Call, Model, ModelSettings};
use crate::Arrival;

/// The most blobs that an advisory speaks of.
const MAX_NOTES: usize = 3;

/// All that the rules or a model know about a packet.
#[derive(Debug, Clone, Serialize)]
pub struct Briefing {
    packet: EdgeEscalationPacket,
    risk: RiskLevel,
    incident_state: IncidentState,
    observed_at: Timestamp,
    subject: Option<String>,
    is_drill: bool,
    history: History,
    /// What each blob that has come shows.
    evidence: Vec<String>,
    evidence_still_to_come: usize,
}

/// What a site has seen of a packet's subject.
#[derive(Debug, Clone, Default, Serialize)]
pub struct History {
    #[serde(rename = "earlier_incidents_in_30_days")]
    pub earlier_incidents: u64,
    pub last_seen: Option<Timestamp>,
    /// Other nodes that see it now.
    pub also_seen_by: Vec<Name>,
}

impl History {
    /// How far back it looks.
    pub const DAYS: u64 = 30;
    /// Counting stops here.
    pub const MAX_COUNT: u64 = 100;
}

impl Briefing {
    pub fn new(
        arrival: &Arrival,
        history: History,
        mut evidence: Vec<String>,
        to_come: usize,
    ) -> Self {
        evidence.dedup();
        evidence.truncate(MAX_NOTES);
        Self {
            packet: arrival.packet.clone(),
            risk: arrival.risk,
            incident_state: arrival.state,
            observed_at: arrival.time(),
            subject: arrival.subject.map(String::from),
            is_drill: arrival.test,
            history,
            evidence,
            evidence_still_to_come: to_come,
        }
    }

    pub fn event_id(&self) -> Uuid {
        self.packet.event_id
    }
}

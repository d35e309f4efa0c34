//! The downlink's part of `GET /v1/status`.

use rooivalk_contracts::cloud::{Cursor, Draft, StreamState};
use rooivalk_contracts::live_wire::RejectionReason;
use serde::{Deserialize, Serialize};

/// How live-wire and policy stand. Counts start with the agent.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Status {
    /// The stream.
    pub live_wire: LiveWireStatus,
    /// The policy.
    pub policy: PolicyStatus,
}

/// How the live-wire stream stands.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct LiveWireStatus {
    /// In a word.
    pub state: StreamState,
    /// What is on disk. In a heartbeat, it lets the cloud forget those deliveries.
    #[serde(flatten)]
    pub cursor: Cursor,
    /// Why the cloud rejected this node, until the next connect.
    pub rejected: Option<RejectionReason>,
    /// Advisories whose text is still arriving.
    pub drafts: Vec<Draft>,
    /// Open questions from the cloud.
    pub pending_interactions: usize,
    /// Advisories stored.
    pub advisories: u64,
    /// Frames and deliveries refused.
    pub refused: u64,
    /// Losses that the stream declared, bad events included.
    pub discontinuities: u64,
    /// The latest refusal or loss.
    pub last_trouble: Option<String>,
}

impl Default for LiveWireStatus {
    fn default() -> Self {
        Self {
            state: StreamState::Offline,
            cursor: Cursor::default(),
            rejected: None,
            drafts: Vec::new(),
            pending_interactions: 0,
            advisories: 0,
            refused: 0,
            discontinuities: 0,
            last_trouble: None,
        }
    }
}

/// Which policy is in force.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct PolicyStatus {
    /// Its revision.
    pub revision: Option<u64>,
    /// Policies refused.
    pub refused: u64,
    /// Why the latest was, unless one has been obeyed since.
    pub last_refusal: Option<String>,
}

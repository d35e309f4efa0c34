//! What fusion hands to its driver.

use std::sync::Arc;

use rooivalk_contracts::{BlobRef, Escalation, RoutingDecision};
use uuid::Uuid;

use crate::Emitter;

/// One decision of the gate, with its packet if it made one.
#[derive(Debug, Clone, PartialEq)]
pub struct Outcome {
    /// The `trace_id` of every record about this decision. A `tool_first` decision shares it with
    /// the packet that follows.
    pub event_id: Uuid,
    /// The incident that it is about.
    pub incident: Uuid,
    /// The decision.
    pub decision: RoutingDecision,
    /// Why, in words, for the technician.
    pub reason: String,
    /// The packet, exactly when the decision's path is `escalate`.
    pub escalation: Option<Escalation>,
    /// The packet's evidence. Its `telemetry_refs` name the blobs that may leave the node.
    pub evidence: Vec<Evidence>,
    /// Tools to run now. Hand what they gather to [`Fusion::attach`](super::Fusion::attach).
    pub tools: Vec<Tool>,
}

/// One blob of evidence.
#[derive(Debug, Clone, PartialEq)]
pub struct Evidence {
    /// Its name.
    pub reference: BlobRef,
    /// Its media type, such as `application/json`.
    pub media_type: &'static str,
    /// Its content.
    pub bytes: Arc<[u8]>,
    /// Whether the site's privacy settings let it leave the node.
    pub may_leave: bool,
}

/// A way to gather more evidence.
#[derive(Debug, Clone, PartialEq)]
pub enum Tool {
    /// A longer cut of an emitter's band.
    IqCut {
        /// The sensor that heard it.
        sensor: Arc<str>,
        /// The signal.
        emitter: Emitter,
    },
    /// A spectrogram of the last seconds of sound.
    SoundSpectrogram {
        /// The sensor that heard it.
        sensor: Arc<str>,
    },
    /// A picture from the site's camera.
    Still,
}

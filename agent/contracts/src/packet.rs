//! The `EdgeEscalationPacket` contract.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::text::{checked_string, printable};
use crate::{BlobRef, Confidence, Name};

/// What a node tells the cloud about one incident at one moment.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct EdgeEscalationPacket {
    /// Identifies the packet, and is the `trace_id` of every record about it.
    pub event_id: Uuid,
    /// The site that sent it.
    pub site_id: Name,
    /// What kind of event this is.
    pub event_label: EventLabel,
    /// What was measured, for a person to read.
    pub summary: Summary,
    /// How sure the node is.
    pub confidence: Confidence,
    /// The evidence.
    pub telemetry_refs: Vec<BlobRef>,
    /// Whether the node asks for an advisory.
    pub requires_cloud_analysis: bool,
}

checked_string!(
    /// A kind of event: one of the node's own labels, or one that another program posted.
    #[schemars(extend("pattern" = "^[A-Za-z0-9][A-Za-z0-9_.:-]{0,63}$"))]
    EventLabel,
    "a label such as rf_anomaly: use 1 to 64 letters, digits, `_`, `-`, `.` and `:`",
    is_label
);

fn is_label(text: &str) -> bool {
    text.len() <= 64
        && text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.bytes().all(|b| b.is_ascii_alphanumeric() || b"_-.:".contains(&b))
}

crate::word_enum!(
    /// The labels that a node raises itself.
    Label {
        /// A drone-like or unknown emitter, by RF alone.
        RfAnomaly = "rf_anomaly",
        /// A band-wide rise of the noise floor.
        RfInterference = "rf_interference",
        /// Remote ID, or two kinds of sensor that agree.
        DroneDetected = "drone_detected",
        /// A drone that stays near the site.
        Loitering = "loitering",
        /// A drone that closes on the fence at speed.
        FastIngress = "fast_ingress",
        /// A drone inside the fence.
        PerimeterBreachCandidate = "perimeter_breach_candidate",
        /// A track that vanished inside a zone.
        SignalLoss = "signal_loss",
        /// A deaf sensor, a full disk, or sensors that disagree.
        OperatorAttentionRequired = "operator_attention_required",
    }
);

impl From<Label> for EventLabel {
    fn from(label: Label) -> Self {
        Self(label.as_str().to_owned())
    }
}

checked_string!(
    /// One sentence. It may quote text from the air, so escape it wherever it is shown.
    #[schemars(extend("minLength" = 1, "maxLength" = Summary::MAX_CHARS))]
    Summary,
    "a summary of 1 to 200 characters",
    is_summary
);

fn is_summary(text: &str) -> bool {
    !text.trim().is_empty() && text.chars().nth(Summary::MAX_CHARS).is_none()
}

impl Summary {
    /// The longest summary.
    pub const MAX_CHARS: usize = 200;

    /// `text` on one line, cut to fit.
    pub fn fitted(text: &str) -> Self {
        let line = printable(text.trim(), Self::MAX_CHARS);
        Self(if line.is_empty() { "…".to_owned() } else { line })
    }
}

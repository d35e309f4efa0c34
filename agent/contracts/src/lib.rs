//! Everything that rooivalk nodes and collectors put on the wire. No IO and no clock.
//!
//! The four JSON contracts are [`EdgeEscalationPacket`], [`RoutingDecision`], [`ModelUsageEvent`] and
//! [`ToolExecutionEvent`]. Their types cannot hold a value that the contract forbids.

pub mod cloud;
pub mod link;
pub mod live_wire;
pub mod text;
pub mod units;

mod blob_ref;
mod chat;
mod confidence;
mod escalation;
mod name;
mod packet;
mod routing;
mod telemetry;
mod timestamp;
mod topic;

pub use blob_ref::BlobRef;
pub use chat::chat_completions_path;
pub use confidence::Confidence;
pub use escalation::{Escalation, IncidentState, Position};
pub use name::{Name, NodeName};
pub use packet::{EdgeEscalationPacket, EventLabel, Label, Summary};
pub use routing::{Complexity, ModelTier, PolicyStatus, RiskLevel, RoutePath, RoutingDecision};
pub use telemetry::{Cost, ModelUsageEvent, Telemetry, ToolExecutionEvent};
pub use timestamp::Timestamp;
pub use topic::{Channel, Topic};

/// A value that its contract forbids.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{found} is not {expected}")]
pub struct InvalidValue {
    found: String,
    expected: &'static str,
}

impl InvalidValue {
    /// `expected` completes the sentence "… is not".
    pub fn new(found: impl std::fmt::Display, expected: &'static str) -> Self {
        Self { found: format!("`{}`", text::printable(&found.to_string(), 60)), expected }
    }
}

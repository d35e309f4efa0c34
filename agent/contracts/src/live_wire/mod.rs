//! The `AgentActivityLiveWireContract`: numbered JSON deliveries in protobuf frames.
//!
//! This module knows nothing of nodes or MQTT; [`crate::cloud`] puts it to use. `docs/live-wire.md`
//! lists the choices made where the contract is silent.

mod codec;
mod control;
mod event;
mod frame;
mod json;
mod subscriber;

pub use codec::{FrameError, MAX_DELIVERY_BYTES, MAX_FRAME_BYTES};
pub use control::{
    Attachment, Discontinuity, GoalChanged, ReconcileKey, Rejected, RejectionReason, StreamReady,
};
pub use event::{Body, Delta, Edit, Event, Interaction, Outcome, ToolEdit};
pub use frame::{Delivery, Frame, Kind, Payload};
pub use json::ShapeError;
pub use subscriber::{Refusal, Subscriber, Verdict};

/// The one revision of the protocol that is spoken.
pub const PROTOCOL_REVISION: &str = "sha256:8474280d7426e57b";

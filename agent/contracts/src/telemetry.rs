//! The `ModelUsageEvent` and `ToolExecutionEvent` contracts.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::{Channel, InvalidValue, ModelTier, RoutingDecision};

/// One call of a language model.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ModelUsageEvent {
    /// The `event_id` of the packet that the call was about.
    pub trace_id: Uuid,
    /// Who made the call.
    pub system: String,
    /// The size of the model.
    pub model_tier: ModelTier,
    /// The model, as its server names it.
    pub model_name: String,
    /// Tokens in the prompt, by the server's count.
    pub token_in: u64,
    /// Tokens in the answer, by the server's count.
    pub token_out: u64,
    /// How long the call took.
    pub latency_ms: u64,
    /// What the call cost.
    pub estimated_cost: Cost,
}

/// One call of a tool.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ToolExecutionEvent {
    /// The `event_id` of the packet that the call was about.
    pub trace_id: Uuid,
    /// The tool.
    pub tool_name: String,
    /// What it was asked to do.
    pub action: String,
    /// Whether it did so.
    pub success: bool,
    /// How long the call took, retries included.
    pub latency_ms: u64,
    /// Attempts after the first.
    pub retry_count: u32,
}

/// US dollars: finite and not negative.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "f64")]
#[schemars(extend("minimum" = 0))]
pub struct Cost(f64);

impl TryFrom<f64> for Cost {
    type Error = InvalidValue;

    fn try_from(dollars: f64) -> Result<Self, InvalidValue> {
        if (0.0..f64::INFINITY).contains(&dollars) {
            Ok(Self(dollars))
        } else {
            Err(InvalidValue::new(dollars, "a cost of 0 or more"))
        }
    }
}

/// A record for one of the `telemetry/` topics. It serialises as its contract alone.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Telemetry {
    /// A decision of the gate.
    Routing {
        /// The packet's `event_id`. The contract has no room for it, so it travels as a user property.
        #[serde(skip)]
        trace_id: Uuid,
        /// The decision.
        #[serde(flatten)]
        decision: RoutingDecision,
    },
    /// A call of a language model.
    Model(ModelUsageEvent),
    /// A call of a tool.
    Tool(ToolExecutionEvent),
}

impl Telemetry {
    /// The topic that carries this record.
    pub fn channel(&self) -> Channel {
        match self {
            Self::Routing { .. } => Channel::RoutingTelemetry,
            Self::Model(_) => Channel::ModelTelemetry,
            Self::Tool(_) => Channel::ToolTelemetry,
        }
    }

    /// The `event_id` of the packet that this record is about.
    pub fn trace_id(&self) -> Uuid {
        match self {
            Self::Routing { trace_id, .. }
            | Self::Model(ModelUsageEvent { trace_id, .. })
            | Self::Tool(ToolExecutionEvent { trace_id, .. }) => *trace_id,
        }
    }
}

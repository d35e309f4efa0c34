//! The `RoutingDecision` contract.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Confidence, word_enum};

/// What the gate decided about an incident, and why it goes where it goes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RoutingDecision {
    /// The incident's label.
    pub intent: String,
    /// How hard the incident is to judge.
    pub complexity: Complexity,
    /// How much is at stake.
    pub risk_level: RiskLevel,
    /// What the site's policy says.
    pub policy_status: PolicyStatus,
    /// Whether a tool is run to gather more evidence.
    pub needs_tool: bool,
    /// `llm` exactly when the packet has `requires_cloud_analysis`.
    pub recommended_tier: ModelTier,
    /// Where the incident goes next.
    pub recommended_path: RoutePath,
    /// How sure the node is.
    pub confidence: Confidence,
}

word_enum!(
    /// How hard an incident is to judge.
    Complexity {
        /// One clear source.
        Low = "low",
        /// Several sources, or an uncertain one.
        Medium = "medium",
        /// An unknown emitter, or sources that disagree.
        High = "high",
    }
);

word_enum!(
    /// How much is at stake. It is also a packet's lane on the link.
    RiskLevel {
        /// Unknown emitters, and sound alone.
        Low = "low",
        /// A drone outside every zone.
        Medium = "medium",
        /// Loitering, signal loss, interference, a deaf sensor, and any drone where no zones are set.
        High = "high",
        /// A breach or fast ingress.
        Critical = "critical",
    }
);

word_enum!(
    /// What the site's policy says. Only `deny` stops a packet.
    PolicyStatus {
        /// Sent whole.
        Allow = "allow",
        /// Sent with personal data withheld.
        Redact = "redact",
        /// The site's own aircraft, or a muted emitter.
        Deny = "deny",
        /// Sent, but too uncertain to act on unseen.
        Review = "review",
    }
);

word_enum!(
    /// A size of language model.
    ModelTier {
        /// Small enough for the node.
        Slm = "slm",
        /// In the cloud.
        Llm = "llm",
    }
);

word_enum!(
    /// Where an incident goes next.
    RoutePath {
        /// It stays on the node.
        Direct = "direct",
        /// More evidence is gathered first.
        ToolFirst = "tool_first",
        /// The collector joined the incidents of several nodes.
        Mesh = "mesh",
        /// It becomes a packet.
        Escalate = "escalate",
    }
);

//! MQTT topics: `rooivalk/v1/<site_id>/<node_id>/<channel>`.

use std::fmt;
use std::str::FromStr;

use crate::{InvalidValue, NodeName, word_enum};

const ROOT: &str = "rooivalk/v1/";

word_enum!(
    /// The last part of a topic.
    Channel {
        /// Up: one packet as JSON.
        Escalations = "escalations",
        /// Up: many packets, compressed.
        Batches = "batches",
        /// Up: a `RoutingDecision`.
        RoutingTelemetry = "telemetry/routing",
        /// Up: a `ModelUsageEvent`.
        ModelTelemetry = "telemetry/model",
        /// Up: a `ToolExecutionEvent`.
        ToolTelemetry = "telemetry/tool",
        /// Up: evidence in chunks.
        Blobs = "blobs",
        /// Up: the retained heartbeat.
        Status = "status",
        /// Up: where the live-wire cursor stands.
        Resume = "resume",
        /// Down: one live-wire frame.
        LiveWire = "live-wire",
        /// Down: what the collector holds, misses and wants.
        Receipts = "receipts",
        /// Down: the retained, signed policy.
        Policy = "policy",
    }
);

impl Channel {
    /// This channel's topic for `node`.
    pub fn topic(self, node: &NodeName) -> String {
        format!("{ROOT}{node}/{self}")
    }

    /// The filter that matches this channel of every node.
    pub fn filter(self) -> String {
        format!("{ROOT}+/+/{self}")
    }
}

/// A topic, taken apart.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Topic {
    /// Whose topic it is.
    pub node: NodeName,
    /// What it carries.
    pub channel: Channel,
}

impl FromStr for Topic {
    type Err = InvalidValue;

    fn from_str(topic: &str) -> Result<Self, InvalidValue> {
        let mut levels = topic.strip_prefix(ROOT).unwrap_or_default().splitn(3, '/');
        let (Some(site), Some(node), Some(channel)) = (levels.next(), levels.next(), levels.next())
        else {
            return Err(InvalidValue::new(
                topic,
                "a topic of the form rooivalk/v1/SITE/NODE/CHANNEL",
            ));
        };
        Ok(Self {
            node: NodeName { site_id: site.parse()?, node_id: node.parse()? },
            channel: channel.parse()?,
        })
    }
}

impl fmt::Display for Topic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.channel.topic(&self.node))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_topic_parses_back() {
        let topic: Topic = "rooivalk/v1/depot/mast-2/telemetry/tool".parse().unwrap();
        assert_eq!(topic.channel, Channel::ToolTelemetry);
        assert_eq!(topic.to_string(), "rooivalk/v1/depot/mast-2/telemetry/tool");
        assert!("rooivalk/v1/../mast-2/status".parse::<Topic>().is_err());
        assert!("other/v1/depot/mast-2/status".parse::<Topic>().is_err());
    }
}

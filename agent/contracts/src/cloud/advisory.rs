//! An advisory, and the deliveries that carry one.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use uuid::Uuid;

use crate::live_wire::{Event, GoalChanged, Outcome, Payload};
use crate::{NodeName, Timestamp};

/// The cloud's answer to a packet.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Advisory {
    /// The packet.
    pub event_id: Uuid,
    /// The answer. It comes from outside, so escape it wherever it is shown.
    pub text: String,
    /// How its turn ended.
    pub outcome: Outcome,
    /// False if some of the text may have been lost or was cut off.
    pub complete: bool,
    /// When the cloud finished it, by the cloud's clock.
    pub written_at: Timestamp,
}

impl Advisory {
    /// A node keeps this much of the text.
    pub const MAX_TEXT_BYTES: usize = 8192;
}

/// Makes the deliveries of one advisory: [`Self::open`], any text, then [`Self::settle`].
#[derive(Debug, Clone)]
pub struct Turn {
    node: NodeName,
    event_id: Uuid,
    started_at: Timestamp,
}

impl Turn {
    /// The turn that answers the packet `event_id` of `node`.
    pub fn new(node: &NodeName, event_id: Uuid, now: Timestamp) -> Self {
        Self { node: node.clone(), event_id, started_at: now }
    }

    /// Announces the turn.
    pub fn open(&self, now: Timestamp) -> Payload {
        self.update(now, None)
    }

    /// Adds to the text.
    pub fn append(&self, now: Timestamp, text: &str) -> Payload {
        self.delta(now, json!({"operation": "append_text", "text": text}))
    }

    /// Replaces the text so far, as when a model dies mid-sentence and the rules take over.
    pub fn replace(&self, now: Timestamp, text: &str) -> Payload {
        self.delta(now, json!({"operation": "set", "value": text}))
    }

    /// Ends the turn, upon which the node stores the advisory.
    pub fn settle(&self, now: Timestamp, outcome: Outcome) -> Payload {
        self.update(now, Some(outcome))
    }

    /// The whole turn, for a text that is ready.
    pub fn whole(&self, now: Timestamp, text: &str) -> Vec<Payload> {
        vec![self.open(now), self.append(now, text), self.settle(now, Outcome::Completed)]
    }

    fn delta(&self, now: Timestamp, content: Value) -> Payload {
        let data = json!({
            "messageId": self.event_id,
            "turnId": self.event_id,
            "role": "assistant",
            "kind": "text",
            "content": content,
        });
        self.event(now, "message_delta", data)
    }

    fn update(&self, now: Timestamp, outcome: Option<Outcome>) -> Payload {
        let data = json!({
            "eventType": "turn_update",
            "activeTurnId": outcome.is_none().then_some(self.event_id),
            "turn": {
                "turnId": self.event_id,
                "agentSessionId": self.node.node_id,
                "phase": if outcome.is_some() { "settled" } else { "running" },
                "origin": "user_prompt",
                "outcome": outcome,
                "error": null,
                "fileChanges": null,
                "completedCommand": null,
                "startedAtUnixMs": unix_ms(self.started_at),
                "updatedAtUnixMs": unix_ms(now),
                "settledAtUnixMs": outcome.map(|_| unix_ms(now)),
            },
        });
        self.event(now, "turn_update", data)
    }

    fn event(&self, now: Timestamp, event_type: &str, mut data: Value) -> Payload {
        let NodeName { site_id, node_id } = &self.node;
        data["workspaceId"] = site_id.as_str().into();
        data["agentSessionId"] = node_id.as_str().into();
        data["occurredAtUnixMs"] = unix_ms(now).into();
        // Names and the type hold nothing that JSON escapes.
        let json = format!(
            r#"{{"workspaceId":"{site_id}","agentSessionId":"{node_id}","eventType":"{event_type}","data":{data}}}"#
        );
        Payload::Event(
            Event::parse(json.as_bytes()).expect("names, ids and times are valid by type"),
        )
    }
}

/// Some events may not be dated 0.
fn unix_ms(time: Timestamp) -> i64 {
    (time.micros() / 1000).max(1)
}

/// Tells `node` to read its `policy` topic, where `revision` awaits it.
pub fn goal_changed(node: &NodeName, revision: u64) -> Payload {
    Payload::GoalChanged(GoalChanged {
        workspace_id: node.site_id.to_string(),
        agent_session_id: node.node_id.to_string(),
        revision: revision.min(i64::MAX.unsigned_abs()),
    })
}

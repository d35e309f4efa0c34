//! Where a node stands in its live-wire stream, and how it says so.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Name;
use crate::link::{Refusal, from_json};
use crate::live_wire::PROTOCOL_REVISION;

/// The last delivery that a node has stored.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Cursor {
    /// The stream, or empty before the first frame.
    #[serde(default)]
    pub stream_id: String,
    /// The epoch, or 0 before the first frame.
    pub epoch: u64,
    /// The last contiguous `seq`.
    pub seq: u64,
}

/// What a node publishes on `resume`: it asks for everything after its cursor.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Resume {
    /// The live-wire revision that the node speaks.
    pub protocol_revision: String,
    /// The node's `site_id`.
    pub workspace_id: String,
    /// The stream that the node follows, or empty.
    #[serde(default)]
    pub stream_id: String,
    /// Its epoch, or 0.
    #[serde(default)]
    pub epoch: u64,
    /// The last contiguous `seq`, or 0.
    #[serde(default)]
    pub after_seq: u64,
}

impl Resume {
    /// The most bytes that [`Self::parse`] reads.
    pub const MAX_BYTES: usize = 8192;

    /// The request of a node at `site` that stands at `cursor`.
    pub fn new(site: &Name, cursor: Cursor) -> Self {
        Self {
            protocol_revision: PROTOCOL_REVISION.into(),
            workspace_id: site.to_string(),
            stream_id: cursor.stream_id,
            epoch: cursor.epoch,
            after_seq: cursor.seq,
        }
    }

    /// Reads a payload of the `resume` topic.
    pub fn parse(payload: &[u8]) -> Result<Self, Refusal> {
        from_json(payload, Self::MAX_BYTES)
    }

    /// The payload for the `resume` topic.
    pub fn to_bytes(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("a request holds only strings and integers")
    }

    /// Where the node stands.
    pub fn cursor(&self) -> Cursor {
        Cursor { stream_id: self.stream_id.clone(), epoch: self.epoch, seq: self.after_seq }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cursor_may_be_left_out_but_the_size_is_limited() {
        let bare = r#"{"protocolRevision":"r","workspaceId":"w"}"#;
        assert_eq!(Resume::parse(bare.as_bytes()).unwrap().cursor(), Cursor::default());
        assert!(Resume::parse(format!("{bare:8192}").as_bytes()).is_ok());
        assert!(Resume::parse(format!("{bare:8193}").as_bytes()).is_err());
    }
}

//! The controls. Fields stand in the order of their normal form.

use std::io;

use serde::Serialize;

use super::PROTOCOL_REVISION;
use super::json::{Object, Shape, Value, all_distinct, ensure, is_blank};

/// Something was lost, so what was built from the stream has to be read again.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Discontinuity {
    /// Why.
    pub reason: String,
    /// What was lost. With none, anything may have been.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub reconcile_keys: Vec<ReconcileKey>,
}

impl Discontinuity {
    pub(super) fn read(control: &mut Object<'_>) -> Shape<Self> {
        let keys = |keys: Value<'_>| keys.list(|key| key.object(ReconcileKey::read));
        Ok(Self {
            reason: control.get("reason").non_empty()?.into(),
            reconcile_keys: control.get("reconcileKeys").optional(keys)?.unwrap_or_default(),
        })
    }
}

/// Names one thing to read again. Any string may be empty.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ReconcileKey {
    /// `workspace`, `session`, `turn`, `message`, `interaction` or `audit`.
    pub kind: String,
    /// Its workspace.
    pub workspace_id: String,
    /// Its session.
    pub agent_session_id: String,
    /// Its message.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message_id: String,
    /// Its turn.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub turn_id: String,
    /// Its interaction.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub request_id: String,
}

impl ReconcileKey {
    fn read(key: &mut Object<'_>) -> Shape<Self> {
        let mut member = |name| key.get(name).text_or_empty().map(String::from);
        Ok(Self {
            kind: member("kind")?,
            workspace_id: member("workspaceId")?,
            agent_session_id: member("agentSessionId")?,
            message_id: member("messageId")?,
            turn_id: member("turnId")?,
            request_id: member("requestId")?,
        })
    }
}

/// The session that a stream follows: the payload of both ends of the attachment fence.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Attachment {
    /// The binding, which need not be the frame's.
    pub binding_id: String,
    /// The workspace.
    pub workspace_id: String,
    /// The session.
    pub agent_session_id: String,
    /// The anchor turn, or empty.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub canonical_turn_id: String,
    /// The turns that may be followed, in no order.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub canonical_turn_ids: Vec<String>,
    /// The caller's name for the anchor turn, or empty.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub caller_turn_id: String,
    /// The turn whose interactions are current, or empty.
    pub current_interaction_root_turn_id: String,
    /// At least 1.
    pub attachment_revision: u64,
}

impl Attachment {
    pub(super) fn read(control: &mut Object<'_>) -> Shape<Self> {
        let ids = |ids: Value<'_>| ids.list(|id| id.non_empty().map(String::from));
        let attachment = Self {
            binding_id: control.get("bindingId").non_empty()?.into(),
            workspace_id: control.get("workspaceId").non_empty()?.into(),
            agent_session_id: control.get("agentSessionId").non_empty()?.into(),
            canonical_turn_id: control.get("canonicalTurnId").text_or_empty()?.into(),
            canonical_turn_ids: control.get("canonicalTurnIds").optional(ids)?.unwrap_or_default(),
            caller_turn_id: control.get("callerTurnId").text_or_empty()?.into(),
            current_interaction_root_turn_id: control.get(Self::ROOT).text()?.into(),
            attachment_revision: control.get("attachmentRevision").positive_u64()?,
        };
        attachment.check_turns().map(|()| attachment)
    }

    const ROOT: &str = "currentInteractionRootTurnId";

    fn check_turns(&self) -> Shape<()> {
        let anchor = self.canonical_turn_id.trim();
        let root = self.current_interaction_root_turn_id.trim();
        let members: Vec<_> = self.canonical_turn_ids.iter().map(|id| id.trim()).collect();
        let paired = anchor.is_empty() == is_blank(&self.caller_turn_id);
        ensure(paired, "callerTurnId", "given exactly when canonicalTurnId is")?;
        ensure(anchor.is_empty() || root == anchor, Self::ROOT, "canonicalTurnId")?;
        let known = if members.is_empty() { root == anchor } else { members.contains(&root) };
        ensure(known, Self::ROOT, "one of canonicalTurnIds")?;
        ensure(all_distinct(members), "canonicalTurnIds", "distinct")
    }
}

/// The session's goal changed. The goal itself is read elsewhere.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct GoalChanged {
    /// The workspace.
    pub workspace_id: String,
    /// The session.
    pub agent_session_id: String,
    /// The goal's revision, or 0 when unstated.
    #[serde(skip_serializing_if = "is_zero")]
    pub revision: u64,
}

fn is_zero(number: &u64) -> bool {
    *number == 0
}

impl GoalChanged {
    pub(super) fn read(control: &mut Object<'_>) -> Shape<Self> {
        Ok(Self {
            workspace_id: control.get("workspaceId").non_empty()?.into(),
            agent_session_id: control.get("agentSessionId").non_empty()?.into(),
            revision: control.get("revision").optional(Value::natural)?.unwrap_or_default(),
        })
    }
}

/// The transport is connected. It does not mean caught up.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct StreamReady {
    /// Always [`PROTOCOL_REVISION`].
    pub protocol_revision: &'static str,
    /// The stream, which need not be the frame's.
    pub stream_id: String,
    /// The binding, which need not be the frame's.
    pub binding_id: String,
}

impl StreamReady {
    pub(super) fn read(control: &mut Object<'_>) -> Shape<Self> {
        control.get("protocolRevision").one_of(PROTOCOL_REVISION)?;
        Ok(Self {
            protocol_revision: PROTOCOL_REVISION,
            stream_id: control.get("streamId").non_empty()?.into(),
            binding_id: control.get("bindingId").non_empty()?.into(),
        })
    }
}

/// The publisher will not serve this subscriber.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Rejected {
    /// Why.
    pub reason: RejectionReason,
    /// The publisher's protocol revision, or empty.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub expected_revision: String,
    /// The subscriber's, or empty.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub received_revision: String,
}

impl Rejected {
    pub(super) fn read(control: &mut Object<'_>) -> Shape<Self> {
        Ok(Self {
            reason: control.get("reason").word()?,
            expected_revision: control.get("expectedRevision").text_or_empty()?.into(),
            received_revision: control.get("receivedRevision").text_or_empty()?.into(),
        })
    }
}

crate::word_enum!(
    /// Why a publisher will not serve a subscriber.
    RejectionReason {
        /// They speak different revisions.
        ProtocolRevisionMismatch = "protocol_revision_mismatch",
        /// The subscriber may not see the stream.
        Permission = "permission",
        /// The binding is unknown.
        Binding = "binding",
    }
);

/// A control in its normal form.
pub(super) fn normal_form(control: &impl Serialize) -> String {
    let mut json = Vec::with_capacity(256);
    control
        .serialize(&mut serde_json::Serializer::with_formatter(&mut json, HtmlSafe))
        .expect("a control holds only strings and integers");
    String::from_utf8(json).expect("serde_json writes UTF-8")
}

struct HtmlSafe;

impl serde_json::ser::Formatter for HtmlSafe {
    fn write_string_fragment<W: ?Sized + io::Write>(
        &mut self,
        out: &mut W,
        text: &str,
    ) -> io::Result<()> {
        text.chars().try_for_each(|c| match c {
            '<' | '>' | '&' | '\u{2028}' | '\u{2029}' => write!(out, "\\u{:04x}", u32::from(c)),
            _ => out.write_all(c.encode_utf8(&mut [0; 4]).as_bytes()),
        })
    }
}

#[cfg(test)]
mod tests {
    use crate::live_wire::{Kind, Payload};

    #[test]
    fn the_normal_form_orders_keys_drops_empty_ones_and_escapes_html() {
        let loose = r#" {"reconcileKeys": [{"turnId": "", "kind": "a"}], "reason": "<é&\u2028\u0001\n\/"} "#;
        assert_eq!(
            Payload::decode(Kind::Discontinuity, loose.as_bytes()).unwrap().json(),
            r#"{"reason":"\u003cé\u0026\u2028\u0001\n/","reconcileKeys":[{"kind":"a","workspaceId":"","agentSessionId":""}]}"#
        );
    }

    #[test]
    fn an_attachment_root_must_be_the_anchor_or_a_member() {
        let valid = |turns: &str, root: &str| {
            let json = format!(
                r#"{{"bindingId":"b","workspaceId":"w","agentSessionId":"s",{turns}"currentInteractionRootTurnId":"{root}","attachmentRevision":1}}"#
            );
            Payload::decode(Kind::AttachmentChanged, json.as_bytes()).is_ok()
        };
        let (anchored, set) =
            (r#""canonicalTurnId":"a","callerTurnId":"c","#, r#""canonicalTurnIds":["a","b"],"#);
        assert!(valid("", "") && valid(anchored, "a") && valid(set, "b"));
        assert!(!valid("", "a") && !valid(anchored, "") && !valid(set, "c"));
        assert!(!valid(&format!("{anchored}{set}"), "b"));
        assert!(!valid(r#""canonicalTurnId":"a","#, "a"));
    }
}

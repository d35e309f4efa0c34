//! The six types of event, each checked in full and kept as it was sent.

use super::json::{Document, Object, Shape, ShapeError, Value, all_distinct, ensure, utf8};

/// A valid event.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Event {
    json: String,
    workspace_id: String,
    session_id: String,
    occurred_at_ms: u64,
    body: Body,
}

/// What an event says, as far as a consumer acts on it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Body {
    /// `runtime_activity_update`.
    Activity,
    /// `message_delta`.
    Delta(Delta),
    /// `turn_update`.
    Turn {
        /// The turn.
        turn_id: String,
        /// How it ended, once it is settled.
        outcome: Option<Outcome>,
    },
    /// `interaction_update`.
    Interaction(Interaction),
    /// `interaction_snapshot`.
    Snapshot {
        /// The turn whose interactions these replace.
        root_turn_id: String,
        /// All of them.
        interactions: Vec<Interaction>,
    },
    /// `session_audit`.
    Audit,
}

/// A change to one message of a turn.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Delta {
    /// The message.
    pub message_id: String,
    /// Its turn.
    pub turn_id: String,
    /// Who speaks.
    pub role: String,
    /// What sort of message it is, such as `text` or `tool_call`.
    pub kind: String,
    /// The change to its content.
    pub content: Option<Edit>,
    /// The change to its tool's output.
    pub tool_output: Option<ToolEdit>,
    /// Whether it also changes the payload, status, semantics or times.
    pub changes_more: bool,
}

/// A change to a message's content.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Edit {
    /// More text.
    Append(String),
    /// New content, with `None` for any that is not a string.
    Set(Option<String>),
}

/// A change to a tool's output.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ToolEdit {
    /// The length that the output has to have for this to be appended. `None` replaces the output.
    pub offset_bytes: Option<u64>,
    /// The text.
    pub text: String,
}

/// A question that a turn puts to a person.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Interaction {
    /// Names the question.
    pub request_id: String,
    /// The turn that asks.
    pub turn_id: String,
    /// Whether it awaits an answer.
    pub pending: bool,
}

crate::word_enum!(
    /// How a turn ended.
    Outcome {
        /// It ran to its end.
        Completed = "completed",
        /// It broke off on an error.
        Failed = "failed",
        /// It was called off.
        Canceled = "canceled",
        /// It was cut short.
        Interrupted = "interrupted",
    }
);

const OCCURRED_AT: &str = "occurredAtUnixMs";
const SESSION: &str = "agentSessionId";

impl Event {
    /// Checks `json` against every rule for events.
    pub fn parse(json: &[u8]) -> Result<Self, ShapeError> {
        let json = utf8(json)?;
        Document::parse(json)?.root().object(|envelope| {
            let workspace = envelope.get("workspaceId").non_empty()?;
            let session = envelope.get(SESSION).non_empty()?;
            let event_type = envelope.get("eventType").text()?;
            let (occurred_at_ms, body) = envelope.get("data").object(|data| {
                data.get("workspaceId").same_as(workspace)?;
                data.get(SESSION).same_as(session)?;
                read_data(data, event_type, session)
            })?;
            let (workspace_id, session_id) = (workspace.into(), session.into());
            Ok(Self { json: json.into(), workspace_id, session_id, occurred_at_ms, body })
        })
    }

    /// The event as it was sent.
    pub fn json(&self) -> &str {
        &self.json
    }

    /// Its workspace.
    pub fn workspace_id(&self) -> &str {
        &self.workspace_id
    }

    /// Its session.
    pub fn session_id(&self) -> &str {
        &self.session_id
    }

    /// When it happened, in milliseconds since 1970.
    pub fn occurred_at_ms(&self) -> u64 {
        self.occurred_at_ms
    }

    /// What it says.
    pub fn body(&self) -> &Body {
        &self.body
    }
}

fn read_data(data: &mut Object<'_>, event_type: &str, session: &str) -> Shape<(u64, Body)> {
    if event_type == "message_delta" {
        return Ok((data.get(OCCURRED_AT).positive()?, Body::Delta(read_delta(data)?)));
    }
    data.get("eventType").same_as(event_type)?;
    let interaction = |value: Value<'_>| value.object(|item| read_interaction(item, session));
    match event_type {
        "runtime_activity_update" => {
            data.get("state").one_of("idle|running")?;
            Ok((data.get(OCCURRED_AT).positive()?, Body::Activity))
        }
        "turn_update" => {
            let active = data.get("activeTurnId").nullable(Value::text)?;
            let body = data.get("turn").object(|turn| read_turn(turn, session, active))?;
            Ok((data.get(OCCURRED_AT).natural()?, body))
        }
        "interaction_update" => {
            let body = Body::Interaction(interaction(data.get("interaction"))?);
            Ok((data.get(OCCURRED_AT).natural()?, body))
        }
        "interaction_snapshot" => {
            let root_turn_id = data.get("rootTurnId").non_empty()?.into();
            let interactions = data.get("interactions").list(interaction)?;
            let ids = interactions.iter().map(|item| item.request_id.as_str());
            ensure(all_distinct(ids.collect()), "requestId", "distinct")?;
            Ok((data.get(OCCURRED_AT).natural()?, Body::Snapshot { root_turn_id, interactions }))
        }
        "session_audit" => data.get("audit").object(|audit| {
            audit.get("auditId").non_empty()?;
            audit.get("role").non_empty()?;
            audit.get("payload").opaque_object()?;
            audit.get("version").positive()?;
            Ok((audit.get(OCCURRED_AT).positive()?, Body::Audit))
        }),
        _ => Err(ShapeError::Value { key: "eventType", expected: "one of the six types" }),
    }
}

fn read_delta(data: &mut Object<'_>) -> Shape<Delta> {
    let other_changes = [
        data.get("payloadSet").if_present(check_payload_set)?.is_some(),
        data.get("payloadUnset").if_present(check_payload_unset)?.is_some(),
        data.get("status").optional(Value::text)?.is_some(),
        data.get("semantics").if_present(Value::opaque_object)?.is_some(),
        data.get("startedAtUnixMs").optional(Value::natural)?.is_some(),
        data.get("completedAtUnixMs").optional(Value::natural)?.is_some(),
    ];
    let delta = Delta {
        message_id: data.get("messageId").non_empty()?.into(),
        turn_id: data.get("turnId").non_empty()?.into(),
        role: data.get("role").non_empty()?.into(),
        kind: data.get("kind").non_empty()?.into(),
        content: data.get("content").if_present(|edit| edit.object(read_edit))?,
        tool_output: data.get("toolOutput").if_present(|edit| edit.object(read_tool_edit))?,
        changes_more: other_changes.contains(&true),
    };
    let changes = delta.content.is_some() || delta.tool_output.is_some() || delta.changes_more;
    ensure(changes, "data", "a change to the message")?;
    ensure(delta.tool_output.is_none() || delta.kind == "tool_call", "kind", "tool_call")?;
    Ok(delta)
}

fn check_payload_set(value: Value<'_>) -> Shape<()> {
    let object = value.opaque_object()?;
    let named = object.keys().next().is_some() && object.keys().all(|key| !key.is_empty());
    ensure(named, "payloadSet", "one or more named values")
}

fn check_payload_unset(value: Value<'_>) -> Shape<()> {
    let keys = value.list(Value::text)?;
    let named = !keys.is_empty() && !keys.contains(&"") && all_distinct(keys);
    ensure(named, "payloadUnset", "one or more distinct names")
}

fn read_edit(edit: &mut Object<'_>) -> Shape<Edit> {
    if edit.get("operation").one_of("append_text|set")? == "set" {
        edit.get("text").optional(Value::text)?;
        Ok(Edit::Set(edit.get("value").present()?.text().ok().map(String::from)))
    } else {
        Ok(Edit::Append(edit.get("text").text()?.into()))
    }
}

fn read_tool_edit(edit: &mut Object<'_>) -> Shape<ToolEdit> {
    let appends = edit.get("operation").one_of("append_text|set")? != "set";
    let text = edit.get("text").text()?;
    ensure(!appends || !text.is_empty(), "text", "more than nothing")?;
    let offset_bytes = appends.then(|| edit.get("offsetBytes").natural()).transpose()?;
    Ok(ToolEdit { offset_bytes, text: text.into() })
}

fn read_turn(turn: &mut Object<'_>, session: &str, active: Option<&str>) -> Shape<Body> {
    turn.get(SESSION).same_as(session)?;
    check_turn_details(turn)?;
    let turn_id = turn.get("turnId").non_empty()?;
    let settled =
        turn.get("phase").one_of("submitted|running|waiting|settling|settled")? == "settled";
    let outcome = turn.get("outcome").nullable(Value::word)?;
    let settled_at = turn.get("settledAtUnixMs").nullable(Value::natural)?;
    ensure(outcome.is_some() == settled, "outcome", "set exactly when settled")?;
    ensure(settled_at.is_some() == settled, "settledAtUnixMs", "set exactly when settled")?;
    let names_the_turn = active.map(str::trim) == (!settled).then(|| turn_id.trim());
    ensure(names_the_turn, "activeTurnId", "the turn's id, and null once it is settled")?;
    Ok(Body::Turn { turn_id: turn_id.into(), outcome })
}

fn check_turn_details(turn: &mut Object<'_>) -> Shape<()> {
    turn.get("origin")
        .one_of("user_prompt|goal_arm|goal_continuation|provider_initiated|legacy_unknown")?;
    turn.get("startedAtUnixMs").natural()?;
    turn.get("updatedAtUnixMs").natural()?;
    turn.get("fileChanges").present()?;
    turn.get("error").nullable(|error| {
        error
            .object(|error| error.get("message").non_empty().and(error.get("code").text_or_empty()))
    })?;
    turn.get("completedCommand").nullable(|command| {
        command.object(|command| {
            command.get("kind").one_of("compact|review|undo|goal")?;
            command.get("status").one_of("completed|failed|canceled")
        })
    })?;
    let check_capability = |reference: &mut Object<'_>| {
        reference.get("capability").one_of("tutti")?;
        reference.get("source").one_of("slash_command").map(drop)
    };
    turn.get("capabilityRefs").optional(|all| all.list(|one| one.object(check_capability)))?;
    turn.get("sourceGoalOperationId").optional(Value::non_empty)?;
    turn.get("sourceGoalRevision").optional(Value::natural)?;
    turn.get("sourceGoalRepairEpoch").optional(Value::natural).map(drop)
}

fn read_interaction(item: &mut Object<'_>, session: &str) -> Shape<Interaction> {
    item.get(SESSION).same_as(session)?;
    item.get("kind").one_of("approval|question|plan")?;
    item.get("toolName").nullable(Value::text)?;
    for key in ["input", "output", "metadata"] {
        item.get(key).nullable(Value::opaque_object)?;
    }
    item.get("createdAtUnixMs").natural()?;
    item.get("updatedAtUnixMs").natural()?;
    Ok(Interaction {
        request_id: item.get("requestId").non_empty()?.into(),
        turn_id: item.get("turnId").non_empty()?.into(),
        pending: item.get("status").one_of("pending|answered|superseded")? == "pending",
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn delta(changes: &str) -> Shape<Event> {
        let ids = r#""workspaceId":"w","agentSessionId":"s""#;
        let message =
            r#""messageId":"m","turnId":"t","role":"assistant","kind":"text","occurredAtUnixMs":1"#;
        Event::parse(
            format!(r#"{{"data":{{{ids},{message}{changes}}},"eventType":"message_delta",{ids}}}"#)
                .as_bytes(),
        )
    }

    #[test]
    fn a_delta_yields_its_unescaped_text() {
        let event = delta(r#","content":{"text":"a\n\u00e9","operation":"append_text"}"#).unwrap();
        let Body::Delta(delta) = event.body() else { panic!("{event:?}") };
        assert_eq!(delta.content, Some(Edit::Append("a\né".into())));
    }

    #[test]
    fn a_refusal_names_the_key() {
        for (changes, message) in [
            ("", "`data` must be a change to the message"),
            (r#","content":null"#, "`content` must be an object"),
            (
                r#","content":{"operation":"append_text","text":"","value":null}"#,
                "`content` has an unknown key",
            ),
            (r#","toolOutput":{"operation":"set","text":""}"#, "`kind` must be tool_call"),
            (r#","startedAtUnixMs":1.0"#, "`startedAtUnixMs` must be an integer from 0 to 2^63-1"),
        ] {
            assert_eq!(delta(changes).unwrap_err().to_string(), message);
        }
    }
}

//! What events have built so far. Every table has a fixed size, as it is stored with each frame.

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::Effects;
use crate::Timestamp;
use crate::cloud::Advisory;
use crate::cloud::tag::{Recent, Tag};
use crate::live_wire::{
    Body, Delta, Discontinuity, Edit, Event, Interaction, Outcome, ReconcileKey,
};

const MAX_OPEN_TURNS: usize = 32;
const MAX_MESSAGES: usize = 32;

/// The text of an advisory whose turn is not settled yet.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Draft {
    /// The packet.
    pub event_id: Uuid,
    /// The text so far.
    pub text: String,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Overlay {
    open: Vec<OpenTurn>,
    /// Keeps a straggler from opening a turn again. Older turns are the store's to recognise.
    settled: Recent<Uuid, 32>,
    /// The root turn and the request of each.
    pending: Recent<(Tag, Tag), 64>,
    deleted_sessions: Recent<Tag, 16>,
    /// Whether a turn that is first seen by its text may have lost its start.
    lossy: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct OpenTurn {
    event_id: Uuid,
    session: Tag,
    messages: Vec<Message>,
    complete: bool,
    /// It was begun in an earlier epoch, and the new one may repeat it from the start.
    stale: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Message {
    id: Tag,
    text: String,
    tool_output_bytes: u64,
}

impl Overlay {
    pub fn drafts(&self) -> Vec<Draft> {
        let drafts =
            self.open.iter().map(|turn| Draft { event_id: turn.event_id, text: turn.text() });
        drafts.filter(|draft| !draft.text.is_empty()).collect()
    }

    pub fn pending_interactions(&self) -> usize {
        self.pending.0.len()
    }

    pub fn leave_stream(&mut self) {
        for turn in &mut self.open {
            (turn.complete, turn.stale) = (false, true);
        }
        self.pending.0.clear();
        self.deleted_sessions.0.clear();
        self.lossy = false;
    }

    pub fn apply(&mut self, event: &Event, root: Option<Tag>, effects: &mut Effects) {
        if self.deleted_sessions.0.contains(&Tag::of(event.session_id())) {
            return;
        }
        match event.body() {
            Body::Turn { turn_id, outcome: None } => drop(self.turn(turn_id, event, effects)),
            Body::Turn { turn_id, outcome: Some(outcome) } => {
                let turn = Tag::of(turn_id);
                self.pending.0.retain(|(root, _)| *root != turn);
                if let Some(index) = self.turn(turn_id, event, effects) {
                    self.settle(index, *outcome, event, effects);
                }
            }
            Body::Delta(delta) => {
                if let Some(index) = self.turn(&delta.turn_id, event, effects) {
                    self.open[index].apply(delta, effects);
                }
            }
            Body::Interaction(item) => {
                self.note(root.unwrap_or_else(|| Tag::of(&item.turn_id)), item)
            }
            Body::Snapshot { root_turn_id, interactions } => {
                let root = root.unwrap_or_else(|| Tag::of(root_turn_id));
                self.pending.0.retain(|(other, _)| *other != root);
                interactions.iter().for_each(|item| self.note(root, item));
            }
            Body::Activity | Body::Audit => {}
        }
    }

    /// Marks what the discontinuity names as incomplete, or removes or restores its session.
    pub fn reconcile(&mut self, discontinuity: &Discontinuity, is_ours: impl Fn(&str) -> bool) {
        let Discontinuity { reason, reconcile_keys: keys } = discontinuity;
        if let ("session_deleted" | "session_restored", [key]) = (reason.as_str(), &keys[..])
            && key.kind == "session"
            && is_ours(&key.workspace_id)
        {
            let session = Tag::of(&key.agent_session_id);
            self.deleted_sessions.0.retain(|deleted| *deleted != session);
            if reason == "session_deleted" {
                self.deleted_sessions.push(session);
                self.open.retain(|turn| turn.session != session);
            }
        }
        self.lossy = true;
        for turn in &mut self.open {
            turn.complete &= !keys.is_empty() && !keys.iter().any(|key| turn.is_named_by(key));
        }
    }

    fn note(&mut self, root: Tag, item: &Interaction) {
        let request = Tag::of(&item.request_id);
        self.pending.0.retain(|(_, other)| *other != request);
        if item.pending {
            self.pending.push((root, request));
        }
    }

    /// Finds or opens the turn, unless it is settled or is no packet's.
    fn turn(&mut self, turn_id: &str, event: &Event, effects: &mut Effects) -> Option<usize> {
        let event_id = turn_id.trim().parse().ok().filter(|id| !self.settled.0.contains(id))?;
        let announces = matches!(event.body(), Body::Turn { outcome: None, .. });
        let settles = matches!(event.body(), Body::Turn { outcome: Some(_), .. });
        let mut complete = announces || !self.lossy;
        if let Some(index) = self.open.iter().position(|turn| turn.event_id == event_id) {
            if !self.open[index].stale || settles {
                return Some(index);
            }
            self.open.remove(index);
            complete = announces;
        }
        if self.open.len() == MAX_OPEN_TURNS {
            self.make_room(event, effects);
        }
        let session = Tag::of(event.session_id());
        self.open.push(OpenTurn {
            event_id,
            session,
            messages: Vec::new(),
            complete,
            stale: false,
        });
        Some(self.open.len() - 1)
    }

    /// A turn with no text yet loses nothing by being opened again later.
    fn make_room(&mut self, event: &Event, effects: &mut Effects) {
        if let Some(index) = self.open.iter().position(|turn| turn.messages.is_empty()) {
            self.open.remove(index);
        } else {
            self.open[0].complete = false;
            self.settle(0, Outcome::Interrupted, event, effects);
        }
    }

    fn settle(&mut self, index: usize, outcome: Outcome, event: &Event, effects: &mut Effects) {
        let turn = self.open.remove(index);
        self.settled.push(turn.event_id);
        effects.advisories.push(Advisory {
            event_id: turn.event_id,
            text: turn.text(),
            outcome,
            complete: turn.complete,
            written_at: Timestamp::EPOCH + std::time::Duration::from_millis(event.occurred_at_ms()),
        });
    }
}

impl OpenTurn {
    fn text(&self) -> String {
        let texts = self.messages.iter().map(|message| message.text.as_str());
        texts.filter(|text| !text.is_empty()).collect::<Vec<_>>().join("\n")
    }

    fn is_named_by(&self, key: &ReconcileKey) -> bool {
        if !key.turn_id.is_empty() {
            key.turn_id.parse() == Ok(self.event_id)
        } else {
            key.agent_session_id.is_empty() || Tag::of(&key.agent_session_id) == self.session
        }
    }

    fn apply(&mut self, delta: &Delta, effects: &mut Effects) {
        let id = Tag::of(&delta.message_id);
        let index = self
            .messages
            .iter()
            .position(|message| message.id == id)
            .unwrap_or(self.messages.len());
        if index == MAX_MESSAGES {
            self.complete = false;
            return;
        } else if index == self.messages.len() {
            self.messages.push(Message { id, text: String::new(), tool_output_bytes: 0 });
        }
        if let Some(edit) = &delta.tool_output {
            let length = &mut self.messages[index].tool_output_bytes;
            if edit.offset_bytes.is_none_or(|offset| offset == *length) {
                *length = edit.offset_bytes.unwrap_or(0) + edit.text.len() as u64;
            } else {
                self.complete = false;
                effects.reconcile("tool_output_offset");
            }
        }
        let is_answer =
            delta.role != "user" && !matches!(delta.kind.as_str(), "tool_call" | "reasoning");
        match delta.content.as_ref().filter(|_| is_answer) {
            Some(Edit::Append(text)) => self.append(index, text),
            Some(Edit::Set(text)) => {
                self.messages[index].text.clear();
                self.complete = text.is_some() && (self.complete || self.messages.len() == 1);
                self.append(index, text.as_deref().unwrap_or_default());
            }
            None => {}
        }
    }

    fn append(&mut self, index: usize, text: &str) {
        // One byte for each line break between messages.
        let used = self.messages.iter().map(|message| message.text.len() + 1).sum::<usize>() - 1;
        let kept = &text[..text.floor_char_boundary(Advisory::MAX_TEXT_BYTES.saturating_sub(used))];
        self.complete &= kept.len() == text.len();
        self.messages[index].text.push_str(kept);
    }
}

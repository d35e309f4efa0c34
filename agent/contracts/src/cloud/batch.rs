//! Gathers deliveries for a moment, so that streamed text costs fewer frames.

use std::time::{Duration, Instant};

use crate::live_wire::{Body, Delta, Edit, Event, Payload};

const LINGER: Duration = Duration::from_millis(10);
pub(super) const MAX_DELIVERIES: usize = 32;
pub(super) const MAX_BYTES: usize = 64 << 10;

/// One node's payloads that are not yet numbered.
#[derive(Debug, Default)]
pub struct Batch {
    payloads: Vec<Payload>,
    bytes: usize,
    deadline: Option<Instant>,
}

impl Batch {
    /// Adds `payload`, merging it into the last if both only append to one message. True means
    /// [`Self::take`] now; otherwise take at [`Self::deadline`].
    pub fn push(&mut self, now: Instant, payload: Payload) -> bool {
        let deadline = *self.deadline.get_or_insert(now + LINGER);
        let urgent = match &payload {
            Payload::Event(event) => matches!(event.body(), Body::Turn { outcome: Some(_), .. }),
            _ => true,
        };
        if let (Some(Payload::Event(last)), Payload::Event(next)) =
            (self.payloads.last_mut(), &payload)
            && let Some(both) = merged(last, next)
        {
            self.bytes = self.bytes - last.json().len() + both.json().len();
            *last = both;
        } else {
            self.bytes += payload.json().len();
            self.payloads.push(payload);
        }
        urgent
            || now >= deadline
            || self.payloads.len() >= MAX_DELIVERIES
            || self.bytes >= MAX_BYTES
    }

    /// When the oldest payload has waited long enough.
    pub fn deadline(&self) -> Option<Instant> {
        self.deadline
    }

    /// Empties the batch, for [`super::Publisher::publish`].
    pub fn take(&mut self) -> Vec<Payload> {
        std::mem::take(self).payloads
    }
}

fn merged(first: &Event, second: &Event) -> Option<Event> {
    fn message(event: &Event) -> Option<([&str; 6], &Delta)> {
        let Body::Delta(delta @ Delta { changes_more: false, .. }) = event.body() else {
            return None;
        };
        let Delta { message_id, turn_id, role, kind, .. } = delta;
        Some(([event.workspace_id(), event.session_id(), turn_id, message_id, role, kind], delta))
    }
    let ((first_ids, a), (second_ids, b)) = (message(first)?, message(second)?);
    if first_ids != second_ids || first.json().len() + second.json().len() > MAX_BYTES {
        return None;
    }
    let (key, start, end) = match (&a.content, &b.content, &a.tool_output, &b.tool_output) {
        (Some(Edit::Append(start)), Some(Edit::Append(end)), None, None) => ("content", start, end),
        (None, None, Some(start), Some(end))
            if start.offset_bytes? + start.text.len() as u64 == end.offset_bytes? =>
        {
            ("toolOutput", &start.text, &end.text)
        }
        _ => return None,
    };
    let mut both: serde_json::Value = serde_json::from_str(first.json()).ok()?;
    both["data"][key]["text"] = format!("{start}{end}").into();
    both["data"]["occurredAtUnixMs"] = second.occurred_at_ms().into();
    Event::parse(both.to_string().as_bytes()).ok()
}

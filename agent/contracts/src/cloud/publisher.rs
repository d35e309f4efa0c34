//! Numbers one node's deliveries, and answers its `resume`.
//!
//! The owner keeps a [`Publisher`] and its [`Retained`] rows in a database. Each call is one
//! transaction: lock and load the publisher, call, store it with the [`Output`]'s rows, commit, and
//! only then publish the frames. Frames that are then lost or reordered are asked for again.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::tag::{Recent, Tag};
use super::{Cursor, Resume, batch};
use crate::NodeName;
use crate::live_wire::{
    Body, Delivery, Discontinuity, Event, Frame, Kind, PROTOCOL_REVISION, Payload, ReconcileKey,
    Rejected, RejectionReason, StreamReady,
};

/// One resume is answered with this many deliveries, so that a replay never floods a slow link.
const PAGE: u64 = 64;

/// The state of one node's stream.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Publisher {
    node: NodeName,
    stream_id: String,
    epoch: u64,
    /// Rows up to this position were gone when the epoch began.
    base: u64,
    /// Rows up to this position are gone.
    forgotten: u64,
    /// The position of the last row.
    head: u64,
    /// Whether the last row is a `streamReady`.
    ends_ready: bool,
    settled: Recent<Tag, 256>,
}

/// A delivery that is kept until the node confirms it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Retained {
    /// Counts from 1 for each node, and unlike `seq` never starts again.
    pub position: u64,
    /// The kind's number.
    pub kind: u8,
    /// The JSON.
    pub payload: Vec<u8>,
}

/// What the owner of a [`Publisher`] has to do.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[must_use]
pub struct Output {
    /// Insert these rows.
    pub retain: Vec<Retained>,
    /// Then delete the rows up to this position.
    pub forget_through: Option<u64>,
    /// Commit, then publish these on the node's `live-wire` topic.
    pub frames: Vec<Vec<u8>>,
}

impl Publisher {
    /// The most unconfirmed deliveries that are kept. Age alone removes none.
    pub const MAX_RETAINED: u64 = 16_384;

    /// A new stream for `node`.
    pub fn new(node: &NodeName) -> Self {
        Self {
            node: node.clone(),
            stream_id: Uuid::new_v4().simple().to_string(),
            epoch: 1,
            base: 0,
            forgotten: 0,
            head: 0,
            ends_ready: false,
            settled: Recent::default(),
        }
    }

    /// Where a node that has everything stands.
    pub fn cursor(&self) -> Cursor {
        Cursor { stream_id: self.stream_id.clone(), epoch: self.epoch, seq: self.seq_at(self.head) }
    }

    /// Numbers, retains and frames `payloads`.
    pub fn publish(&mut self, payloads: Vec<Payload>) -> Output {
        let mut output = Output::default();
        let deliveries: Vec<_> =
            payloads.into_iter().map(|payload| self.append(payload, &mut output)).collect();
        output.frames = self.frames(deliveries);
        output
    }

    /// Answers a `resume`: replays from its cursor if all that follows is retained, and otherwise
    /// starts a new epoch with what is. `read` returns the rows at the given positions.
    pub fn resume<E>(
        &mut self,
        resume: &Resume,
        read: impl FnMut(RangeInclusive<u64>) -> Result<Vec<Retained>, E>,
    ) -> Result<Output, E> {
        let mut output = Output::default();
        if let Some(rejected) = self.objection_to(resume) {
            // A stream of its own, so that it can neither be a duplicate nor move the node's cursor.
            let rejection = Delivery { seq: 1, payload: Payload::Rejected(rejected) };
            output.frames = Self::new(&self.node).frames([rejection]);
            return Ok(output);
        }
        let cursor = resume.cursor();
        let after_seq = if self.confirm(&cursor, &mut output) {
            cursor.seq
        } else {
            self.start_over(&cursor);
            0
        };
        let stored_head = self.head;
        if !self.ends_ready || self.forgotten == self.head {
            // The node asks until it is answered, so something must always follow its cursor.
            self.retain(&self.ready(), &mut output);
        }
        let mut deliveries = self.opening();
        deliveries.retain(|delivery| delivery.seq > after_seq);
        let page_end = stored_head.min(self.forgotten + PAGE);
        deliveries.extend(self.replay(self.forgotten + 1..=page_end, read)?);
        if page_end < self.head {
            // After a full page this shows the node a gap, upon which it asks for the next page.
            deliveries.push(Delivery { seq: self.seq_at(self.head), payload: self.ready() });
        }
        output.frames = self.frames(deliveries);
        Ok(output)
    }

    /// Takes the cursor of a node's heartbeat. What it confirms is forgotten. A node that is behind
    /// is sent the last delivery again, which either completes its stream or shows it the gap.
    pub fn acknowledge<E>(
        &mut self,
        cursor: &Cursor,
        read: impl FnMut(RangeInclusive<u64>) -> Result<Vec<Retained>, E>,
    ) -> Result<Output, E> {
        let mut output = Output::default();
        self.confirm(cursor, &mut output);
        if self.forgotten < self.head {
            output.frames = self.frames(self.replay(self.head..=self.head, read)?);
        }
        Ok(output)
    }

    fn objection_to(&self, resume: &Resume) -> Option<Rejected> {
        let reason = if resume.protocol_revision != PROTOCOL_REVISION {
            RejectionReason::ProtocolRevisionMismatch
        } else if resume.workspace_id != self.node.site_id.as_str() {
            RejectionReason::Binding
        } else {
            return None;
        };
        let received_revision = crate::text::printable(&resume.protocol_revision, 80);
        Some(Rejected { reason, expected_revision: PROTOCOL_REVISION.into(), received_revision })
    }

    /// Forgets what `cursor` covers. False if the stream cannot go on from there.
    fn confirm(&mut self, cursor: &Cursor, output: &mut Output) -> bool {
        let ours = (cursor.stream_id.is_empty() || cursor.stream_id == self.stream_id)
            && cursor.epoch == self.epoch;
        if !ours || cursor.seq > self.seq_at(self.head) {
            return false;
        }
        let position = self.base + cursor.seq.saturating_sub(self.opening_len());
        self.forget_through(position, output);
        position == self.forgotten
    }

    /// Makes the oldest retained row the first of an epoch that a node at `cursor` has not seen.
    fn start_over(&mut self, cursor: &Cursor) {
        let seen = if cursor.stream_id == self.stream_id { cursor.epoch } else { 0 };
        // An epoch that is still whole will do, or repeated requests would each start another.
        if self.forgotten > self.base || seen >= self.epoch {
            self.epoch = self.epoch.max(seen).saturating_add(1);
            self.base = self.forgotten;
        }
    }

    /// The deliveries before the first row of a later epoch.
    fn opening(&self) -> Vec<Delivery> {
        let workspace_id = self.node.site_id.to_string();
        let key = ReconcileKey { kind: "workspace".into(), workspace_id, ..Default::default() };
        let payloads = [self.ready(), lost("resume_miss", Some(key))];
        (1..=self.opening_len())
            .zip(payloads)
            .map(|(seq, payload)| Delivery { seq, payload })
            .collect()
    }

    fn opening_len(&self) -> u64 {
        if self.epoch == 1 { 0 } else { 2 }
    }

    fn seq_at(&self, position: u64) -> u64 {
        position - self.base + self.opening_len()
    }

    fn ready(&self) -> Payload {
        Payload::StreamReady(StreamReady {
            protocol_revision: PROTOCOL_REVISION,
            stream_id: self.stream_id.clone(),
            binding_id: self.node.to_string(),
        })
    }

    fn append(&mut self, payload: Payload, output: &mut Output) -> Delivery {
        // The longest number, since a later epoch gives the row another.
        let widest = Delivery { seq: u64::MAX, payload };
        let payload = match (widest.encode(), widest.payload) {
            (Err(_), Payload::Event(event)) => lost("delivery_too_large", key_of(&event)),
            (Err(_), _) => lost("invalid_delivery", None),
            (Ok(_), Payload::Event(event)) if self.note_turn_and_check_late(&event) => {
                lost("late_after_terminal", key_of(&event))
            }
            (Ok(_), payload) => payload,
        };
        self.retain(&payload, output);
        self.forget_through(self.head.saturating_sub(Self::MAX_RETAINED), output);
        Delivery { seq: self.seq_at(self.head), payload }
    }

    fn note_turn_and_check_late(&mut self, event: &Event) -> bool {
        let (turn, settles) = match event.body() {
            Body::Delta(delta) => (Tag::of(&delta.turn_id), false),
            Body::Turn { turn_id, outcome } => (Tag::of(turn_id), outcome.is_some()),
            _ => return false,
        };
        let was_settled = self.settled.0.contains(&turn);
        if settles && !was_settled {
            self.settled.push(turn);
        }
        was_settled && !settles
    }

    fn retain(&mut self, payload: &Payload, output: &mut Output) {
        self.head += 1;
        self.ends_ready = payload.kind() == Kind::StreamReady;
        let (kind, payload) = (payload.kind().number(), payload.json().into_owned().into_bytes());
        output.retain.push(Retained { position: self.head, kind, payload });
    }

    fn forget_through(&mut self, position: u64, output: &mut Output) {
        if position > self.forgotten {
            self.forgotten = position;
            output.forget_through = Some(position);
        }
    }

    /// A row that is missing or spoilt is replayed as a discontinuity, so that the stream goes on.
    fn replay<E>(
        &self,
        positions: RangeInclusive<u64>,
        mut read: impl FnMut(RangeInclusive<u64>) -> Result<Vec<Retained>, E>,
    ) -> Result<Vec<Delivery>, E> {
        let rows = if positions.is_empty() { Vec::new() } else { read(positions.clone())? };
        let stored = |position| {
            let row = rows.iter().find(|row| row.position == position)?;
            Payload::decode(Kind::from_number(row.kind.into())?, &row.payload).ok()
        };
        let delivery = |position| Delivery {
            seq: self.seq_at(position),
            payload: stored(position).unwrap_or_else(|| lost("invalid_delivery", None)),
        };
        Ok(positions.map(delivery).collect())
    }

    fn frames(&self, deliveries: impl IntoIterator<Item = Delivery>) -> Vec<Vec<u8>> {
        let mut groups: Vec<(usize, Vec<Delivery>)> = Vec::new();
        for delivery in deliveries {
            let size = delivery.payload.json().len();
            match groups.last_mut() {
                Some((bytes, group))
                    if *bytes + size <= batch::MAX_BYTES
                        && group.len() < batch::MAX_DELIVERIES
                        && group[0].seq + group.len() as u64 == delivery.seq =>
                {
                    *bytes += size;
                    group.push(delivery);
                }
                _ => groups.push((size, vec![delivery])),
            }
        }
        let frame = |(_, deliveries)| Frame {
            protocol_revision: PROTOCOL_REVISION.into(),
            stream_id: self.stream_id.clone(),
            binding_id: self.node.to_string(),
            epoch: self.epoch,
            deliveries,
        };
        // Every delivery was encoded once before it was retained.
        groups.into_iter().filter_map(|group| frame(group).encode().ok()).collect()
    }
}

fn lost(reason: &str, key: Option<ReconcileKey>) -> Payload {
    Payload::Discontinuity(Discontinuity {
        reason: reason.into(),
        reconcile_keys: key.into_iter().collect(),
    })
}

/// Names a lost event, unless its ids are themselves what made it too large.
fn key_of(event: &Event) -> Option<ReconcileKey> {
    let (kind, turn, message, request) = match event.body() {
        Body::Delta(delta) => ("message", &*delta.turn_id, &*delta.message_id, ""),
        Body::Turn { turn_id, .. } => ("turn", &**turn_id, "", ""),
        Body::Interaction(item) => ("interaction", &*item.turn_id, "", &*item.request_id),
        Body::Snapshot { root_turn_id, .. } => ("interaction", &**root_turn_id, "", ""),
        Body::Audit => ("audit", "", "", ""),
        Body::Activity => ("session", "", "", ""),
    };
    let ids = [event.workspace_id(), event.session_id(), message, turn, request];
    let [workspace_id, agent_session_id, message_id, turn_id, request_id] =
        ids.iter().all(|id| id.len() <= 1024).then(|| ids.map(String::from))?;
    Some(ReconcileKey {
        kind: kind.into(),
        workspace_id,
        agent_session_id,
        message_id,
        turn_id,
        request_id,
    })
}

//! What the collector holds, misses and wants.

use serde::{Deserialize, Serialize};

use super::{Digest, Heartbeat, Message, Ranges, Refusal, RunId, Seqs, from_json, json};
use crate::Channel;

/// The collector's word to one node. Each stands alone, so a lost receipt only delays the next.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Receipt {
    /// Records that are committed. The node may delete them.
    #[serde(skip_serializing_if = "Seqs::is_empty")]
    pub held: Seqs,
    /// Records of a heartbeat's `awaiting` that never came. The node sends them again.
    #[serde(skip_serializing_if = "Seqs::is_empty")]
    pub missing: Seqs,
    /// Declared losses that are on record. The node stops declaring them.
    #[serde(skip_serializing_if = "Ranges::is_empty")]
    pub noted_lost: Ranges,
    /// Evidence that is whole, checked and committed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub held_blobs: Vec<Digest>,
    /// Evidence to send.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub wanted_blobs: Vec<Wanted>,
}

/// A request for evidence.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Wanted {
    /// The blob.
    pub sha256: Digest,
    /// The first packed byte that the collector lacks.
    #[serde(default)]
    pub offset: u32,
}

impl Receipt {
    /// The largest receipt that a node reads: room for 2,000 ranges and 200 blobs.
    pub const MAX_BYTES: usize = 64 << 10;

    /// The answer to `heartbeat` about records and losses. `held` gives those of a run's records that
    /// are committed, and may leave out any that lie outside the ranges it is asked about.
    pub fn answering<E>(
        heartbeat: &Heartbeat,
        mut held: impl FnMut(RunId, &Ranges) -> Result<Ranges, E>,
    ) -> Result<Self, E> {
        let mut receipt = Self::default();
        for (&run, awaited) in &heartbeat.awaiting {
            let held = held(run, awaited)?;
            let answers = [awaited.within(&held), awaited.without(&held)];
            for (list, mut seqs) in
                [&mut receipt.held, &mut receipt.missing].into_iter().zip(answers)
            {
                seqs.truncate(1000 / heartbeat.awaiting.len());
                list.extend((!seqs.is_empty()).then_some((run, seqs)));
            }
        }
        heartbeat.lost.values().for_each(|seqs| receipt.noted_lost.add(seqs));
        Ok(receipt)
    }

    /// Adds one record to `held`.
    pub fn hold(&mut self, run: RunId, seq: u64) {
        self.held.entry(run).or_default().insert(seq, seq);
    }

    /// The message for the `receipts` topic.
    pub fn to_message(&self) -> Message {
        Message::bare(Channel::Receipts, json(self))
    }

    /// Reads a message from the `receipts` topic.
    pub fn decode(payload: &[u8]) -> Result<Self, Refusal> {
        from_json(payload, Self::MAX_BYTES)
    }
}

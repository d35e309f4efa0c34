//! Accepts each delivery of one epoch of one stream once, in order.

use super::{Delivery, Frame, PROTOCOL_REVISION, Payload, RejectionReason};

/// Follows one epoch of one stream. It never adopts another: its owner makes a new subscriber.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Subscriber {
    /// The stream id and binding id, fixed by the first frame.
    pub identity: Option<(String, String)>,
    /// The epoch, or 0 until the first frame.
    pub epoch: u64,
    /// The last contiguous `seq`.
    pub seq: u64,
}

crate::word_enum!(
    /// Why a subscriber took nothing from a frame.
    Refusal {
        /// The revision is foreign.
        ProtocolMismatch = "protocol_mismatch",
        /// It belongs to another stream.
        StreamIdentityChanged = "stream_identity_changed",
        /// It belongs to another epoch.
        EpochChanged = "epoch_changed",
        /// Something before it is missing.
        SequenceGap = "sequence_gap",
    }
);

/// What a subscriber took from a frame.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Verdict<'f> {
    /// The new deliveries.
    pub accepted: &'f [Delivery],
    /// How many it had already.
    pub duplicates: usize,
}

impl<'f> Verdict<'f> {
    /// The reason of the last accepted discontinuity.
    pub fn reconcile_reason(&self) -> Option<&'f str> {
        self.accepted.iter().rev().find_map(|delivery| match &delivery.payload {
            Payload::Discontinuity(discontinuity) => Some(discontinuity.reason.as_str()),
            _ => None,
        })
    }
}

impl Subscriber {
    /// Judges a decoded frame, and moves the cursor past what it accepts.
    pub fn accept<'f>(&mut self, frame: &'f Frame) -> Result<Verdict<'f>, Refusal> {
        let rejection = frame.lone_rejection().map(|rejected| rejected.reason);
        if frame.protocol_revision != PROTOCOL_REVISION
            && rejection != Some(RejectionReason::ProtocolRevisionMismatch)
        {
            return Err(Refusal::ProtocolMismatch);
        }
        let (stream_id, binding_id) = self
            .identity
            .get_or_insert_with(|| (frame.stream_id.clone(), frame.binding_id.clone()));
        if *stream_id != frame.stream_id || *binding_id != frame.binding_id {
            return Err(Refusal::StreamIdentityChanged);
        }
        if self.epoch == 0 {
            self.epoch = frame.epoch;
        } else if self.epoch != frame.epoch {
            return Err(Refusal::EpochChanged);
        }
        let duplicates = frame.deliveries.partition_point(|delivery| delivery.seq <= self.seq);
        let accepted = &frame.deliveries[duplicates..];
        if accepted.first().is_some_and(|first| first.seq - 1 != self.seq) {
            return Err(Refusal::SequenceGap);
        }
        self.seq = accepted.last().map_or(self.seq, |last| last.seq);
        Ok(Verdict { accepted, duplicates })
    }
}

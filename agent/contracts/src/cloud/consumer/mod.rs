//! The node's end of live-wire: frames in; advisories and `resume` requests out.

mod asking;
mod fence;
mod overlay;
#[cfg(test)]
mod tests;

use std::time::Instant;

use serde::{Deserialize, Serialize};

use self::asking::Asking;
use self::fence::Fence;
pub use self::overlay::Draft;
use self::overlay::Overlay;
use super::{Advisory, Cursor, Resume};
use crate::Name;
use crate::live_wire::{Body, Frame, FrameError, Payload, Refusal, RejectionReason, Subscriber};

/// The cursor goes into every heartbeat, so the ids in it have to stay small.
const MAX_ID_BYTES: usize = 256;

/// All that a consumer needs after a restart. Store it in one transaction with the [`Effects`].
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Progress {
    identity: Option<(String, String)>,
    epoch: u64,
    seq: u64,
    fence: Fence,
    overlay: Overlay,
}

impl Progress {
    /// Where the node stands.
    pub fn cursor(&self) -> Cursor {
        let stream_id = self.identity.as_ref().map_or_default(|(stream, _)| stream.clone());
        Cursor { stream_id, epoch: self.epoch, seq: self.seq }
    }

    /// The advisories whose text is still arriving.
    pub fn drafts(&self) -> Vec<Draft> {
        self.overlay.drafts()
    }

    /// The questions that the cloud has put and nobody has answered. A node answers none.
    pub fn pending_interactions(&self) -> usize {
        self.overlay.pending_interactions()
    }

    fn leave_stream(&mut self) {
        let mut overlay = std::mem::take(&mut self.overlay);
        overlay.leave_stream();
        *self = Self { overlay, ..Self::default() };
    }
}

/// What the owner of a [`Consumer`] has to do about the frames that it handed in.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Effects {
    /// Store these, unless their `event_id` has one already.
    pub advisories: Vec<Advisory>,
    /// Read `policy` again, unless this revision is in force. 0 means in any case.
    pub policy_wanted: Option<u64>,
    /// Log and count these.
    pub troubles: Vec<Trouble>,
}

impl Effects {
    fn want_policy(&mut self, revision: u64) {
        self.policy_wanted = Some(match self.policy_wanted {
            Some(earlier) if earlier == 0 || revision == 0 => 0,
            earlier => earlier.unwrap_or(0).max(revision),
        });
    }

    fn reconcile(&mut self, reason: &str) {
        self.want_policy(0);
        self.troubles.push(Trouble::Discontinuity(crate::text::printable(reason, 60)));
    }
}

/// Something that a consumer refused or lost. It recovers from each by itself.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Trouble {
    /// The frame cannot be decoded.
    #[error("refused a frame: {0}")]
    Undecodable(FrameError),
    /// The frame's ids are too long to keep.
    #[error("refused a frame: its stream id or binding id is over {MAX_ID_BYTES} bytes")]
    LongId,
    /// The frame does not follow the cursor.
    #[error("refused a frame: {0}")]
    OutOfStep(Refusal),
    /// The frame came while live-wire was paused.
    #[error("refused a frame: paused until the next connect")]
    Paused,
    /// The attachment fence broke, so the stream is dropped.
    #[error("dropped the stream: {0}")]
    FenceBroken(&'static str),
    /// An interaction snapshot is not for the attachment's root.
    #[error("refused a snapshot that is not for the attachment's root")]
    ForeignSnapshot,
    /// Something was lost, for this reason.
    #[error("the stream has a discontinuity: {0}")]
    Discontinuity(String),
    /// The publisher will not serve this node.
    #[error("the cloud rejected this node ({0}); paused until the next connect")]
    Rejected(RejectionReason),
}

crate::word_enum!(
    /// How a node's live-wire stream stands.
    StreamState {
        /// There is no link.
        Offline = "offline",
        /// The cloud has not said `streamReady` on this connection.
        Waiting = "waiting",
        /// A gap or an attachment's baseline is open.
        CatchingUp = "catching_up",
        /// Nothing is known to be missing.
        Live = "live",
        /// The cloud sent `rejected`. Paused until the next connect.
        Rejected = "rejected",
    }
);

/// Follows a node's stream through gaps, new epochs, new streams and restarts.
///
/// After each call, publish what [`Self::poll_resume`] gives, and poll again at [`Self::deadline`].
/// A resume confirms its cursor, so store [`Self::progress`] before polling.
#[derive(Debug)]
pub struct Consumer {
    site: Name,
    progress: Progress,
    asking: Asking,
    connected: bool,
    ready: bool,
    rejected: Option<RejectionReason>,
}

impl Consumer {
    /// A consumer for a node at `site` that is not connected yet.
    pub fn new(site: Name, progress: Progress) -> Self {
        Self {
            site,
            progress,
            asking: Asking::default(),
            connected: false,
            ready: false,
            rejected: None,
        }
    }

    /// The link is up and subscribed.
    pub fn handle_connected(&mut self, now: Instant) {
        (self.connected, self.ready, self.rejected) = (true, false, None);
        self.asking = Asking::at(now);
    }

    /// The link is down.
    pub fn handle_disconnected(&mut self) {
        self.connected = false;
    }

    /// Takes one payload of the `live-wire` topic.
    pub fn handle_frame(&mut self, now: Instant, bytes: &[u8], effects: &mut Effects) {
        if let Err(trouble) = self.take_frame(now, bytes, effects) {
            effects.troubles.push(trouble);
        }
    }

    /// The effects could not be stored: goes back to `stored`, and asks for the rest again later.
    pub fn roll_back(&mut self, now: Instant, stored: Progress) {
        self.progress = stored;
        self.asking = Asking::at(now + asking::AFTER_FAILED_WRITE);
    }

    /// The request to publish, if one is due.
    pub fn poll_resume(&mut self, now: Instant) -> Option<Resume> {
        self.deadline().filter(|due| *due <= now)?;
        self.asking.asked(now);
        Some(Resume::new(&self.site, self.progress.cursor()))
    }

    /// When the next request is due.
    pub fn deadline(&self) -> Option<Instant> {
        self.asking.due().filter(|_| self.connected && self.rejected.is_none())
    }

    /// What to store.
    pub fn progress(&self) -> &Progress {
        &self.progress
    }

    /// Why the cloud rejected this node, until the next connect.
    pub fn rejected(&self) -> Option<RejectionReason> {
        self.rejected
    }

    /// How the stream stands.
    pub fn state(&self) -> StreamState {
        if !self.connected {
            StreamState::Offline
        } else if self.rejected.is_some() {
            StreamState::Rejected
        } else if self.asking.gap_is_open() || self.progress.fence.is_open() {
            StreamState::CatchingUp
        } else if self.ready {
            StreamState::Live
        } else {
            StreamState::Waiting
        }
    }

    fn take_frame(
        &mut self,
        now: Instant,
        bytes: &[u8],
        effects: &mut Effects,
    ) -> Result<(), Trouble> {
        if self.rejected.is_some() {
            return Err(Trouble::Paused);
        }
        let frame = Frame::decode(bytes).map_err(Trouble::Undecodable)?;
        if frame.stream_id.len().max(frame.binding_id.len()) > MAX_ID_BYTES {
            return Err(Trouble::LongId);
        }
        let Progress { identity, epoch, seq, .. } = &self.progress;
        let mut subscriber = Subscriber { identity: identity.clone(), epoch: *epoch, seq: *seq };
        let accepted = match (subscriber.accept(&frame), frame.lone_rejection()) {
            (Ok(verdict), _) => verdict.accepted,
            (Err(refusal @ Refusal::ProtocolMismatch), _) => {
                return Err(Trouble::OutOfStep(refusal));
            }
            // A publisher that rejects has no reason to know the cursor.
            (Err(_), Some(rejected)) => return Err(self.pause(rejected.reason)),
            (Err(refusal), None) if self.starts_afresh(&frame, refusal) => {
                self.progress.leave_stream();
                self.asking = Asking::default();
                effects.want_policy(0);
                &frame.deliveries
            }
            (Err(refusal), None) => {
                let last_seq = frame.deliveries.last().map_or(0, |last| last.seq);
                self.asking
                    .saw_gap(now, if refusal == Refusal::SequenceGap { last_seq } else { 0 });
                return Err(Trouble::OutOfStep(refusal));
            }
        };
        for delivery in accepted {
            self.progress
                .identity
                .get_or_insert_with(|| (frame.stream_id.clone(), frame.binding_id.clone()));
            (self.progress.epoch, self.progress.seq) = (frame.epoch, delivery.seq);
            self.asking.advanced_to(delivery.seq);
            self.apply(now, &delivery.payload, effects)?;
        }
        Ok(())
    }

    /// Whether `frame` opens a stream or epoch that replaces the one being followed.
    fn starts_afresh(&self, frame: &Frame, refusal: Refusal) -> bool {
        // A lower epoch is a straggler, unless it is the answer to a request.
        let straggles = refusal == Refusal::EpochChanged
            && frame.epoch < self.progress.epoch
            && self.asking.due().is_none();
        frame.deliveries.first().is_some_and(|first| first.seq == 1) && !straggles
    }

    fn pause(&mut self, reason: RejectionReason) -> Trouble {
        self.rejected = Some(reason);
        Trouble::Rejected(reason)
    }

    /// An error ends the frame.
    fn apply(
        &mut self,
        now: Instant,
        payload: &Payload,
        effects: &mut Effects,
    ) -> Result<(), Trouble> {
        let Progress { fence, overlay, .. } = &mut self.progress;
        let mut fenced = Ok(());
        match payload {
            Payload::Event(event) => {
                fence.note_workspace(event.workspace_id());
                match event.body() {
                    Body::Snapshot { root_turn_id, .. } if !fence.admits_root(root_turn_id) => {
                        effects.troubles.push(Trouble::ForeignSnapshot);
                    }
                    _ => overlay.apply(event, fence.root(), effects),
                }
            }
            Payload::Discontinuity(discontinuity) => {
                overlay.reconcile(discontinuity, |workspace| fence.is_workspace(workspace));
                effects.reconcile(&discontinuity.reason);
            }
            Payload::AttachmentChanged(attachment) => {
                fenced = fence.open(attachment);
                effects.want_policy(0);
            }
            Payload::AttachmentCaughtUp(attachment) => fenced = fence.close(attachment),
            Payload::GoalChanged(goal) => effects.want_policy(goal.revision),
            Payload::StreamReady(_) => self.ready = true,
            Payload::Rejected(rejected) => return Err(self.pause(rejected.reason)),
        }
        fenced.map_err(|why| {
            self.progress.leave_stream();
            (self.asking, self.ready) = (Asking::at(now + asking::AFTER_BROKEN_FENCE), false);
            effects.want_policy(0);
            Trouble::FenceBroken(why)
        })
    }
}

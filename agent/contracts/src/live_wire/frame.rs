//! What a frame holds.

use std::borrow::Cow;

use super::control::normal_form;
use super::json::{Document, Object, Shape, utf8};
use super::{Attachment, Discontinuity, Event, GoalChanged, Rejected, ShapeError, StreamReady};

/// Consecutive deliveries of one stream.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Frame {
    /// [`super::PROTOCOL_REVISION`], except in a frame that only rejects.
    pub protocol_revision: String,
    /// With `binding_id`, the stream's identity.
    pub stream_id: String,
    /// With `stream_id`, the stream's identity.
    pub binding_id: String,
    /// Numbering starts again in each epoch. At least 1.
    pub epoch: u64,
    /// At least one.
    pub deliveries: Vec<Delivery>,
}

impl Frame {
    /// The rejection, if the frame holds that and nothing else.
    pub fn lone_rejection(&self) -> Option<&Rejected> {
        match &self.deliveries[..] {
            [Delivery { payload: Payload::Rejected(rejected), .. }] => Some(rejected),
            _ => None,
        }
    }
}

/// One numbered event or control.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Delivery {
    /// Counts from 1 in each epoch.
    pub seq: u64,
    /// What is delivered.
    pub payload: Payload,
}

crate::word_enum!(
    /// The kinds of delivery, in the order of their numbers.
    Kind {
        /// 1.
        Event = "event",
        /// 2.
        Discontinuity = "discontinuity",
        /// 3.
        AttachmentChanged = "attachmentChanged",
        /// 4.
        GoalChanged = "goalChanged",
        /// 5.
        StreamReady = "streamReady",
        /// 6.
        Rejected = "rejected",
        /// 7.
        AttachmentCaughtUp = "attachmentCaughtUp",
    }
);

impl Kind {
    /// The number on the wire.
    pub const fn number(self) -> u8 {
        self as u8 + 1
    }

    /// The kind with this number.
    pub fn from_number(number: u64) -> Option<Self> {
        Self::ALL.iter().copied().find(|kind| u64::from(kind.number()) == number)
    }
}

/// An event or a control.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Payload {
    /// Something happened in a session.
    Event(Event),
    /// Something was lost.
    Discontinuity(Discontinuity),
    /// A baseline opens.
    AttachmentChanged(Attachment),
    /// The goal has to be read again.
    GoalChanged(GoalChanged),
    /// The transport is connected.
    StreamReady(StreamReady),
    /// The publisher will not serve this subscriber.
    Rejected(Rejected),
    /// The baseline is complete.
    AttachmentCaughtUp(Attachment),
}

impl Payload {
    /// Reads a payload's JSON. A bad event becomes an `invalid_delivery` discontinuity.
    pub fn decode(kind: Kind, json: &[u8]) -> Result<Self, ShapeError> {
        fn control<T>(json: &[u8], read: fn(&mut Object<'_>) -> Shape<T>) -> Shape<T> {
            Document::parse(utf8(json)?)?.root().object(read)
        }
        let invalid =
            |_| Discontinuity { reason: "invalid_delivery".into(), reconcile_keys: vec![] };
        Ok(match kind {
            Kind::Event => {
                Event::parse(json).map_err(invalid).map_or_else(Self::Discontinuity, Self::Event)
            }
            Kind::Discontinuity => Self::Discontinuity(control(json, Discontinuity::read)?),
            Kind::AttachmentChanged => Self::AttachmentChanged(control(json, Attachment::read)?),
            Kind::GoalChanged => Self::GoalChanged(control(json, GoalChanged::read)?),
            Kind::StreamReady => Self::StreamReady(control(json, StreamReady::read)?),
            Kind::Rejected => Self::Rejected(control(json, Rejected::read)?),
            Kind::AttachmentCaughtUp => Self::AttachmentCaughtUp(control(json, Attachment::read)?),
        })
    }

    /// Which kind this is.
    pub fn kind(&self) -> Kind {
        match self {
            Self::Event(_) => Kind::Event,
            Self::Discontinuity(_) => Kind::Discontinuity,
            Self::AttachmentChanged(_) => Kind::AttachmentChanged,
            Self::GoalChanged(_) => Kind::GoalChanged,
            Self::StreamReady(_) => Kind::StreamReady,
            Self::Rejected(_) => Kind::Rejected,
            Self::AttachmentCaughtUp(_) => Kind::AttachmentCaughtUp,
        }
    }

    /// An event as it was sent, or a control in its normal form.
    pub fn json(&self) -> Cow<'_, str> {
        match self {
            Self::Event(event) => event.json().into(),
            Self::Discontinuity(control) => normal_form(control).into(),
            Self::AttachmentChanged(control) | Self::AttachmentCaughtUp(control) => {
                normal_form(control).into()
            }
            Self::GoalChanged(control) => normal_form(control).into(),
            Self::StreamReady(control) => normal_form(control).into(),
            Self::Rejected(control) => normal_form(control).into(),
        }
    }
}

//! Frames as protobuf. Derived decoding would accept unknown and repeated fields.

use prost::encoding::{WireType, decode_key, decode_varint, encode_key, encode_varint};

use super::json::is_blank;
use super::{Delivery, Frame, Kind, PROTOCOL_REVISION, Payload, ShapeError};

/// The most bytes in a frame.
pub const MAX_FRAME_BYTES: usize = 2 << 20;
/// The most bytes in a delivery.
pub const MAX_DELIVERY_BYTES: usize = 1 << 20;

const REVISION: u32 = 1;
const STREAM_ID: u32 = 2;
const BINDING_ID: u32 = 3;
const EPOCH: u32 = 4;
const DELIVERY: u32 = 5;

const SEQ: u32 = 1;
const KIND: u32 = 2;

fn payload_field(kind: Kind) -> u32 {
    u32::from(kind.number()) + 2
}

/// Why a whole frame is refused.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum FrameError {
    /// The protobuf is broken, or lacks something.
    #[error("{0}")]
    Malformed(&'static str),
    /// A control breaks its rules.
    #[error("bad {0} control: {1}")]
    Control(Kind, ShapeError),
    /// The revision is foreign.
    #[error("the protocol revision is not {PROTOCOL_REVISION}")]
    ProtocolMismatch,
    /// The numbers within the frame are not consecutive.
    #[error("the deliveries are not numbered consecutively")]
    SequenceGap,
    /// A delivery, or a frame being encoded, is over its limit.
    #[error("{0}")]
    TooLarge(&'static str),
}

use FrameError::{Malformed, TooLarge};

const FRAME_OVER_LIMIT: &str = "the frame is over 2 MiB";

impl FrameError {
    /// The name of the error's class.
    pub fn class(&self) -> &'static str {
        match self {
            Self::Malformed(_) | Self::Control(..) => "invalid_frame",
            Self::ProtocolMismatch => "protocol_mismatch",
            Self::SequenceGap => "sequence_gap",
            Self::TooLarge(_) => "too_large",
        }
    }
}

impl Frame {
    /// Reads and checks a frame.
    pub fn decode(mut bytes: &[u8]) -> Result<Self, FrameError> {
        if bytes.len() > MAX_FRAME_BYTES {
            return Err(Malformed(FRAME_OVER_LIMIT));
        }
        let (mut revision, mut stream_id, mut binding_id, mut epoch) = (None, None, None, None);
        let mut deliveries = Vec::new();
        while !bytes.is_empty() {
            match take_field(&mut bytes)? {
                (REVISION, Field::Bytes(text)) => set_once(&mut revision, text)?,
                (STREAM_ID, Field::Bytes(text)) => set_once(&mut stream_id, text)?,
                (BINDING_ID, Field::Bytes(text)) => set_once(&mut binding_id, text)?,
                (EPOCH, Field::Varint(number)) => set_once(&mut epoch, number)?,
                (DELIVERY, Field::Bytes(delivery)) => deliveries.push(decode_delivery(delivery)?),
                _ => return Err(Malformed("the frame has an unknown or mistyped field")),
            }
        }
        let id = |id: Option<&[u8]>| {
            String::from_utf8(id.unwrap_or_default().into())
                .map_err(|_| Malformed("an id is not UTF-8"))
        };
        let frame = Self {
            protocol_revision: String::from_utf8_lossy(revision.unwrap_or_default()).into(),
            stream_id: id(stream_id)?,
            binding_id: id(binding_id)?,
            epoch: epoch.unwrap_or_default(),
            deliveries,
        };
        frame.check().map(|()| frame)
    }

    /// The canonical bytes of a frame that [`Self::decode`] would accept.
    pub fn encode(&self) -> Result<Vec<u8>, FrameError> {
        let mut bytes = Vec::new();
        put_bytes(REVISION, self.protocol_revision.as_bytes(), &mut bytes);
        put_bytes(STREAM_ID, self.stream_id.as_bytes(), &mut bytes);
        put_bytes(BINDING_ID, self.binding_id.as_bytes(), &mut bytes);
        put_varint(EPOCH, self.epoch, &mut bytes);
        for delivery in &self.deliveries {
            put_bytes(DELIVERY, &delivery.encode()?, &mut bytes);
        }
        self.check()?;
        if bytes.len() > MAX_FRAME_BYTES { Err(TooLarge(FRAME_OVER_LIMIT)) } else { Ok(bytes) }
    }

    fn check(&self) -> Result<(), FrameError> {
        let consecutive = |pair: &[Delivery]| pair[0].seq.checked_add(1) == Some(pair[1].seq);
        if is_blank(&self.stream_id) || is_blank(&self.binding_id) {
            Err(Malformed("the frame lacks a stream id or a binding id"))
        } else if self.epoch == 0 || self.deliveries.is_empty() {
            Err(Malformed("the frame lacks an epoch or a delivery"))
        } else if !self.deliveries.windows(2).all(consecutive) {
            Err(FrameError::SequenceGap)
        } else if self.protocol_revision != PROTOCOL_REVISION && self.lone_rejection().is_none() {
            Err(FrameError::ProtocolMismatch)
        } else {
            Ok(())
        }
    }
}

impl Delivery {
    /// The content of one of a frame's delivery fields.
    pub fn encode(&self) -> Result<Vec<u8>, FrameError> {
        let (kind, json) = (self.payload.kind(), self.payload.json());
        let mut bytes = Vec::with_capacity(json.len() + 20);
        put_varint(SEQ, self.seq, &mut bytes);
        put_varint(KIND, kind.number().into(), &mut bytes);
        put_bytes(payload_field(kind), json.as_bytes(), &mut bytes);
        split_delivery(&bytes)?;
        // An event cannot be made without being checked, but a control's fields are open.
        if kind != Kind::Event {
            decode_payload(kind, json.as_bytes())?;
        }
        Ok(bytes)
    }
}

fn decode_delivery(bytes: &[u8]) -> Result<Delivery, FrameError> {
    let (seq, kind, json) = split_delivery(bytes)?;
    Ok(Delivery { seq, payload: decode_payload(kind, json)? })
}

fn decode_payload(kind: Kind, json: &[u8]) -> Result<Payload, FrameError> {
    Payload::decode(kind, json).map_err(|error| FrameError::Control(kind, error))
}

fn split_delivery(mut bytes: &[u8]) -> Result<(u64, Kind, &[u8]), FrameError> {
    if bytes.len() > MAX_DELIVERY_BYTES {
        return Err(TooLarge("a delivery is over 1 MiB"));
    }
    let (mut seq, mut kind, mut payload) = (None, None, None);
    while !bytes.is_empty() {
        match take_field(&mut bytes)? {
            (SEQ, Field::Varint(number)) => set_once(&mut seq, number)?,
            (KIND, Field::Varint(number)) => set_once(&mut kind, number)?,
            (field, Field::Bytes(json)) => set_once(&mut payload, (field, json))?,
            _ => return Err(Malformed("a delivery has an unknown or mistyped field")),
        }
    }
    match (seq, kind.and_then(Kind::from_number), payload) {
        (Some(seq @ 1..), Some(kind), Some((field, json))) if field == payload_field(kind) => {
            Ok((seq, kind, json))
        }
        _ => Err(Malformed("a delivery lacks its seq, its kind or that kind's payload")),
    }
}

enum Field<'a> {
    Varint(u64),
    Bytes(&'a [u8]),
}

fn take_field<'a>(bytes: &mut &'a [u8]) -> Result<(u32, Field<'a>), FrameError> {
    let mut take = || {
        let (number, wire_type) = decode_key(bytes).ok()?;
        let varint = decode_varint(bytes).ok()?;
        match wire_type {
            WireType::Varint => Some((number, Field::Varint(varint))),
            WireType::LengthDelimited => {
                Some((number, Field::Bytes(bytes.split_off(..varint.try_into().ok()?)?)))
            }
            _ => None,
        }
    };
    take().ok_or(Malformed("a field is cut short or is not protobuf"))
}

fn set_once<T>(slot: &mut Option<T>, value: T) -> Result<(), FrameError> {
    slot.replace(value).map_or(Ok(()), |_| Err(Malformed("a field is repeated")))
}

fn put_varint(field: u32, number: u64, out: &mut Vec<u8>) {
    encode_key(field, WireType::Varint, out);
    encode_varint(number, out);
}

fn put_bytes(field: u32, bytes: &[u8], out: &mut Vec<u8>) {
    encode_key(field, WireType::LengthDelimited, out);
    encode_varint(bytes.len() as u64, out);
    out.extend_from_slice(bytes);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::live_wire::Discontinuity;

    /// A delivery that encodes to `bytes`, which must need a three-byte length.
    fn delivery(seq: u64, bytes: usize) -> Delivery {
        let reason = "x".repeat(bytes - r#"{"reason":""}"#.len() - 8);
        Delivery {
            seq,
            payload: Payload::Discontinuity(Discontinuity { reason, reconcile_keys: vec![] }),
        }
    }

    fn frame(deliveries: Vec<Delivery>) -> Frame {
        let (stream_id, binding_id) = ("s".into(), "b".into());
        Frame {
            protocol_revision: PROTOCOL_REVISION.into(),
            stream_id,
            binding_id,
            epoch: 1,
            deliveries,
        }
    }

    /// `bytes` with one more byte of padding in the one-byte varint at `at`.
    fn padded(mut bytes: Vec<u8>, at: usize) -> Vec<u8> {
        bytes[at] |= 0x80;
        bytes.insert(at + 1, 0);
        bytes
    }

    #[test]
    fn a_delivery_may_be_one_mebibyte_and_no_more() {
        let full = frame(vec![delivery(1, MAX_DELIVERY_BYTES)]);
        let content = full.deliveries[0].encode().unwrap();
        assert_eq!(content.len(), 1_048_576);
        let bytes = full.encode().unwrap();
        assert_eq!(Frame::decode(&bytes).unwrap(), full);

        let mut over = bytes[..bytes.len() - content.len() - 4].to_vec();
        put_bytes(DELIVERY, &padded(content, 1), &mut over);
        assert_eq!(Frame::decode(&over).unwrap_err().class(), "too_large");
        let over = frame(vec![delivery(1, MAX_DELIVERY_BYTES + 1)]);
        assert_eq!(over.encode().unwrap_err().class(), "too_large");
    }

    #[test]
    fn a_frame_may_be_two_mebibytes_and_no_more() {
        let sized = |spare: usize| {
            frame(vec![delivery(1, MAX_DELIVERY_BYTES), delivery(2, MAX_DELIVERY_BYTES - spare)])
        };
        let bytes = sized(41).encode().unwrap();
        assert_eq!(bytes.len(), 2_097_152);
        assert_eq!(Frame::decode(&bytes).unwrap(), sized(41));

        assert_eq!(Frame::decode(&padded(bytes, 1)), Err(Malformed(FRAME_OVER_LIMIT)));
        assert_eq!(sized(40).encode().unwrap_err().class(), "too_large");
    }

    #[test]
    fn the_encoder_refuses_what_the_decoder_would() {
        let good = frame(vec![delivery(1, 30), delivery(2, 30)]);
        let class = |spoil: fn(&mut Frame)| {
            let mut frame = good.clone();
            spoil(&mut frame);
            frame.encode().unwrap_err().class()
        };
        assert_eq!(class(|frame| frame.epoch = 0), "invalid_frame");
        assert_eq!(class(|frame| frame.stream_id = " ".into()), "invalid_frame");
        assert_eq!(class(|frame| frame.deliveries[0].seq = 0), "invalid_frame");
        assert_eq!(class(|frame| frame.deliveries[0] = delivery(1, 21)), "invalid_frame");
        assert_eq!(class(|frame| frame.deliveries[1].seq = 3), "sequence_gap");
        assert_eq!(class(|frame| frame.protocol_revision.clear()), "protocol_mismatch");
    }

    #[test]
    fn unknown_and_repeated_fields_are_refused() {
        for field in [EPOCH, 6] {
            let mut bytes = frame(vec![delivery(1, 30)]).encode().unwrap();
            put_varint(field, 1, &mut bytes);
            assert_eq!(Frame::decode(&bytes).unwrap_err().class(), "invalid_frame");
        }
    }
}

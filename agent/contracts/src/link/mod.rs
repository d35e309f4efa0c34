//! The link between a node and its collector, as `docs/protocol.md` describes it.
//!
//! A node numbers each [`Escalation`](crate::Escalation) into a [`Record`] and sends it alone or in a
//! batch, both of which arrive as [`Sealed`]. Evidence follows in [`Chunk`]s. The node's [`Heartbeat`]
//! says what it awaits confirmation of, and the collector's [`Receipt`] answers.

mod bundle;
mod chunk;
mod digest;
mod heartbeat;
mod key;
mod ranges;
mod receipt;
mod record;
mod row;
mod sealed;
mod standing;

#[cfg(test)]
mod tests;

pub use bundle::{BundleError, BundleItem, BundleReader, BundleWriter};
pub use chunk::{Chunk, MAX_BLOB_BYTES, pack_blob, unpack_blob};
pub use digest::Digest;
pub use heartbeat::{
    Boot, Health, Heartbeat, LossCause, Losses, Presence, Queue, Rescue, SensorHealth,
};
pub use key::{NodeKey, PublicKey, Signature};
pub use ranges::{Ranges, Seqs};
pub use receipt::{Receipt, Wanted};
pub use record::{Record, RunId, Uptime};
pub use sealed::{MAX_BATCH_BYTES, MAX_BATCH_RECORDS, Sealed};
pub use standing::Standing;

use crate::{Channel, InvalidValue, Telemetry};

/// MQTT 5 user properties.
pub type Properties = Vec<(String, String)>;

/// What to publish, at QoS 1, on one of a node's topics.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Message {
    /// The topic's last part. Only [`Channel::Status`] is retained.
    pub channel: Channel,
    /// The payload.
    pub payload: Vec<u8>,
    /// The user properties.
    pub properties: Properties,
}

impl Message {
    /// A message with no user properties.
    pub fn bare(channel: Channel, payload: Vec<u8>) -> Self {
        Self { channel, payload, properties: Vec::new() }
    }

    /// A telemetry record, with the `trace_id` as a user property.
    pub fn telemetry(record: &Telemetry) -> Self {
        Self::traced(record.channel(), json(record), record.trace_id())
    }

    /// A telemetry record that is JSON already.
    pub fn traced(channel: Channel, payload: Vec<u8>, trace_id: uuid::Uuid) -> Self {
        Self { channel, payload, properties: vec![("trace_id".to_owned(), trace_id.to_string())] }
    }
}

/// Why a message was not taken.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    /// It cannot be read.
    #[error("{0}")]
    Malformed(String),
    /// It is past a stated limit.
    #[error("{what} exceeds the limit of {limit}")]
    TooLarge {
        /// What was counted.
        what: &'static str,
        /// The most that is taken.
        limit: usize,
    },
    /// It was altered, or signed by another key or for another node.
    #[error("the signature does not fit this node's key")]
    BadSignature,
    /// Evidence is not what its name says.
    #[error("the evidence does not have the SHA-256 that names it")]
    WrongHash,
}

impl Refusal {
    fn malformed(cause: impl std::fmt::Display) -> Self {
        Self::Malformed(crate::text::printable(&cause.to_string(), 200))
    }

    /// Refuses a `size` over `limit`. `what` names it.
    pub fn unless_within(size: usize, limit: usize, what: &'static str) -> Result<(), Self> {
        if size <= limit { Ok(()) } else { Err(Self::TooLarge { what, limit }) }
    }
}

impl From<InvalidValue> for Refusal {
    fn from(cause: InvalidValue) -> Self {
        Self::malformed(cause)
    }
}

/// The value of the user property `name`.
pub fn property<'a>(properties: &'a [(String, String)], name: &str) -> Option<&'a str> {
    properties.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
}

fn required<T>(properties: &[(String, String)], name: &str) -> Result<T, Refusal>
where
    T: std::str::FromStr<Err: std::fmt::Display>,
{
    optional(properties, name)?
        .ok_or_else(|| Refusal::malformed(format_args!("the user property `{name}` is missing")))
}

fn optional<T>(properties: &[(String, String)], name: &str) -> Result<Option<T>, Refusal>
where
    T: std::str::FromStr<Err: std::fmt::Display>,
{
    let parsed = property(properties, name).map(str::parse).transpose();
    parsed.map_err(|cause| Refusal::malformed(format_args!("user property `{name}`: {cause}")))
}

fn json(value: &impl serde::Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("the link's types have only text keys and finite numbers")
}

pub(crate) fn from_json<T: serde::de::DeserializeOwned>(
    payload: &[u8],
    limit: usize,
) -> Result<T, Refusal> {
    Refusal::unless_within(payload.len(), limit, "the payload's size in bytes")?;
    serde_json::from_slice(payload).map_err(Refusal::malformed)
}

fn deflate(bytes: &[u8], level: i32) -> Vec<u8> {
    zstd::bulk::compress(bytes, level).expect("zstd fails only when memory runs out")
}

/// Allocates what the frame states, and only if that is within `limit`.
fn inflate(frame: &[u8], limit: usize) -> Result<Vec<u8>, Refusal> {
    let Ok(Some(size)) = zstd::zstd_safe::get_frame_content_size(frame) else {
        return Err(Refusal::malformed("not a zstd frame that states its size"));
    };
    let size = usize::try_from(size).unwrap_or(usize::MAX);
    Refusal::unless_within(size, limit, "the inflated size in bytes")?;
    zstd::bulk::decompress(frame, size).map_err(Refusal::malformed)
}

/// Gives a type with `Display` and `FromStr` the same spelling in JSON and in `Debug`.
macro_rules! written_as_text {
    ($name:ident) => {
        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
            }
        }

        impl std::fmt::Debug for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                std::fmt::Display::fmt(self, f)
            }
        }
    };
}

use written_as_text;

fn from_hex<const N: usize>(text: &str, expected: &'static str) -> Result<[u8; N], InvalidValue> {
    // The library would also take a leading `0x`.
    let bytes = hex::decode_to_array(text).ok().filter(|_| text.len() == 2 * N);
    bytes.ok_or_else(|| InvalidValue::new(text, expected))
}

//! Evidence on its way: one zstd frame, cut into pieces.

use prost::Message as _;

use super::{Digest, Message, Refusal, deflate, inflate};
use crate::Channel;

/// The largest blob, before compression.
pub const MAX_BLOB_BYTES: usize = 8 << 20;
/// What zstd can make of the largest blob.
const MAX_PACKED_BYTES: usize = MAX_BLOB_BYTES + MAX_BLOB_BYTES / 128;

/// `bytes` as they are stored and sent.
pub fn pack_blob(bytes: &[u8]) -> Vec<u8> {
    deflate(bytes, 3)
}

/// The blob that `packed` holds, if it is the one that `digest` names.
pub fn unpack_blob(packed: &[u8], digest: &Digest) -> Result<Vec<u8>, Refusal> {
    let bytes = inflate(packed, MAX_BLOB_BYTES)?;
    if Digest::of(&bytes) == *digest { Ok(bytes) } else { Err(Refusal::WrongHash) }
}

/// A piece of a packed blob. Pieces vary in size, and one that is sent again may overlap others.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Chunk {
    /// The SHA-256 of the blob before packing.
    pub digest: Digest,
    /// The size of the whole packed blob.
    pub total: u32,
    /// Where `data` starts in the packed blob.
    pub offset: u32,
    /// At least one byte.
    pub data: Vec<u8>,
}

#[derive(prost::Message)]
struct Wire {
    #[prost(bytes, tag = "1")]
    sha256: Vec<u8>,
    #[prost(uint32, tag = "2")]
    total: u32,
    #[prost(uint32, tag = "3")]
    offset: u32,
    #[prost(bytes, tag = "4")]
    data: Vec<u8>,
}

impl Chunk {
    /// The most data in one chunk.
    pub const MAX_DATA_BYTES: usize = 256 << 10;
    /// The most that encoding adds to the data.
    pub const OVERHEAD_BYTES: usize = 52;

    /// Where the next chunk starts.
    pub fn end(&self) -> u32 {
        self.offset.saturating_add(self.data.len() as u32)
    }

    /// The chunk for the `blobs` topic.
    pub fn into_message(self) -> Message {
        let Self { digest, total, offset, data } = self;
        let wire = Wire { sha256: digest.0.to_vec(), total, offset, data };
        Message::bare(Channel::Blobs, wire.encode_to_vec())
    }

    /// Reads a message from the `blobs` topic.
    pub fn decode(payload: &[u8]) -> Result<Self, Refusal> {
        let limit = Self::MAX_DATA_BYTES + Self::OVERHEAD_BYTES;
        Refusal::unless_within(payload.len(), limit, "the chunk's size in bytes")?;
        let Wire { sha256, total, offset, data } =
            Wire::decode(payload).map_err(Refusal::malformed)?;
        Refusal::unless_within(total as usize, MAX_PACKED_BYTES, "the blob's size in bytes")?;
        let digest =
            sha256.try_into().map_err(|_| Refusal::malformed("the chunk names no blob"))?;
        let chunk = Self { digest: Digest(digest), total, offset, data };
        if chunk.data.is_empty() || chunk.end() > total {
            return Err(Refusal::malformed("the chunk is empty or lies outside its blob"));
        }
        Ok(chunk)
    }
}

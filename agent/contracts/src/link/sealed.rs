//! Records under a signature: one as JSON, or many as a batch.

use prost::Message as _;

use super::row::{Streams, expand};
use super::{
    Digest, Message, NodeKey, PublicKey, Record, Refusal, Signature, deflate, inflate, required,
};
use crate::{Channel, NodeName};

/// The most records in one batch.
pub const MAX_BATCH_RECORDS: usize = 2000;
/// The most bytes in a batch, and in its rows when inflated. Records fit if their
/// [`Record::to_bytes`] add up to no more than half of this.
pub const MAX_BATCH_BYTES: usize = 1 << 20;

const ZSTD_LEVEL: i32 = 6;

#[derive(prost::Message)]
struct Batch {
    #[prost(bytes, tag = "1")]
    rows: Vec<u8>,
    #[prost(bytes, tag = "2")]
    opaque: Vec<u8>,
    #[prost(bytes, tag = "3")]
    sig: Vec<u8>,
}

impl Message {
    /// `record` for the `escalations` topic.
    pub fn escalation(record: &Record, node: &NodeName, key: &NodeKey) -> Self {
        let signature = key.sign(node, Channel::Escalations, &[record.hash()]);
        let mut properties = record.properties();
        properties.push(("sig".to_owned(), signature.to_string()));
        Self { channel: Channel::Escalations, payload: record.payload(), properties }
    }

    /// `records` for the `batches` topic. They may be in any order and of any runs, but each that
    /// does not follow its predecessor costs 32 bytes more.
    pub fn batch(records: &[Record], node: &NodeName, key: &NodeKey) -> Self {
        let (mut streams, mut hashes) = (Streams::default(), Vec::with_capacity(records.len()));
        for record in records {
            streams.push(record, hashes.last() == Some(&record.prev));
            hashes.push(record.hash());
        }
        let batch = Batch {
            rows: deflate(&streams.rows, ZSTD_LEVEL),
            opaque: streams.opaque,
            sig: key.sign(node, Channel::Escalations, &hashes).0.to_vec(),
        };
        Self::bare(Channel::Batches, batch.encode_to_vec())
    }
}

/// The records of one message. Trust nothing in it before [`Self::verify`].
#[derive(Debug, Clone, PartialEq)]
pub struct Sealed {
    /// At least one record.
    pub records: Vec<Record>,
    /// The hash of each record.
    pub hashes: Vec<Digest>,
    /// The signature over `hashes`. Kept with them, it proves the records again at any time.
    pub signature: Signature,
}

impl Sealed {
    /// Reads a message from the `escalations` topic.
    pub fn from_escalation(
        payload: &[u8],
        properties: &[(String, String)],
    ) -> Result<Self, Refusal> {
        let record = Record::from_publish(payload, properties)?;
        let signature = required(properties, "sig")?;
        Ok(Self { hashes: vec![record.hash()], records: vec![record], signature })
    }

    /// Reads a message from the `batches` topic.
    pub fn from_batch(payload: &[u8]) -> Result<Self, Refusal> {
        Refusal::unless_within(payload.len(), MAX_BATCH_BYTES, "the batch's size in bytes")?;
        let batch = Batch::decode(payload).map_err(Refusal::malformed)?;
        let signature =
            batch.sig.try_into().map_err(|_| Refusal::malformed("the batch has no signature"))?;
        let (records, hashes) = expand(&inflate(&batch.rows, MAX_BATCH_BYTES)?, &batch.opaque)?;
        Ok(Self { records, hashes, signature: Signature(signature) })
    }

    /// Checks that `key` signed these records as `node`.
    pub fn verify(&self, node: &NodeName, key: &PublicKey) -> Result<(), Refusal> {
        key.verify_records(node, &self.hashes, &self.signature)
    }
}

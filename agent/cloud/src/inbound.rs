//! Reads what comes from a node. This needs no database, so it runs beside the ledger.

use std::collections::HashMap;

use rooivalk_contracts::cloud::Resume;
use rooivalk_contracts::link::{
    Chunk, Heartbeat, Message, PublicKey, Record, Refusal, Sealed, property,
};
use rooivalk_contracts::text::printable;
use rooivalk_contracts::{Channel, NodeName, Telemetry, Timestamp};
use serde::de::DeserializeOwned;

const MAX_TELEMETRY_BYTES: usize = 4096;
/// Past this many nodes, the ledger checks some signatures itself.
const MAX_REMEMBERED_KEYS: usize = 1 << 17;
/// What a message or a record costs in memory beside its text.
const OVERHEAD_BYTES: usize = 1024;

/// A message that could be read. Whether to believe it is for the ledger to say.
pub struct Inbound {
    pub message: Message,
    pub content: Content,
    pub received_at: Timestamp,
    /// Whether it was kept somewhere on the way, so that its age is unknown.
    pub delayed: bool,
    /// Its row in `set_aside`, if it was held there.
    pub held_as: Option<i64>,
}

pub enum Content {
    Records(Records),
    Heartbeat(Box<Heartbeat>),
    /// A technician asks whether this key would be taken. It changes nothing.
    Probe {
        key: Box<PublicKey>,
        nonce: String,
    },
    Chunk(Chunk),
    Telemetry(Telemetry),
    Resume(Resume),
}

/// The records of one message.
pub struct Records {
    pub sealed: Sealed,
    /// Each record's packet as JSON.
    pub packets: Vec<String>,
    /// A key that is known to have signed them.
    pub signed_by: Option<[u8; 32]>,
}

impl Records {
    pub fn new(sealed: Sealed, signed_by: Option<&PublicKey>) -> Self {
        let json = |record| String::from_utf8(Record::payload(record));
        let packets =
            sealed.records.iter().map(|record| json(record).unwrap_or_default()).collect();
        Self { sealed, packets, signed_by: signed_by.map(|key| key.to_bytes()) }
    }
}

impl Inbound {
    pub fn read(
        node: &NodeName,
        message: Message,
        received_at: Timestamp,
    ) -> Result<Self, Refusal> {
        let Message { channel, payload, properties } = &message;
        let records = |sealed| Content::Records(Records::new(sealed, None));
        let content = match channel {
            Channel::Escalations => records(Sealed::from_escalation(payload, properties)?),
            Channel::Batches => records(Sealed::from_batch(payload)?),
            Channel::Status => {
                let heartbeat = Heartbeat::open(node, payload, properties)?;
                match property(properties, "probe").map(|nonce| printable(nonce, 64)) {
                    Some(nonce) => Content::Probe { key: heartbeat.public_key.into(), nonce },
                    None => Content::Heartbeat(heartbeat.into()),
                }
            }
            Channel::Blobs => Content::Chunk(Chunk::decode(payload)?),
            Channel::Resume => Content::Resume(Resume::parse(payload)?),
            Channel::RoutingTelemetry => {
                let trace_id = property(properties, "trace_id").and_then(|id| id.parse().ok());
                let trace_id =
                    trace_id.ok_or_else(|| malformed("it has no `trace_id` property"))?;
                Content::Telemetry(Telemetry::Routing { trace_id, decision: telemetry(payload)? })
            }
            Channel::ModelTelemetry => Content::Telemetry(Telemetry::Model(telemetry(payload)?)),
            Channel::ToolTelemetry => Content::Telemetry(Telemetry::Tool(telemetry(payload)?)),
            Channel::LiveWire | Channel::Receipts | Channel::Policy => {
                return Err(malformed("only a collector writes to this topic"));
            }
        };
        Ok(Self { message, content, received_at, delayed: false, held_as: None })
    }

    /// About how many bytes of memory it takes.
    pub fn weight(&self) -> usize {
        let expanded = match &self.content {
            Content::Records(Records { packets, .. }) => {
                packets.iter().map(|json| 2 * json.len() + OVERHEAD_BYTES / 2).sum()
            }
            _ => self.message.payload.len(),
        };
        message_bytes(&self.message.payload, &self.message.properties) + expanded
    }
}

/// About how many bytes a message takes, in memory or in the database.
pub fn message_bytes(payload: &[u8], properties: &[(String, String)]) -> usize {
    let properties = properties.iter().map(|(name, value)| name.len() + value.len() + 64);
    OVERHEAD_BYTES + payload.len() + properties.sum::<usize>()
}

fn telemetry<T: DeserializeOwned>(payload: &[u8]) -> Result<T, Refusal> {
    Refusal::unless_within(payload.len(), MAX_TELEMETRY_BYTES, "the size in bytes")?;
    serde_json::from_slice(payload).map_err(|error| malformed(&error.to_string()))
}

fn malformed(cause: &str) -> Refusal {
    Refusal::Malformed(printable(cause, 200))
}

/// Checks signatures ahead of the ledger, against the key in each node's last heartbeat. The
/// ledger then only compares that key with the pinned one.
#[derive(Default)]
pub struct Precheck(HashMap<NodeName, PublicKey>);

impl Precheck {
    pub fn apply(&mut self, node: &NodeName, inbound: &mut Inbound) {
        match &mut inbound.content {
            Content::Heartbeat(heartbeat) => {
                if self.0.len() >= MAX_REMEMBERED_KEYS && !self.0.contains_key(node) {
                    self.0.clear();
                }
                self.0.insert(node.clone(), heartbeat.public_key);
            }
            Content::Records(records) => {
                let signer =
                    self.0.get(node).filter(|key| records.sealed.verify(node, key).is_ok());
                records.signed_by = signer.map(|key| key.to_bytes());
            }
            _ => {}
        }
    }
}

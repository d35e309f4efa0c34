//! The retained `status` message, which is also the last will.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{
    Digest, Message, NodeKey, PublicKey, Ranges, Refusal, RunId, Seqs, Uptime, from_json, json,
    required,
};
use crate::cloud::Cursor;
use crate::{Channel, NodeName, Position, Timestamp, word_enum};

/// How a node is, and what it waits for. A last will has only the first four fields.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Heartbeat {
    /// Whether the node is connected.
    pub state: Presence,
    /// The key that signs this node's records.
    pub public_key: PublicKey,
    /// The agent's present run.
    pub run: RunId,
    /// The agent's version.
    pub version: String,
    /// The highest `seq` so far.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seq: Option<u64>,
    /// The node's clock, if it is set.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub time: Option<Timestamp>,
    /// The same moment since boot.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub uptime: Option<Uptime>,
    /// The next heartbeat comes within this many seconds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub interval_s: Option<u32>,
    /// Sensors, position and policy.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub health: Option<Health>,
    /// The store's counts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub queue: Option<Queue>,
    /// Records that the broker took and no receipt has covered: the oldest, if there are many.
    #[serde(default, skip_serializing_if = "Seqs::is_empty")]
    pub awaiting: Seqs,
    /// The same for evidence.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub awaiting_blobs: Vec<Digest>,
    /// Evidence that was asked for and will not come: it is gone, or may not leave the node.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unavailable_blobs: Vec<Digest>,
    /// Records that the node gave up, until a receipt notes them.
    #[serde(default, skip_serializing_if = "Losses::is_empty")]
    pub lost: Losses,
    /// The latest time that the store was found damaged.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rescue: Option<Rescue>,
    /// Earlier boots that made records before their clock was set, and later learned the time.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub boots: Vec<Boot>,
}

word_enum!(
    /// Whether a node is connected.
    Presence {
        /// It is.
        Online = "online",
        /// It stopped, or the broker lost it and published its last will.
        Offline = "offline",
    }
);

/// What the rest of the agent says of itself.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Health {
    /// Each configured sensor.
    pub sensors: Vec<SensorHealth>,
    /// Where the node stands.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub position: Option<Position>,
    /// The revision of the policy in force.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub policy_revision: Option<u64>,
    /// Where the live-wire cursor stands, which acknowledges all before it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub live_wire: Option<Cursor>,
}

/// One sensor, as `GET /v1/status` shows it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct SensorHealth {
    /// Its name in the config.
    pub name: String,
    /// Its state, such as `deaf`.
    pub state: String,
}

/// A store's counts since it was made. `accepted` = `delivered` + `pending` + `dropped`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Queue {
    /// Packets ever taken in.
    pub accepted: u64,
    /// Packets that a broker took for a subscriber, or that a receipt covered.
    pub delivered: u64,
    /// Packets still to send, those set aside included.
    pub pending: u64,
    /// Packets given up.
    pub dropped: u64,
    /// Delivered packets that are kept because no receipt has covered them.
    pub unconfirmed: u64,
    /// Pending packets that the broker will not take.
    pub set_aside: u64,
    /// Blobs given up before the cloud had them.
    pub dropped_evidence: u64,
    /// Telemetry records given up unsent.
    pub dropped_telemetry: u64,
}

/// Declared losses. Scattered ones are joined into wider ranges, so a record in a range may still come.
pub type Losses = BTreeMap<LossCause, Ranges>;

word_enum!(
    /// Why records were given up.
    LossCause {
        /// The store or the disk was full.
        Full = "full",
        /// They could not be read back.
        Damaged = "damaged",
    }
);

/// A damaged store that was replaced. Records newer than any it could read are lost unnumbered.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rescue {
    /// When, by the node's clock.
    pub at: Timestamp,
    /// What was wrong.
    pub cause: String,
    /// The name under which the damaged file is kept in the state directory.
    pub kept_as: String,
    /// Packets carried over.
    pub rescued: u64,
    /// Packets known to be lost.
    pub lost: u64,
}

/// When a boot began.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Boot {
    /// The kernel's boot id.
    pub id: Uuid,
    /// The true time at uptime 0.
    pub at: Timestamp,
}

impl Heartbeat {
    /// The largest heartbeat.
    pub const MAX_BYTES: usize = 64 << 10;

    /// A heartbeat with only the fields of a last will.
    pub fn new(state: Presence, public_key: PublicKey, run: RunId) -> Self {
        Self {
            state,
            public_key,
            run,
            version: env!("CARGO_PKG_VERSION").to_owned(),
            seq: None,
            time: None,
            uptime: None,
            interval_s: None,
            health: None,
            queue: None,
            awaiting: Seqs::new(),
            awaiting_blobs: Vec::new(),
            unavailable_blobs: Vec::new(),
            lost: Losses::new(),
            rescue: None,
            boots: Vec::new(),
        }
    }

    /// The signed message for the `status` topic.
    pub fn to_message(&self, node: &NodeName, key: &NodeKey) -> Message {
        let payload = json(self);
        let signature = key.sign(node, Channel::Status, &[Digest::of(&payload)]);
        let properties = vec![("sig".to_owned(), signature.to_string())];
        Message { channel: Channel::Status, payload, properties }
    }

    /// Reads a message from `node`'s `status` topic, and checks that the key it names signed it.
    /// Whether that key is the node's is for the caller to say.
    pub fn open(
        node: &NodeName,
        payload: &[u8],
        properties: &[(String, String)],
    ) -> Result<Self, Refusal> {
        let heartbeat: Self = from_json(payload, Self::MAX_BYTES)?;
        let signature = required(properties, "sig")?;
        heartbeat.public_key.verify(node, Channel::Status, &[Digest::of(payload)], &signature)?;
        Ok(heartbeat)
    }

    /// When the boots that this heartbeat knows of began. `received_at` stands in for an unset clock;
    /// give `None` for a retained heartbeat, whose age is unknown.
    pub fn boot_times(&self, received_at: Option<Timestamp>) -> impl Iterator<Item = Boot> + '_ {
        let present = self.uptime.zip(self.time.or(received_at)).map(|(uptime, now)| {
            let micros = i64::try_from(uptime.ms).unwrap_or(i64::MAX).saturating_mul(1000);
            Boot { id: uptime.boot, at: Timestamp::from_micros(now.micros() - micros) }
        });
        self.boots.iter().copied().chain(present)
    }
}

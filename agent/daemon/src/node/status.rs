//! `GET /v1/status`.

use std::sync::atomic::Ordering::Relaxed;

use rooivalk_contracts::link::PublicKey;
use rooivalk_contracts::{NodeName, Position, Timestamp};
use serde::{Deserialize, Serialize};

use super::Node;
use crate::sensors::{SensorState, SensorStatus};
use crate::{downlink, outputs, store, uplink};

/// How the node is.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Status {
    /// `site_id` and `node_id`.
    #[serde(flatten)]
    pub name: NodeName,
    /// The agent's version.
    pub version: String,
    /// The key that signs its packets.
    pub public_key: PublicKey,
    /// The node's clock.
    pub time: Timestamp,
    /// Seconds since the agent started.
    pub uptime_s: u64,
    /// Where the node stands, if it knows.
    pub position: Option<Position>,
    /// The connection to the broker.
    pub link: uplink::Status,
    /// The store.
    pub queue: store::Status,
    /// Each sensor, in the config's order.
    pub sensors: Vec<SensorStatus>,
    /// `live_wire` and `policy`.
    #[serde(flatten)]
    pub downlink: downlink::Status,
    /// Each local output.
    #[serde(default)]
    pub outputs: Vec<outputs::Status>,
    /// The local API.
    pub api: ApiStatus,
}

/// How the local API is.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ApiStatus {
    /// Requests answered with an error.
    pub refused: u64,
}

impl Node {
    /// How the node is. It touches no disk.
    pub fn status(&self) -> Status {
        let cloud = self.cloud.borrow();
        Status {
            name: self.name.clone(),
            version: env!("CARGO_PKG_VERSION").to_owned(),
            public_key: self.store.key().public(),
            time: crate::clock::wall(),
            uptime_s: self.started.elapsed().as_secs(),
            position: self.health.borrow().position,
            link: cloud.as_ref().map_or_default(|view| view.uplink.borrow().clone()),
            queue: self.store.status(),
            sensors: self
                .sensors
                .borrow()
                .iter()
                .map(|(kind, monitor)| monitor.status(kind))
                .collect(),
            downlink: cloud.as_ref().map_or_default(|view| view.downlink.borrow().clone()),
            outputs: self.outputs.borrow().clone(),
            api: ApiStatus { refused: self.refused_requests.load(Relaxed) },
        }
    }
}

impl Status {
    /// One line, for `systemctl status`.
    pub fn line(&self) -> String {
        let down = self
            .sensors
            .iter()
            .filter(|sensor| matches!(sensor.state, SensorState::Deaf | SensorState::Failed));
        let down: String =
            down.map(|sensor| format!(", sensor {} {}", sensor.name, sensor.state)).collect();
        format!("link {}, {} packets queued{down}", self.link.state, self.queue.queue.pending)
    }
}

//! A node that says exactly what it is told to.

use std::time::SystemTime;

use anyhow::{Context, Result};
use rooivalk_contracts::link::{
    Digest, Heartbeat, Message, NodeKey, Presence, Queue, Ranges, Record, RunId, Uptime,
};
use rooivalk_contracts::{
    BlobRef, Channel, Confidence, EdgeEscalationPacket, Escalation, IncidentState, Label, NodeName,
    RiskLevel, Summary, Timestamp,
};
use rumqttc::{MqttOptions, PublishOptions, PublishProperties};
use uuid::Uuid;

/// A node's name, key and chain. It does no IO.
pub struct ScriptedNode {
    /// Its name.
    pub name: NodeName,
    /// Its key.
    pub key: NodeKey,
    /// Its present run.
    pub run: RunId,
    /// The last number that it gave.
    pub seq: u64,
    /// The hash of that record.
    pub prev: Digest,
    /// Its uptime, which each heartbeat advances by a millisecond.
    pub uptime: Uptime,
}

impl ScriptedNode {
    /// A node called `name`, with a new key.
    pub fn new(name: &str) -> Result<Self> {
        Ok(Self {
            name: name.parse()?,
            key: NodeKey::from_seed(&std::array::from_fn(|_| fastrand::u8(..))),
            run: RunId(fastrand::u64(..)),
            seq: 0,
            prev: Digest::ZERO,
            uptime: Uptime { boot: Uuid::new_v4(), ms: 60_000 },
        })
    }

    /// The next record: a packet of about 300 bytes with its own id, figures and ref.
    pub fn record(&mut self) -> Record {
        self.record_with(|_| {})
    }

    /// The next record, after `change` has been at it.
    pub fn record_with(&mut self, change: impl FnOnce(&mut Record)) -> Record {
        let observed_at = Timestamp::from(SystemTime::now());
        let event_id = observed_at.new_uuid();
        let (mhz, db) = (fastrand::u32(2400..2484), fastrand::u32(6..40));
        let packet = EdgeEscalationPacket {
            event_id,
            site_id: self.name.site_id.clone(),
            event_label: Label::RfAnomaly.into(),
            summary: Summary::fitted(&format!("Hopping emitter at {mhz} MHz, {db} dB up.")),
            confidence: Confidence::rounded(fastrand::f64()),
            telemetry_refs: vec![BlobRef::of(&self.name.site_id, event_id.as_bytes())],
            requires_cloud_analysis: false,
        };
        let escalation = Escalation {
            packet,
            observed_at,
            incident: event_id,
            state: IncidentState::Open,
            risk: RiskLevel::Medium,
            subject: None,
            position: None,
            test: false,
        };
        let mut record = Record::new(escalation, self.run, self.seq + 1, self.prev, None);
        change(&mut record);
        (self.seq, self.prev) = (record.seq, record.hash());
        record
    }

    /// `record` for the `escalations` topic.
    pub fn json(&self, record: &Record) -> Message {
        Message::escalation(record, &self.name, &self.key)
    }

    /// `records` for the `batches` topic.
    pub fn batch(&self, records: &[Record]) -> Message {
        Message::batch(records, &self.name, &self.key)
    }

    /// A heartbeat of a node that has sent everything and awaits a receipt for `awaiting`.
    pub fn heartbeat(&mut self, awaiting: Ranges) -> Message {
        self.heartbeat_with(|beat| {
            beat.awaiting.extend((!awaiting.is_empty()).then_some((beat.run, awaiting)))
        })
    }

    /// A heartbeat, after `change` has been at it.
    pub fn heartbeat_with(&mut self, change: impl FnOnce(&mut Heartbeat)) -> Message {
        self.uptime.ms += 1;
        let mut beat = Heartbeat {
            seq: Some(self.seq),
            time: Some(SystemTime::now().into()),
            uptime: Some(self.uptime),
            interval_s: Some(300),
            queue: Some(Queue::default()),
            ..Heartbeat::new(Presence::Online, self.key.public(), self.run)
        };
        change(&mut beat);
        beat.to_message(&self.name, &self.key)
    }
}

/// Publishes messages in any node's name.
pub struct Publisher(rumqttc::Client);

impl Publisher {
    /// Connects to the broker on `port`, for as long as that connection lasts.
    pub fn connect(port: u16) -> Self {
        let (client, mut connection) = rumqttc::Client::builder(options(port)).capacity(64).build();
        std::thread::spawn(move || connection.iter().map_while(Result::ok).count());
        Self(client)
    }

    /// Publishes `message` on its topic of `node`.
    pub fn send(&self, node: &NodeName, message: Message) -> Result<()> {
        let (topic, payload, options) = publication(node, message);
        self.0.publish(topic, payload, options).context("the broker has hung up")
    }
}

impl Drop for Publisher {
    fn drop(&mut self) {
        let _ = self.0.try_disconnect();
    }
}

pub(crate) fn options(port: u16) -> MqttOptions {
    let mut options = MqttOptions::new(format!("node-{}", fastrand::u64(..)), ("127.0.0.1", port));
    let mut network = rumqttc::NetworkOptions::new();
    network.set_tcp_nodelay(true);
    options.set_network_options(network).set_connect_timeout(std::time::Duration::from_secs(60));
    options.set_max_packet_size(Some(4 << 20)).set_outgoing_inflight_upper_limit(20);
    options.set_max_request_batch(20);
    options
}

pub(crate) fn publication(node: &NodeName, message: Message) -> (String, Vec<u8>, PublishOptions) {
    let Message { channel, payload, properties: user_properties } = message;
    let properties = PublishProperties { user_properties, ..Default::default() };
    let options = PublishOptions::at_least_once().properties(properties);
    (channel.topic(node), payload, options.retain(channel == Channel::Status))
}

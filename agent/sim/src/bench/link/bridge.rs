//! The rival: a local Mosquitto that forwards to the cloud's.

use anyhow::{Context, Result};
use rumqttc::{Event, Incoming, MqttOptions, PublishOptions};

use crate::rig::{Mosquitto, Process};

const TOPIC: &str = "rooivalk/v1/depot-north/mast-2/escalations";

pub struct Bridge {
    broker: Mosquitto,
    settings: String,
}

impl Bridge {
    /// A running bridge to the loopback port `upstream`, which need not answer.
    pub fn start(upstream: u16) -> Result<Self> {
        let settings = format!(
            "persistence true\nmax_queued_messages 0\nconnection cloud\naddress 127.0.0.1:{upstream}\n\
             topic rooivalk/# out 1\ncleansession false\nbridge_protocol_version mqttv50\n\
             restart_timeout 1\nnotifications false\ntry_private false"
        );
        let mut bridge = Self { broker: Mosquitto::new()?, settings };
        bridge.restart()?;
        Ok(bridge)
    }

    /// `kill -9`, and a new start.
    pub fn restart(&mut self) -> Result<()> {
        self.broker.start(&self.settings)
    }

    pub fn process(&self) -> Result<&Process> {
        self.broker.process.as_ref().context("the bridge is not running")
    }

    /// Returns once the bridge has acknowledged them all.
    pub fn publish(&self, packets: Vec<String>) -> Result<()> {
        let mut options = MqttOptions::new("bench", ("127.0.0.1", self.broker.port));
        options.set_outgoing_inflight_upper_limit(20);
        let count = packets.len();
        let (client, mut connection) = rumqttc::Client::builder(options).capacity(count).build();
        for packet in packets {
            client.publish(TOPIC, packet.into_bytes(), PublishOptions::at_least_once())?;
        }
        let answers = connection
            .iter()
            .filter(|event| matches!(event, Err(_) | Ok(Event::Incoming(Incoming::PubAck(_)))));
        Ok(answers.take(count).try_for_each(|answer| answer.map(drop))?)
    }
}

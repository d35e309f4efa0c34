//! A plain MQTT client, as a cloud team without the collector would write.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use anyhow::{Context, Result};
use bytes::Bytes;
use rumqttc::mqttbytes::QoS;
use rumqttc::{Event, Incoming, MqttOptions, PublishOptions};

use super::wait_for;

/// A message that a [`Client`] received.
#[derive(Debug, Clone)]
pub struct Message {
    /// Its topic.
    pub topic: String,
    /// Its payload.
    pub payload: Bytes,
    /// Its user properties.
    pub properties: Vec<(String, String)>,
    /// When it arrived.
    pub arrived: Instant,
}

impl Message {
    /// The payload as JSON, or null.
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_slice(&self.payload).unwrap_or_default()
    }

    /// The value of a user property.
    pub fn property(&self, name: &str) -> Option<&str> {
        self.properties.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }
}

/// Keeps all that it receives. It lasts for one connection.
pub struct Client {
    client: rumqttc::Client,
    received: Arc<Mutex<Vec<Message>>>,
}

impl Client {
    /// Connects to the broker on `port`, and returns once it is subscribed to `filter`.
    pub fn subscribe(port: u16, filter: &str) -> Result<Self> {
        let mut options =
            MqttOptions::new(format!("rig-{}", fastrand::u64(..)), ("127.0.0.1", port));
        options.set_max_packet_size(Some(4 << 20)).set_outgoing_inflight_upper_limit(20);
        let (client, mut connection) = rumqttc::Client::builder(options).capacity(64).build();
        client.subscribe(filter, QoS::AtLeastOnce)?;
        let received = Arc::new(Mutex::new(Vec::new()));
        let (inbox, (subscribed, is_subscribed)) = (received.clone(), std::sync::mpsc::channel());
        std::thread::spawn(move || {
            for event in connection.iter().map_while(Result::ok) {
                match event {
                    Event::Incoming(Incoming::SubAck(_)) => drop(subscribed.send(())),
                    Event::Incoming(Incoming::Publish(publish)) => {
                        let topic = String::from_utf8_lossy(&publish.topic).into_owned();
                        let properties =
                            publish.properties.map_or_default(|all| all.user_properties);
                        let message = Message {
                            topic,
                            payload: publish.payload,
                            properties,
                            arrived: Instant::now(),
                        };
                        inbox.lock().unwrap_or_else(PoisonError::into_inner).push(message);
                    }
                    _ => {}
                }
            }
        });
        is_subscribed.recv().context("cannot subscribe")?;
        Ok(Self { client, received })
    }

    /// Publishes with QoS 1.
    pub fn publish(&self, topic: &str, payload: impl Into<Vec<u8>>, retained: bool) -> Result<()> {
        let options = PublishOptions::new(QoS::AtLeastOnce);
        Ok(self.client.publish(
            topic,
            payload.into(),
            if retained { options.retained() } else { options },
        )?)
    }

    /// All that has arrived. Nothing more does while this is held.
    pub fn received(&self) -> MutexGuard<'_, Vec<Message>> {
        self.received.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The first message of which `wanted` is true.
    pub fn wait_for(&self, what: &str, wanted: impl Fn(&Message) -> bool) -> Result<Message> {
        wait_for(what, || self.received().iter().find(|message| wanted(message)).cloned())
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        let _ = self.client.try_disconnect();
    }
}

//! Makes the node a device in Home Assistant, by MQTT discovery on a local broker.

use std::convert::Infallible;
use std::path::PathBuf;
use std::time::Duration;

use rooivalk_contracts::link::Digest;
use rooivalk_contracts::text::printable;
use rooivalk_contracts::{Escalation, Label, Name, NodeName, RiskLevel, Summary};
use rooivalk_detect::fusion::Track;
use rumqttc::{AsyncClient, EventLoop, Incoming, LastWill, PubAckReason, PublishOptions, QoS};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Output, is_airborne};
use crate::Fault;
use crate::config::{Check, Section};
use crate::node::{Event, Status};
use crate::sensors::SensorState;
use crate::uplink::{Broker, BrokerUrl, LinkState};

/// How often the link, the queue and the sensors are looked at. Incidents go at once.
const HEALTH_EVERY: Duration = Duration::from_secs(10);

/// `[home_assistant]`: the broker that Home Assistant uses.
#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HomeAssistantSettings {
    /// The broker, as `mqtt://HOST` or `mqtts://HOST`.
    pub url: BrokerUrl,
    /// Allow `mqtt://` off loopback. Default: false.
    #[serde(default)]
    pub allow_plaintext: bool,
    /// The user name.
    pub username: Option<String>,
    /// A file that holds the password.
    pub password_file: Option<PathBuf>,
    /// The broker's CA, in PEM. Default: the system's.
    pub ca_file: Option<PathBuf>,
    /// Home Assistant's discovery prefix. Default: "homeassistant".
    pub discovery_prefix: Option<Name>,
}

impl Section for HomeAssistantSettings {
    fn settle(&mut self, check: &mut Check<'_>) {
        let mut broker = self.broker();
        broker.settle("url", check);
        (self.password_file, self.ca_file) = (broker.password_file, broker.ca_file);
    }
}

impl HomeAssistantSettings {
    fn broker(&self) -> Broker {
        let Self { url, allow_plaintext, username, password_file, ca_file, .. } = self.clone();
        Broker { allow_plaintext, username, password_file, ca_file, ..Broker::anonymous(url) }
    }
}

fn topic(node: &NodeName, leaf: &str) -> String {
    format!("rooivalk/local/{node}/{leaf}")
}

/// The topic and config of each entity. One named `key` shows that key of the state.
fn discovery(prefix: &str, node: &NodeName) -> Vec<(String, Value)> {
    let risks: Vec<_> =
        ["none"].into_iter().chain(RiskLevel::ALL.iter().map(|risk| risk.as_str())).collect();
    let labels: Vec<_> =
        Label::ALL.iter().map(|label| label.as_str()).chain(["other", "drill"]).collect();
    let entities = [
        (
            "binary_sensor",
            "drone",
            json!({"name": "Drone", "device_class": "safety", "icon": "mdi:quadcopter"}),
        ),
        ("sensor", "risk", json!({"name": "Risk", "device_class": "enum", "options": risks})),
        ("sensor", "incidents", json!({"name": "Open incidents", "state_class": "measurement"})),
        ("sensor", "summary", json!({"name": "Gravest incident"})),
        (
            "binary_sensor",
            "link",
            json!({"name": "Uplink", "device_class": "connectivity", "entity_category": "diagnostic"}),
        ),
        (
            "sensor",
            "queued",
            json!({"name": "Queued packets", "state_class": "measurement", "entity_category": "diagnostic"}),
        ),
        (
            "binary_sensor",
            "problem",
            json!({"name": "Sensors and store", "device_class": "problem", "entity_category": "diagnostic"}),
        ),
        ("event", "packet", json!({"name": "Packet", "event_types": labels})),
    ];
    // Discovery topics allow no dots.
    let device = format!("rooivalk_{}_{}", node.site_id, node.node_id).replace('.', "-");
    let describe = |(component, key, mut config): (&str, &str, Value)| {
        let version = env!("CARGO_PKG_VERSION");
        config["unique_id"] = format!("rooivalk/{node}/{key}").into();
        config["availability_topic"] = topic(node, "availability").into();
        config["origin"] = json!({"name": "rooivalk-agent", "sw_version": version});
        config["device"] = json!({
            "identifiers": [format!("rooivalk/{node}")], "name": node.to_string(), "model": "rooivalk-agent", "sw_version": version,
        });
        if component == "event" {
            config["state_topic"] = topic(node, key).into();
        } else {
            config["state_topic"] = topic(node, "state").into();
            config["value_template"] = format!("{{{{ value_json.{key} }}}}").into();
        }
        (format!("{prefix}/{component}/{device}/{key}/config"), config)
    };
    entities.map(describe).into()
}

fn state(status: &Status, tracks: &[Track]) -> Value {
    let on = |is_on| if is_on { "ON" } else { "OFF" };
    let open = || tracks.iter().filter(|track| !track.expected);
    let gravest = open().max_by_key(|track| track.risk);
    let is_down = status
        .sensors
        .iter()
        .any(|sensor| matches!(sensor.state, SensorState::Deaf | SensorState::Failed));
    json!({
        "drone": on(open().any(|track| is_airborne(track.label.as_str()) && track.risk > RiskLevel::Low)),
        "risk": gravest.map_or("none", |track| track.risk.as_str()),
        "incidents": open().count(),
        "summary": gravest.map_or("No open incident.", |track| track.summary.as_str()),
        "link": on(status.link.state == LinkState::Connected),
        "queued": status.queue.queue.pending,
        "problem": on(is_down || status.queue.fault.is_some()),
    })
}

fn event(escalation: &Escalation) -> Value {
    let Escalation { packet, incident, state, risk, subject, position, test, .. } = escalation;
    let label = packet.event_label.as_str().parse().map_or("other", Label::as_str);
    json!({
        "event_type": if *test { "drill" } else { label },
        "label": packet.event_label,
        "summary": printable(packet.summary.as_str(), Summary::MAX_CHARS),
        "confidence": packet.confidence,
        "event_id": packet.event_id,
        "incident": incident,
        "incident_state": state,
        "risk": risk,
        "subject": subject.as_deref().map(|subject| printable(subject, 100)),
        "position": position,
    })
}

/// One connection, until it fails.
pub(super) async fn publish(
    settings: &HomeAssistantSettings,
    output: &mut Output,
) -> Result<Infallible, Fault> {
    let (broker, name) = (settings.broker(), output.node.name.clone());
    // The same at each connect, and within the 23 letters and digits that every broker takes.
    let id = format!("rooivalk{}", Digest::of(name.to_string().as_bytes()));
    let mut options = broker.options(&id[..23])?;
    options.set_last_will(LastWill::new(
        topic(&name, "availability"),
        "offline",
        QoS::AtLeastOnce,
        true,
        None,
    ));
    let (client, mut connection) = AsyncClient::builder(options).capacity(64).build();
    // The first answer is the CONNACK.
    poll(&broker, &mut connection).await?;
    output.connected();
    let keep_polling = async {
        loop {
            poll(&broker, &mut connection).await?;
        }
    };
    tokio::select! {
        ended = keep_polling => ended,
        ended = relay(settings, &client, output) => ended,
    }
}

async fn poll(broker: &Broker, connection: &mut EventLoop) -> Result<(), Fault> {
    match connection.poll().await.map_err(|error| broker.explain(&error).at("Home Assistant"))? {
        rumqttc::Event::Incoming(Incoming::PubAck(answer))
            if !matches!(
                answer.reason,
                PubAckReason::Success | PubAckReason::NoMatchingSubscribers
            ) =>
        {
            Err(Fault::new(
                format!(
                    "Home Assistant: {} refuses this node's topics ({:?})",
                    broker.url, answer.reason
                ),
                "let its user publish under the discovery prefix and rooivalk/local/",
            ))
        }
        _ => Ok(()),
    }
}

async fn relay(
    settings: &HomeAssistantSettings,
    client: &AsyncClient,
    output: &mut Output,
) -> Result<Infallible, Fault> {
    let node = output.node.clone();
    let send = |topic: String, payload: String, options| async move {
        let sent = client.publish(topic, payload, options).await;
        sent.map_err(|error| {
            Fault::new(format!("Home Assistant: {error}"), "check the broker's log")
        })
    };
    let retained = || PublishOptions::at_least_once().retained();
    let prefix = settings.discovery_prefix.as_ref().map_or("homeassistant", Name::as_str);
    for (topic, config) in discovery(prefix, &node.name) {
        send(topic, config.to_string(), retained()).await?;
    }
    let (mut tracks, mut shown) = (None::<std::sync::Arc<[Track]>>, Value::Null);
    loop {
        match tokio::time::timeout(HEALTH_EVERY, output.next_event()).await {
            Ok(Event::Tracks(latest)) => tracks = Some(latest),
            Ok(Event::Packet(packet)) => {
                send(
                    topic(&node.name, "packet"),
                    event(&packet).to_string(),
                    PublishOptions::at_least_once(),
                )
                .await?;
            }
            Ok(Event::Advisory(_)) | Err(_) => {}
        }
        // Until fusion has answered, "no drone" would be a guess.
        let Some(now) = tracks.as_deref().map(|tracks| state(&node.status(), tracks)) else {
            continue;
        };
        if now != shown {
            send(topic(&node.name, "state"), now.to_string(), retained()).await?;
            if std::mem::replace(&mut shown, now).is_null() {
                send(topic(&node.name, "availability"), "online".into(), retained()).await?;
            }
        }
    }
}

//! Login, publish rights and the collector, over a session of doctor's own while the agent has none.
//!
//! The message is a probe: a heartbeat that says, truly, that the node is offline. It is not retained,
//! and the collector answers it without recording anything.

use std::time::{Duration, Instant};

use rooivalk_contracts::link::{Heartbeat, NodeKey, Presence, RunId, Standing, property};
use rooivalk_contracts::{Channel, NodeName};
use rumqttc::mqttbytes::QoS;
use rumqttc::mqttbytes::v5::{PubAckReason, PublishProperties, SubscribeReasonCode};
use rumqttc::{Client, Connection, Event, Incoming, Outgoing, PublishOptions};

use super::{Chart, Verdict};
use crate::Fault;
use crate::config::Config;
use crate::store::load_key;
use crate::technician::drill::no_receipt;
use crate::technician::service::Local;
use crate::uplink::{self, Broker};

struct Session<'a> {
    broker: Broker,
    node: &'a NodeName,
    client: Client,
    connection: Connection,
    patience: Duration,
    nonce: String,
    /// The collector's word on the key, which may come before the broker's on the probe.
    standing: Option<Standing>,
    /// Whether the broker says that it had nobody to give the probe to.
    is_unheard: bool,
}

/// `None` if a link is broken.
pub(super) fn examine(config: &Config, patience: Duration, chart: &mut Chart) -> Option<()> {
    let mut session = chart.pass("login", Session::open(config, patience))?;
    // With no key yet, any will show whether a collector answers.
    let key = load_key(&config.state_dir).ok();
    let signer = key.clone().unwrap_or_else(|| NodeKey::from_seed(&[1; 32]));
    let started = Instant::now();
    let ended = chart.note("publish", session.probe(&signer)).and_then(|()| {
        let standing =
            session.standing().and_then(|word| word.ok_or_else(|| no_receipt(&Local::of(config))));
        let answered =
            format!("answered in {} ms, and accepts this node", started.elapsed().as_millis());
        let judge = |word| {
            let fault = uplink::rejection(word, &config.name, key.as_ref().map(NodeKey::public));
            fault.map_or(Ok(Verdict::Ok(answered)), Err)
        };
        chart.note("collector", standing.and_then(judge))
    });
    session.close();
    ended
}

impl<'a> Session<'a> {
    fn open(config: &'a Config, patience: Duration) -> Result<(Self, Verdict), Fault> {
        let (broker, node, nonce) =
            (config.uplink.broker(), &config.name, format!("{:08x}", fastrand::u32(..)));
        // Never the agent's own id: it may connect at any moment.
        let mut options =
            broker.options(&format!("{}:doctor-{nonce}", config.uplink.client_id(node)))?;
        options.set_connect_timeout(patience * 2).set_max_packet_size(Some(128 << 10));
        let (client, connection) = Client::builder(options).capacity(8).build();
        let mut session = Self {
            broker,
            node,
            client,
            connection,
            patience,
            nonce,
            standing: None,
            is_unheard: false,
        };
        let max_qos = session.expect("the login", |packet| match packet {
            Incoming::ConnAck(ack) => Some(ack.properties.and_then(|all| all.max_qos)),
            _ => None,
        })?;
        if max_qos == Some(0) {
            return Err(session.broker.lacks_qos_1());
        }
        let facts = match (&session.broker.username, &session.broker.cert_file) {
            (Some(_), _) => "accepted by user name",
            (None, Some(_)) => "accepted by certificate",
            (None, None) => "accepted with no credentials",
        };
        Ok((session, Verdict::Ok(facts.into())))
    }

    fn probe(&mut self, key: &NodeKey) -> Result<Verdict, Fault> {
        let receipts = Channel::Receipts.topic(self.node);
        // A request that is not taken is never answered, which is reported.
        let _ = self.client.try_subscribe(&receipts, QoS::AtLeastOnce);
        let granted = self.expect("a subscription", |packet| match packet {
            Incoming::SubAck(ack) => {
                Some(matches!(ack.return_codes[..], [SubscribeReasonCode::Success(_)]))
            }
            _ => None,
        })?;
        if !granted {
            let what = format!("the broker does not let this node subscribe to {receipts}");
            return Err(Fault::new(
                what,
                "have the cloud team let it read and write all of its own topics",
            ));
        }
        let mut message = Heartbeat::new(Presence::Offline, key.public(), RunId::default())
            .to_message(self.node, key);
        message.properties.push(("probe".into(), self.nonce.clone()));
        let properties =
            PublishProperties { user_properties: message.properties, ..Default::default() };
        let (topic, options) = (Channel::Status.topic(self.node), PublishOptions::at_least_once());
        let _ = self.client.try_publish(&topic, message.payload, options.properties(properties));
        let reason = self.expect("a message", |packet| match packet {
            Incoming::PubAck(ack) => Some(ack.reason),
            _ => None,
        })?;
        self.is_unheard = reason == PubAckReason::NoMatchingSubscribers;
        let refusal = uplink::refusal(self.node, Channel::Status, reason);
        refusal
            .map_or_else(|| Ok(Verdict::Ok(format!("the broker took a message on {topic}"))), Err)
    }

    /// `None` if no collector answers.
    fn standing(&mut self) -> Result<Option<Standing>, Fault> {
        if self.is_unheard {
            let fix = format!(
                "have the cloud team run `rooivalk-cloud run --broker {}`",
                self.broker.url
            );
            return Err(Fault::new("no collector subscribes to this node's topics", fix));
        }
        let deadline = Instant::now() + self.patience;
        while self.standing.is_none() && self.next(deadline)?.is_some() {}
        Ok(self.standing.take())
    }

    /// Waits for the broker's answer to `request`.
    fn expect<T>(
        &mut self,
        request: &str,
        pick: impl Fn(Incoming) -> Option<T>,
    ) -> Result<T, Fault> {
        let deadline = Instant::now() + self.patience;
        while let Some(event) = self.next(deadline)? {
            if let Event::Incoming(packet) = event
                && let Some(picked) = pick(packet)
            {
                return Ok(picked);
            }
        }
        Err(Fault::new(
            format!("{} takes the connection, but does not answer {request}", self.broker.url),
            "check that the port is that of an MQTT 5 broker; on a slow link, raise --timeout",
        ))
    }

    /// `None` once `deadline` has passed.
    fn next(&mut self, deadline: Instant) -> Result<Option<Event>, Fault> {
        let left = deadline.checked_duration_since(Instant::now());
        let Some(Ok(event)) = left.map(|left| self.connection.recv_timeout(left)) else {
            return Ok(None);
        };
        let event = event.map_err(|error| self.broker.explain(&error))?;
        if let Event::Incoming(Incoming::Publish(publish)) = &event
            && let Some(PublishProperties { user_properties, .. }) = &publish.properties
            && property(user_properties, "probe") == Some(&self.nonce)
        {
            self.standing = property(user_properties, "key").and_then(|word| word.parse().ok());
        }
        Ok(Some(event))
    }

    /// Says goodbye, so that the broker's log shows no lost client.
    fn close(mut self) {
        let deadline = Instant::now() + Duration::from_millis(300);
        let _ = self.client.try_disconnect();
        while self.next(deadline).is_ok_and(|event| {
            event.is_some_and(|event| event != Event::Outgoing(Outgoing::Disconnect))
        }) {}
    }
}

//! What one connection teaches the next: how to log in, what to subscribe to, and under which id.

use std::time::{Instant, SystemTime};

use rooivalk_contracts::link::Message;
use rooivalk_contracts::{Channel, NodeName};
use rumqttc::mqttbytes::QoS;
use rumqttc::{
    ConnectReturnCode, ConnectionError, DisconnectReasonCode, LastWill, LastWillProperties,
    MqttOptions, StateError,
};

use super::{End, SECOND, Session};
use crate::Fault;
use crate::uplink::Uplink;
use crate::uplink::explain::is_oversized;

/// The largest live-wire frame, with its topic.
const MAX_INCOMING_BYTES: u32 = (2 << 20) + 1024;

/// What earlier connections have taught.
#[derive(Default)]
pub struct Habits {
    /// The options, and the times of the files that they were read from.
    pub(super) options: Option<(MqttOptions, [Option<SystemTime>; 4])>,
    expiring: Vec<Fault>,
    /// The broker answers, but not within the usual time.
    pub(super) slow: bool,
    pub(super) no_retain: bool,
    /// Connections running that ended over their subscriptions: 2 asks for no retained message, 4 for nothing.
    pub(super) choked: u8,
    pub(super) forbidden: Vec<Channel>,
    /// Whether to read this node's own status, to see if another box writes it.
    pub(super) lookout: bool,
    /// Signs running of another box with this node's name, and the time of the last.
    twin_signs: u8,
    twin_at: Option<Instant>,
}

impl Habits {
    pub(super) fn saw_twin(&mut self) {
        (self.twin_signs, self.twin_at) = (self.twin_signs.saturating_add(1), Some(Instant::now()));
    }

    pub fn warnings(&self, node: &NodeName) -> Vec<Fault> {
        let mut warnings = self.expiring.clone();
        if self.twin_signs >= 2 {
            warnings.push(Fault::new(
                format!(
                    "another box is connected as {node}, such as one booted from a cloned card"
                ),
                "give one of them its own `node_id`, and delete its node.key; both still deliver",
            ));
        }
        if self.choked >= 2 {
            warnings.push(Fault::new(
                "subscribing breaks the connection, so the node reads less for now: an oversized \
                 retained message waits, or the broker forbids it",
                format!("clear the retained messages under rooivalk/v1/{node}/, and check the ACL"),
            ));
        }
        warnings.extend(self.forbidden.iter().map(|channel| {
            Fault::new(
                format!("this node may not subscribe to {}", channel.topic(node)),
                format!("allow it `readwrite rooivalk/v1/{node}/#` in the broker's ACL"),
            )
        }));
        warnings
    }
}

impl Uplink {
    pub(super) fn options(&mut self) -> Result<MqttOptions, Fault> {
        let times = self.broker.file_times();
        let mut options = match self.habits.options.take().filter(|(_, read)| *read == times) {
            Some((options, _)) => options,
            None => {
                self.habits.expiring = self.broker.expiry_warnings(crate::clock::wall());
                self.broker.options("")?
            }
        };
        self.habits.options = Some((options.clone(), times));
        let mut client_id = self.settings.client_id(&self.node);
        if self.habits.twin_signs >= 3 {
            // Two boxes with one id would evict each other for ever.
            client_id = format!("{client_id}-{}", self.store.run());
        }
        let Message { channel, payload, properties } = self.flow.last_will();
        let properties = LastWillProperties {
            delay_interval: None,
            payload_format_indicator: None,
            message_expiry_interval: None,
            content_type: None,
            response_topic: None,
            correlation_data: None,
            user_properties: properties,
        };
        let (topic, retain) = (channel.topic(&self.node), !self.habits.no_retain);
        let will = LastWill::new(topic, payload, QoS::AtLeastOnce, retain, Some(properties));
        options.set_client_id(client_id).set_last_will(will).set_max_request_batch(32);
        options.set_max_packet_size(Some(MAX_INCOMING_BYTES));
        if self.habits.slow {
            options.set_connect_timeout(SECOND * 40);
        }
        self.meter.attach(&mut options);
        Ok(options)
    }

    /// Draws conclusions from a connection's end, and says whether what was in flight may be to blame.
    pub(super) fn learn(&mut self, session: &Session, end: &End) -> bool {
        let habits = &mut self.habits;
        let state = match end {
            End::Stopped | End::Renewal => return false,
            End::Broken(ConnectionError::MqttState(state)) => Some(state),
            End::Broken(ConnectionError::ConnectionRefused(code)) => {
                habits.no_retain |= *code == ConnectReturnCode::RetainNotSupported;
                None
            }
            End::Broken(_) | End::Silent => None,
        };
        if session.accepted_at.is_none() {
            return false;
        }
        let oversized = state.is_some_and(is_oversized);
        // On a slow link, a long message starves the keep-alive.
        let young = session.ready_at.is_some_and(|at| at.elapsed() < SECOND * 90);
        let swamped = matches!(state, Some(StateError::AwaitPingResp))
            && young
            && self.meter.tally().received > session.parsed_bytes + (64 << 10);
        let evicted = matches!(
            state,
            Some(StateError::ServerDisconnect {
                reason_code: DisconnectReasonCode::SessionTakenOver,
                ..
            })
        );
        if oversized || swamped {
            habits.choked = if habits.choked < 2 { 2 } else { 4 };
        } else if session.ready_at.is_none() && !habits.lookout && !evicted {
            habits.choked = habits.choked.saturating_add(1);
        }
        if evicted && habits.twin_at < session.accepted_at {
            habits.saw_twin();
        }
        // Not every broker says why it evicts, and some hang up on a subscription that they forbid.
        habits.lookout = session.ready_at.is_some() && !(oversized || swamped);
        !(oversized || swamped || evicted)
    }

    /// Looks at what changes slowly, and says whether to connect afresh.
    pub(super) fn review(&mut self, session: &Session) -> bool {
        let habits = &mut self.habits;
        habits.expiring = self.broker.expiry_warnings(crate::clock::wall());
        if habits
            .twin_at
            .is_some_and(|at| at.elapsed() > self.settings.heartbeat.0 * 3 + SECOND * 60)
        {
            (habits.twin_signs, habits.twin_at) = (0, None);
        }
        let reads_less = habits.choked >= 2 || !habits.forbidden.is_empty();
        if reads_less && session.ready_at.is_some_and(|at| at.elapsed() > SECOND * 1800) {
            habits.choked = 0;
            return true;
        }
        // Half of a new pair of files is no reason to leave a working connection.
        let replaced =
            habits.options.as_ref().is_some_and(|(_, read)| *read != self.broker.file_times());
        replaced && self.broker.options("").is_ok()
    }
}

//! The MQTT connection. It queues nothing of its own: what is lost here, a node sends or asks again.
//!
//! Every session is clean. A broker would go on dealing alarms to a dead collector that had a
//! lasting one, and would queue them in order behind the backlog.

mod outlet;
mod settings;
mod terms;

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, bail, ensure};
use rooivalk_contracts::{Channel, Timestamp};
use rumqttc::{
    AckMode, AsyncClient, ConnectReturnCode, ConnectionError, Event, EventLoop, Incoming,
    ManualAck, MqttOptions, Publish, QoS, SubscribeFilterInput, SubscribeReasonCode,
};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::sync::CancellationToken;

pub use self::outlet::{Outlet, publish_all};
pub use self::settings::BrokerSettings;
use self::terms::Terms;
use crate::metrics::Metrics;
use crate::net;

/// The broker drops what is larger. The largest true message is a batch of 1 MiB.
const MAX_MESSAGE_BYTES: u32 = 2 << 20;
/// Reading stops while this much is not yet committed.
const MAX_UNCOMMITTED_BYTES: usize = 16 << 20;
/// How many messages the broker may send ahead of their commit.
const RECEIVE_MAXIMUM: u16 = 1000;
const FIRST_RETRY: Duration = Duration::from_millis(100);
const LONGEST_RETRY: Duration = Duration::from_secs(2);

/// What the collectors of a group divide among them. Each of them reads all of `status`, since a
/// shared subscription gets no retained messages.
const SHARED: [Channel; 7] = [
    Channel::Escalations,
    Channel::Batches,
    Channel::RoutingTelemetry,
    Channel::ModelTelemetry,
    Channel::ToolTelemetry,
    Channel::Blobs,
    Channel::Resume,
];

/// A message from the broker.
pub struct Delivery {
    pub publish: Publish,
    pub received_at: Timestamp,
    pub ticket: Ticket,
}

/// A message's place in memory, and the means to acknowledge it.
pub struct Ticket {
    client: Arc<AsyncClient>,
    ack: Option<ManualAck>,
    _room: OwnedSemaphorePermit,
}

impl Ticket {
    /// Tickets must be acknowledged in the order in which they came.
    pub fn acknowledge(self) {
        if let Some(ack) = self.ack {
            // If that connection has ended, its session has too.
            let _ = self.client.try_manual_ack(ack);
        }
    }
}

/// A failure of the connection, with its cure.
fn explain(error: ConnectionError) -> anyhow::Error {
    use ConnectReturnCode::*;
    let cure = match error {
        ConnectionError::ConnectionRefused(code) => match code {
            BadUserNamePassword | NotAuthorized | Banned | BadAuthenticationMethod => {
                "check --username, --password-file and --cert"
            }
            RefusedProtocolVersion | UnsupportedProtocolVersion => {
                "use a broker that speaks MQTT 5"
            }
            _ => "look in the broker's log",
        },
        ConnectionError::Tls(_) => "check --ca, --cert and the name in --broker",
        _ => "check --broker, and that the broker is running and speaks MQTT 5",
    };
    anyhow::anyhow!("{error}\nfix: {cure}")
}

/// Keeps the collector subscribed.
pub struct Subscriber {
    pub settings: BrokerSettings,
    /// The shared subscription's name, if there may be several collectors.
    pub group: Option<String>,
    pub deliveries: crossbeam_channel::Sender<Delivery>,
    pub outlet: Arc<Outlet>,
    pub metrics: Arc<Metrics>,
}

impl Subscriber {
    /// Connects again after every failure, until `closing`.
    pub async fn run(self, closing: CancellationToken) {
        let room = Arc::new(Semaphore::new(MAX_UNCOMMITTED_BYTES));
        let (mut failures, mut last_cause) = (0, String::new());
        loop {
            let started = Instant::now();
            let Err(error) = self.connect(&room, &closing).await else { return };
            let was_subscribed = self.outlet.close();
            self.metrics.broker_connected.set(0);
            if started.elapsed() > 10 * LONGEST_RETRY {
                failures = 0;
            }
            let cause = error.to_string();
            if was_subscribed || cause != last_cause {
                tracing::warn!("no connection to {}, trying again: {cause}", self.settings.url);
                last_cause = cause;
            }
            let wait = tokio::time::sleep(net::backoff(failures, FIRST_RETRY, LONGEST_RETRY));
            closing.run_until_cancelled(wait).await;
            failures += 1;
        }
    }

    async fn connect(
        &self,
        room: &Arc<Semaphore>,
        closing: &CancellationToken,
    ) -> anyhow::Result<()> {
        let (client, mut events) = AsyncClient::builder(self.options()?).unbounded().try_build()?;
        let client = Arc::new(client);
        // A retained heartbeat is answered at once, so the other subscriptions must come first.
        let filters =
            self.filters().map(|filter| SubscribeFilterInput::new(filter, QoS::AtLeastOnce));
        client.try_subscribe_many(filters)?;
        let receiving = self.receive(&client, &mut events, room);
        if let Some(ended) = closing.run_until_cancelled(receiving).await {
            return ended;
        }
        if self.outlet.close() {
            client.try_disconnect()?;
            let flush = async { while events.poll().await.is_ok() {} };
            let _ = tokio::time::timeout(Duration::from_millis(500), flush).await;
        }
        Ok(())
    }

    async fn receive(
        &self,
        client: &Arc<AsyncClient>,
        events: &mut EventLoop,
        room: &Arc<Semaphore>,
    ) -> anyhow::Result<()> {
        loop {
            let Event::Incoming(incoming) = events.poll().await.map_err(explain)? else { continue };
            match incoming {
                Incoming::ConnAck(ack) => {
                    let terms = Terms::of(&ack)?;
                    ensure!(
                        terms.shares || self.group.is_none(),
                        "it has no shared subscriptions\nfix: turn them on, or run one collector on SQLite"
                    );
                    self.outlet.open(client, terms);
                }
                Incoming::SubAck(ack) => {
                    let mut answers = self.filters().zip(ack.return_codes);
                    let refused =
                        answers.find(|(_, code)| !matches!(code, SubscribeReasonCode::Success(_)));
                    if let Some((filter, code)) = refused {
                        bail!(
                            "it refuses {filter} ({code:?})\nfix: let this user read rooivalk/v1/#"
                        );
                    }
                    self.metrics.broker_connected.set(1);
                    tracing::info!("subscribed at {}", self.settings.url);
                }
                Incoming::PubAck(ack) => self.outlet.note(&ack),
                Incoming::Publish(publish) => {
                    let properties =
                        publish.properties.as_ref().map(|all| &all.user_properties[..]);
                    let bytes = publish.topic.len()
                        + crate::inbound::message_bytes(
                            &publish.payload,
                            properties.unwrap_or_default(),
                        );
                    let bytes = bytes.min(MAX_UNCOMMITTED_BYTES) as u32;
                    let ticket = Ticket {
                        client: client.clone(),
                        ack: client.prepare_ack(&publish),
                        _room: room.clone().acquire_many_owned(bytes).await?,
                    };
                    let delivery =
                        Delivery { publish, received_at: SystemTime::now().into(), ticket };
                    self.deliveries.send(delivery).ok().context("the collector is stopping")?;
                }
                _ => {}
            }
        }
    }

    fn options(&self) -> anyhow::Result<MqttOptions> {
        let mut options = self.settings.options()?;
        options.set_ack_mode(AckMode::Manual).set_receive_maximum(Some(RECEIVE_MAXIMUM));
        options.set_max_packet_size(Some(MAX_MESSAGE_BYTES));
        options.set_max_request_batch(256).set_read_batch_size(128);

        Ok(options)
    }

    fn filters(&self) -> impl Iterator<Item = String> {
        let share = self.group.as_ref().map_or_default(|group| format!("$share/{group}/"));
        let shared = SHARED.map(|channel| format!("{share}{}", channel.filter()));
        shared.into_iter().chain([Channel::Status.filter()])
    }
}

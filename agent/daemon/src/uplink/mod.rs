//! The link to the broker. `docs/link.md` describes its behaviour.
//!
//! `flow` decides what goes when, with no IO and the time as an argument. `session` drives it over one
//! connection. The store is the only queue: each connection gets a new client, and returns what it held.

mod backoff;
mod broker;
mod explain;
mod flow;
mod holds;
mod meter;
mod pulse;
mod session;
mod settings;
mod suspicion;
mod tls;
mod window;

#[cfg(test)]
mod simulation;

use std::time::Instant;

use bytes::Bytes;
use rooivalk_contracts::link::Health;
use rooivalk_contracts::{NodeName, word_enum};
use serde::{Deserialize, Serialize};
use tokio::sync::{mpsc, oneshot, watch};
use tokio_util::sync::CancellationToken;

use self::backoff::Backoff;
pub use self::broker::{Broker, BrokerUrl, read_secret};
pub use self::explain::rejection;
use self::flow::Flow;
use self::meter::Meter;
use self::session::Habits;
pub use self::session::refusal;
pub use self::settings::{Encoding, Settings};
pub use self::tls::expiry;
use crate::Fault;
use crate::store::Store;

/// What the uplink hands to the downlink. It is dropped if the channel is full.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Inbound {
    /// The node is connected and subscribed.
    Connected,
    /// It no longer is.
    Disconnected,
    /// A message on `live-wire`.
    LiveWire(Bytes),
    /// A message on `policy`.
    Policy(Bytes),
}

/// What the downlink asks of the uplink. It is dropped while offline, but for a probe.
#[derive(Debug)]
pub enum Outbound {
    /// Publish this on `resume`.
    Resume(Vec<u8>),
    /// Have the broker repeat the retained policy.
    RereadPolicy,
    /// Answer, to show that the task is alive.
    Probe(oneshot::Sender<()>),
}

word_enum!(
    /// Whether the node has a broker.
    #[derive(Default)]
    LinkState {
        /// It has none, and queues.
        #[default]
        Offline = "offline",
        /// It has one.
        Connected = "connected",
    }
);

/// The link at a glance. Counts run from the agent's start.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Status {
    /// Whether it is connected.
    pub state: LinkState,
    /// The broker's URL, which holds no secret.
    pub broker: String,
    /// Why it is offline.
    pub fault: Option<Fault>,
    /// What holds packets back or soon will.
    pub warnings: Vec<Fault>,
    /// Why the collector does not take this node's key. It is among the warnings too.
    pub rejection: Option<Fault>,
    /// The least round trip of this connection.
    pub round_trip_ms: Option<u64>,
    /// Connections made.
    pub connects: u64,
    /// Bytes written to the socket.
    pub bytes_sent: u64,
    /// Bytes read from it.
    pub bytes_received: u64,
    /// Receipts taken.
    pub receipts: u64,
    /// Receipts that could not be read.
    pub refused_receipts: u64,
    /// Packets that the collector missed and that went again.
    pub resent: u64,
}

/// The other ends of an [`Uplink`]'s channels.
pub struct Handle {
    /// The link's status.
    pub status: watch::Receiver<Status>,
    /// For the downlink to read.
    pub inbound: mpsc::Receiver<Inbound>,
    /// For the downlink to write.
    pub outbound: mpsc::Sender<Outbound>,
}

/// The task that drains the store to the broker.
pub struct Uplink {
    settings: Settings,
    broker: Broker,
    node: NodeName,
    store: Store,
    flow: Flow,
    habits: Habits,
    meter: Meter,
    health: watch::Receiver<Health>,
    status: watch::Sender<Status>,
    inbound: mpsc::Sender<Inbound>,
    outbound: mpsc::Receiver<Outbound>,
}

impl Uplink {
    /// An uplink that is not running yet. A change of `health` brings the next heartbeat forward.
    pub fn new(
        settings: Settings,
        node: NodeName,
        store: Store,
        health: watch::Receiver<Health>,
    ) -> (Self, Handle) {
        let broker = settings.broker();
        let status = watch::channel(Status { broker: broker.url.to_string(), ..Status::default() });
        let (inbound, outbound) = (mpsc::channel(256), mpsc::channel(16));
        let flow = Flow::new(&settings, node.clone(), store.key().clone(), store.run());
        let handle = Handle { status: status.1, inbound: inbound.1, outbound: outbound.0 };
        let (status, inbound, outbound) = (status.0, inbound.0, outbound.1);
        let (habits, meter) = (Habits::default(), Meter::default());
        let uplink = Self {
            settings,
            broker,
            node,
            store,
            flow,
            habits,
            meter,
            health,
            status,
            inbound,
            outbound,
        };
        (uplink, handle)
    }

    /// Connects, sends and connects again until `stop`, and then returns within a second.
    pub async fn run(mut self, stop: CancellationToken) {
        // A session takes requests only while it is connected, and a probe cannot wait for that.
        let (to_session, requests) = mpsc::channel(16);
        let mut outbound = std::mem::replace(&mut self.outbound, requests);
        let sort = async {
            while let Some(request) = outbound.recv().await {
                match request {
                    Outbound::Probe(answer) => drop(answer.send(())),
                    request => drop(to_session.try_send(request)),
                }
            }
            std::future::pending().await
        };
        tokio::select! {
            () = self.keep_connected(stop) => {}
            () = sort => {}
        }
    }

    async fn keep_connected(&mut self, stop: CancellationToken) {
        let mut backoff = Backoff::new(fastrand::Rng::new());
        while let Some((fault, attempt)) = self.attempt(&stop).await {
            if self.status.borrow().fault.as_ref() != Some(&fault) {
                tracing::warn!("the link is offline: {fault}");
            }
            self.post_status(|status| {
                (status.state, status.fault) = (LinkState::Offline, Some(fault));
            });
            let wait = tokio::time::sleep(backoff.delay(Instant::now(), attempt));
            if stop.run_until_cancelled(wait).await.is_none() {
                break;
            }
        }
    }

    fn post_status(&self, change: impl FnOnce(&mut Status)) {
        let mut status = self.status.borrow().clone();
        change(&mut status);
        let tally = self.meter.tally();
        (status.bytes_sent, status.bytes_received) = (tally.sent, tally.received);
        self.flow.describe(&mut status);
        status.warnings.extend(status.rejection.clone());
        status.warnings.extend(self.habits.warnings(&self.node));
        self.status.send_if_modified(|posted| {
            for warning in status.warnings.iter().filter(|new| !posted.warnings.contains(new)) {
                tracing::warn!("{warning}");
            }
            std::mem::replace(posted, status) != *posted
        });
    }
}

//! From sensors' reports to committed packets: the shell round [`rooivalk_detect::fusion`].

mod live;
mod recorder;
mod replay;

use std::sync::Arc;

use crossbeam_channel::{Sender, bounded, unbounded};
use live::Inbox;
pub(crate) use recorder::store_replay;
pub use replay::{Replay, play_together, timelines};
use rooivalk_detect::Observation;
use rooivalk_detect::fusion::Rules;
use tokio::sync::{oneshot, watch};

use crate::sensors::Report;
use crate::{Fault, enrich};

/// Reports that may wait for fusion before their sensors have to.
const BACKLOG: usize = 256;

/// The way into the thread that fuses live observations.
pub struct Pipeline {
    reports: Sender<(Arc<str>, Report)>,
    /// Unbounded, so that the runtime never waits. Whoever sends much waits for a reply instead.
    orders: Sender<Order>,
    enrichment: watch::Sender<enrich::Settings>,
}

enum Order {
    Observe(Vec<Observation>, oneshot::Sender<()>),
    Attention(String, Option<Fault>),
    ForgetSensor(Arc<str>),
    Rules(Box<Rules>),
    /// A tool has answered, or someone wants to see the tracks.
    Wake,
    Stop,
}

impl Pipeline {
    pub(crate) fn new() -> (Self, Inbox) {
        let ((reports, reported), (orders, ordered)) = (bounded(BACKLOG), unbounded());
        (
            Self { reports, orders, enrichment: watch::Sender::default() },
            Inbox { reports: reported, orders: ordered },
        )
    }

    /// Fuses `observations`, and returns once any packets that they decide at once are on the disk.
    /// `None` if the agent is stopping.
    pub async fn observe(&self, observations: Vec<Observation>) -> Option<()> {
        let (reply, done) = oneshot::channel();
        self.order(Order::Observe(observations, reply));
        done.await.ok()
    }

    /// Asks for an `Event::Tracks` now, for someone who has just subscribed.
    pub fn show_tracks(&self) {
        self.order(Order::Wake);
    }

    /// From a sensor's thread. It waits while fusion is behind.
    pub(crate) fn report(&self, sensor: &Arc<str>, report: Report) {
        let _ = self.reports.send((sensor.clone(), report));
    }

    /// Raises `operator_attention_required` for `condition`, or ends it.
    pub(crate) fn attention(&self, condition: String, fault: Option<Fault>) {
        self.order(Order::Attention(condition, fault));
    }

    /// Ends the conditions of a sensor that has left the config.
    pub(crate) fn forget_sensor(&self, sensor: Arc<str>) {
        self.order(Order::ForgetSensor(sensor));
    }

    pub(crate) fn set_rules(&self, rules: Rules) {
        self.order(Order::Rules(rules.into()));
    }

    pub(crate) fn set_enrichment(&self, settings: &enrich::Settings) {
        self.enrichment.send_replace(settings.clone());
        self.order(Order::Wake);
    }

    pub(crate) async fn probe(&self) {
        self.observe(Vec::new()).await;
    }

    pub(crate) fn stop(&self) {
        self.order(Order::Stop);
    }

    fn order(&self, order: Order) {
        let _ = self.orders.send(order);
    }
}

/// The store's key for what `sensor` remembers.
pub(crate) fn memory_key(sensor: &str) -> String {
    format!("sensor/{sensor}")
}

/// The `subject` of the packets about one of a sensor's conditions.
pub(crate) fn condition_of(sensor: &str, condition: &str) -> String {
    format!("sensor {sensor}: {condition}")
}

//! The thread that fuses live observations.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, select_biased};
use rooivalk_contracts::RiskLevel;
use rooivalk_detect::fusion::{Attention, Fusion, Now};

use super::recorder::Recorder;
use super::{BACKLOG, Order, condition_of};
use crate::Fault;
use crate::node::Node;
use crate::sensors::Report;

/// The store's key for the open incidents.
const INCIDENTS: &str = "incidents";

/// The far end of a [`super::Pipeline`].
pub(crate) struct Inbox {
    pub(super) reports: Receiver<(Arc<str>, Report)>,
    pub(super) orders: Receiver<Order>,
}

impl Inbox {
    /// Fuses until told to stop. It sleeps unless something arrives or falls due.
    pub(crate) fn run(self, node: &Node) {
        let mut live = Live::restore(node);
        let mut due = live.settle();
        loop {
            let timer = due.map_or_else(crossbeam_channel::never, crossbeam_channel::at);
            let mut order = None;
            select_biased! {
                recv(self.orders) -> next => order = Some(next.unwrap_or(Order::Stop)),
                recv(self.reports) -> next => next.into_iter().for_each(|(sensor, report)| live.take(&sensor, report)),
                recv(timer) -> _ => {}
            }
            self.reports
                .try_iter()
                .take(BACKLOG)
                .for_each(|(sensor, report)| live.take(&sensor, report));
            let mut reply = None;
            match order {
                Some(Order::Stop) => return live.stop(),
                Some(Order::Observe(observations, done)) => {
                    observations
                        .iter()
                        .for_each(|observation| live.fusion.observe(live.now(), observation));
                    reply = Some(done);
                }
                Some(Order::Attention(condition, fault)) => live.attention(condition, fault),
                Some(Order::ForgetSensor(sensor)) => live.forget(&sensor),
                Some(Order::Rules(rules)) => live.fusion.set_rules(live.now(), *rules),
                Some(Order::Wake) | None => {}
            }
            due = live.settle();
            reply.map(|done| done.send(()));
        }
    }
}

struct Live<'a> {
    node: &'a Node,
    started: Instant,
    fusion: Fusion,
    recorder: Recorder,
    raised: BTreeSet<String>,
}

impl<'a> Live<'a> {
    fn restore(node: &'a Node) -> Self {
        let fusion = Fusion::new(node.name.site_id.clone(), node.rules.borrow().clone());
        let orders = node.pipeline.orders.clone();
        let mut live = Self {
            node,
            started: Instant::now(),
            fusion,
            recorder: Recorder::new(node, move || drop(orders.send(Order::Wake))),
            raised: BTreeSet::new(),
        };
        if let Some(snapshot) = node.store.note_blocking(INCIDENTS)
            && let Err(error) = live.fusion.restore(live.now(), &snapshot)
        {
            tracing::warn!("incidents that were open will be announced again: {error}");
        }
        live
    }

    fn now(&self) -> Now {
        Now { mono: self.started.elapsed(), wall: crate::clock::wall() }
    }

    fn take(&mut self, sensor: &str, report: Report) {
        match report {
            Report::Observation(observation) => self.fusion.observe(self.now(), &observation),
            Report::Attention { condition, fault } => {
                let fault = fault.map(|fault| fault.at(format_args!("Sensor {sensor}")));
                self.attention(condition_of(sensor, condition), fault);
            }
            Report::NodePosition(position) => self.fusion.set_node_position(position),
            Report::Memory(memory) => self.recorder.remember(sensor, memory),
        }
    }

    fn attention(&mut self, condition: String, fault: Option<Fault>) {
        let attention = fault.map(|Fault { what, fix }| Attention {
            summary: format!("{what}; {fix}."),
            risk: RiskLevel::High,
        });
        let is_raised = attention.is_some();
        self.fusion.attention(self.now(), &condition, attention);
        if is_raised {
            self.raised.insert(condition)
        } else {
            self.raised.remove(&condition)
        };
    }

    fn forget(&mut self, sensor: &str) {
        let prefix = condition_of(sensor, "");
        let conditions: Vec<_> = self
            .raised
            .iter()
            .filter(|condition| condition.starts_with(&prefix))
            .cloned()
            .collect();
        conditions.into_iter().for_each(|condition| self.attention(condition, None));
    }

    /// Commits all that has been decided, and returns when there is next something to do.
    fn settle(&mut self) -> Option<Instant> {
        let now = self.now();
        self.fusion.tick(now);
        self.recorder.collect(now, &mut self.fusion);
        if !self.recorder.submission.escalations.is_empty() {
            self.save_incidents();
        }
        self.recorder.commit(self.node);
        // A GNSS fix wanders, so the position rides on the next heartbeat unless it is the first.
        let position = self.fusion.site_position();
        self.node.health.send_if_modified(|health| {
            std::mem::replace(&mut health.position, position).is_some() != position.is_some()
        });
        let tracks_due: Option<Duration> = self.recorder.show_tracks(self.node, &self.fusion, now);
        self.fusion
            .deadline()
            .into_iter()
            .chain(tracks_due)
            .min()
            .and_then(|due| self.started.checked_add(due))
    }

    fn save_incidents(&mut self) {
        self.recorder.submission.notes.push((INCIDENTS.to_owned(), self.fusion.snapshot()));
    }

    fn stop(mut self) {
        self.fusion.hurry();
        self.settle();
        self.recorder.release();
        self.save_incidents();
        self.recorder.commit(self.node);
    }
}

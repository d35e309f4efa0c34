//! Decides what to publish when. It has no IO, and takes the time as an argument.
//!
//! After each event, its driver repeats until [`Flow::order`] gives nothing: pass the order to the
//! store, pass the supply to [`Flow::load`], and publish what comes of it.

mod loading;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use rooivalk_contracts::link::{
    Health, Heartbeat, Message, NodeKey, Presence, Ranges, Receipt, RunId,
};
use rooivalk_contracts::{Channel, NodeName};

use super::holds::{Holds, Obstacle, carries_packets};
use super::pulse::Pulse;
use super::suspicion::Suspicion;
use super::window::{Pacer, Window};
use super::{Encoding, Settings, Status};
use crate::Fault;
use crate::store::{Cargo, Now, Order, Report};

/// The most messages in flight, whatever the broker allows.
pub const MAX_MESSAGES: usize = 256;

/// What a connection allows.
#[derive(Debug, Clone, Copy)]
pub struct Terms {
    pub receive_maximum: usize,
    pub max_packet_bytes: usize,
    pub round_trip: Duration,
}

/// The broker's answer to a message.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    Delivered,
    /// It says nothing against this message, only against its topic.
    Held(Obstacle),
    /// This message will never be taken.
    Invalid,
}

struct Flight {
    channel: Channel,
    cargo: Option<Cargo>,
    size: usize,
    /// The bytes in flight once this was.
    behind: usize,
    sent_at: Instant,
}

struct Connection {
    terms: Terms,
    window: Window,
    flights: BTreeMap<u64, Flight>,
    bytes: usize,
    resume: Option<Vec<u8>>,
}

pub struct Flow {
    settings: Settings,
    node: NodeName,
    key: NodeKey,
    /// The heartbeat, less the store's part and the time.
    heartbeat: Heartbeat,
    connection: Option<Connection>,
    holds: Holds,
    pulse: Pulse,
    suspicion: Suspicion,
    pacer: Option<Pacer>,
    reports: Vec<Report>,
    /// Whether the store may have something to send.
    hungry: bool,
    over_budget: bool,
    /// Whether packets were set aside since they were last retried.
    any_aside: bool,
    /// What a packet has lately cost on the wire.
    packet_bytes: usize,
    next_id: u64,
    delivered: u64,
    receipts: u64,
    resent: u64,
}

/// The size of the PUBLISH packet, or a few bytes more.
pub fn wire_size(node: &NodeName, message: &Message) -> usize {
    let properties = message.properties.iter().map(|(name, value)| 5 + name.len() + value.len());
    12 + message.channel.topic(node).len() + properties.sum::<usize>() + message.payload.len()
}

impl Flow {
    pub fn new(settings: &Settings, node: NodeName, key: NodeKey, run: RunId) -> Self {
        Self {
            settings: settings.clone(),
            heartbeat: Heartbeat::new(Presence::Online, key.public(), run),
            node,
            key,
            connection: None,
            holds: Holds::default(),
            pulse: Pulse::new(settings.heartbeat.0),
            suspicion: Suspicion::default(),
            pacer: settings.max_publish_rate.map(Pacer::new),
            reports: vec![Report::RetryAside],
            hungry: true,
            over_budget: false,
            any_aside: false,
            packet_bytes: if settings.encoding == Encoding::Json { 750 } else { 80 },
            next_id: 0,
            delivered: 0,
            receipts: 0,
            resent: 0,
        }
    }

    pub fn last_will(&self) -> Message {
        let will = Heartbeat::new(Presence::Offline, self.key.public(), self.heartbeat.run);
        will.to_message(&self.node, &self.key)
    }

    pub fn connected(&mut self, now: Instant, terms: Terms) {
        let window = Window::new(now, terms.round_trip, self.settings.max_in_flight.0 as usize);
        self.connection =
            Some(Connection { terms, window, flights: BTreeMap::new(), bytes: 0, resume: None });
        self.pulse.restart();
        self.holds.hurry(|_| true);
        self.hungry = true;
    }

    /// Returns all in flight to the store. `hung_up` says that the node did not end the connection.
    pub fn disconnected(&mut self, now: Instant, hung_up: bool) {
        let Some(Connection { flights, .. }) = self.connection.take() else { return };
        let (mut seqs, mut largest, mut struck) = (Ranges::default(), 0, Vec::new());
        for Flight { channel, cargo, size, .. } in flights.into_values() {
            if let Some(Cargo::Packets(more)) = &cargo {
                seqs.add(more);
                largest = largest.max(size);
                continue;
            }
            let probe = self.holds.obstacle(channel) == Some(Obstacle::HangsUp);
            if hung_up && !struck.contains(&channel) && self.suspicion.strike(channel, size) {
                self.holds.hold(now, channel, Obstacle::HangsUp);
            }
            struck.push(channel);
            self.reports.extend(cargo.map(if probe && hung_up {
                Report::Refused
            } else {
                Report::Returned
            }));
        }
        let aside =
            if hung_up { self.suspicion.hang_up(&seqs, largest) } else { Ranges::default() };
        self.reports.push(Report::Returned(Cargo::Packets(seqs.without(&aside))));
        if !aside.is_empty() {
            self.refuse(now, Cargo::Packets(aside), "the broker hangs up on it");
        }
    }

    fn refuse(&mut self, now: Instant, cargo: Cargo, why: &str) {
        if let Cargo::Packets(seqs) = &cargo {
            if !std::mem::replace(&mut self.any_aside, true) {
                tracing::warn!("packet {seqs} is set aside, and will be tried again later: {why}");
            }
            self.suspicion.plan_retry(now);
        }
        self.reports.push(Report::Refused(cargo));
    }

    /// The store has something new.
    pub fn more_work(&mut self) {
        self.holds.hurry(carries_packets);
        self.hungry = true;
    }

    /// A cursor or a position that moves waits for the next heartbeat.
    pub fn set_health(&mut self, now: Instant, health: Health) {
        let gist = |health: &Health| {
            (health.sensors.clone(), health.policy_revision, health.position.is_some())
        };
        if self.heartbeat.health.as_ref().map(gist) != Some(gist(&health)) {
            self.pulse.hurry(now);
        }
        self.heartbeat.health = Some(health);
    }

    /// The store has losses or damage to declare.
    pub fn announce(&mut self, now: Instant) {
        self.pulse.after_traffic(now);
    }

    pub fn resume(&mut self, payload: Vec<u8>) {
        self.connection.iter_mut().for_each(|connection| connection.resume = Some(payload.clone()));
    }

    pub fn acknowledged(&mut self, now: Instant, id: u64, verdict: Verdict) {
        let Some(connection) = &mut self.connection else { return };
        let Some(Flight { channel, cargo, size, behind, sent_at }) = connection.flights.remove(&id)
        else {
            return;
        };
        connection.bytes -= size;
        connection.window.measure(now, now - sent_at, size, behind);
        self.hungry = true;
        let seqs = match &cargo {
            Some(Cargo::Packets(seqs)) => Some(seqs),
            _ => None,
        };
        self.suspicion.acquit(channel, seqs);
        match (verdict, cargo) {
            (Verdict::Delivered, cargo) | (Verdict::Held(Obstacle::NoSubscriber), cargo @ None) => {
                if self.holds.lift(channel) && carries_packets(channel) {
                    self.holds.hurry(|_| true);
                }
                if carries_packets(channel) || channel == Channel::Blobs {
                    self.pulse.after_traffic(now);
                    self.delivered += 1;
                }
                self.reports.extend(cargo.map(Report::Delivered));
            }
            (Verdict::Held(obstacle), cargo) => {
                self.holds.hold(now, channel, obstacle);
                self.reports.extend(cargo.map(Report::Returned));
            }
            (Verdict::Invalid, Some(cargo)) => {
                self.refuse(now, cargo, "the broker calls it invalid")
            }
            (Verdict::Invalid, None) => {}
        }
    }

    pub fn receipt(&mut self, now: Instant, mut receipt: Receipt) {
        self.receipts += 1;
        // A receipt that confirms nothing is a collector's greeting, or its answer to a heartbeat.
        self.holds.hurry(|channel| carries_packets(channel) || receipt.held.is_empty());
        let again = self.pulse.answered(now, &mut receipt);
        self.resent += receipt.missing.values().map(Ranges::count).sum::<u64>();
        if !receipt.wanted_blobs.is_empty() {
            self.pulse.after_traffic(now);
        }
        self.reports.push(Report::Receipt(receipt));
        self.reports.extend(again.into_iter().map(Report::Resend));
        self.hungry = true;
    }

    /// Call at [`Self::deadline`].
    pub fn tick(&mut self, now: Instant) {
        if self.any_aside && self.suspicion.retry_at().is_some_and(|at| at <= now) {
            self.any_aside = false;
            self.reports.push(Report::RetryAside);
        }
        self.hungry = true;
    }

    /// The first time after `since` at which something may become possible with no other event.
    pub fn deadline(&self, since: Instant) -> Option<Instant> {
        let paced = self.pacer.as_ref().and_then(Pacer::opens_at);
        let times =
            [self.pulse.due_at(), paced].into_iter().flatten().chain(self.holds.deadlines());
        let retry = self.suspicion.retry_at().filter(|_| self.any_aside);
        times.filter(|at| *at > since).chain(retry).min()
    }

    /// When the oldest unanswered message went.
    pub fn waiting_since(&self) -> Option<Instant> {
        Some(self.connection.as_ref()?.flights.first_key_value()?.1.sent_at)
    }

    /// How many messages of packets or evidence the broker has ever taken.
    pub fn delivered(&self) -> u64 {
        self.delivered
    }

    /// The reports that the store has not had yet.
    pub fn take_reports(&mut self) -> Vec<Report> {
        std::mem::take(&mut self.reports)
    }

    /// What to tell the store and to ask of it, if anything.
    pub fn order(&mut self, now: &Now) -> Option<(Vec<Report>, Order)> {
        if let Some(connection) = self.connection.as_mut().filter(|it| it.flights.is_empty()) {
            connection.window.rest(now.mono);
        }
        let mut order = Order::default();
        let due = self.pulse.due_at().is_none_or(|at| at <= now.mono);
        if due && self.slots(now.mono, Channel::Status) > 0 {
            let (time, uptime) = (now.time(), Some(now.uptime));
            let interval_s = Some(self.pulse.interval().as_secs() as u32);
            order.heartbeat = Some((
                Box::new(Heartbeat { time, uptime, interval_s, ..self.heartbeat.clone() }),
                self.connection.as_ref().map_or(0, |it| self.message_bytes(it)),
            ));
        } else if self.hungry {
            order = self.room(now.mono).unwrap_or_default();
        }
        let wants = order.heartbeat.is_some() || order.packets > 0 || order.chunk_bytes > 0;
        let wants = wants || order.telemetry != [0; 3];
        (wants || !self.reports.is_empty()).then(|| (self.take_reports(), order))
    }

    /// Fills in what the flow knows of `status`, and replaces its warnings.
    pub fn describe(&self, status: &mut Status) {
        let round_trip = self.connection.as_ref().map(|connection| connection.window.round_trip());
        status.round_trip_ms = round_trip.map(|time| time.as_millis() as u64);
        (status.receipts, status.resent) = (self.receipts, self.resent);
        status.warnings = self.holds.warnings(&self.node).collect();
        if self.any_aside {
            status.warnings.push(Fault::new(
                "the broker will not take some packets, so they are set aside and tried again later",
                "raise the broker's packet size limit, and look in its log",
            ));
        }
        if self.over_budget {
            status.warnings.push(Fault::new(
                "today's byte budget is spent, so evidence and telemetry wait; packets still go",
                "wait for midnight UTC, or raise `uplink.daily_budget`",
            ));
        }
    }
}

//! Decides what to publish when. It has no IO, and takes the time as an argument.
//!
//! After each event, its driver repeats until [`Flow::order`] gives nothing: pass the order to the
//! store, pass the supply to [`Flow::load`], and publish what comes of it.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use rooivalk_contracts::link::{
    Chunk, Health, Heartbeat, Message, NodeKey, Presence, Ranges, Receipt, Record, RunId,
};
use rooivalk_contracts::{Channel, NodeName};

use super::holds::{Holds, Obstacle, carries_packets};
use super::pulse::Pulse;
use super::suspicion::Suspicion;
use super::window::{Pacer, Window};
use super::{Encoding, Settings, Status};
use crate::Fault;
use crate::store::{Cargo, Now, Order, Report, Supply, TELEMETRY};

/// The most messages in flight, whatever the broker allows.
pub const MAX_MESSAGES: usize = 256;
const MAX_MESSAGE_BYTES: usize = 64 << 10;
const MAX_BATCH_PACKETS: usize = 1000;
/// About what a telemetry message takes.
const TELEMETRY_BYTES: usize = 350;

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
            order.heartbeat =
                Some(Box::new(Heartbeat { time, uptime, interval_s, ..self.heartbeat.clone() }));
        } else if self.hungry {
            order = self.room(now.mono).unwrap_or_default();
        }
        let wants = order.heartbeat.is_some() || order.packets > 0 || order.chunk_bytes > 0;
        let wants = wants || order.telemetry != [0; 3];
        (wants || !self.reports.is_empty()).then(|| (self.take_reports(), order))
    }

    /// How many more messages may go on `channel`, bytes aside.
    fn slots(&self, now: Instant, channel: Channel) -> usize {
        let Some(Connection { terms, flights, .. }) = &self.connection else { return 0 };
        let most =
            if self.suspicion.is_careful() { 1 } else { terms.receive_maximum.min(MAX_MESSAGES) };
        let paced = self.pacer.as_ref().map_or(usize::MAX, |pacer| pacer.allowance(now));
        let free = most.saturating_sub(flights.len()).min(paced);
        if self.holds.obstacle(channel).is_none() {
            return free;
        }
        let probing = flights.values().any(|flight| flight.channel == channel);
        free.min(usize::from(self.holds.is_open(now, channel) && !probing))
    }

    fn packet_channel(&self) -> Channel {
        match self.settings.encoding {
            Encoding::Json => Channel::Escalations,
            Encoding::Compact => Channel::Batches,
        }
    }

    /// The size for a batch or a chunk: large enough to be efficient, and small enough to keep the
    /// window moving.
    fn message_bytes(&self, connection: &Connection) -> usize {
        let window = connection.window.bytes();
        let most = MAX_MESSAGE_BYTES.min(connection.terms.max_packet_bytes);
        (window / 4).max((window / 2).min(4096)).min(most).min(self.suspicion.size_limit())
    }

    /// Nothing of a lower kind is ordered while packets lack the room, or it would take theirs.
    fn room(&self, now: Instant) -> Option<Order> {
        let connection = self.connection.as_ref()?;
        let room = connection.window.bytes().saturating_sub(connection.bytes);
        let (size, channel) = (self.message_bytes(connection), self.packet_channel());
        let fits =
            |bytes: usize| (room / bytes.max(1)).max(usize::from(connection.flights.is_empty()));
        let is_probe = |channel| self.holds.obstacle(channel).is_some();
        let packets = match self.settings.encoding {
            Encoding::Json => fits(self.packet_bytes),
            Encoding::Compact if is_probe(channel) => fits(size).min(1),
            Encoding::Compact => {
                fits(size).min(1) * (size * 9 / 10 / self.packet_bytes).clamp(1, MAX_BATCH_PACKETS)
            }
        };
        let slots = self.slots(now, channel);
        let batched = self.settings.encoding == Encoding::Compact && slots > 0;
        // A chunk also needs room for its topic and its header.
        let framing = 12 + Channel::Blobs.topic(&self.node).len() + Chunk::OVERHEAD_BYTES;
        let most = connection.terms.max_packet_bytes.saturating_sub(framing);
        let chunk =
            if is_probe(Channel::Blobs) { 256 } else { size.saturating_sub(framing).max(256) };
        (packets > 0).then(|| Order {
            heartbeat: None,
            packets: if batched { packets } else { packets.min(slots) },
            telemetry: TELEMETRY.map(|channel| self.slots(now, channel).min(fits(TELEMETRY_BYTES))),
            chunk_bytes: (chunk.min(most) * self.slots(now, Channel::Blobs).min(fits(size)).min(1))
                as u32,
            daily_budget: self.settings.daily_budget.map(|size| size.0),
        })
    }

    /// The `resume` that waits, if it may go now. It follows the heartbeat, which has the node's key.
    pub fn poll_resume(&mut self, now: Instant) -> Option<(u64, Message)> {
        let open = self.slots(now, Channel::Resume) > 0
            && (self.pulse.due_at().is_some() || self.slots(now, Channel::Status) == 0);
        let payload = self.connection.as_mut()?.resume.take_if(|_| open)?;
        self.launch(now, None, Message::bare(Channel::Resume, payload))
    }

    /// The messages to publish for what the store supplied, each with the id for its verdict.
    pub fn load(
        &mut self,
        now: Instant,
        wanted_packets: bool,
        supply: Supply,
    ) -> Vec<(u64, Message)> {
        let loads = match supply {
            Supply::Nothing | Supply::OverBudget => {
                if wanted_packets {
                    self.over_budget = matches!(supply, Supply::OverBudget);
                    if self.waiting_since().is_none() {
                        self.suspicion.dismiss();
                    }
                }
                // Whatever opens more room is an event, and makes it hungry again.
                self.hungry = false;
                Vec::new()
            }
            Supply::Heartbeat(heartbeat, more) => {
                self.hungry = true;
                vec![(None, self.pack_heartbeat(now, *heartbeat, more))]
            }
            Supply::Packets(records) => self.pack_records(&records),
            Supply::Telemetry(records) => {
                records.into_iter().map(|(cargo, message)| (Some(cargo), message)).collect()
            }
            Supply::Chunk(chunk) => {
                let cargo =
                    Cargo::Chunk { digest: chunk.digest, offset: chunk.offset, end: chunk.end() };
                vec![(Some(cargo), chunk.into_message())]
            }
        };
        loads.into_iter().filter_map(|(cargo, message)| self.launch(now, cargo, message)).collect()
    }

    fn is_too_large(&self, message: &Message) -> bool {
        let most =
            self.connection.as_ref().map_or(0, |connection| connection.terms.max_packet_bytes);
        wire_size(&self.node, message) > most
    }

    /// Sheds detail until the broker will take it.
    fn pack_heartbeat(
        &mut self,
        now: Instant,
        mut heartbeat: Heartbeat,
        mut more: bool,
    ) -> Message {
        let sheds: [fn(&mut Heartbeat); 2] = [
            |beat| {
                beat.awaiting
                    .pop_first()
                    .into_iter()
                    .for_each(|oldest| beat.awaiting = [oldest].into());
                beat.awaiting.values_mut().for_each(|seqs| seqs.truncate(2));
                beat.lost.values_mut().for_each(|seqs| seqs.truncate(2));
                beat.awaiting_blobs.truncate(1);
                beat.unavailable_blobs.truncate(1);
            },
            |beat| {
                (beat.health, beat.queue, beat.rescue, beat.boots) = (None, None, None, Vec::new())
            },
        ];
        let mut message = heartbeat.to_message(&self.node, &self.key);
        for shed in sheds {
            if self.is_too_large(&message) {
                shed(&mut heartbeat);
                (message, more) = (heartbeat.to_message(&self.node, &self.key), true);
            }
        }
        if self.pulse.sent(now, &heartbeat, more) {
            self.reports.push(Report::NoCollector);
        }
        message
    }

    fn pack_records(&mut self, records: &[Record]) -> Vec<(Option<Cargo>, Message)> {
        let cargo =
            |records: &[Record]| Some(Cargo::Packets(records.iter().map(|it| it.seq).collect()));
        let loads: Vec<_> = match self.settings.encoding {
            Encoding::Json => {
                let alone = |one: &[Record]| Message::escalation(&one[0], &self.node, &self.key);
                records.chunks(1).map(|one| (cargo(one), alone(one))).collect()
            }
            Encoding::Compact => {
                let batch = Message::batch(records, &self.node, &self.key);
                let usual = self.connection.as_ref().map_or(0, |it| self.message_bytes(it));
                let outsize =
                    self.is_too_large(&batch) || batch.payload.len() > usual.saturating_mul(2);
                if outsize && records.len() > 1 {
                    let (now, later) = records.split_at(records.len() / 2);
                    self.reports.extend(cargo(later).map(Report::Returned));
                    return self.pack_records(now);
                }
                vec![(cargo(records), batch)]
            }
        };
        // A small batch is mostly its signature, and says little of what a packet costs.
        if self.settings.encoding == Encoding::Json || records.len() >= 8 {
            let bytes: usize =
                loads.iter().map(|(_, message)| wire_size(&self.node, message)).sum();
            self.packet_bytes = (bytes / records.len()).min(self.packet_bytes * 2).max(16);
        } else {
            self.packet_bytes = self.packet_bytes.min(80).max(self.packet_bytes * 3 / 4);
        }
        loads
    }

    fn launch(
        &mut self,
        now: Instant,
        cargo: Option<Cargo>,
        message: Message,
    ) -> Option<(u64, Message)> {
        if self.is_too_large(&message) {
            self.refuse(now, cargo?, "it is over the broker's Maximum Packet Size");
            return None;
        }
        let (size, connection) = (wire_size(&self.node, &message), self.connection.as_mut()?);
        connection.bytes += size;
        self.next_id += 1;
        let flight = Flight {
            channel: message.channel,
            cargo,
            size,
            behind: connection.bytes,
            sent_at: now,
        };
        connection.flights.insert(self.next_id, flight);
        self.pacer.iter_mut().for_each(|pacer| pacer.spend(now));
        if self.settings.daily_budget.is_some() {
            self.reports.push(Report::Spent(size as u64));
        }
        Some((self.next_id, message))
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

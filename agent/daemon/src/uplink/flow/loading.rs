//! How much there is room for, and how what the store supplies becomes messages.

use std::time::Instant;

use rooivalk_contracts::Channel;
use rooivalk_contracts::link::{Chunk, Heartbeat, Message, Record};

use super::{Connection, Flight, Flow, MAX_MESSAGES, wire_size};
use crate::store::{Cargo, Order, Report, Supply, TELEMETRY};
use crate::uplink::Encoding;

const MAX_MESSAGE_BYTES: usize = 64 << 10;
const MAX_BATCH_PACKETS: usize = 1000;
/// About what a telemetry message takes.
const TELEMETRY_BYTES: usize = 350;

impl Flow {
    /// How many more messages may go on `channel`, bytes aside.
    pub(super) fn slots(&self, now: Instant, channel: Channel) -> usize {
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
    pub(super) fn message_bytes(&self, connection: &Connection) -> usize {
        let window = connection.window.bytes();
        let most = MAX_MESSAGE_BYTES.min(connection.terms.max_packet_bytes);
        (window / 4).max((window / 2).min(4096)).min(most).min(self.suspicion.size_limit())
    }

    /// Nothing of a lower kind is ordered while packets lack the room, or it would take theirs.
    pub(super) fn room(&self, now: Instant) -> Option<Order> {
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
}

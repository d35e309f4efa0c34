//! The real store and flow, joined to a make-believe link, broker and cloud under a clock that jumps.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use rooivalk_contracts::Channel;
use rooivalk_contracts::link::{
    Chunk, Digest, Heartbeat, Message, NodeKey, Ranges, Receipt, RunId, Sealed, Seqs, Wanted,
    unpack_blob,
};
use uuid::Uuid;

use crate::store::tests::{later, node, start};
use crate::store::{Engine, Now, Order};
use crate::uplink::Settings;
use crate::uplink::flow::{Flow, Terms, Verdict, wire_size};
use crate::uplink::holds::Obstacle;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Mood {
    Sound,
    NoSubscriber,
    WrongAcl,
    /// It acknowledges, and then loses the message.
    Forgetful,
    /// The same, for every other message, as when a subscriber's queue overflows.
    Overflowing,
}

/// What reached the far end.
#[derive(Default)]
pub struct Cloud {
    pub sends_receipts: bool,
    /// Each packet's `seq`, when it first came, and how often.
    pub packets: BTreeMap<Uuid, (u64, Instant, u32)>,
    pub blobs: BTreeMap<Digest, (Vec<u8>, bool)>,
    pub telemetry: Vec<Vec<u8>>,
    pub declared: Ranges,
    pub unavailable: Vec<Digest>,
    pub bytes: BTreeMap<Channel, usize>,
    held: Seqs,
}

impl Cloud {
    fn take(&mut self, now: Instant, message: &Message, sealed: Option<Sealed>) -> Option<Receipt> {
        let mut receipt = Receipt::default();
        match (message.channel, sealed) {
            (_, Some(sealed)) => {
                for record in sealed.records {
                    let id = record.escalation.packet.event_id;
                    self.packets.entry(id).or_insert((record.seq, now, 0)).2 += 1;
                    self.held.entry(record.run).or_default().insert(record.seq, record.seq);
                    receipt.hold(record.run, record.seq);
                }
            }
            (Channel::Blobs, _) => {
                let chunk = Chunk::decode(&message.payload).unwrap();
                let (packed, whole) = self.blobs.entry(chunk.digest).or_default();
                let known = packed.len().checked_sub(chunk.offset as usize)?;
                packed.extend(chunk.data.iter().skip(known));
                *whole = unpack_blob(packed, &chunk.digest).is_ok();
                receipt.held_blobs.push(whole.then_some(chunk.digest)?);
            }
            (Channel::Status, _) => {
                let heartbeat: Heartbeat = serde_json::from_slice(&message.payload).unwrap();
                let held =
                    |run, _: &Ranges| Ok::<_, ()>(self.held.get(&run).cloned().unwrap_or_default());
                receipt = Receipt::answering(&heartbeat, held).unwrap();
                self.declared.add(&receipt.noted_lost);
                self.unavailable.extend(heartbeat.unavailable_blobs);
                for sha256 in heartbeat.awaiting_blobs {
                    match self.blobs.entry(sha256).or_default() {
                        (_, true) => receipt.held_blobs.push(sha256),
                        (part, _) => {
                            receipt.wanted_blobs.push(Wanted { sha256, offset: part.len() as u32 })
                        }
                    }
                }
            }
            _ => {
                self.telemetry.push(message.payload.clone());
                return None;
            }
        }
        self.sends_receipts.then_some(receipt)
    }
}

enum Down {
    Verdict(u64, Verdict),
    Receipt(Receipt),
    HangUp,
}

pub struct World {
    pub now: Now,
    pub engine: Engine,
    pub cloud: Cloud,
    pub mood: Mood,
    /// The broker hangs up on this packet.
    pub poison: Option<Uuid>,
    pub terms: Terms,
    pub bytes_per_second: f64,
    pub connections: u32,
    pub settings: Settings,
    flow: Flow,
    /// `None` while connected.
    connect_at: Option<Instant>,
    /// When the node will give up on a link that has gone silent.
    silent_until: Option<Instant>,
    wire_free_at: Instant,
    up: VecDeque<(Instant, u64, Message)>,
    down: VecDeque<(Instant, Down)>,
    in_flight: usize,
}

fn flow(settings: &Settings) -> Flow {
    Flow::new(settings, node(), NodeKey::from_seed(&[1; 32]), RunId(1))
}

impl World {
    /// `settings` are lines of `[uplink]`.
    pub fn new(settings: &str, cap: u64) -> Self {
        let settings = toml::from_str(&format!("url = 'mqtt://localhost'\n{settings}")).unwrap();
        let (now, round_trip) = (start(), Duration::from_millis(100));
        Self {
            now,
            engine: Engine::in_memory(cap),
            cloud: Cloud { sends_receipts: true, ..Cloud::default() },
            mood: Mood::Sound,
            poison: None,
            terms: Terms { receive_maximum: 20, max_packet_bytes: usize::MAX, round_trip },
            bytes_per_second: 8000.0,
            connections: 0,
            flow: flow(&settings),
            settings,
            connect_at: Some(now.mono),
            silent_until: None,
            wire_free_at: now.mono,
            up: VecDeque::new(),
            down: VecDeque::new(),
            in_flight: 0,
        }
    }

    pub fn submit(&mut self, submission: crate::store::Submission) -> bool {
        self.engine.submit(&self.now, submission).is_ok()
    }

    /// Ends the connection, and allows the next after `outage`.
    pub fn cut(&mut self, outage: Duration) {
        self.flow.disconnected(self.now.mono, true);
        self.engine.exchange(&self.now, self.flow.take_reports(), Order::default());
        (self.connect_at, self.silent_until) = (Some(self.now.mono + outage), None);
        (self.up, self.down, self.in_flight) = Default::default();
        self.wire_free_at = self.now.mono;
    }

    pub fn ask_for(&mut self, blobs: &[Digest]) {
        let wanted_blobs = blobs.iter().map(|&sha256| Wanted { sha256, offset: 0 }).collect();
        self.flow.receipt(self.now.mono, Receipt { wanted_blobs, ..Receipt::default() });
    }

    pub fn go_silent(&mut self) {
        self.silent_until.get_or_insert(self.now.mono + Duration::from_secs(20));
        (self.up, self.down) = Default::default();
    }

    pub fn kill(&mut self) {
        self.flow = flow(&self.settings);
        self.cut(Duration::from_secs(1));
        self.engine.kill();
    }

    pub fn run_for(&mut self, span: Duration) {
        self.run_until(span, |_| false);
    }

    /// Says whether `done` came true within `span`.
    pub fn run_until(&mut self, span: Duration, done: impl Fn(&Self) -> bool) -> bool {
        let end = self.now.mono + span;
        for _ in 0..1_000_000 {
            self.send_all();
            let upkeep_at = self.engine.upkeep(&self.now);
            if self.engine.take_news() {
                self.flow.more_work();
                continue;
            }
            if done(self) || self.now.mono >= end {
                return done(self);
            }
            let tick_at = self.flow.deadline(self.now.mono).filter(|_| self.connect_at.is_none());
            let arrivals = [self.up.front().map(|up| up.0), self.down.front().map(|down| down.0)];
            let timers = [upkeep_at, tick_at, self.connect_at, self.silent_until];
            let next = arrivals.into_iter().chain(timers).flatten().fold(end, Instant::min);
            self.now = later(&self.now, next - self.now.mono);
            if tick_at.is_some_and(|at| at <= next) {
                self.flow.tick(next);
            }
            self.happen();
        }
        panic!("the link spins");
    }

    fn send_all(&mut self) {
        while let Some((reports, order)) = self.flow.order(&self.now) {
            let wanted_packets = order.packets > 0;
            let supply = self.engine.exchange(&self.now, reports, order);
            for (id, message) in self.flow.load(self.now.mono, wanted_packets, supply) {
                let size = wire_size(&node(), &message);
                self.in_flight += 1;
                assert!(
                    size <= self.terms.max_packet_bytes
                        && self.in_flight <= self.terms.receive_maximum
                );
                *self.cloud.bytes.entry(message.channel).or_default() += size;
                let sending = Duration::from_secs_f64(size as f64 / self.bytes_per_second);
                self.wire_free_at = self.wire_free_at.max(self.now.mono) + sending;
                if self.silent_until.is_none() {
                    self.up.push_back((self.wire_free_at + self.terms.round_trip / 2, id, message));
                }
            }
        }
    }

    fn happen(&mut self) {
        let now = self.now.mono;
        if self.silent_until.is_some_and(|at| at <= now) {
            self.cut(Duration::from_secs(1));
        }
        if self.connect_at.take_if(|at| *at <= now).is_some() {
            self.connections += 1;
            self.flow.connected(now, self.terms);
        }
        while let Some((_, id, message)) = self.up.pop_front_if(|up| up.0 <= now) {
            self.broker(id, &message);
        }
        while let Some((_, down)) = self.down.pop_front_if(|down| down.0 <= now) {
            match down {
                Down::Verdict(id, verdict) => {
                    self.in_flight -= 1;
                    self.flow.acknowledged(now, id, verdict);
                }
                Down::Receipt(receipt) => self.flow.receipt(now, receipt),
                Down::HangUp => self.cut(Duration::from_secs(1)),
            }
        }
    }

    fn broker(&mut self, id: u64, message: &Message) {
        let back_at = self.now.mono + self.terms.round_trip / 2;
        let sealed = match message.channel {
            Channel::Escalations => {
                Some(Sealed::from_escalation(&message.payload, &message.properties))
            }
            Channel::Batches => Some(Sealed::from_batch(&message.payload)),
            _ => None,
        };
        let sealed = sealed.map(Result::unwrap);
        let mut records = sealed.iter().flat_map(|sealed| &sealed.records);
        if records.any(|record| Some(record.escalation.packet.event_id) == self.poison) {
            // A reset takes the answers on their way with it.
            self.go_silent();
            return self.down.push_back((back_at, Down::HangUp));
        }
        let verdict = match self.mood {
            Mood::Sound | Mood::Forgetful | Mood::Overflowing => Verdict::Delivered,
            Mood::NoSubscriber => Verdict::Held(Obstacle::NoSubscriber),
            Mood::WrongAcl => Verdict::Held(Obstacle::Forbidden),
        };
        self.down.push_back((back_at, Down::Verdict(id, verdict)));
        if (self.mood == Mood::Sound || self.mood == Mood::Overflowing && id % 2 == 1)
            && let Some(receipt) = self.cloud.take(self.now.mono, message, sealed)
        {
            self.down.push_back((back_at, Down::Receipt(receipt)));
        }
    }
}

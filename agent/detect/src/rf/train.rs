//! Fits bursts to the strict period of a control link.
//!
//! A receiver sees only some of a hopper's channels, so the gaps between its bursts are any multiples of
//! the period. The arrival times are fitted to a lattice instead, and the fit counts only if chance would
//! hardly ever give it.

use std::ops::RangeInclusive;

use super::band::{Band, off_lattice};
use super::burst::Burst;
use super::classes::Verdict;
use super::history::History;
use super::look::Look;

/// Bluetooth of both kinds keeps to multiples of this, and no control link but LoRa ones does.
pub(super) const BLUETOOTH_SLOT_S: f64 = 625e-6;
/// The most bursts that are fitted at once.
const MOST_PACKETS: usize = 24;
/// How far a period may lie from the table's: any fit, and one with many hops.
const PERIOD_ERROR: f64 = 0.005;
const PROVEN_PERIOD_ERROR: f64 = 0.025;
/// How often chance may give a fit that counts.
const CHANCE: f64 = 2e-5;

/// The timing and shape of one mode of a link.
pub(super) struct Link {
    pub bands: &'static [Band],
    /// About how much spectrum it hops over.
    pub spread_hz: f64,
    pub widths_hz: RangeInclusive<f64>,
    pub lengths_s: RangeInclusive<f64>,
    pub period_s: f64,
    /// If each period holds two packets, the time from the first to the second.
    pub pair_s: Option<f64>,
    /// How many packets in a row may use one channel.
    pub dwell: usize,
    /// Whether a close look fits the link's modulation.
    pub modulation: fn(&Look) -> bool,
}

/// Bursts that keep to a link's period.
#[derive(Debug)]
pub(super) struct Train {
    pub period_s: f64,
    pub packets: usize,
    /// Runs of packets on one channel.
    pub hops: usize,
    pub channels: usize,
    /// The fewest periods from one hop to the next.
    pub closest_hops: i64,
    /// Packets that came one period after another on the same channel.
    pub repeats: usize,
    chance: f64,
}

impl Train {
    /// Whether it shows hopping: over several channels or, in a narrow view, by long absences from one.
    pub fn is_hopping(&self) -> bool {
        self.channels >= 3 && self.hops >= 4
            || self.packets >= 10 && (self.channels >= 2 || self.closest_hops >= 8)
    }

    pub fn verdict(&self) -> Verdict {
        let confidence = (0.7 - 0.02 * self.chance.log10()).min(0.93);
        Verdict::new(confidence as f32)
            .hopping()
            .with("period_ms", self.period_s * 1e3)
            .with("packet_count", self.packets as f64)
            .with("channel_count", self.channels as f64)
    }
}

#[derive(Clone, Copy)]
struct Packet<'a> {
    burst: &'a Burst,
    /// How long before the newest packet it started.
    age: f64,
}

/// A packet's place on the lattice: whole periods back, and its age less any offset within the period.
#[derive(Clone, Copy)]
struct Placed<'a> {
    packet: Packet<'a>,
    slot: f64,
    age: f64,
}

type Packets<'a> = heapless::Vec<Packet<'a>, MOST_PACKETS>;
type Lattice<'a> = heapless::Vec<Placed<'a>, MOST_PACKETS>;

impl Link {
    /// The train that `newest` ends, if there is one.
    pub fn fit(&self, newest: &Burst, history: &History) -> Option<Train> {
        if !self.admits(newest) {
            return None;
        }
        let packets = self.gather(newest, history)?;
        let tolerance = (1.2 * newest.resolution)
            .max(0.015 * self.period_s)
            .min(0.1 * self.period_s)
            .min(250e-6);
        // The newest may be either packet of a pair.
        let offsets = self.pair_s.map_or([Some(0.0), None], |pair| [Some(pair), Some(-pair)]);
        let mut best = Lattice::new();
        for offset in offsets.into_iter().flatten() {
            let implied =
                packets.iter().skip(1).take(4).map(|it| it.age / (it.age / self.period_s).round());
            let seeds =
                implied.filter(|period| (period / self.period_s - 1.0).abs() < PROVEN_PERIOD_ERROR);
            for seed in [self.period_s].into_iter().chain(seeds) {
                let lattice = place(&packets, seed, offset, tolerance);
                if lattice.len() > best.len() {
                    best = lattice;
                }
                if best.len() == packets.len() {
                    break;
                }
            }
        }
        self.judge(&best, &packets)
    }

    fn admits(&self, burst: &Burst) -> bool {
        // Part of a burst at the span's edge has the wrong width, but the right time.
        let narrowest = self.widths_hz.start() * if burst.truncated { 0.6 } else { 1.0 };
        burst.is_narrow(self.bands, narrowest..=*self.widths_hz.end())
            && burst.may_last(self.lengths_s.clone())
            && (burst.hidden_before == 0.0 || burst.hidden_after == 0.0)
            && (burst.look.envelope.is_none() || (self.modulation)(&burst.look))
    }

    /// `newest` and the bursts of the same length before it, newest first.
    fn gather<'a>(&self, newest: &'a Burst, history: &'a History) -> Option<Packets<'a>> {
        let in_view = (newest.span_hz / self.spread_hz).min(1.0);
        let reach = (64.0 * self.period_s / in_view).min(10.0);
        let others = history.alike(newest, reach).filter(|burst| self.admits(burst));
        let all = [newest].into_iter().chain(others);
        let lasts = |burst: &Burst, length: f64| {
            let slack = 1.2 * burst.resolution + 0.04 * length;
            burst.may_last(length - slack..=length + slack)
        };
        let whole = all.clone().find(|burst| burst.is_whole() && lasts(newest, burst.length()));
        let length = whole.map(Burst::length);
        // Where the start was hidden, the end tells it.
        let start = |burst: &Burst| {
            if burst.hidden_before == 0.0 { Some(burst.start) } else { Some(burst.end - length?) }
        };
        let latest = start(newest)?;
        let same_length = all.filter(|burst| length.is_none_or(|length| lasts(burst, length)));
        let packets =
            same_length.filter_map(|burst| Some(Packet { burst, age: latest - start(burst)? }));
        let mut packets: Packets =
            packets.filter(|packet| packet.age >= 0.0).take(MOST_PACKETS).collect();
        packets.sort_unstable_by(|a, b| a.age.total_cmp(&b.age));
        (packets.len() >= 4).then_some(packets)
    }

    fn judge(&self, lattice: &[Placed], packets: &[Packet]) -> Option<Train> {
        let oldest = lattice.last()?;
        let tried = packets.iter().filter(|packet| packet.age <= oldest.packet.age).count();
        let confirmed = lattice.iter().filter(|it| it.packet.burst.look.envelope.is_some()).count();
        if lattice.len() < 4 || lattice.len() * 3 < tried || confirmed < 2 {
            return None;
        }
        let (period_s, scatter) = regress(lattice);
        let scatter = scatter.max(0.25 * oldest.packet.burst.resolution);
        let hit = 2.0 * scatter / period_s * if self.pair_s.is_some() { 2.0 } else { 1.0 };
        // Every period nearer to the table's than this one would have done as well.
        let periods = 1.0 + (period_s - self.period_s).abs() * oldest.slot / scatter;
        let ways: f64 = (1..lattice.len()).map(|n| (tried - n) as f64 / n as f64).product();
        let chance = periods * ways * hit.powi(lattice.len() as i32 - 1);

        let same_channel = |a: &Placed, b: &Placed| a.packet.burst.shares_channel(b.packet.burst);
        let hops = lattice
            .chunk_by(|a, b| same_channel(a, b) && b.slot - a.slot < self.dwell.max(2) as f64);
        let hop_starts: heapless::Vec<&Placed, MOST_PACKETS> =
            hops.clone().filter_map(<[_]>::last).collect();
        let is_new_channel = |index: &usize| {
            !hop_starts[..*index].iter().any(|it| same_channel(it, hop_starts[*index]))
        };
        let train = Train {
            period_s,
            packets: lattice.len(),
            hops: hop_starts.len(),
            channels: (0..hop_starts.len()).filter(is_new_channel).count(),
            closest_hops: hop_starts
                .array_windows()
                .map(|[a, b]| (b.slot - a.slot) as i64)
                .min()
                .unwrap_or(0),
            repeats: lattice
                .array_windows()
                .filter(|[a, b]| same_channel(a, b) && b.slot - a.slot == 1.0)
                .count(),
            chance,
        };
        let overstays = hops.filter(|hop| hop.len() > self.dwell).map(<[_]>::len).sum::<usize>();
        let on_slots = self.on_bluetooth_slots(&hop_starts, scatter);
        let period_error = if train.hops >= 10 && on_slots * 2 <= train.hops {
            PROVEN_PERIOD_ERROR
        } else {
            PERIOD_ERROR
        };
        let is_bluetooth = on_slots >= (train.hops * 3).div_ceil(4).max(4).min(train.hops);
        let fits = chance < CHANCE
            && (period_s / self.period_s - 1.0).abs() < period_error
            && overstays * 2 < train.packets
            && !is_bluetooth;
        fits.then_some(train)
    }

    /// The most hops that keep to Bluetooth's slots together, or none if Bluetooth never looks like this.
    fn on_bluetooth_slots(&self, hops: &[&Placed], scatter: f64) -> usize {
        let is_alike = |it: &&&Placed| {
            it.packet.burst.width() > 380e3 && it.packet.burst.look.chirp_slope.is_none()
        };
        let tolerance = (2.0 * scatter).clamp(30e-6, 60e-6);
        let in_step = |a: &Placed, b: &Placed| {
            off_lattice(a.packet.age - b.packet.age, BLUETOOTH_SLOT_S).abs() < tolerance
        };
        let counts =
            hops.iter().filter(is_alike).map(|a| hops.iter().filter(|b| in_step(a, b)).count());
        counts.max().filter(|_| *self.lengths_s.start() < 2.5e-3).unwrap_or(0)
    }
}

/// The packets that lie on a lattice through the newest. The period is refined on the way back in time.
fn place<'a>(packets: &[Packet<'a>], seed: f64, offset: f64, tolerance: f64) -> Lattice<'a> {
    let mut lattice = Lattice::new();
    // The seed counts as a packet some periods back.
    let (mut moment, mut weight) = (seed * 16.0, 16.0);
    for &packet in packets {
        let period = moment / weight;
        let placed = [packet.age, packet.age - offset].map(|age| Placed {
            packet,
            slot: (age / period).round(),
            age,
        });
        let fits = |it: &Placed| {
            let is_taken =
                lattice.last().is_some_and(|last| packet.age - last.packet.age < 2.0 * tolerance);
            !is_taken
                && (it.age - it.slot * period).abs()
                    < tolerance * (1.0 + 0.3 * it.slot / weight.sqrt()).min(1.6)
        };
        if let Some(placed) = placed.into_iter().find(fits) {
            moment += placed.age * placed.slot;
            weight += placed.slot * placed.slot;
            lattice.push(placed).ok();
        }
    }
    lattice
}

/// The period that fits best, and how far the packets stray from it.
fn regress(lattice: &[Placed]) -> (f64, f64) {
    let count = lattice.len() as f64;
    let mean = |value: &dyn Fn(&Placed) -> f64| lattice.iter().map(value).sum::<f64>() / count;
    let (slot, age) = (mean(&|it| it.slot), mean(&|it| it.age));
    let period =
        mean(&|it| (it.slot - slot) * (it.age - age)) / mean(&|it| (it.slot - slot).powi(2));
    let variance =
        mean(&|it| (it.age - age - (it.slot - slot) * period).powi(2)) * count / (count - 2.0);
    // The half width of an even spread with that variance.
    (period, (3.0 * variance).sqrt())
}

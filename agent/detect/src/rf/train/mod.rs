//! Fits bursts to the strict period of a control link.
//!
//! A receiver sees only some of a hopper's channels, so the gaps between its bursts are any multiples of
//! the period. The arrival times are fitted to a lattice instead, and the fit counts only if chance would
//! hardly ever give it.

mod lattice;
mod packets;
mod slots;

use std::ops::RangeInclusive;

use self::lattice::{Lattice, Placed};
use self::packets::MOST_PACKETS;
pub(super) use self::slots::BLUETOOTH_SLOT_S;
use self::slots::Slots;
use super::band::Band;
use super::burst::Burst;
use super::classes::Verdict;
use super::history::History;
use super::look::Look;

/// How far a period may lie from the table's: in any fit, and in one with many hops.
const PERIOD_ERROR: f64 = 0.005;
const PROVEN_PERIOD_ERROR: f64 = 0.025;
/// The preamble of a LoRa packet alone has more chirps than this.
const FEWEST_SWEEPS: f64 = 6.0;
/// A toy's packets are shorter, but merge into longer bursts when the pauses between them are hidden.
const SHORTEST_CLEAR_S: f64 = 270e-6;
/// A train of scraps, or one so long that a real link's would be beyond doubt, comes from a crowded band, where
/// chance gets this many more tries.
const TRIES_IN_CLUTTER: f64 = 20.0;

/// How much else looks like one packet of a link, and so how much its timing has to prove.
#[derive(Clone, Copy)]
pub(super) enum LookAlikes {
    Many,
    Few,
}

/// The timing and shape of one mode of a link.
#[derive(Clone)]
pub(super) struct Link {
    pub bands: &'static [Band],
    /// About how much spectrum it hops over.
    pub spread_hz: f64,
    /// How many periods it takes to come back to a channel, if that is fixed.
    pub cycle: Option<u64>,
    /// How many packets in a row may use one channel.
    pub dwell: usize,
    pub period_s: f64,
    /// If each period holds two packets, the time from the first to the second.
    pub pair_s: Option<f64>,
    pub lengths_s: RangeInclusive<f64>,
    /// Of the band that holds nine tenths of a packet's power.
    pub widths_hz: RangeInclusive<f64>,
    /// Whether a close look fits the link's modulation.
    pub modulation: fn(&Look) -> bool,
    pub look_alikes: LookAlikes,
}

/// Bursts that keep to a link's period.
#[derive(Debug)]
pub(super) struct Train {
    period_s: f64,
    pub packets: usize,
    /// Runs of packets on one channel.
    pub hops: usize,
    pub channels: usize,
    /// Packets that came one period after another on the same channel.
    pub repeats: usize,
    /// Whether the channels and gaps are those of a hopper with this period, not of something slower.
    pub is_hopping: bool,
    chance: f64,
}

impl Train {
    pub fn verdict(&self) -> Verdict {
        let confidence = (0.72 - 0.02 * self.chance.log10()).min(0.93);
        Verdict::new(confidence as f32)
            .hopping()
            .with("period_ms", self.period_s * 1e3)
            .with("packet_count", self.packets as f64)
            .with("channel_count", self.channels as f64)
    }
}

impl Link {
    /// The train that `newest` ends, if there is one.
    pub fn fit(&self, newest: &Burst, history: &History) -> Option<Train> {
        // Scraps whose looks were spoilt may complete a train, or may drown it in chances.
        self.fit_among(newest, history, &|burst| {
            self.can_judge(burst) && (self.modulation)(&burst.look)
        })
        .or_else(|| self.fit_among(newest, history, &|_| true))
    }

    fn fit_among(
        &self,
        newest: &Burst,
        history: &History,
        admits: &dyn Fn(&Burst) -> bool,
    ) -> Option<Train> {
        let packets = packets::gather(self, newest, history, admits)
            .filter(|it| it.len() >= self.fewest())?;
        let mut lattice =
            Lattice::fit(self, &packets).filter(|it| it.placed.len() >= self.fewest())?;
        let most_chance = match self.look_alikes {
            LookAlikes::Many => 2e-5,
            LookAlikes::Few => 2e-3,
        };
        let cycle = self.cycle.unwrap_or(1) as f64;
        if lattice.chance > most_chance * cycle || !self.has_modulation(&lattice.placed) {
            return None;
        }

        // Both packets of a pair may be in one slot, or on the only channel in view.
        let longest_stay = if self.pair_s.is_some() { 0.0 } else { self.dwell.max(2) as f64 };
        let stays =
            lattice.placed.chunk_by(|a, b| a.shares_channel(b) && b.slot - a.slot < longest_stay);
        let overstays: usize = stays.clone().map(<[_]>::len).filter(|len| *len > self.dwell).sum();
        let hops: heapless::Vec<&Placed, MOST_PACKETS> = stays.filter_map(<[_]>::last).collect();
        let slots = Slots::of(&hops, lattice.scatter);
        lattice.chance *=
            (slots::CHANCE_IN_STEP / lattice.hit).max(1.0).powi(slots.followers as i32);
        let whole = lattice.placed.iter().filter(|it| it.packet.burst.is_whole()).count();
        let is_cluttered = whole * 2 < lattice.placed.len() || lattice.placed.len() >= 7;
        if is_cluttered && matches!(self.look_alikes, LookAlikes::Many) {
            lattice.chance *= TRIES_IN_CLUTTER;
        }
        let is_proven =
            hops.len() >= 10 && slots.most_in_step * 2 <= hops.len() && !slots.keeps_to_mains;
        let period_error = if is_proven { PROVEN_PERIOD_ERROR } else { PERIOD_ERROR };
        let fits = (lattice.period_s / self.period_s - 1.0).abs() < period_error
            && overstays * 2 < lattice.placed.len()
            && !slots.explain_it()
            && (lattice.placed.len() >= 5 || is_level(&lattice.placed));
        fits.then(|| self.describe(&lattice, &hops)).filter(|train| train.chance <= most_chance)
    }

    /// The same, if the train hops.
    pub fn fit_hopping(&self, newest: &Burst, history: &History) -> Option<Train> {
        self.fit(newest, history).filter(|train| train.is_hopping)
    }

    fn fewest(&self) -> usize {
        match self.look_alikes {
            LookAlikes::Many => 4,
            LookAlikes::Few => 3,
        }
    }

    /// Other signals spoil some looks.
    fn has_modulation(&self, placed: &[Placed]) -> bool {
        let bursts = placed.iter().map(|it| it.packet.burst);
        let judged = bursts.filter(|burst| self.can_judge(burst));
        let confirmed = judged.clone().filter(|burst| (self.modulation)(&burst.look)).count();
        confirmed >= 2 && confirmed * 2 >= judged.count()
    }

    /// Whether the look at `burst` speaks for or against the link. The span's edge spoils a packet's shape, a
    /// scrap may be of anything, and a burst that ran on may have been looked at where it was something else.
    fn can_judge(&self, burst: &Burst) -> bool {
        let lengths = 0.4 * self.lengths_s.start()..=*self.lengths_s.end();
        // An oven's carrier sweeps too, but only once.
        let sweeps = burst.look.chirp_slope.map(|slope| slope * burst.length() / burst.width());
        burst.look.envelope.is_some()
            && !burst.truncated
            && lengths.contains(&burst.length())
            && burst.clear.end - burst.clear.start > SHORTEST_CLEAR_S
            && sweeps.is_none_or(|sweeps| sweeps > FEWEST_SWEEPS)
    }

    fn describe(&self, lattice: &Lattice, hops: &[&Placed]) -> Train {
        let placed = &lattice.placed;
        let revisit = |index: usize| {
            let later = hops[..index].iter().rev().find(|it| it.shares_channel(hops[index]));
            later.map(|later| (hops[index].slot - later.slot) as u64)
        };
        let channels = (0..hops.len()).filter(|index| revisit(*index).is_none()).count();
        let revisits = (0..hops.len()).filter_map(revisit);
        let is_cyclic = self.cycle.is_some_and(|cycle| {
            revisits.clone().min() == Some(cycle)
                && revisits.clone().all(|slots| slots.is_multiple_of(cycle))
        });
        // A toy or an oven comes back to one channel at its own pace, and strays can make that look like two.
        let has_other_cycle = self.cycle.is_some_and(|cycle| {
            let others = revisits.filter(|slots| !slots.is_multiple_of(cycle));
            others.clone().any(|slots| others.clone().filter(|other| *other == slots).count() >= 3)
        });
        // Anything with a period of its own fits every lattice that happens to divide it.
        let gaps = placed.array_windows().map(|[a, b]| (b.slot - a.slot) as u64);
        let is_own_period = gaps.clone().fold(0, common_divisor) <= 3
            || is_cyclic
            || matches!(self.look_alikes, LookAlikes::Few) && channels >= 4;
        let is_enough = match channels {
            1 | 2 if has_other_cycle => false,
            1 => hops.len() >= 10 && gaps.sum::<u64>() >= 8 * hops.len() as u64,
            2 if is_cyclic => hops.len() >= 4,
            2 if hops.iter().all(|it| it.packet.burst.is_whole()) => hops.len() >= 5,
            2 => hops.len() >= 8,
            _ => hops.len() >= self.fewest(),
        };
        Train {
            period_s: lattice.period_s,
            packets: placed.len(),
            hops: hops.len(),
            channels,
            repeats: placed
                .array_windows()
                .filter(|[a, b]| a.shares_channel(b) && b.slot - a.slot == 1.0)
                .count(),
            is_hopping: is_own_period && is_enough,
            // By chance a channel would come back after any number of periods.
            chance: lattice.chance / self.cycle.filter(|_| is_cyclic).unwrap_or(1) as f64,
        }
    }
}

/// Whether the packets are about equally strong, as a few that chance has picked seldom are.
fn is_level(placed: &[Placed]) -> bool {
    let snrs_db = placed.iter().map(|it| it.packet.burst.snr_db());
    snrs_db.clone().fold(0.0, f32::max) - snrs_db.fold(f32::MAX, f32::min) < 15.0
}

fn common_divisor(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { common_divisor(b, a % b) }
}

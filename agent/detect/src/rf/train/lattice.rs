//! Finds the period that the most packets keep to, and how often chance would do as well.

use super::packets::{MOST_PACKETS, Packet};
use super::{Link, PROVEN_PERIOD_ERROR};

/// A packet's place: whole periods back from the origin, and its age from there less any offset of a pair.
#[derive(Clone, Copy)]
pub(super) struct Placed<'a> {
    pub packet: Packet<'a>,
    pub slot: f64,
    age: f64,
}

impl Placed<'_> {
    pub fn shares_channel(&self, other: &Self) -> bool {
        self.packet.burst.shares_channel(other.packet.burst)
    }
}

type Places<'a> = heapless::Vec<Placed<'a>, MOST_PACKETS>;

pub(super) struct Lattice<'a> {
    /// Newest first.
    pub placed: Places<'a>,
    pub period_s: f64,
    /// How far the packets stray from their places.
    pub scatter: f64,
    /// The chance that one sharply timed packet would lie on it, and that all of them would.
    pub hit: f64,
    pub chance: f64,
}

impl<'a> Lattice<'a> {
    /// The best lattice that holds the first of `packets`, which are newest first.
    pub fn fit(link: &Link, packets: &[Packet<'a>]) -> Option<Self> {
        let mut sharp = packets.iter().filter(|packet| packet.slack == 0.0);
        let origin = sharp.next()?;
        let resolution = origin.burst.resolution;
        let tolerance =
            (1.2 * resolution).max(0.015 * link.period_s).min(0.1 * link.period_s).min(250e-6);
        let implied = sharp
            .take(4)
            .map(|it| it.age - origin.age)
            .map(|age| age / (age / link.period_s).round());
        let implied =
            implied.filter(|period| (period / link.period_s - 1.0).abs() < PROVEN_PERIOD_ERROR);
        // The origin may be either packet of a pair.
        let offsets = link.pair_s.map_or([Some(0.0), None], |pair| [Some(pair), Some(-pair)]);
        let mut placed = Places::new();
        for seed in [link.period_s].into_iter().chain(implied) {
            for offset in offsets.into_iter().flatten() {
                if placed.len() < packets.len() {
                    let tried = place(packets, origin.age, seed, offset, tolerance);
                    placed = if tried.len() > placed.len() { tried } else { placed };
                }
            }
        }

        let (newest, oldest) = placed.first().zip(placed.last())?;
        let tried = packets.iter().filter(|packet| packet.age <= oldest.packet.age).count();
        if newest.packet.age != packets[0].age || placed.len() * 3 < tried {
            return None;
        }
        let (period_s, scatter) = regress(&placed, link.period_s);
        // Two sharp packets are held to the table's period, and may show that the rest keep to another.
        if scatter > 4.0 * tolerance {
            return None;
        }
        let scatter = scatter.max(0.25 * resolution);
        let targets = if link.pair_s.is_some() { 2.0 } else { 1.0 };
        let hit = |slack: f64| {
            (targets * 2.0 * (if slack > 0.0 { slack + tolerance } else { scatter }) / period_s)
                .min(1.0)
        };
        let hits = placed.iter().map(|it| hit(it.packet.slack)).product::<f64>() / hit(0.0);
        // Every period nearer to the table's than this one would have done as well, and so would any other
        // choice of as many packets.
        let periods =
            1.0 + (period_s - link.period_s).abs() * (oldest.slot - newest.slot) / scatter;
        let choices: f64 = (1..placed.len()).map(|n| (tried - n) as f64 / n as f64).product();
        Some(Self { placed, period_s, scatter, hit: hit(0.0), chance: hits * periods * choices })
    }
}

/// The packets that lie on a lattice through `origin`. The period is refined on the way back in time.
fn place<'a>(
    packets: &[Packet<'a>],
    origin: f64,
    seed: f64,
    offset: f64,
    tolerance: f64,
) -> Places<'a> {
    let mut places = Places::new();
    // The seed counts as a packet four periods back.
    let (mut moment, mut weight) = (seed * 16.0, 16.0);
    for &packet in packets {
        let period = moment / weight;
        let age = packet.age - origin;
        let choices =
            [age, age - offset].map(|age| Placed { packet, slot: (age / period).round(), age });
        let fits = |it: &Placed| {
            // A mirror image, or a second piece of the same packet.
            let is_taken = places.last().is_some_and(|last| {
                last.slot == it.slot
                    && (last.age - last.packet.age - it.age + packet.age).abs() < tolerance
            });
            let allowed =
                tolerance * (1.0 + 0.3 * it.slot.abs() / weight.sqrt()).min(1.6) + packet.slack;
            !is_taken && (it.age - it.slot * period).abs() < allowed
        };
        if let Some(placed) = choices.into_iter().find(fits) {
            if packet.slack == 0.0 {
                moment += placed.age * placed.slot;
                weight += placed.slot * placed.slot;
            }
            places.push(placed).ok();
        }
    }
    places
}

/// The period that fits the sharply timed packets best, and how far they stray from it. Two packets fit any
/// period, so they are held to the table's.
fn regress(placed: &[Placed], nominal: f64) -> (f64, f64) {
    let sharp = placed.iter().filter(|it| it.packet.slack == 0.0);
    let count = sharp.clone().count() as f64;
    let mean = |value: &dyn Fn(&Placed) -> f64| sharp.clone().map(value).sum::<f64>() / count;
    let (slot, age) = (mean(&|it| it.slot), mean(&|it| it.age));
    let (period, freedom) = if count > 2.0 {
        (
            mean(&|it| (it.slot - slot) * (it.age - age)) / mean(&|it| (it.slot - slot).powi(2)),
            count - 2.0,
        )
    } else {
        (nominal, 1.0)
    };
    let variance = mean(&|it| (it.age - age - (it.slot - slot) * period).powi(2)) * count / freedom;
    // The half width of an even spread with that variance.
    (period, (3.0 * variance).sqrt())
}

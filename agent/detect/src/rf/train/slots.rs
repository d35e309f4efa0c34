//! How much of a train Bluetooth's timing, or an oven's, could explain.

use super::lattice::Placed;
use crate::rf::band::{MAINS_HZ, off_lattice};

/// Bluetooth of both kinds keeps to multiples of this, and no control link but LoRa ones does.
pub(in crate::rf) const BLUETOOTH_SLOT_S: f64 = 625e-6;
/// A connection has a period of its own, so once one packet lies on a lattice, another is this likely to.
pub(super) const CHANCE_IN_STEP: f64 = 0.2;
const BLE_SPACING_HZ: f64 = 2e6;
/// A packet whose start is known less well could be in any slot.
const MOST_SLACK_S: f64 = 60e-6;

pub(super) struct Slots {
    /// Hops whose start is known.
    timed: usize,
    /// The most of those that look like Bluetooth and keep to its slots together.
    pub most_in_step: usize,
    /// Those that could belong to the same BLE connection or oven as another before them.
    pub followers: usize,
    /// Whether every hop comes at the same point of the mains cycle.
    pub keeps_to_mains: bool,
}

impl Slots {
    pub fn of(hops: &[&Placed], scatter: f64) -> Self {
        let timed = hops.iter().map(|it| it.packet).filter(|it| it.slack < MOST_SLACK_S);
        let tolerance = (2.0 * scatter).clamp(30e-6, 60e-6);
        let keeps_to_mains = MAINS_HZ.iter().any(|hz| {
            let mut gaps = hops.array_windows().map(|[a, b]| b.packet.age - a.packet.age);
            gaps.all(|gap| off_lattice(gap, hz.recip()).abs() < 0.5e-3)
        });
        let mut slots =
            Self { timed: timed.clone().count(), most_in_step: 0, followers: 0, keeps_to_mains };
        for packet in timed.clone() {
            let burst = packet.burst;
            if burst.width() > 250e3 && burst.length() < 3e-3 && burst.look.chirp_slope.is_none() {
                let mut in_step = timed.clone().filter(|other| {
                    off_lattice(packet.age - other.age, BLUETOOTH_SLOT_S).abs()
                        < tolerance + packet.slack + other.slack
                });
                slots.most_in_step = slots.most_in_step.max(in_step.clone().count());
                let follows_ble = in_step.any(|other| {
                    other.age > packet.age
                        && other.burst.band.off_raster(burst.band.center(), BLE_SPACING_HZ) < 200e3
                });
                let follows_oven = timed.clone().any(|other| {
                    let gap = other.age - packet.age;
                    gap > 10e-3
                        && other.burst.shares_channel(burst)
                        && MAINS_HZ.iter().any(|hz| off_lattice(gap, hz.recip()).abs() < 0.3e-3)
                });
                slots.followers += usize::from(follows_ble || follows_oven);
            }
        }
        slots
    }

    pub fn explain_it(&self) -> bool {
        self.most_in_step >= (self.timed * 3).div_ceil(4).max(self.timed.clamp(1, 4))
    }
}

//! ExpressLRS: packets of one length on a strict period of 1 to 40 ms, two or four to a channel. Most modes
//! are LoRa chirps, 812.5 kHz wide at 2.4 GHz and 500 kHz wide at 868 and 915 MHz. The fastest are FLRC, a
//! 0.6 MHz GMSK.
//!
//! LoRaWAN chirps too, but sends a packet in seconds, not dozens in one. Bluetooth can look like FLRC, but
//! keeps to its own slots and leaves a channel after each packet.

use super::{Burst, Class, History, Role, Verdict};
use crate::rf::band::{ISM_433, ISM_868, ISM_915, ISM_2400};
use crate::rf::look::Look;
use crate::rf::train::{Link, LookAlikes};

pub const CLASS: Class = Class::new("expresslrs", Role::Drone, test);

/// Period and time on air, in milliseconds.
const LORA_2400: [(f64, f64); 6] =
    [(2.0, 1.507), (3.003, 2.374), (4.0, 3.3), (6.666, 5.871), (10.0, 7.605), (20.0, 10.798)];
const LORA_900: [(f64, f64); 6] =
    [(4.0, 3.216), (5.0, 4.38), (10.0, 6.69), (10.0, 8.77), (20.0, 18.56), (40.0, 29.95)];

const FLRC: Link = Link {
    bands: &[ISM_2400],
    spread_hz: 80e6,
    widths_hz: 200e3..=900e3,
    lengths_s: 310e-6..=470e-6,
    period_s: 1e-3,
    pair_s: None,
    dwell: 4,
    cycle: None,
    look_alikes: LookAlikes::Many,
    modulation: Look::is_keyed,
};

/// Radios that have no FLRC send 300 kb/s FSK below 1 GHz.
const FSK: Link = Link {
    bands: &[ISM_868, ISM_915],
    spread_hz: 24e6,
    widths_hz: 200e3..=680e3,
    lengths_s: 500e-6..=850e-6,
    ..FLRC
};

fn test(burst: &Burst, history: &History) -> Option<Verdict> {
    lora(burst, history).or_else(|| keyed(burst, history))
}

fn lora(burst: &Burst, history: &History) -> Option<Verdict> {
    burst.look.chirp_slope?;
    let is_2400 = burst.band.is_in(&[ISM_2400]);
    let (modes, link) = if is_2400 {
        (&LORA_2400[..], Link { widths_hz: 480e3..=1.1e6, ..FLRC })
    } else {
        (
            &LORA_900[..],
            Link {
                bands: &[ISM_433, ISM_868, ISM_915],
                spread_hz: 24e6,
                widths_hz: 300e3..=680e3,
                ..FLRC
            },
        )
    };
    let mut trains = modes.iter().filter_map(|(period_ms, length_ms)| {
        let mode = Link {
            look_alikes: LookAlikes::Few,
            lengths_s: length_ms * 0.85e-3..=length_ms * 1.12e-3,
            period_s: period_ms * 1e-3,
            modulation: |look| look.chirp_slope.is_some(),
            ..link.clone()
        };
        mode.fit(burst, history)
    });
    // Below 1 GHz, Crossfire's LoRa mode fits some of these periods, but has no repeats.
    trains
        .find(|train| train.hops >= 2 && train.packets >= 4 && (is_2400 || train.repeats >= 2))
        .map(|train| train.verdict())
}

fn keyed(burst: &Burst, history: &History) -> Option<Verdict> {
    let mut trains = [FLRC, Link { period_s: 2e-3, ..FLRC }, FSK]
        .into_iter()
        .filter_map(|link| link.fit(burst, history));
    trains
        .find(|train| train.is_hopping && train.repeats >= 2 && train.repeats * 6 >= train.packets)
        .map(|train| train.verdict())
}

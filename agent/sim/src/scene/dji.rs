//! DJI's links: OFDM with carriers 15 kHz apart.

use std::iter::repeat_n;

use super::plan::{Plan, raster};
use super::wave::{Ofdm, Wave, qpsk, zadoff_chu};

/// A burst of `symbols`, of which `pilots` (symbol and root) are Zadoff-Chu sequences.
fn burst(plan: &mut Plan, carriers: usize, symbols: usize, pilots: &[(usize, usize)]) -> Wave {
    let size = (carriers * 3 / 2).next_power_of_two();
    let (long, short) = (size * 80 / 1024, size * 72 / 1024);
    // The eight-symbol DroneID is the nine-symbol one without its first.
    let first = if symbols == 8 { short } else { long };
    let prefixes = [first].into_iter().chain(repeat_n(short, symbols - 2)).chain([long]);
    let rng = &mut plan.rng;
    Ofdm { spacing_hz: 15e3, size, carriers }.wave(plan.planner, prefixes, |symbol, carrier| {
        match pilots.iter().find(|(at, _)| *at == symbol) {
            Some(&(_, root)) => zadoff_chu(root, carriers + 1, carrier),
            None => qpsk(rng),
        }
    })
}

pub(super) fn droneid(plan: &mut Plan, symbols: usize) {
    let pilots = [(symbols - 6, 600), (symbols - 4, 147)];
    let waves = plan.variants(2, |plan| burst(plan, 600, symbols, &pilots));
    let channels = [raster(2399.5e6, 15e6, 6), raster(5721.5e6, 17.5e6, 7)].concat();
    let mut hertz = plan.nearest(&channels);
    let (period_s, stay) = (plan.between(0.56, 0.66), plan.rng.usize(2..=13));
    plan.every(period_s, |plan, n, time| {
        if n > 0 && n % stay == 0 {
            hertz = plan.nearby(&channels, 30e6);
        }
        plan.send(time, hertz, &waves, 0.0);
    });
}

pub(super) fn video(plan: &mut Plan, carriers: usize) {
    let root = plan.rng.usize(1..carriers);
    let symbols = plan.one_of(&[14, 15, 15, 15]);
    let pilots = [(0, root), (symbols / 2, root), (symbols - 1, root)];
    let pilots = &pilots[..plan.rng.usize(1..=3)];
    let waves = plan.variants(4, |plan| burst(plan, carriers, symbols, pilots));
    let slack_hz = (plan.receiver.rate_hz - carriers as f64 * 15e3).abs() * 0.4;
    let hertz = plan.receiver.center_hz + (plan.between(-slack_hz, slack_hz) / 5e5).trunc() * 5e5;
    // A frame holds one or more bursts, then a pause in which the controller speaks.
    let run = plan.rng.usize(1..=4);
    let (gap_s, pause_s) = (plan.between(20e-6, 200e-6), plan.between(0.3e-3, 2e-3));
    let step_s = plan.waves[waves[0]].seconds() + gap_s;
    let idle = plan.one_of(&[0.0, 0.0, 0.1]);
    plan.every(run as f64 * step_s + pause_s, |plan, _, time| {
        for n in 0..run {
            if plan.rng.f64() >= idle {
                plan.send(time + n as f64 * step_s, hertz, &waves, 0.0);
            }
        }
    });
}

pub(super) fn uplink(plan: &mut Plan, carriers: usize) {
    let root = plan.rng.usize(1..carriers);
    let waves = plan.variants(4, |plan| burst(plan, carriers, 7, &[(0, root)]));
    let first_hz = if plan.receiver.center_hz < 4e9 { 2404e6 } else { 5732e6 };
    let count = plan.rng.usize(16..=38);
    let channels = plan.hop_set(raster(first_hz, 2e6, if first_hz < 4e9 { 38 } else { 56 }), count);
    let period_s = plan.between(2e-3, 8e-3);
    plan.hop(period_s, &channels, 1, &waves);
}

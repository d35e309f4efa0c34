//! Sensors, toys, ovens and other things that radiate.

use std::f64::consts::{PI, TAU};
use std::iter::repeat_n;

use super::plan::{Plan, raster};
use super::wave::Wave;

pub(super) fn toy_remote(plan: &mut Plan) {
    let packet =
        plan.variants(1, |plan| Wave::fsk(&mut plan.rng, 1e6, 200e3, 1.0, 198e-6).ramped(2e-6));
    let hertz = (plan.in_view() / 1e6).round() * 1e6;
    let (step_s, period_s) = (plan.between(0.45e-3, 0.6e-3), plan.between(11.5e-3, 12.6e-3));
    plan.every(period_s, |plan, _, time| {
        for n in 0..10 {
            plan.send(time + f64::from(n) * step_s, hertz, &packet, 0.0);
        }
    });
}

/// The devices round a gateway, on channels `width_hz` wide.
pub(super) fn lorawan(plan: &mut Plan, width_hz: f64) {
    let channels = match plan.receiver.center_hz {
        ..890e6 => raster(867.1e6, 200e3, 8),
        _ if width_hz < 500e3 => raster(902.3e6, 200e3, 64),
        _ => [raster(903e6, 1.6e6, 8), raster(923.3e6, 600e3, 8)].concat(),
    };
    for _ in 0..plan.rng.usize(1..=3) {
        // A packet can last seconds, so it is put together from a few symbols.
        let spreading = plan.rng.u32(7..=12);
        let mut symbol = |shift, up| plan.keep(Wave::chirp(width_hz, spreading, shift, up));
        let (up, down) = (symbol(0.0, true), symbol(0.0, false));
        let data = [0.125, 0.3125, 0.5625, 0.8125].map(|shift| symbol(shift, true));
        let pause_s = plan.log_between(1.0, 20.0);
        let mut time = plan.first_time(pause_s);
        while time < plan.seconds {
            let payload: Vec<_> =
                (0..plan.rng.usize(28..=64)).map(|_| plan.one_of(&data)).collect();
            let symbols = repeat_n(up, 8).chain([data[0], data[0], down, down]).chain(payload);
            let hertz = plan.nearby(&channels, 0.0);
            time = plan.send_joined(time, hertz, symbols) + plan.between(0.5, 1.5) * pause_s;
        }
    }
}

pub(super) fn microwave_oven(plan: &mut Plan, mains_hz: f64) {
    let (wander_hz, seconds) = (plan.between(10e6, 30e6), plan.between(8e-3, 0.5 / mains_hz));
    // The magnetron is pulled far off as it starts and stops, and lingers in between.
    let cycles = plan.variants(2, |plan| {
        let (ripple_hz, ripples) = (plan.between(0.1e6, 1e6), plan.between(2.0, 9.0));
        Wave::fm(1.25 * wander_hz, wander_hz, seconds, |time| {
            let share = time / seconds;
            wander_hz * ((PI * share).sin().sqrt() - 0.5)
                + ripple_hz * (TAU * ripples * share).sin()
        })
        .ramped(100e-6)
    });
    let (middle_hz, drift_s) =
        (plan.between(2445e6, 2460e6) - wander_hz / 3.0, plan.between(2.0, 8.0));
    plan.every(1.0 / mains_hz, |plan, _, time| {
        plan.send(time, middle_hz + 0.4e6 * (TAU * time / drift_s).sin(), &cycles, 0.0);
    });
}

/// A few weather stations, door contacts or key fobs.
pub(super) fn sensors(plan: &mut Plan, keyed: bool) {
    for _ in 0..plan.rng.usize(1..=4) {
        let seconds = plan.log_between(7e-3, 0.2);
        let packet = plan.variants(1, |plan| {
            let (unit_s, baud) = (plan.log_between(100e-6, 1e-3), plan.log_between(4e3, 100e3));
            let deviation_hz = plan.between(20e3, 50e3);
            if keyed {
                Wave::ook(&mut plan.rng, unit_s, seconds)
            } else {
                Wave::fsk(&mut plan.rng, baud, deviation_hz, 0.3, seconds).ramped(10e-6)
            }
        });
        let hertz = plan.nearby(&[433.92e6, 434.42e6, 868.3e6, 868.95e6, 869.525e6, 915e6], 0.0);
        let hertz = hertz + plan.between(-80e3, 80e3);
        let (repeats, gap_s) = (plan.rng.usize(1..=8), plan.log_between(4e-3, 0.1));
        let period_s = plan.between(10.0, 60.0);
        plan.every(period_s, |plan, _, mut time| {
            for _ in 0..repeats {
                time = plan.send(time, hertz, &packet, 0.0) + gap_s;
            }
        });
    }
}

/// A street of utility meters, each of which hops.
pub(super) fn meters(plan: &mut Plan) {
    let packets = plan.variants(4, |plan| {
        let seconds = plan.between(7e-3, 8e-3);
        if plan.rng.bool() {
            Wave::ook(&mut plan.rng, 30.5e-6, seconds)
        } else {
            Wave::fsk(&mut plan.rng, 50e3, 25e3, 0.5, seconds).ramped(10e-6)
        }
    });
    let (channels, mean_gap_s) = (raster(909.6e6, 196.6e3, 60), plan.log_between(0.005, 0.3));
    let mut time = plan.first_time(mean_gap_s);
    while time < plan.seconds {
        let (hertz, gain_db) = (plan.one_of(&channels), plan.between(-15.0, 3.0));
        plan.send(time, hertz + 15e3 * gain_db.sin(), &packets, gain_db);
        time -= mean_gap_s * (1.0 - plan.rng.f64()).ln();
    }
}

pub(super) fn carrier(plan: &mut Plan) {
    // Its SNR is counted in 20 kHz, as a line has no width of its own.
    let piece = plan.keep(Wave::fm(100e3, 20e3, 5e-3, |_| 0.0));
    let hertz = plan.in_view();
    plan.send_always(hertz, &[piece]);
}

/// A harmonic of a spread-spectrum clock.
pub(super) fn swept_tone(plan: &mut Plan) {
    let (sweep_hz, period_s) = (plan.between(3e6, 13e6), f64::from(plan.rng.u32(30..=34)) * 1e-6);
    let piece = plan.keep(Wave::fm(20e6, sweep_hz, 60.0 * period_s, |time| {
        sweep_hz * (2.0 * ((time / period_s).fract() - 0.5).abs() - 0.5)
    }));
    let hertz = plan.in_view();
    plan.send_always(hertz, &[piece]);
}

/// Steady noise over `share` of the span.
pub(super) fn noise(plan: &mut Plan, share: f64) {
    let width_hz = plan.receiver.rate_hz * share;
    let pieces = plan.variants(6, |plan| Wave::noise(&mut plan.rng, width_hz, 2e-3));
    let hertz = if share < 1.0 { plan.in_view() } else { plan.receiver.center_hz };
    plan.send_always(hertz, &pieces);
}

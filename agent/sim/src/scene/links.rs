//! Hobby control, telemetry and video links.

use std::f64::consts::TAU;

use super::plan::{Plan, raster};
use super::wave::Wave;

const RAMP_S: f64 = 4e-6;

fn fsk_packets(
    plan: &mut Plan,
    baud: f64,
    deviation_hz: f64,
    blur: f64,
    seconds: f64,
) -> Vec<usize> {
    plan.variants(3, |plan| {
        Wave::fsk(&mut plan.rng, baud, deviation_hz, blur, seconds).ramped(RAMP_S)
    })
}

fn lora_packets(plan: &mut Plan, width_hz: f64, spreading: u32, seconds: f64) -> Vec<usize> {
    let preamble = if width_hz > 600e3 { 12 } else { 8 };
    plan.variants(3, |plan| {
        Wave::lora(&mut plan.rng, width_hz, spreading, preamble, seconds).ramped(RAMP_S)
    })
}

/// How an ExpressLRS packet is modulated.
#[derive(Clone, Copy)]
pub(super) enum Elrs {
    Flrc,
    Fsk,
    /// With this spreading factor.
    Lora(u32),
}

pub(super) fn expresslrs(
    plan: &mut Plan,
    kind: Elrs,
    period_ms: f64,
    on_air_ms: f64,
    per_hop: usize,
) {
    let (channels, width_hz) = match plan.receiver.center_hz {
        ..885e6 => (raster(863.275e6, 525e3, 13), 500e3),
        ..1.5e9 => (raster(903.5e6, 600e3, 40), 500e3),
        _ => (raster(2400.4e6, 1e6, 80), 812.5e3),
    };
    let waves = match kind {
        Elrs::Flrc => fsk_packets(plan, 650e3, 162.5e3, 1.0, on_air_ms / 1e3),
        Elrs::Fsk => fsk_packets(plan, 300e3, 100e3, 0.7, on_air_ms / 1e3),
        Elrs::Lora(spreading) => lora_packets(plan, width_hz, spreading, on_air_ms / 1e3),
    };
    let rounds = (0..3).map(|_| plan.hop_set(channels.clone(), usize::MAX));
    let sequence = rounds.collect::<Vec<_>>().concat();
    let (telemetry_every, aircraft_db) = (1 << plan.rng.u32(3..=7), plan.between(-15.0, 3.0));
    plan.every(period_ms / 1e3, |plan, n, time| {
        let gain_db = if (n + 1) % telemetry_every == 0 { aircraft_db } else { 0.0 };
        plan.send(time, sequence[n / per_hop % sequence.len()], &waves, gain_db);
    });
}

pub(super) fn crossfire(plan: &mut Plan, lora: bool) {
    let first_hz = if plan.receiver.center_hz < 890e6 { 860.165e6 } else { 902.165e6 };
    let rounds = (0..3).map(|_| plan.hop_set(raster(first_hz, 260e3, 50), 50));
    let sequence = rounds.collect::<Vec<_>>().concat();
    let (period_s, up, down) = if lora {
        let seconds = plan.between(8e-3, 12e-3);
        (20e-3, lora_packets(plan, 500e3, 7, seconds), lora_packets(plan, 500e3, 7, 6e-3))
    } else {
        let seconds = plan.between(2e-3, 3e-3);
        let mut packets = |seconds| fsk_packets(plan, 85e3, 42e3, 0.3, seconds);
        (1.0 / 150.0, packets(seconds), packets(2e-3))
    };
    // Often the aircraft is too far off to be heard.
    let aircraft_db = plan.one_of(&[-40.0, -10.0, -3.0, 0.0]);
    plan.every(period_s, |plan, n, time| {
        let hertz = sequence[n % sequence.len()];
        let end = plan.send(time, hertz, &up, 0.0);
        plan.send(end + 0.6e-3, hertz + 50.0 * 260e3, &down, aircraft_db);
    });
}

/// FrSky steps through 47 of the CC2500's channels.
fn frsky_channels(plan: &mut Plan) -> Vec<f64> {
    let shift_hz = f64::from(plan.rng.u32(..4)) * 333e3;
    plan.hop_set(raster(2404e6 + shift_hz, 1.5e6, 47), 47)
}

pub(super) fn frsky_d8(plan: &mut Plan) {
    let seconds = plan.between(6.4e-3, 7.6e-3);
    let (waves, channels) = (fsk_packets(plan, 31e3, 38e3, 0.7, seconds), frsky_channels(plan));
    let listens = plan.rng.bool();
    plan.every(9e-3, |plan, n, time| {
        // Every fourth slot belongs to the aircraft's telemetry.
        let gain_db = if listens && n % 4 == 3 { -20.0 } else { 0.0 };
        plan.send(time, channels[n % 47], &waves, gain_db);
    });
}

pub(super) fn frsky_d16(plan: &mut Plan) {
    let share = plan.rng.f64();
    let (baud, seconds) = (70e3 + 30e3 * share, 4.5e-3 - 1.5e-3 * share);
    let waves = fsk_packets(plan, baud, 57e3 + 15e3 * share, 0.3, seconds);
    let channels = frsky_channels(plan);
    plan.hop(9e-3, &channels, 1, &waves);
}

pub(super) fn flysky(plan: &mut Plan, period_ms: f64, shortest_ms: f64, longest_ms: f64) {
    let (deviation_hz, on_air_ms) =
        (plan.between(125e3, 280e3), plan.between(shortest_ms, longest_ms));
    let blur = plan.between(0.3, 1.0);
    let waves = fsk_packets(plan, 500e3, deviation_hz, blur, on_air_ms / 1e3);
    let channels = plan.hop_set(raster(2402e6, 2.5e6, 32), 16);
    plan.hop(period_ms / 1e3, &channels, 1, &waves);
}

pub(super) fn spektrum(plan: &mut Plan, channel_count: usize, frame_ms: f64) {
    // The chips are sent as GFSK at 1 Mchip/s.
    let (deviation_hz, seconds) = (plan.between(230e3, 320e3), plan.between(1.2e-3, 1.5e-3));
    let waves = fsk_packets(plan, 1e6, deviation_hz, 1.0, seconds);
    let channels = plan.hop_set(raster(2403e6, 1e6, 75), channel_count);
    plan.every(frame_ms / 1e3, |plan, n, time| {
        plan.send(time, channels[2 * n % channel_count], &waves, 0.0);
        plan.send(time + 4e-3, channels[(2 * n + 1) % channel_count], &waves, 0.0);
    });
}

pub(super) fn sik(plan: &mut Plan) {
    let channels = match plan.receiver.center_hz {
        ..600e6 => raster(433.2e6, 145e3, 10),
        ..890e6 => raster(868.17e6, 166e3, 10),
        _ => raster(915.25e6, 250e3, 50),
    };
    let channels = plan.hop_set(channels, usize::MAX);
    let deviation_hz = plan.between(32e3, 55e3);
    let packet = |plan: &mut Plan, seconds| {
        Wave::fsk(&mut plan.rng, 64e3, deviation_hz, 1.0, seconds).ramped(RAMP_S)
    };
    let data = plan.variants(6, |plan| {
        let seconds = plan.between(4e-3, 35e-3);
        packet(plan, seconds)
    });
    let header = plan.variants(1, |plan| packet(plan, 2.2e-3));
    let (window_s, ground_db) = (plan.between(0.06, 0.131), plan.between(-12.0, 0.0));
    let load = plan.between(0.4, 0.95);
    plan.every(window_s, |plan, n, start| {
        let hertz = channels[n % channels.len()];
        let (gain_db, load) = if n % 2 == 0 { (0.0, load) } else { (ground_db, 0.3) };
        let mut time = start;
        loop {
            let fits = time + 0.037 < start + window_s;
            let sends_data = fits && plan.rng.f64() < load;
            time = plan.send(time, hertz, if sends_data { &data } else { &header }, gain_db);
            time += plan.between(0.8e-3, 4e-3);
            if !sends_data {
                break;
            }
        }
    });
}

/// FM video: sync pulse, colour burst and a picture in each line, with or without a sound carrier.
pub(super) fn analog_video(plan: &mut Plan, line_hz: f64, colour_hz: f64) {
    const LINES: f64 = 32.0;
    let swing_hz = plan.between(3.5e6, 7e6);
    let sound = plan.one_of(&[0.0, 0.08, 0.15]);
    let sound_hz = plan.one_of(&[6e6, 6.5e6]);
    let (brightness, contrast) = (plan.between(0.25, 0.5), plan.between(0.05, 0.2));
    let pieces = plan.variants(3, |plan| {
        let (detail, drift) = (plan.between(1.0, 9.0), plan.rng.f64());
        let mut grain = 0.0;
        let rng = &mut plan.rng;
        // A whole number of samples a line, so that pieces keep the line rate when joined.
        Wave::fm(1536.0 * line_hz, 6e6, LINES / line_hz, |time| {
            let (line, across) = ((time * line_hz).floor(), (time * line_hz).fract());
            let colour = (TAU * colour_hz * time).sin();
            grain = 0.8 * grain + 0.04 * (rng.f64() - 0.5);
            let level = match across / line_hz * 1e6 {
                ..4.7 => -0.3,
                5.6..7.9 => 0.15 * colour,
                10.5..62.0 => {
                    let scene = (TAU * (detail * across + drift + line / 90.0)).sin();
                    brightness + contrast * scene + 0.06 * colour + grain
                }
                _ => 0.0,
            };
            swing_hz * (level - 0.2 + sound * (TAU * sound_hz * time).sin())
        })
    });
    let slack_hz = (plan.receiver.rate_hz / 2.0 - 4e6).max(0.5e6);
    let hertz = plan.receiver.center_hz + plan.between(-slack_hz, slack_hz);
    plan.send_always(hertz, &pieces);
}

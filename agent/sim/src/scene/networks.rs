//! Wi-Fi, Bluetooth, ZigBee and LTE: the traffic that drones hide among.

use std::iter::repeat_n;

use rustfft::num_complex::Complex32;

use super::plan::{Plan, raster};
use super::wave::{Ofdm, Wave, qpsk, zadoff_chu};

/// A Wi-Fi physical layer.
#[derive(Clone, Copy)]
pub(super) enum Wifi {
    /// 802.11a, g and n, in a channel this many MHz wide.
    Ofdm(u32),
    /// 802.11ax, whose symbols are four times as long.
    Ax,
    /// 802.11b.
    Dsss,
}

fn wifi_frame(plan: &mut Plan, layer: Wifi, seconds: f64) -> Wave {
    const BARKER: [f32; 11] = [1., -1., 1., 1., -1., 1., 1., 1., -1., -1., -1.];
    let (spacing_hz, size, carriers) = match layer {
        Wifi::Dsss => {
            return Wave::spread(&mut plan.rng, 11e6, &BARKER, seconds.clamp(0.2e-3, 4e-3));
        }
        Wifi::Ax => (78_125.0, 512, 242),
        Wifi::Ofdm(40) => (312_500.0, 256, 114),
        Wifi::Ofdm(megahertz) => (15_625.0 * f64::from(megahertz), 128, plan.one_of(&[52, 56])),
    };
    let prefix = if matches!(layer, Wifi::Ax) { size / plan.one_of(&[4, 8, 16]) } else { size / 4 };
    let symbols = (seconds * spacing_hz * size as f64 / (size + prefix) as f64).ceil() as usize;
    let rng = &mut plan.rng;
    let layout = Ofdm { spacing_hz, size, carriers };
    layout.wave(plan.planner, repeat_n(prefix, symbols.max(3)), |symbol, carrier| match symbol {
        // The short training field uses every fourth carrier.
        0 | 1 if carrier.abs_diff(carriers / 2) % 4 != 0 => Complex32::ZERO,
        0 | 1 => zadoff_chu(5, 251, carrier) * 2.0,
        _ => qpsk(rng),
    })
}

/// An access point and its clients, on the air for about `load` of the time. A `steady` network
/// carries video, as a Wi-Fi drone does.
pub(super) fn wifi(plan: &mut Plan, layer: Wifi, load: (f64, f64), steady: bool) {
    let channels = [raster(2412e6, 5e6, 13), raster(5180e6, 20e6, 8), raster(5745e6, 20e6, 5)];
    let hertz = plan.nearby(&channels.concat(), 4e6);
    let usual_s = plan.between(0.3e-3, 2e-3);
    let data = plan.variants(if steady { 2 } else { 10 }, |plan| {
        let seconds = if steady { usual_s } else { plan.log_between(40e-6, 5.5e-3) };
        wifi_frame(plan, layer, seconds)
    });
    let ack = plan.variants(1, |plan| wifi_frame(plan, layer, 28e-6));
    let beacon = plan.variants(1, |plan| {
        let seconds = plan.between(0.3e-3, 2.8e-3);
        wifi_frame(plan, layer, seconds)
    });
    let (load, client_db) = (plan.between(load.0, load.1), plan.between(-15.0, 3.0));
    let (mut time, mut next_beacon) = (plan.between(0.0, 1e-3), plan.first_time(0.1024));
    while time < plan.seconds {
        if time >= next_beacon {
            time = plan.send(time, hertz, &beacon, 0.0) + 50e-6;
            next_beacon += 0.1024;
            continue;
        }
        let from_client = !steady && plan.rng.f64() < 0.3;
        let (sender_db, peer_db) = if from_client { (client_db, 0.0) } else { (0.0, client_db) };
        let end = plan.send(time, hertz, &data, sender_db);
        let spread = if steady { plan.between(0.8, 1.2) } else { -(1.0 - plan.rng.f64()).ln() };
        let idle_s = (end - time) * (1.0 / load - 1.0) * spread;
        let free = plan.send(end + 16e-6, hertz, &ack, peer_db) + plan.between(34e-6, 170e-6);
        time = (free + idle_s).min(next_beacon.max(free));
    }
}

fn gfsk(plan: &mut Plan, baud: f64, index: f64, seconds: f64) -> Wave {
    Wave::fsk(&mut plan.rng, baud, baud * index / 2.0, 1.0, seconds).ramped(2e-6)
}

pub(super) fn ble_adverts(plan: &mut Plan) {
    for device in 0..plan.rng.usize(1..=6) {
        let seconds = plan.between(128e-6, 376e-6);
        let advert = plan.variants(1, |plan| gfsk(plan, 1e6, 0.5, seconds));
        let interval_s = plan.log_between(0.02, if device == 0 { 0.2 } else { 10.0 });
        let gain_db = if device == 0 { 0.0 } else { plan.between(-15.0, 0.0) };
        let step_s = seconds + plan.between(0.2e-3, 1.5e-3);
        let mut time = plan.first_time(interval_s);
        while time < plan.seconds {
            for (n, hertz) in [2402e6, 2426e6, 2480e6].into_iter().enumerate() {
                plan.send(time + n as f64 * step_s, hertz, &advert, gain_db);
            }
            time += interval_s + plan.between(0.0, 0.01);
        }
    }
}

pub(super) fn ble_connection(plan: &mut Plan, baud: f64) {
    let channels = [raster(2404e6, 2e6, 11), raster(2428e6, 2e6, 26)].concat();
    let empty =
        plan.variants(1, |plan| gfsk(plan, baud, 0.5, if baud > 1e6 { 44e-6 } else { 80e-6 }));
    // A stream of sound or readings sends one length only, like a control link.
    let lengths = plan.one_of(&[1, 1, 5]);
    let data = plan.variants(lengths, |plan| {
        let bits = plan.log_between(120.0, 2120.0);
        gfsk(plan, baud, 0.5, bits / baud)
    });
    let interval_s = 1.25e-3 * plan.log_between(6.0, 60.0).floor();
    let (step, peer_db) = (plan.rng.usize(5..=16), plan.between(-25.0, 0.0));
    let busy = plan.one_of(&[0.1, 0.5, 1.0, 1.0]);
    plan.every(interval_s, |plan, n, time| {
        let hertz = channels[n * step % 37];
        let waves = if plan.rng.f64() < busy { &data } else { &empty };
        let end = plan.send(time, hertz, waves, 0.0);
        plan.send(end + 150e-6, hertz, &empty, peer_db);
    });
}

/// Classic Bluetooth. A `voice` link sends one slot each way on a strict period.
pub(super) fn bluetooth(plan: &mut Plan, voice: bool) {
    const SLOT_S: f64 = 625e-6;
    let index = plan.between(0.28, 0.35);
    let [poll, one, three, five] = [126e-6, 366e-6, 1.62e-3, 2.87e-3]
        .map(|seconds| plan.variants(2, |plan| gfsk(plan, 1e6, index, seconds)));
    let (peer_db, load) = (plan.between(-20.0, 0.0), plan.between(0.2, 1.0));
    let (voice_slots, streams) = (plan.one_of(&[2.0, 4.0, 6.0, 12.0]), plan.rng.bool());
    let channels = raster(2402e6, 1e6, 79);
    let mut time = plan.first_time(SLOT_S);
    while time < plan.seconds {
        let (waves, slots) = match (voice, streams) {
            (true, _) => (&one, 1.0),
            (false, true) => (&five, 5.0),
            (false, false) => {
                plan.one_of(&[(&poll, 1.0), (&one, 1.0), (&three, 3.0), (&five, 5.0)])
            }
        };
        if voice || plan.rng.f64() < load {
            let (there, back) = (plan.one_of(&channels), plan.one_of(&channels));
            plan.send(time, there, waves, 0.0);
            plan.send(time + slots * SLOT_S, back, if voice { &one } else { &poll }, peer_db);
        }
        time += SLOT_S * if voice { voice_slots } else { slots + 1.0 };
    }
}

pub(super) fn zigbee(plan: &mut Plan) {
    // Half-sine O-QPSK is MSK at the chip rate.
    let frame = |plan: &mut Plan, seconds| Wave {
        bandwidth_hz: 1.7e6,
        ..Wave::fsk(&mut plan.rng, 2e6, 500e3, 0.1, seconds).ramped(2e-6)
    };
    let data = plan.variants(5, |plan| {
        let seconds = plan.between(0.6e-3, 4.3e-3);
        frame(plan, seconds)
    });
    let ack = plan.variants(1, |plan| frame(plan, 352e-6));
    let (hertz, pause_s) =
        (plan.nearby(&raster(2405e6, 5e6, 16), -2e6), plan.log_between(0.02, 1.0));
    let mut time = plan.first_time(pause_s);
    while time < plan.seconds {
        let end = plan.send(time, hertz, &data, 0.0);
        time = plan.send(end + 192e-6, hertz, &ack, -6.0) + plan.between(0.1, 2.0) * pause_s;
    }
}

/// The first `symbols` of one millisecond of an LTE downlink, with `load` of its blocks in use.
fn lte_subframe(plan: &mut Plan, blocks: usize, load: f64, symbols: usize, sync: bool) -> Wave {
    let carriers = 12 * blocks;
    let size = (carriers * 3 / 2).next_power_of_two();
    let prefixes = (0..symbols).map(|symbol| size * if symbol % 7 == 0 { 160 } else { 144 } / 2048);
    let rng = &mut plan.rng;
    let in_use: Vec<bool> = (0..=blocks / 3).map(|_| rng.f64() < load).collect();
    Ofdm { spacing_hz: 15e3, size, carriers }.wave(plan.planner, prefixes, |symbol, carrier| {
        let central = carrier.abs_diff(carriers / 2) <= 31;
        let reference = matches!(symbol % 7, 0 | 4) && carrier % 3 == 0;
        if sync && central && symbol == symbols.min(7) - 1 {
            zadoff_chu(25, 63, carrier + 31 - carriers / 2)
        } else if symbol == 0
            || reference
            || in_use[carrier / 36]
            || (sync && central && symbol == 5)
        {
            qpsk(rng)
        } else {
            Complex32::ZERO
        }
    })
}

/// An LTE cell of `blocks` resource blocks. With `tdd` it falls silent for part of every 5 or 10 ms.
pub(super) fn lte(plan: &mut Plan, blocks: usize, tdd: bool) {
    let load = plan.one_of(&[0.05, 0.3, 0.7, 1.0]);
    let plain = plan.variants(5, |plan| lte_subframe(plan, blocks, load, 14, false));
    let symbols = if tdd { plan.one_of(&[3, 9, 10]) } else { 14 };
    let sync = plan.variants(1, |plan| lte_subframe(plan, blocks, load, symbols, true));
    let frames: [&[u8; 10]; 4] = [b"DSUUDDSUUD", b"DSUDDDSUDD", b"DSUUUDSUUU", b"DSUUDDSDDD"];
    let frame = if tdd { plan.one_of(&frames) } else { b"SDDDDSDDDD" };
    let slack_hz = (plan.receiver.rate_hz - blocks as f64 * 180e3).abs() * 0.4;
    let hertz = plan.receiver.center_hz + (plan.between(-slack_hz, slack_hz) / 1e5).trunc() * 1e5;
    plan.every(1e-3, |plan, n, time| {
        match frame[n % 10] {
            b'D' => plan.send(time, hertz, &plain, 0.0),
            b'S' => plan.send(time, hertz, &sync, 0.0),
            _ => time,
        };
    });
}

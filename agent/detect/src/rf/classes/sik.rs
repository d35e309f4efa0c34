//! SiK telemetry radios: 64 kb/s GFSK, 100 to 150 kHz wide, in packets of any length up to about 35 ms. The two
//! ends take turns, in windows of up to 131 ms, and hop over 10 to 50 channels at 433, 868 or 915 MHz.
//!
//! There is no strict period to fit. Meters hop too, but at other symbol rates or by on-off keying, and each
//! sends a single short packet of a fixed length.

use std::ops::RangeInclusive;

use super::{Burst, Class, History, Role, Verdict};
use crate::rf::band::{Band, ISM_433, ISM_868, ISM_915};

pub const CLASS: Class = Class::new("sik", Role::Drone, test);

const BANDS: [Band; 3] = [ISM_433, ISM_868, ISM_915];
const WIDTHS_HZ: RangeInclusive<f64> = 0.0..=240e3;
const BAUD: f64 = 64e3;
const WINDOW_S: f64 = 0.131;
const METER_LENGTHS_S: RangeInclusive<f64> = 5e-3..=12e-3;
/// An RTL-SDR sees a fifth of the channels, and so five hops in about three seconds.
const REACH_S: f64 = 8.0;

fn test(burst: &Burst, history: &History) -> Option<Verdict> {
    if !burst.look.is_keyed() || !burst.is_narrow(&BANDS, WIDTHS_HZ) {
        return None;
    }
    // Short or faint packets often show no symbol rate. They count if enough of the others do.
    let may_be_packet = |other: &&Burst| other.look.baud.is_none() || is_packet(other);
    let keyed = history.alike(burst, REACH_S).filter(|other| other.look.is_keyed());
    let keyed = keyed.filter(may_be_packet).take(48);
    let keyed = [burst].into_iter().chain(keyed);
    let measured = keyed.clone().filter(|other| is_packet(other));
    let measured_count = measured.clone().count();
    let first = measured.clone().next()?;
    let is_typical = measured.clone().any(|other| !other.shares_channel(first))
        && measured_count * 3 >= keyed.clone().count();
    let counts = |other: &Burst| is_packet(other) || is_typical && other.look.baud.is_none();
    if !counts(burst) {
        return None;
    }
    let packets: heapless::Vec<&Burst, 49> = keyed.filter(|other| counts(other)).collect();
    let is_new_channel = |index: &usize| {
        !packets[..*index].iter().any(|other| other.shares_channel(packets[*index]))
    };
    let channels = (0..packets.len()).filter(is_new_channel).count();
    let is_enough = channels >= 3 && (packets.len() >= 4 || measured_count >= 3)
        || channels >= 2 && (packets.len() >= 8 || is_typical && measured_count >= 5);
    // Windows follow each other without a pause, where meters wait for seconds.
    let is_brisk =
        packets.array_windows().any(|[later, earlier]| later.start - earlier.end < WINDOW_S);
    let is_no_meter = packets.iter().any(|it| is_packet(it) && !it.may_last(METER_LENGTHS_S));
    (is_enough && (is_no_meter || is_brisk && is_typical)).then(|| {
        let verdict = Verdict::new(0.8).hopping();
        verdict.with("packet_count", packets.len() as f64).with("channel_count", channels as f64)
    })
}

fn is_packet(burst: &Burst) -> bool {
    burst.is_narrow(&BANDS, WIDTHS_HZ)
        && burst.length() < 0.14
        // Meters at 65.536 kBd lie just outside.
        && burst.look.baud.is_some_and(|baud| (baud / BAUD - 1.0).abs() < 0.018)
}

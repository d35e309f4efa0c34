//! The OcuSync control uplink: seven OFDM symbols at 15 kHz spacing (501 µs), 1.1 or about 3 MHz wide, on a
//! new frequency each time.
//!
//! Bluetooth has the same length and width, but a constant envelope and no cyclic prefix. LTE has the prefix,
//! and resource blocks of this size, but they lie within a wider signal.

use super::{Burst, Class, History, Role, Verdict};
use crate::rf::look::may_be_uplink;

pub const CLASS: Class = Class::new("ocusync_uplink", Role::Drone, test).made_by("DJI");

fn test(burst: &Burst, history: &History) -> Option<Verdict> {
    if !is_packet(burst) || history.has_lte_at(burst) || is_peak_of_video(burst, history) {
        return None;
    }
    // Among other signals a wide one is seen in pieces, and is wider than the largest of them.
    let is_crowded = burst.on_wide || burst.was_interrupted();
    // A far stronger packet is no piece of a frame beneath it, but lends that its prefixes.
    let is_part_of_wider = history
        .wide_ofdm_during(burst)
        .filter(|other| !other.outshone || burst.snr < 16.0 * other.snr)
        .any(|other| is_crowded || other.band.overlaps(burst.band));
    let hops =
        history.alike(burst, 0.25).filter(|other| is_packet(other) && !other.shares_channel(burst));
    let packets = 1 + hops.count();
    // One packet must be well clear of chance, and longer than the six symbols of LTE's broadcast block.
    let lengths = if burst.is_whole() { 465e-6..=545e-6 } else { 485e-6..=545e-6 };
    let ofdm = burst.look.ofdm.as_ref()?;
    let is_clear = ofdm.score > if ofdm.symbols >= 5 { 18.0 } else { 24.0 }
        && lengths.contains(&burst.length())
        && !burst.truncated;
    (!is_part_of_wider && (is_clear || packets >= if burst.length() > 450e-6 { 2 } else { 3 }))
        .then(|| {
            Verdict::new(if packets >= 2 { 0.9 } else { 0.82 })
                .hopping()
                .with("packet_count", packets as f64)
        })
}

/// Of a wide signal near the noise, only the peaks that echoes give it stand out, and any may fade after 500 µs.
fn is_peak_of_video(burst: &Burst, history: &History) -> bool {
    let is_long_peak = |other: &&Burst| other.look.ofdm.is_some() && other.length() > 800e-6;
    burst.snr_db() < 7.0 && history.alike(burst, 0.04).filter(is_long_peak).count() >= 2
}

fn is_packet(burst: &Burst) -> bool {
    // A symbol more is chance in a clean burst, but in a broken one it shows a piece of something longer.
    let most_symbols = if burst.was_interrupted() { 7 } else { 9 };
    // More than noise has is the flicker of a side lobe, or of impulses.
    may_be_uplink(burst)
        && burst.snr > 2.0
        && burst.look.envelope.is_some_and(|envelope| envelope < 2.5)
        && burst
            .look
            .ofdm
            .as_ref()
            .is_some_and(|ofdm| ofdm.symbols <= most_symbols && ofdm.correlation > 0.45)
}

//! OcuSync video: OFDM at 15 kHz spacing, 9, 18 or 36 MHz wide, in bursts of about 1 ms that come every few
//! milliseconds on one frequency.
//!
//! Wi-Fi is as wide, but its symbols are 5 to 20 times shorter. LTE has the same symbols, and in TDD comes in
//! bursts too. It is told apart by its band and, in case the stated frequency is wrong, by its sync symbol.

use super::{Burst, Class, History, Role, Verdict};
use crate::rf::band::DJI;
use crate::rf::burst::Shape;

pub const CLASS: Class = Class::new("ocusync_video", Role::Drone, test).made_by("DJI");

/// Three of LTE's sync symbols would have come in this time.
const SEARCHED_FOR_S: f64 = 16e-3;
/// After one such symbol, a weak cell gets this long to show another.
const IN_DOUBT_FOR_S: f64 = 45e-3;
/// Now and then an 802.11b frame shows a prefix by chance, and does so again each time that it is sent.
const BEYOND_CHANCE: f32 = 40.0;

fn test(burst: &Burst, history: &History) -> Option<Verdict> {
    if !is_frame(burst) || history.has_lte_at(burst) {
        return None;
    }
    let frames = history.structured_near(burst, 0.6).filter(|other| is_frame(other));
    // Nine symbols or fewer could be DroneID with its codes hidden.
    let is_long = |frame: &Burst| frame.look.ofdm.as_ref().is_some_and(|ofdm| ofdm.symbols > 10);
    let count = frames.clone().count();
    let searches = history.lte_searches(burst);
    let first_search = searches.clone().fold(f64::MAX, f64::min);
    let searched_for = searches.fold(f64::MIN, f64::max) - first_search;
    if history.has_seen_lte_sync(burst) && burst.end - first_search < IN_DOUBT_FOR_S {
        return None;
    }
    // A strong uplink packet lends its seven prefixes to the Wi-Fi frame beneath it.
    let may_be_lent = |frame: &Burst| {
        frame.outshone && frame.look.ofdm.as_ref().is_some_and(|ofdm| ofdm.symbols <= 7)
    };
    let own = frames.clone().filter(|frame| !may_be_lent(frame)).count();
    let is_proven = count >= 3 && frames.clone().any(is_long) || count >= 6 && own >= 3;
    let is_clear =
        |frame: &Burst| frame.look.ofdm.as_ref().is_some_and(|ofdm| ofdm.score > BEYOND_CHANCE);
    (is_proven && frames.clone().any(is_clear) && searched_for >= SEARCHED_FOR_S)
        .then(|| Verdict::new(0.88).with("frame_count", count as f64))
}

fn is_frame(burst: &Burst) -> bool {
    burst.shape != Shape::Narrow
        && burst.look.has_wide_ofdm()
        && burst.look.droneid_sync.is_none()
        && burst.band.is_in(&DJI)
        // A probe is as wide as the span, so it says where the signal is only if the span is all in the band.
        && (burst.band.low > 2397e6 && !(2487e6..5e9).contains(&burst.band.high))
        && (burst.width() > 4e6 || burst.truncated)
}

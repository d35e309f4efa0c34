//! What is measured in each second of sound.

use std::ops::Range;

use super::comb::{self, Lines, PITCH_STEP, bins};
use super::frames::{BIN_HZ, Slice};
use super::track::{Track, mean};

/// The slices in one window, which lasts 0.96 s.
pub const WINDOW_SLICES: usize = 30;
/// The slices that are averaged to look for lines: long enough to calm noise, short beside a rotor's trim.
const BLOCK_SLICES: usize = 3;

/// The blade rates of multirotors, from a heavy lifter to a toy.
const ROTOR_HZ: Range<f32> = 125.0..900.0;
/// The firing rates of engines, and the blade rates of tail rotors and propellers.
const ENGINE_HZ: Range<f32> = 45.0..120.0;
const LOW_HZ: Range<f32> = 100.0..1000.0;
const MIDDLE_HZ: Range<f32> = 1000.0..2800.0;
/// Where brushless motors whine.
const WHINE_HZ: Range<f32> = 2800.0..7800.0;
const BODY_HZ: Range<f32> = 300.0..4000.0;
const HISS_HZ: Range<f32> = 2000.0..8000.0;
const TIMBRE_EDGES_HZ: [f32; 9] =
    [250.0, 500.0, 1000.0, 1500.0, 2200.0, 3000.0, 4000.0, 5500.0, 7500.0];

/// Below the noise of a 16-bit recording.
const SILENT_POWER: f32 = 1e-13;
/// A band this far below the rest is taken as empty, whatever a codec or filter left in it.
const EMPTY_BELOW: f32 = 1e-5;

/// The name of each feature. None is ever negative.
pub const FEATURE_NAMES: [&str; 20] = [
    "comb_db",
    "comb_weakest_db",
    "comb_jumping_ratio",
    "comb_wavering_ratio",
    "pitch_hz",
    "pitch_step_permille",
    "pitch_spread_permille",
    "second_comb_db",
    "engine_comb_db",
    "low_peak_db",
    "middle_line_db",
    "middle_wavering_ratio",
    "whine_db",
    "whine_peak_db",
    "whine_wavering_ratio",
    "whine_step_hz",
    "loudness_spread_db",
    "hiss_flutter_db",
    "timbre_spread_db",
    "peakiness_ratio",
];

/// The value of each of [`FEATURE_NAMES`].
pub type Features = [f32; FEATURE_NAMES.len()];

/// The features of a window, or `None` if it is silent.
pub fn describe(slices: &[Slice]) -> Option<Features> {
    let power = |slice: &Slice, hz: &Range<f32>| mean(slice.power[bins(hz)].iter().copied());
    let level = mean(slices.iter().map(|slice| power(slice, &(LOW_HZ.start..BODY_HZ.end))));
    if level < SILENT_POWER || slices.len() < BLOCK_SLICES {
        return None;
    }
    let decibels = |power: f32| 10.0 * (power + level * EMPTY_BELOW).log10();
    let block = |slices: &[Slice; BLOCK_SLICES]| {
        Lines::new(&std::array::from_fn(|bin| {
            decibels(mean(slices.iter().map(|slice| slice.power[bin])))
        }))
    };
    let blocks: Vec<Lines> = slices.as_chunks::<BLOCK_SLICES>().0.iter().map(block).collect();
    let rows = |row: &dyn Fn(&Lines) -> Vec<f32>| blocks.iter().map(row).collect::<Vec<_>>();
    let peak = |hz| quantile(blocks.iter().map(|lines| lines.peak(hz)), 0.5);

    let (pitches, engine_pitches) = (comb::pitches(ROTOR_HZ), comb::pitches(ENGINE_HZ));
    let depths = rows(&|lines| lines.comb_depths(&pitches));
    let rotor = Track::best(&depths, 6);
    let best_at_each_moment =
        mean(depths.iter().map(|row| row.iter().copied().fold(0.0, f32::max)));
    let others = blocks
        .iter()
        .zip(&rotor.path)
        .map(|(lines, at)| lines.without_comb(pitches[*at]).comb_depths(&pitches));
    let permille = (PITCH_STEP - 1.0) * 1000.0;

    let (middle_rows, whine_rows) =
        (rows(&|lines| lines.ridges(&MIDDLE_HZ)), rows(&|lines| lines.ridges(&WHINE_HZ)));
    let (middle, whine) = (Track::best(&middle_rows, 3), Track::best(&whine_rows, 5));
    // How much better a track that may move fits than one that may not.
    let wavering =
        |track: &Track, rows: &[Vec<f32>]| gain(track.level(), Track::best(rows, 0).level());

    let levels =
        |hz: &Range<f32>| slices.iter().map(|slice| decibels(power(slice, hz))).collect::<Vec<_>>();
    let body = levels(&BODY_HZ);
    let timbre_spread = |edges: &[f32]| {
        spread(levels(&(edges[0]..edges[1])).iter().zip(&body).map(|(band, all)| band - all))
    };

    Some([
        rotor.level(),
        quantile(rotor.levels.iter().copied(), 0.15).max(0.0),
        gain(best_at_each_moment, rotor.level()),
        wavering(&rotor, &depths),
        pitches[rotor.path[rotor.path.len() / 2]],
        rotor.step() * permille,
        spread(rotor.path.iter().map(|at| *at as f32)) * permille,
        Track::best(&others.collect::<Vec<_>>(), 6).level(),
        Track::best(&rows(&|lines| lines.comb_depths(&engine_pitches)), 4).level(),
        peak(&LOW_HZ),
        middle.level(),
        wavering(&middle, &middle_rows),
        whine.level(),
        peak(&WHINE_HZ),
        wavering(&whine, &whine_rows),
        whine.step() * BIN_HZ,
        spread(body.iter().copied()),
        mean(levels(&HISS_HZ).windows(2).map(|pair| (pair[1] - pair[0]).abs())),
        mean(TIMBRE_EDGES_HZ.windows(2).map(timbre_spread)),
        mean(slices.iter().map(|slice| slice.peakiness.ln())).exp(),
    ])
}

/// By what share one level exceeds another. The extra decibel keeps two faint ones from counting.
fn gain(higher_db: f32, lower_db: f32) -> f32 {
    ((higher_db + 1.0) / (lower_db + 1.0) - 1.0).max(0.0)
}

fn quantile(values: impl Iterator<Item = f32>, share: f32) -> f32 {
    let mut values: Vec<_> = values.collect();
    values.sort_unstable_by(f32::total_cmp);
    values.get((values.len() as f32 * share) as usize).copied().unwrap_or_default()
}

fn spread(values: impl Iterator<Item = f32> + Clone) -> f32 {
    let centre = mean(values.clone());
    mean(values.map(|value| (value - centre).powi(2))).sqrt()
}

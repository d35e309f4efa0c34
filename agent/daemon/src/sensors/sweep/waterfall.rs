//! Gathers looks into rows for the console.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use rooivalk_detect::Observation;
use rooivalk_detect::spectrum::{Look, quantile};

use crate::sensors::{EmitterBox, Monitor, SpectrumRow};

const ROW_EVERY: Duration = Duration::from_millis(100);
const MOST_BINS: usize = 512;
/// A sweep with more levels than this is shown in parts.
const MOST_LEVELS: usize = 1 << 18;
const MOST_BOXES: usize = 32;
/// Longer than the pause between two reports of one emitter.
const BOX_STAYS: Duration = Duration::from_secs(6);

/// The looks at one stretch of frequencies since the last row.
struct Segment {
    step_hz: f64,
    looks: u32,
    /// Each bin's strongest level, and the sum of its levels.
    bins: Vec<(f32, f32)>,
}

#[derive(Default)]
pub(super) struct Waterfall {
    /// By lower edge.
    segments: BTreeMap<i64, Segment>,
    levels: usize,
    shown: Option<Instant>,
    boxes: Vec<(Instant, EmitterBox)>,
}

impl Waterfall {
    /// Takes a look, and shows a row when one is due and a segment comes round again.
    pub fn add(&mut self, look: &Look<'_>, monitor: &Monitor) {
        let due = self.shown.is_none_or(|shown| shown.elapsed() >= ROW_EVERY);
        if (due && self.segments.contains_key(&(look.low_hz as i64))) || self.levels > MOST_LEVELS {
            self.show(monitor);
        }
        let segment = self.segments.entry(look.low_hz as i64).or_insert_with(|| {
            self.levels += look.levels_db.len() + 16;
            let bins = vec![(f32::NAN, 0.0); look.levels_db.len()];
            Segment { step_hz: look.step_hz, looks: 0, bins }
        });
        segment.looks += 1;
        for ((peak, sum), level) in segment.bins.iter_mut().zip(look.levels_db) {
            (*peak, *sum) = (peak.max(*level), *sum + level);
        }
    }

    pub fn mark(&mut self, observation: &Observation) {
        let Some(emitter) = &observation.emitter else { return };
        let half = emitter.bandwidth_hz / 2.0;
        let (low_hz, high_hz) = (emitter.center_hz - half, emitter.center_hz + half);
        self.boxes.retain(|(_, old)| {
            old.class != observation.class || old.high_hz < low_hz || high_hz < old.low_hz
        });
        self.boxes.drain(..self.boxes.len().saturating_sub(MOST_BOXES - 1));
        let (class, drone) = (observation.class.to_string(), observation.drone);
        self.boxes.push((Instant::now(), EmitterBox { class, drone, low_hz, high_hz }));
    }

    /// Shows what has been gathered as one row.
    pub fn show(&mut self, monitor: &Monitor) {
        let segments = std::mem::take(&mut self.segments);
        (self.levels, self.shown) = (0, Some(Instant::now()));
        let Some(low_hz) = segments.keys().next().map(|low| *low as f64) else { return };
        let highs =
            segments.iter().map(|(low, held)| *low as f64 + held.step_hz * held.bins.len() as f64);
        let high_hz = highs.fold(low_hz + 1.0, f64::max);
        let (mut peaks, mut means) = ([f32::NAN; MOST_BINS], [f32::NAN; MOST_BINS]);
        let place = |hertz: f64| {
            (((hertz - low_hz) / (high_hz - low_hz) * MOST_BINS as f64) as usize).min(MOST_BINS)
        };
        for (low, Segment { step_hz, looks, bins }) in segments {
            for (bin, (peak, sum)) in bins.into_iter().enumerate() {
                let from = place(low as f64 + bin as f64 * step_hz).min(MOST_BINS - 1);
                let to = place(low as f64 + (bin + 1) as f64 * step_hz).max(from + 1);
                for column in from..to {
                    peaks[column] = peaks[column].max(peak);
                    means[column] = means[column].max(sum / looks as f32);
                }
            }
        }
        // Not from the peaks: a hopper can touch the whole band within one row, and would hide itself.
        let floor_db = quantile(means, 0.2).unwrap_or(0.0);
        self.boxes.retain(|(seen, _)| seen.elapsed() < BOX_STAYS);
        let in_view = self
            .boxes
            .iter()
            .map(|(_, place)| place)
            .filter(|place| low_hz < place.high_hz && place.low_hz < high_hz);
        monitor.show(SpectrumRow {
            sensor: monitor.name().clone(),
            time: crate::clock::wall(),
            low_hz,
            high_hz,
            levels_db: peaks.iter().map(|level| (level - floor_db).round() as u8).collect(),
            emitters: in_view.cloned().collect(),
        });
    }
}

#[cfg(test)]
mod tests {
    use rooivalk_contracts::Timestamp;

    use super::*;

    #[test]
    fn segments_in_any_order_make_one_row_when_the_sweep_comes_round() {
        let (sender, mut rows) = tokio::sync::broadcast::channel(4);
        let monitor = Monitor::new("roof".into(), None, Some(sender)).unwrap();
        let mut waterfall = Waterfall::default();
        for (megahertz, level) in
            [(2400.0, -70.0), (2410.0, -70.0), (2405.0, -45.0), (2415.0, -70.0), (2400.0, -10.0)]
        {
            let look = Look {
                time: Timestamp::EPOCH,
                low_hz: megahertz * 1e6,
                step_hz: 1e6,
                levels_db: &[level; 5],
            };
            waterfall.add(&look, &monitor);
        }
        let row = rows.try_recv().unwrap();
        assert_eq!((row.low_hz, row.high_hz), (2400e6, 2420e6));
        assert_eq!([64, 192, 320].map(|bin| row.levels_db[bin]), [0, 25, 0]);
    }

    #[test]
    fn a_hopper_that_touches_every_bin_within_a_row_still_stands_out() {
        let (sender, mut rows) = tokio::sync::broadcast::channel(4);
        let monitor = Monitor::new("roof".into(), None, Some(sender)).unwrap();
        let never_due = Some(Instant::now() + Duration::from_secs(3600));
        let mut waterfall = Waterfall { shown: never_due, ..Waterfall::default() };
        for hop in 0..10 {
            let mut levels_db = [-70.0; 10];
            levels_db[hop] = -50.0;
            let look =
                Look { time: Timestamp::EPOCH, low_hz: 9e8, step_hz: 1e5, levels_db: &levels_db };
            waterfall.add(&look, &monitor);
        }
        waterfall.show(&monitor);
        assert_eq!(rows.try_recv().unwrap().levels_db, [18; MOST_BINS]);
    }
}

//! What is normal at this site, and what has changed.
//!
//! Each watched band is cut into cells, and time into windows of a second or of one sweep, whichever
//! is longer. A cell's level in a window is the mean of its looks in dB, which follows how much of
//! the time it is occupied and shrugs off one strong burst. A cell first learns its usual level; from
//! then on, a rise that stays is reported and is not learned.

mod cell;
mod strangers;
mod watch;

use std::sync::Arc;
use std::time::Duration;

use cell::Moments;
use rooivalk_contracts::{Confidence, Timestamp};
use serde::{Deserialize, Serialize};
use strangers::{Likeness, Strangers};
use watch::{Finding, HOLD_S, Watch};

use super::Look;
use super::bands::WATCHED;
use crate::{Emitter, Observation, SensorKind};

const WINDOW_S: f64 = 1.0;
/// A longer step of the clock counts as this, so that setting it does not end the learning.
const LONGEST_STEP_S: f64 = 120.0;
const PICTURE_EVERY_S: f64 = 30.0;

/// One sensor's knowledge of its site.
pub struct Baseline {
    sensor: Arc<str>,
    learn_s: f32,
    watches: Vec<Watch>,
    strangers: Strangers,
    /// The last look's time, and the same on a clock that never steps back.
    time: Option<Timestamp>,
    now_s: f64,
    window_start_s: f64,
    pictured_s: f64,
}

#[derive(Serialize, Deserialize)]
struct Saved {
    setup: String,
    /// Band, cell, then count, mean, variance, busiest level and seconds learned.
    cells: Vec<(usize, usize, [f32; 5])>,
    emitters: Vec<Likeness>,
}

impl Baseline {
    /// A baseline that reports nothing of a frequency until it has listened there for `learn`.
    pub fn new(sensor: Arc<str>, learn: Duration) -> Self {
        Self {
            sensor,
            learn_s: learn.as_secs_f32(),
            watches: WATCHED.iter().map(Watch::new).collect(),
            strangers: Strangers::default(),
            time: None,
            now_s: 0.0,
            window_start_s: 0.0,
            pictured_s: 0.0,
        }
    }

    /// Takes a sweep's segment, or the noise floor under IQ samples. Anything new that has stayed
    /// goes to `sink`, and again every few seconds.
    pub fn look(&mut self, look: &Look<'_>, sink: &mut dyn FnMut(Observation)) {
        if self.time != Some(look.time) {
            self.advance(look.time, sink);
        }
        let high_hz = look.high_hz();
        for (band, watch) in WATCHED.iter().zip(&mut self.watches) {
            if band.overlaps(look.low_hz, high_hz) {
                watch.add(look);
            }
        }
    }

    fn advance(&mut self, time: Timestamp, sink: &mut dyn FnMut(Observation)) {
        let step_s =
            self.time.map_or(0.0, |last| (time.micros() - last.micros()).max(0) as f64 * 1e-6);
        let now_s = self.now_s + step_s.min(LONGEST_STEP_S);
        // Sums of steps are a hair off, and must not make a window last two sweeps.
        if now_s - self.window_start_s > WINDOW_S - 1e-4 {
            self.finish(sink);
            self.window_start_s = now_s;
        }
        (self.time, self.now_s) = (Some(time), now_s);
    }

    /// Judges the looks so far, as at the end of a recording.
    pub fn finish(&mut self, sink: &mut dyn FnMut(Observation)) {
        for index in 0..self.watches.len() {
            for finding in self.watches[index].close_window(self.now_s, self.learn_s) {
                let mut observation = self.observation(&finding);
                if finding.new || self.now_s - self.pictured_s >= PICTURE_EVERY_S {
                    observation.attachments.extend(self.watches[index].picture());
                    self.pictured_s = self.now_s;
                }
                sink(observation);
            }
        }
    }

    /// Takes what the IQ classifier found. A drone's link is kept out of what is learned, and an
    /// emitter of no known kind is marked `novel` once it is new here and has stayed.
    pub fn judge(&mut self, observation: &mut Observation) {
        let Some(emitter) = &mut observation.emitter else { return };
        let (low_hz, high_hz) =
            (emitter.center_hz - emitter.bandwidth_hz, emitter.center_hz + emitter.bandwidth_hz);
        for watch in self.watches.iter_mut().filter(|watch| watch.band.overlaps(low_hz, high_hz)) {
            let cells = watch.span(low_hz, high_hz);
            let unexplained = matches!(&*observation.class, Observation::UNKNOWN | "carrier");
            if !observation.drone
                && unexplained
                && watch.band.overlaps(emitter.center_hz, emitter.center_hz)
            {
                emitter.novel = self.strangers.sight(emitter, watch, self.now_s, self.learn_s);
            }
            if observation.drone || emitter.novel {
                for cell in &mut watch.cells[cells] {
                    cell.held_until_s = self.now_s + HOLD_S;
                    if observation.drone && !emitter.hopping {
                        cell.explained_until_s = self.now_s + watch::EMITTER_STAYS_S;
                    }
                }
            }
        }
    }

    /// How much longer the frequencies in view need to be learned, or `None` with no watched band in view.
    pub fn learning_left(&self) -> Option<Duration> {
        let cells = self.watches.iter().flat_map(|watch| watch.in_view(self.now_s));
        let left = cells.map(|cell| {
            if cell.is_learning(self.learn_s) {
                (self.learn_s - cell.learned_s).max(1.0)
            } else {
                0.0
            }
        });
        left.reduce(f32::max).map(Duration::from_secs_f32)
    }

    /// What has been learned. `setup` stands for whatever sets the levels, such as the gain.
    pub fn save(&self, setup: &str) -> Vec<u8> {
        let mut cells = Vec::new();
        for (band, watch) in self.watches.iter().enumerate() {
            for (index, cell) in
                watch.cells.iter().enumerate().filter(|(_, cell)| cell.usual.count > 0.0)
            {
                let Moments { count, mean, variance } = cell.usual;
                cells.push((band, index, [count, mean, variance, cell.busiest_db, cell.learned_s]));
            }
        }
        let saved =
            Saved { setup: setup.to_owned(), cells, emitters: self.strangers.usual.to_vec() };
        serde_json::to_vec(&saved).unwrap_or_default()
    }

    /// Takes back what was saved. False, and nothing changes, if it is damaged or of another `setup`.
    pub fn restore(&mut self, bytes: &[u8], setup: &str) -> bool {
        let Some(saved) =
            serde_json::from_slice::<Saved>(bytes).ok().filter(|saved| saved.setup == setup)
        else {
            return false;
        };
        for (band, index, [count, mean, variance, busiest_db, learned_s]) in saved.cells {
            if let Some(cell) =
                self.watches.get_mut(band).and_then(|watch| watch.cells.get_mut(index))
            {
                cell.usual = Moments { count: count.max(1.0), mean, variance };
                (cell.busiest_db, cell.learned_s) = (busiest_db, learned_s.max(0.0));
            }
        }
        self.strangers.usual.clear();
        let room = self.strangers.usual.capacity();
        self.strangers.usual.extend(saved.emitters.into_iter().take(room));
        true
    }

    fn observation(&self, finding: &Finding) -> Observation {
        // Levels alone show that something is there, and never what it is.
        let (class, least, most) = match finding.interference {
            true => (Observation::INTERFERENCE, 0.7, 0.9),
            false => (Observation::UNKNOWN, 0.5, 0.7),
        };
        let strength = f64::from((finding.excess_db - 6.0) / 20.0).clamp(0.0, 1.0);
        let confidence = Confidence::rounded(least + (most - least) * strength);
        let time = self.time.unwrap_or_default();
        let mut observation =
            Observation::new(time, self.sensor.clone(), SensorKind::Rf, class, false, confidence);
        let ((low_hz, high_hz), snr_db) =
            (finding.hertz, (finding.excess_db * 10.0).round() / 10.0);
        let (center_hz, bandwidth_hz) = ((low_hz + high_hz) / 2.0, high_hz - low_hz);
        observation.emitter =
            Some(Emitter { center_hz, bandwidth_hz, snr_db, hopping: false, novel: true });
        let rise_db = (f64::from(snr_db) * 10.0).round() / 10.0;
        observation
            .features
            .extend([("rise_db".into(), rise_db), ("lasted_s".into(), finding.lasted_s.round())]);
        observation
    }
}

#[cfg(test)]
mod tests;

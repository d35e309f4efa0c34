//! Takes samples through the analyzer, and its events to the pipeline. Files and receivers share it.

use std::io::{self, Read};
use std::num::NonZero;
use std::time::Duration;

use rooivalk_contracts::Timestamp;
use rooivalk_detect::rf::{Analyzer, BurstBox, Event, Finding, SampleFormat, Spectrum, Tuning};
use rooivalk_detect::spectrum::{Label, Look, burst_png, decibels, quantile, sigmf};

use super::Settings;
use super::recorder::Recorder;
use crate::Fault;
use crate::sensors::Feed;
use crate::sensors::sweep::Survey;

/// More threads than this gain nothing.
const MOST_THREADS: usize = 4;
const COMPARE_EVERY: Duration = Duration::from_millis(100);
/// The floor takes this long after a retune to take in steady signals.
const FLOOR_SETTLES: Duration = Duration::from_millis(500);
/// The share of values at full scale past which false signals appear.
const MOST_CLIPPED: f64 = 0.005;

pub(super) struct Listener<'a, 'f> {
    analyzer: Analyzer,
    recorder: Recorder,
    handler: Handler<'a, 'f>,
}

struct Handler<'a, 'f> {
    feed: &'a mut Feed<'f>,
    survey: Survey,
    live: bool,
    tuning: Tuning,
    compare_at: Timestamp,
    levels_db: Vec<f32>,
    /// Seconds of samples since the last check, and how many of those were clipped and invalid.
    damage_s: [f64; 3],
    damaged: bool,
    /// Where the receiver was tuned when it last heard a drone.
    drone_at: Option<Tuning>,
}

/// Lets the uplink and the receiver's driver go first when the processor is short.
pub(super) fn yield_to_others() {
    // On Linux this applies to the calling thread alone.
    let _ = rustix::process::nice(5);
}

impl<'a, 'f> Listener<'a, 'f> {
    /// `setup` stands for a live receiver's settings.
    pub fn new(
        settings: &Settings,
        setup: Option<String>,
        (format, tuning): (SampleFormat, Tuning),
        start: Timestamp,
        feed: &'a mut Feed<'f>,
    ) -> Self {
        let analyzer = Analyzer::new(feed.name().clone(), format, tuning, start);
        let threads =
            settings.threads.or(std::thread::available_parallelism().ok()).map_or(1, NonZero::get);
        for _ in 1..threads.min(MOST_THREADS) {
            let helper = analyzer.helper();
            // Without its helper the analyzer is slower, and no less right.
            let _ =
                std::thread::Builder::new().name("iq-helper".into()).spawn(move || helper.run());
        }
        let handler = Handler {
            live: setup.is_some(),
            survey: Survey::new(feed, setup, settings.learn, settings.plot.as_deref()),
            feed,
            tuning,
            compare_at: start + FLOOR_SETTLES,
            levels_db: Vec::new(),
            damage_s: [0.0; 3],
            damaged: false,
            drone_at: None,
        };
        Self { analyzer, recorder: Recorder::new(format), handler }
    }

    /// Takes all of `input`, and returns its length.
    pub fn read(&mut self, mut input: impl Read) -> io::Result<u64> {
        let mut total = 0;
        while let count @ 1.. = input.read(self.analyzer.spare())? {
            self.analyzer.advance(count, &mut |event| self.handler.take(event));
            self.handler.feed.heard(1);
            total += count as u64;
        }
        Ok(total)
    }

    /// Takes a live receiver's block.
    pub fn push(&mut self, bytes: &[u8]) {
        self.recorder.push(bytes, self.handler.tuning, self.handler.feed);
        self.analyzer.push(bytes, &mut |event| self.handler.take(event));
    }

    /// Finishes the work in hand, so that no finding waits for more samples.
    pub fn settle(&mut self) {
        self.analyzer.settle(&mut |event| self.handler.take(event));
    }

    /// The next sample was taken at `time` with `tuning`, and does not follow on from the last.
    pub fn retune(&mut self, tuning: Tuning, time: Timestamp) {
        self.recorder.restart();
        self.analyzer.retune(tuning, time, &mut |event| self.handler.take(event));
        if std::mem::replace(&mut self.handler.tuning, tuning) != tuning {
            self.handler.compare_at = time + FLOOR_SETTLES;
            self.handler.survey.end_row(self.handler.feed);
        }
    }

    pub fn feed(&mut self) -> &mut Feed<'f> {
        self.handler.feed
    }

    /// Where the receiver was tuned, if it has heard a drone since the last call.
    pub fn drone_at(&mut self) -> Option<Tuning> {
        self.handler.drone_at.take()
    }

    pub fn finish(mut self) -> Result<(), Fault> {
        self.analyzer.finish(&mut |event| self.handler.take(event));
        self.handler.check_damage();
        self.handler.survey.finish(self.handler.feed)
    }
}

fn look<'a>(
    spectrum: &Spectrum<'_>,
    time: Timestamp,
    powers: &[f32],
    levels_db: &'a mut Vec<f32>,
) -> Look<'a> {
    let step_hz = spectrum.tuning.rate_hz() / spectrum.bins as f64;
    levels_db.clear();
    levels_db.extend(powers.iter().map(|&power| decibels(power)));
    let low_hz = spectrum.tuning.center_hz() - ((powers.len() / 2) as f64 + 0.5) * step_hz;
    Look { time, low_hz, step_hz, levels_db }
}

impl Handler<'_, '_> {
    fn take(&mut self, event: Event<'_>) {
        match event {
            Event::Spectrum(spectrum) => self.take_spectrum(&spectrum),
            Event::Burst(BurstBox { start, end, low_hz, high_hz, class, drone, .. }) => {
                if let Some(plot) = self.survey.plot() {
                    plot.label(Label {
                        class: class.to_owned(),
                        drone,
                        times: (start, end),
                        hertz: (low_hz, high_hz),
                    });
                }
            }
            Event::Finding(finding) => self.take_finding(*finding),
        }
    }

    fn take_spectrum(&mut self, spectrum: &Spectrum<'_>) {
        if spectrum.time >= self.compare_at {
            self.compare_at = spectrum.time + COMPARE_EVERY;
            // The outer tenths are the filter's slopes, and hold what wraps round from the other side.
            let edge = spectrum.bins / 10;
            let floor = look(
                spectrum,
                spectrum.time,
                &spectrum.floor[edge..spectrum.bins - edge],
                &mut self.levels_db,
            );
            self.survey.compare(&floor, self.feed);
            let floor_db = quantile(floor.levels_db.iter().copied(), 0.5).unwrap_or(f32::NAN);
            self.feed.figure("noise_floor_db", f64::from(floor_db.round()));
        }
        if self.feed.is_watched() {
            self.survey.show(
                &look(spectrum, spectrum.time, spectrum.mean, &mut self.levels_db),
                self.feed,
            );
        }
        if let Some(plot) = self.survey.plot() {
            for (n, row) in spectrum.rows.chunks(spectrum.bins).enumerate() {
                let time = spectrum.time + Duration::from_secs_f64(n as f64 * spectrum.row_seconds);
                plot.add(&look(spectrum, time, row, &mut self.levels_db));
            }
        }
        let seconds = (spectrum.rows.len() / spectrum.bins) as f64 * spectrum.row_seconds;
        for (sum, share) in self.damage_s.iter_mut().zip([1.0, spectrum.clipped, spectrum.invalid])
        {
            *sum += seconds * f64::from(share);
        }
        if self.damage_s[0] >= 1.0 {
            self.check_damage();
        }
    }

    fn check_damage(&mut self) {
        let [seconds, clipped, invalid] = std::mem::take(&mut self.damage_s);
        let (clipped, name) = (clipped / seconds, self.feed.name());
        self.feed.figure("clipped_percent", (clipped * 1000.0).round() / 10.0);
        let fault = if clipped > MOST_CLIPPED {
            Some(Fault::new(
                format!(
                    "{name}: {:.0}% of the samples are clipped, which hides weak signals and adds false ones",
                    (clipped * 100.0).ceil()
                ),
                "lower the receiver's gain, turn its amplifier off, or fit an attenuator or a band filter",
            ))
        } else {
            (invalid > 0.0).then(|| {
                Fault::new(
                    format!("{name}: some samples are NaN or infinite, and were read as zero"),
                    "check that the format is really cf32",
                )
            })
        };
        match (self.damaged, fault) {
            (damaged, Some(fault)) if self.live || !damaged => {
                self.feed.warn(fault);
                self.damaged = true;
            }
            (true, None) if self.live && seconds >= 1.0 => {
                self.feed.clear_warning();
                self.damaged = false;
            }
            _ => {}
        }
    }

    fn take_finding(&mut self, Finding { mut observation, samples, .. }: Finding) {
        self.survey.judge(&mut observation);
        if observation.drone {
            self.drone_at = Some(self.tuning);
        }
        if observation.drone || observation.emitter.as_ref().is_some_and(|emitter| emitter.novel) {
            let cut = samples.cut();
            let start = if self.live { self.feed.now() } else { cut.start };
            let iq = sigmf::cut(
                &observation.sensor,
                &observation.class,
                start,
                cut.center_hz,
                cut.rate_hz,
                &cut.samples,
            );
            observation.attachments.extend(burst_png(&cut.samples).into_iter().chain(iq));
        }
        self.survey.report(observation, self.feed);
    }
}

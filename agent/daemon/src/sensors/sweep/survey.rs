//! What IQ and sweep sensors share: the site's baseline and its keeping, the waterfall, the plot.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rooivalk_contracts::Timestamp;
use rooivalk_detect::Observation;
use rooivalk_detect::spectrum::{Baseline, Label, Look, Plot};
use rooivalk_detect::units::Span;

use super::waterfall::Waterfall;
use crate::Fault;
use crate::sensors::Feed;

const LIVE_LEARNS: Duration = Duration::from_secs(600);
/// A recording cannot wait: what its first seconds hold is taken as usual.
const RECORDING_LEARNS: Duration = Duration::from_secs(5);
const SAVE_LEARNING_EVERY: Duration = Duration::from_secs(60);
const SAVE_EVERY: Duration = Duration::from_secs(3600);

/// One run of a radio sensor.
pub struct Survey {
    baseline: Baseline,
    /// What a live sensor's levels depend on. A recording has none.
    setup: Option<String>,
    waterfall: Waterfall,
    plot: Option<(PathBuf, Plot)>,
    /// When status was last brought up to date, by the looks' clock.
    reviewed: Option<Timestamp>,
    saved: Instant,
    learning: bool,
}

impl Survey {
    /// Starts from what the sensor remembers, unless that was learned with another `setup`.
    pub fn new(
        feed: &Feed<'_>,
        setup: Option<String>,
        learn: Option<Span>,
        plot: Option<&Path>,
    ) -> Self {
        let usual = if setup.is_some() { LIVE_LEARNS } else { RECORDING_LEARNS };
        let mut baseline = Baseline::new(feed.name().clone(), learn.map_or(usual, |learn| learn.0));
        if feed
            .memory()
            .is_some_and(|memory| !baseline.restore(memory, setup.as_deref().unwrap_or_default()))
        {
            tracing::info!(sensor = %feed.name(), "the receiver's settings have changed, so the site is learned again");
        }
        let plot = plot.map(|path| (path.to_owned(), Plot::default()));
        let waterfall = Waterfall::default();
        Self {
            baseline,
            setup,
            waterfall,
            plot,
            reviewed: None,
            saved: Instant::now(),
            learning: false,
        }
    }

    /// Compares levels with the site's usual ones, and reports what has changed.
    pub fn compare(&mut self, look: &Look<'_>, feed: &mut Feed<'_>) {
        let mut found = Vec::new();
        self.baseline.look(look, &mut |observation| found.push(observation));
        found.into_iter().for_each(|observation| self.report_change(observation, feed));
        let apart = |last: Timestamp| last.micros().abs_diff(look.time.micros()) >= 1_000_000;
        if self.setup.is_some() && self.reviewed.is_none_or(apart) {
            self.reviewed = Some(look.time);
            self.review(feed);
        }
    }

    /// Lets the baseline have its say on what the IQ classifier found.
    pub fn judge(&mut self, observation: &mut Observation) {
        self.baseline.judge(observation);
    }

    /// Hands over a finding. A live one takes the wall clock's time, whatever its source's clock says.
    pub fn report(&mut self, mut observation: Observation, feed: &mut Feed<'_>) {
        if self.setup.is_some() {
            observation.time = feed.now();
        }
        self.waterfall.mark(&observation);
        feed.observe(observation);
    }

    /// Adds to the console's waterfall.
    pub fn show(&mut self, look: &Look<'_>, feed: &Feed<'_>) {
        self.waterfall.add(look, feed);
    }

    /// Ends the waterfall's row, as the next look is of other frequencies.
    pub fn end_row(&mut self, feed: &Feed<'_>) {
        self.waterfall.show(feed);
    }

    /// The plot, if one was asked for.
    pub fn plot(&mut self) -> Option<&mut Plot> {
        self.plot.as_mut().map(|(_, plot)| plot)
    }

    /// Judges the last looks, keeps what was learned and writes the plot.
    pub fn finish(mut self, feed: &mut Feed<'_>) -> Result<(), Fault> {
        let mut found = Vec::new();
        self.baseline.finish(&mut |observation| found.push(observation));
        found.into_iter().for_each(|observation| self.report_change(observation, feed));
        if let Some(left) = self.baseline.learning_left() {
            feed.figure("learning_left_s", left.as_secs_f64().ceil());
            self.save(feed);
        }
        let Some((path, plot)) = self.plot else { return Ok(()) };
        let empty =
            || Fault::new(format!("{} is too short to plot", feed.name()), "record for longer");
        std::fs::write(&path, plot.png(feed.name()).ok_or_else(empty)?)
            .map_err(|error| Fault::io(format_args!("write {}", path.display()), &error))
    }

    fn report_change(&mut self, observation: Observation, feed: &mut Feed<'_>) {
        if let Some((plot, emitter)) = self.plot().zip(observation.emitter.as_ref()) {
            // Each report extends the box that the first one began.
            let lasted_s = observation.features.get("lasted_s").copied().unwrap_or(0.0);
            let half = emitter.bandwidth_hz / 2.0;
            plot.extend_label(Label {
                class: observation.class.to_string(),
                drone: false,
                times: (
                    Timestamp::from_seconds(observation.time.seconds() - lasted_s),
                    observation.time,
                ),
                hertz: (emitter.center_hz - half, emitter.center_hz + half),
            });
        }
        self.report(observation, feed);
    }

    fn review(&mut self, feed: &mut Feed<'_>) {
        let Some(left) = self.baseline.learning_left() else { return };
        feed.figure("learning_left_s", left.as_secs_f64().ceil());
        let was_learning = std::mem::replace(&mut self.learning, !left.is_zero());
        let every = if self.learning { SAVE_LEARNING_EVERY } else { SAVE_EVERY };
        if self.saved.elapsed() >= every || (was_learning && !self.learning) {
            self.save(feed);
        }
    }

    fn save(&mut self, feed: &mut Feed<'_>) {
        feed.remember(self.baseline.save(self.setup.as_deref().unwrap_or_default()));
        self.saved = Instant::now();
    }
}

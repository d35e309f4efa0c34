//! One stretch of signal: what the spectrogram says of it, and what a close look added.

use std::ops::{Range, RangeInclusive};

use super::Excerpt;
use super::band::Band;
use super::grid::FRAMES_PER_ROW;
use super::look::Look;

/// How a burst was found.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Shape {
    /// Up to about 4 MHz wide.
    #[default]
    Narrow,
    /// Wider than that, or as wide as the span.
    Wide,
    /// A sample of something that is always on, and so has become part of the floor.
    Steady,
    /// A sample of the whole span, in case one signal fills it and leaves no floor to stand out from.
    Probe,
    /// A sample of the whole span, just after the floor rose all across it.
    Step,
}

/// A box in the spectrogram. Times are seconds since the analyzer's first sample.
#[derive(Debug, Clone, Default)]
pub(super) struct Burst {
    pub shape: Shape,
    pub start: f64,
    pub end: f64,
    /// How long before `start` it may have been on unseen, under a stronger signal or out of the recording.
    pub hidden_before: f64,
    /// The same after `end`.
    pub hidden_after: f64,
    /// When something first hid it, or else its end.
    pub first_hidden: f64,
    /// The longest time for which nothing hid it.
    pub clear: Range<f64>,
    /// The band that holds nine tenths of its power.
    pub band: Band,
    /// Whether it reaches an edge of the span, and so may be wider.
    pub truncated: bool,
    /// Whether it lay on top of a wide signal throughout.
    pub on_wide: bool,
    /// Whether a stronger signal shared the span with it for a while.
    pub outshone: bool,
    /// Its power over that of the noise in `band`.
    pub snr: f32,
    /// Its power in a bin, on the scale of the spectrogram.
    pub level: f32,
    /// The length of a row, which sets how well its times are known.
    pub resolution: f64,
    /// The width of the receiver's view.
    pub span_hz: f64,
    pub look: Look,
}

/// A burst on its way to be classified.
pub(super) struct Candidate {
    pub burst: Burst,
    pub excerpt: Excerpt,
    /// Whether to look closely at the excerpt.
    pub wants_look: bool,
}

impl Candidate {
    /// The DroneID burst that the look found beneath this one.
    pub fn unearth(&mut self) -> Option<Self> {
        let buried = self.burst.look.buried.take()?;
        let Burst { shape, snr, level, resolution, span_hz, .. } = self.burst;
        let burst = Burst {
            shape,
            start: buried.time.start,
            end: buried.time.end,
            first_hidden: buried.time.end,
            clear: buried.time.clone(),
            band: buried.band,
            snr: snr * buried.share(),
            level,
            resolution,
            span_hz,
            look: Look { taken: true, droneid_sync: Some(buried.score), ..Look::default() },
            ..Burst::default()
        };
        let excerpt = self.excerpt.part(buried.time, burst.full_band());
        Some(Self { burst, excerpt, wants_look: false })
    }
}

impl Burst {
    pub fn add_look(&mut self, look: Look) {
        // With no floor in view, only the prefix tells the signal from the noise.
        if let (Shape::Probe, Some(ofdm)) = (self.shape, &look.ofdm) {
            self.snr = ofdm.correlation / (1.0 - ofdm.correlation).max(0.01);
        }
        self.look = look;
    }

    /// From edge to edge, if its spectrum is flat.
    pub fn full_band(&self) -> Band {
        Band::around(self.band.center(), (self.width() / 0.9).min(self.span_hz))
    }

    /// How long it was seen for.
    pub fn length(&self) -> f64 {
        self.end - self.start
    }

    pub fn width(&self) -> f64 {
        self.band.width()
    }

    /// The width of a bin, which sets how well its frequencies are known.
    pub fn bin_hz(&self) -> f64 {
        FRAMES_PER_ROW as f64 / self.resolution
    }

    pub fn snr_db(&self) -> f32 {
        10.0 * self.snr.max(1.0).log10()
    }

    /// Whether both its ends were seen.
    pub fn is_whole(&self) -> bool {
        self.hidden_before == 0.0 && self.hidden_after == 0.0
    }

    /// Whether something hid it for a while in the middle.
    pub fn was_interrupted(&self) -> bool {
        self.clear.end - self.clear.start < self.length() - self.resolution
    }

    /// Whether its true length can lie in `lengths`.
    pub fn may_last(&self, lengths: RangeInclusive<f64>) -> bool {
        self.length() <= *lengths.end()
            && self.length() + self.hidden_before + self.hidden_after >= *lengths.start()
    }

    /// Whether it is narrow, in one of `bands`, and of one of these widths.
    pub fn is_narrow(&self, bands: &[Band], widths_hz: RangeInclusive<f64>) -> bool {
        self.shape == Shape::Narrow && self.band.is_in(bands) && widths_hz.contains(&self.width())
    }

    pub fn shares_channel(&self, other: &Self) -> bool {
        (self.band.center() - other.band.center()).abs() < 0.4 * self.width().max(other.width())
    }

    pub fn has_width_of(&self, other: &Self) -> bool {
        self.width().max(other.width())
            < 1.5 * self.width().min(other.width()) + 0.7 * self.bin_hz()
    }
}

//! Close looks at the samples of bursts that length, width and frequency cannot settle.

mod baseband;
mod buried;
mod chirp;
mod keying;
mod line_comb;
mod ofdm;
mod zadoff_chu;

use std::ops::Range;

pub(super) use self::baseband::Downconverter;
use self::buried::{Buried, SweepFinder};
pub(super) use self::line_comb::LineComb;
pub(super) use self::ofdm::Ofdm;
use self::ofdm::PrefixFinder;
use self::zadoff_chu::SymbolReader;
use super::band::{ANALOG_VIDEO, Band, DJI, ISM_433, ISM_868, ISM_915};
use super::burst::{Burst, Shape};
use super::{Complex32, Excerpt};

/// Shorter than any packet of a drone link.
const SHORTEST_S: f64 = 300e-6;
/// A short burst is examined whole, with as much of what was hidden as a DroneID burst could fill.
const SHORT_S: f64 = 700e-6;
const THINNEST_LINK_HZ: f64 = 110e3;
/// Whatever is this much stronger than a wide burst is something else, and is turned down.
const LOUDEST: f32 = 6.0;

/// What a close look found. `None` is either not found or not sought.
#[derive(Debug, Clone, Default)]
pub(super) struct Look {
    /// Whether there was a look at all.
    pub taken: bool,
    /// Mean squared power over squared mean power: 1 for FSK and chirps, 2 for noise, OFDM and on-off keying.
    pub envelope: Option<f32>,
    /// OFDM with carriers 15 kHz apart, as in OcuSync and LTE.
    pub ofdm: Option<Ofdm>,
    /// How well the two Zadoff-Chu symbols of DroneID match.
    pub droneid_sync: Option<f32>,
    /// A DroneID burst beneath this one.
    pub buried: Option<Buried>,
    /// How fast a chirp sweeps, up or down, in hertz a second.
    pub chirp_slope: Option<f64>,
    /// Symbols a second of FSK.
    pub baud: Option<f64>,
    pub line_comb: Option<LineComb>,
    /// Whether it has the cyclic prefix of Wi-Fi.
    pub wifi_prefix: bool,
}

impl Look {
    /// Whether the power is steady, allowing for noise at 6 dB.
    pub fn has_constant_envelope(&self) -> bool {
        self.envelope.is_some_and(|envelope| envelope < 1.5)
    }

    pub fn has_wide_ofdm(&self) -> bool {
        self.ofdm.as_ref().is_some_and(|ofdm| ofdm.is_wide)
    }

    /// Whether it is frequency-shift keying or its like.
    pub fn is_keyed(&self) -> bool {
        self.has_constant_envelope() && self.chirp_slope.is_none()
    }
}

/// Whether the length and width allow for DJI's control packet.
pub(super) fn may_be_uplink(burst: &Burst) -> bool {
    burst.is_narrow(&DJI, 0.65e6..=3.6e6)
        && burst.length() > 200e-6
        && burst.may_last(410e-6..=620e-6)
}

pub(super) fn is_needed(burst: &Burst) -> bool {
    match burst.shape {
        Shape::Narrow => {
            let in_band = burst.band.is_in(&DJI) || burst.band.is_in(&[ISM_433, ISM_868, ISM_915]);
            in_band && burst.length() >= SHORTEST_S || may_be_uplink(burst) || burst.length() > 5e-3
        }
        Shape::Wide => {
            burst.width() > 400e3 && burst.length() > 150e-6 && burst.may_last(400e-6..=f64::MAX)
        }
        Shape::Steady => burst.width() > 400e3,
        Shape::Probe | Shape::Step => burst.width() > 1e6,
    }
}

pub(super) fn time_to_examine(burst: &Burst) -> Range<f64> {
    let whole = |hidden: f64| {
        let margin = |unseen: f64| unseen.min(hidden) + burst.resolution / 4.0;
        burst.start - margin(burst.hidden_before)..burst.end + margin(burst.hidden_after)
    };
    match burst.shape {
        Shape::Narrow if burst.length() < SHORT_S => whole((SHORT_S - burst.length()) / 2.0),
        Shape::Narrow => {
            // Some hundreds of symbols, from the end, which is the part still in hand.
            let wanted = if burst.width() > 3e6 {
                3e-3
            } else {
                (600.0 / burst.width()).clamp(0.5e-3, 6e-3)
            };
            let end = burst.clear.end - burst.resolution / 2.0;
            (end - wanted).max(burst.clear.start + burst.resolution / 2.0)..end
        }
        Shape::Wide => whole(300e-6),
        Shape::Steady | Shape::Probe | Shape::Step => burst.start..burst.end,
    }
}

pub(super) fn band_to_examine(burst: &Burst) -> Band {
    let width = match burst.shape {
        // A width of less than a bin or two is only a guess.
        Shape::Narrow => (1.25 * burst.width() + 0.8 * burst.bin_hz())
            .max(2.2 * burst.bin_hz())
            .max(THINNEST_LINK_HZ),
        // The floor shows only the part of analog video that every line visits.
        Shape::Steady if burst.width() > 400e3 && burst.band.is_in(&ANALOG_VIDEO) => {
            (1.12 * burst.width()).max(8e6)
        }
        _ => 1.12 * burst.width(),
    };
    Band::around(burst.band.center(), width)
}

/// One thread's buffers for close looks.
#[derive(Default)]
pub(super) struct Inspector {
    downconverter: Downconverter,
    prefixes: PrefixFinder,
    symbols: SymbolReader,
    sweeps: SweepFinder,
    scratch: Vec<Complex32>,
}

impl Inspector {
    pub fn look(&mut self, burst: &Burst, excerpt: &Excerpt) -> Look {
        let Some(baseband) = self.downconverter.for_burst(burst, excerpt) else {
            return Look::default();
        };
        let clear = baseband.during(
            burst.clear.start + burst.resolution / 2.0..burst.clear.end - burst.resolution / 2.0,
        );
        let mut look = Look { taken: true, ..Look::default() };
        if burst.shape == Shape::Narrow {
            look.envelope = keying::envelope(clear.samples);
            if !look.has_constant_envelope() && burst.width() > 0.5e6 {
                look.ofdm = self.prefixes.find(&baseband).filter(|ofdm| ofdm.is_sure);
            }
            if look.ofdm.is_none() && burst.may_last(SHORT_S..=f64::MAX) && burst.width() < 1.3e6 {
                look.chirp_slope = chirp::slope(&clear, &mut self.scratch);
            }
            if look.is_keyed() && burst.band.high < 1e9 {
                look.baud = keying::baud(&clear, self.symbols.transforms(), &mut self.scratch);
            }
        }
        let ofdm = if burst.shape == Shape::Narrow {
            look.ofdm.take()
        } else {
            self.prefixes.find(&baseband)
        };
        // In a blind sample of something steady, a faint prefix and a sweep of FM can pass for the codes.
        let has_edges = matches!(burst.shape, Shape::Narrow | Shape::Wide);
        let may_be_droneid = |ofdm: &&Ofdm| {
            ofdm.symbols <= 10 && burst.width() > 1.5e6 && (has_edges || ofdm.is_sure)
        };
        look.droneid_sync = ofdm
            .as_ref()
            .filter(may_be_droneid)
            .and_then(|ofdm| self.symbols.droneid_sync(&baseband, ofdm));
        look.ofdm = ofdm.filter(|ofdm| ofdm.is_sure || look.droneid_sync.is_some());
        let in_dji_band = DJI.iter().any(|band| band.overlaps(burst.band));
        if burst.shape == Shape::Wide && in_dji_band && look.droneid_sync.is_none() {
            look.buried = self.sweeps.find(&baseband, self.symbols.transforms());
        }
        if look.ofdm.is_none() {
            look.wifi_prefix = burst.shape != Shape::Narrow && ofdm::has_wifi_prefix(&clear);
            let is_wifi_frame =
                look.wifi_prefix && burst.length() < 5.8e-3 && burst.hidden_before.is_finite();
            if burst.width() > 400e3 && burst.band.is_in(&ANALOG_VIDEO) && !is_wifi_frame {
                look.line_comb = line_comb::find(&baseband, &mut self.scratch);
            }
        }
        look
    }

    /// When a burst of 15 kHz OFDM holds LTE's sync symbol, if it does. This costs a transform a symbol, so
    /// it is asked for apart from the rest.
    pub fn lte_sync(&mut self, burst: &Burst, excerpt: &Excerpt) -> Option<f64> {
        let baseband = self.downconverter.for_burst(burst, excerpt)?;
        self.symbols.lte_sync(&baseband, burst.look.ofdm.as_ref()?)
    }
}

#[cfg(test)]
mod test_signals;

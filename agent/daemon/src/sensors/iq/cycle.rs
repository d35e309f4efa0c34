//! Where a live receiver listens, and in what order.

use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

use rooivalk_detect::rf::Tuning;
use rooivalk_detect::units::Hertz;
use schemars::JsonSchema;
use serde::Deserialize;

/// Two DroneID bursts, which come about 600 ms apart, fit in this wherever it starts.
pub(super) const DWELL: Duration = Duration::from_millis(1350);
/// The share of the span that lies clear of the filter's slopes.
const USABLE: f64 = 0.75;
/// A tuning at which a drone was heard is favoured for this long.
const FAVOUR_LASTS: Duration = Duration::from_secs(60);
/// Ordinary dwells between two favoured ones.
const FAVOUR_AFTER: usize = 3;

/// A band to listen in.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[schemars(inline)]
pub(super) enum Band {
    #[serde(rename = "433 MHz", alias = "433MHz", alias = "433")]
    Mhz433,
    #[serde(rename = "868 MHz", alias = "868MHz", alias = "868")]
    Mhz868,
    #[serde(rename = "915 MHz", alias = "915MHz", alias = "915")]
    Mhz915,
    #[serde(rename = "1.2 GHz", alias = "1.2GHz", alias = "1.2")]
    Ghz12,
    #[serde(rename = "GNSS", alias = "gnss")]
    Gnss,
    #[serde(rename = "2.4 GHz", alias = "2.4GHz", alias = "2.4")]
    Ghz24,
    #[serde(rename = "5.8 GHz", alias = "5.8GHz", alias = "5.8")]
    Ghz58,
}

impl Band {
    /// The bands of drones' links that a span of `rate_hz` is of use in, the likeliest first.
    pub fn usual(rate_hz: f64) -> Vec<Self> {
        let mut bands = vec![Self::Ghz24, Self::Ghz58, Self::Mhz915, Self::Mhz868, Self::Mhz433];
        // Only video is sent at 1.2 GHz, and it is 6 MHz wide.
        bands.extend((rate_hz >= 8e6).then_some(Self::Ghz12));
        bands
    }

    /// At 20 MS/s the edges at 2.4 and 5.8 GHz put DroneID's channels 2 MHz below a centre: whole, and off the spike.
    pub fn megahertz(self) -> RangeInclusive<f64> {
        match self {
            Self::Mhz433 => 433.05..=434.79,
            Self::Mhz868 => 863.0..=870.0,
            Self::Mhz915 => 902.0..=928.0,
            Self::Ghz12 => 1195.0..=1300.0,
            Self::Gnss => 1574.6..=1576.2,
            Self::Ghz24 => 2394.0..=2484.0,
            Self::Ghz58 => 5646.0..=5946.0,
        }
    }

    /// Centres that cover it.
    pub fn centers_hz(self, rate_hz: f64) -> impl Iterator<Item = f64> {
        let (low, high) = self.megahertz().into_inner();
        let count = ((high - low) * 1e6 / (USABLE * rate_hz) - 1e-6).ceil();
        (0..count as u32)
            .map(move |n| ((low + (high - low) * (f64::from(n) + 0.5) / count) * 1e3).round() * 1e3)
    }
}

/// What a receiver can be tuned to.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Reach {
    pub name: &'static str,
    pub megahertz: RangeInclusive<f64>,
}

impl Reach {
    pub fn holds(&self, hertz: f64) -> bool {
        self.megahertz.contains(&(hertz / 1e6))
    }

    pub fn excludes(&self, hertz: f64) -> String {
        let Self { name, megahertz } = self;
        format!(
            "{name} tunes from {} to {} MHz, so not to {:.1}",
            megahertz.start(),
            megahertz.end(),
            Hertz(hertz)
        )
    }
}

/// Goes round the tunings, and back more often to those at which a drone was just heard, so that
/// its incident stays open.
pub(super) struct Cycle {
    tunings: Vec<Tuning>,
    next: usize,
    favoured: Vec<(Tuning, Instant)>,
    since_favoured: usize,
}

impl Cycle {
    /// `tunings` is not empty.
    pub fn new(tunings: Vec<Tuning>, first: usize) -> Self {
        Self { next: first % tunings.len(), tunings, favoured: Vec::new(), since_favoured: 0 }
    }

    pub fn favour(&mut self, tuning: Tuning, now: Instant) {
        match self.favoured.iter_mut().find(|(known, _)| *known == tuning) {
            Some((_, heard)) => *heard = now,
            None => self.favoured.push((tuning, now)),
        }
    }

    /// The next tuning, and whether it starts a round.
    pub fn advance(&mut self, now: Instant) -> (Tuning, bool) {
        self.favoured.retain(|(_, heard)| now - *heard < FAVOUR_LASTS);
        let count = self.tunings.len();
        if !self.favoured.is_empty()
            && self.since_favoured >= FAVOUR_AFTER
            && count > FAVOUR_AFTER + 1
        {
            self.since_favoured = 0;
            self.favoured.rotate_left(1);
            return (self.favoured[0].0, false);
        }
        let index = self.next;
        (self.next, self.since_favoured) =
            ((index + 1) % count, self.since_favoured.saturating_add(1));
        (self.tunings[index], index == 0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hackrf_sees_each_droneid_channel_whole() {
        let centers: Vec<_> = Band::Ghz24.centers_hz(20e6).collect();
        assert_eq!(centers, [2401.5e6, 2416.5e6, 2431.5e6, 2446.5e6, 2461.5e6, 2476.5e6]);
        assert_eq!(Band::Mhz433.centers_hz(2.4e6).collect::<Vec<_>>(), [433.92e6]);
    }

    #[test]
    fn a_drone_is_revisited_for_a_minute_and_no_band_starves() {
        let tuning = |n: u8| Tuning::new(900e6 + f64::from(n), 2e6).unwrap();
        let (mut cycle, start) = (Cycle::new((0..8).map(tuning).collect(), 0), Instant::now());
        cycle.favour(tuning(6), start);
        let mut round = |now| {
            (0..10).map(|_| (cycle.advance(now).0.center_hz() - 900e6) as u8).collect::<Vec<_>>()
        };
        assert_eq!(round(start), [0, 1, 2, 6, 3, 4, 5, 6, 6, 7]);
        assert_eq!(round(start + FAVOUR_LASTS), [0, 1, 2, 3, 4, 5, 6, 7, 0, 1]);
    }
}

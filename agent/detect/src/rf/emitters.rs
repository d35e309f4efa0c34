//! Joins classified bursts into emitters, and reports each at a bounded rate.

use std::sync::Arc;

use rooivalk_contracts::{Confidence, Timestamp};

use super::Excerpt;
use super::band::Band;
use super::burst::{Burst, Shape};
use super::classes::{Class, Role, Verdict};
use super::event::{BurstBox, Event, Finding, Sink, timestamp};
use crate::{Aircraft, Emitter, Observation, SensorKind};

const MOST_EMITTERS: usize = 64;
/// Places that only drones may take.
const KEPT_FOR_DRONES: usize = 16;
const REPORT_PERIOD_S: f64 = 1.0;
/// The first report of what is no drone waits, in case its bursts were the first hops of one.
const FIRST_REPORT_S: f64 = 0.2;
const FORGOTTEN_AFTER_S: f64 = 3.0;
/// Hops further apart than this are in different bands.
const WIDEST_HOP_HZ: f64 = 160e6;

struct Entry {
    class: &'static Class,
    /// The surest burst since the last report, and why.
    burst: Burst,
    verdict: Verdict,
    /// The middles of its bursts.
    channels: Band,
    last_seen: f64,
    due: f64,
    /// Since the last report.
    bursts: u32,
    airtime: f64,
}

impl Entry {
    fn takes(&self, class: &Class, verdict: &Verdict, burst: &Burst) -> bool {
        let is_near = if verdict.hopping {
            (self.channels.center() - burst.band.center()).abs() < WIDEST_HOP_HZ
        } else {
            self.burst.band.overlaps(burst.band)
        };
        self.class.name == class.name
            && self.verdict.hopping == verdict.hopping
            && is_near
            && (class.role != Role::Unexplained || self.burst.has_width_of(burst))
    }

    /// Whether `burst`, which got a weaker class, is better taken for a part of this emitter.
    fn explains(&self, burst: &Burst) -> bool {
        let is_same_time = (burst.end - self.last_seen).abs() < 0.5;
        is_same_time
            && match self.class.role {
                Role::Drone if self.verdict.hopping => {
                    self.burst.has_width_of(burst)
                        && burst.length() < 1.3 * self.burst.length()
                        && (self.channels.center() - burst.band.center()).abs() < WIDEST_HOP_HZ
                }
                Role::Drone => self.burst.band.overlaps(burst.band),
                // A signal with a modulation of its own, or one that outlasts the occupant's, is no scrap.
                Role::Occupant => {
                    let is_unbroken = |burst: &Burst| burst.hidden_before.is_infinite();
                    self.burst.band.overlaps(burst.band)
                        && !(burst.shape == Shape::Narrow && burst.look.has_constant_envelope())
                        && (is_unbroken(&self.burst) || !is_unbroken(burst))
                }
                Role::Traffic | Role::Unexplained => false,
            }
    }

    /// A few odd scraps are no emitter.
    fn is_worth_reporting(&self) -> bool {
        let is_vague = self.class.role != Role::Traffic && is_guess(self.class, &self.verdict);
        self.bursts > 0 && (!is_vague || self.airtime > 1e-3)
    }
}

pub(super) struct Emitters {
    sensor: Arc<str>,
    epoch: Timestamp,
    entries: Box<heapless::Vec<Entry, MOST_EMITTERS>>,
    /// The time of the last observation, as they go out in order.
    latest: f64,
}

impl Emitters {
    pub fn new(sensor: Arc<str>, epoch: Timestamp) -> Self {
        Self { sensor, epoch, entries: Box::default(), latest: f64::MIN }
    }

    /// For when time has gone back.
    pub fn forget(&mut self) {
        self.entries.clear();
        self.latest = f64::MIN;
    }

    pub fn add(
        &mut self,
        class: &'static Class,
        verdict: Verdict,
        burst: &Burst,
        samples: Excerpt,
        sink: Sink,
    ) {
        sink(Event::Burst(self.box_of(class, burst)));
        if is_guess(class, &verdict)
            && self
                .entries
                .iter()
                .any(|entry| entry.class.name != class.name && entry.explains(burst))
        {
            return;
        }
        let Some(index) = self.find_or_open(class, &verdict, burst) else { return };
        let entry = &mut self.entries[index];
        entry.channels = entry.channels.union(Band::around(burst.band.center(), 0.0));
        entry.last_seen = entry.last_seen.max(burst.end);
        entry.bursts += 1;
        entry.airtime += burst.length();
        let is_due = burst.end >= entry.due && entry.is_worth_reporting();
        if is_due || entry.bursts == 1 || verdict.confidence >= entry.verdict.confidence {
            (entry.burst, entry.verdict) = (burst.clone(), verdict);
        }
        if is_due {
            self.report(index, samples, sink);
        }
    }

    /// Reports the emitters that fell silent before their report was due, and forgets the oldest.
    pub fn report_stopped(&mut self, now: f64, sink: Sink) {
        for index in 0..self.entries.len() {
            let entry = &self.entries[index];
            // A drone's report always has its samples, so it waits for the next burst.
            if now > entry.due + REPORT_PERIOD_S
                && entry.is_worth_reporting()
                && entry.class.role != Role::Drone
            {
                self.report(index, Excerpt::default(), sink);
            }
        }
        self.entries.retain(|entry| now - entry.last_seen < FORGOTTEN_AFTER_S);
    }

    fn find_or_open(
        &mut self,
        class: &'static Class,
        verdict: &Verdict,
        burst: &Burst,
    ) -> Option<usize> {
        if let Some(index) =
            self.entries.iter().position(|entry| entry.takes(class, verdict, burst))
        {
            return Some(index);
        }
        let is_drone = class.role == Role::Drone;
        let entry = Entry {
            class,
            burst: burst.clone(),
            verdict: verdict.clone(),
            channels: Band::around(burst.band.center(), 0.0),
            last_seen: burst.end,
            due: burst.end + if is_drone { 0.0 } else { FIRST_REPORT_S },
            bursts: 0,
            airtime: 0.0,
        };
        self.entries.retain(|other| {
            !(is_guess(other.class, &other.verdict) && entry.explains(&other.burst))
        });
        if self.entries.len() >= MOST_EMITTERS - if is_drone { 0 } else { KEPT_FOR_DRONES } {
            return None;
        }
        self.entries.push(entry).ok().map(|()| self.entries.len() - 1)
    }

    fn report(&mut self, index: usize, mut samples: Excerpt, sink: Sink) {
        let entry = &self.entries[index];
        let Entry { class, burst, verdict, .. } = entry;
        self.latest = self.latest.max(entry.last_seen);
        let mut observation = Observation::new(
            timestamp(self.epoch, self.latest),
            Arc::clone(&self.sensor),
            SensorKind::Rf,
            class.name,
            class.role == Role::Drone,
            Confidence::rounded(verdict.confidence),
        );
        observation.aircraft =
            class.maker.map(|maker| Aircraft { maker: Some(maker.into()), ..Aircraft::default() });
        let center_hz = if verdict.hopping { entry.channels } else { burst.band }.center();
        observation.emitter = Some(Emitter {
            center_hz: (center_hz / 1e3).round() * 1e3,
            bandwidth_hz: (burst.full_band().width() / 1e3).ceil() * 1e3,
            snr_db: (burst.snr_db() * 10.0).round() / 10.0,
            hopping: verdict.hopping,
            novel: false,
        });
        let features = measured(entry).into_iter().filter_map(|(name, value)| Some((name, value?)));
        let features = features.chain(verdict.features.iter().copied());
        observation.features =
            features.map(|(name, value)| (name.into(), (value * 1e3).round() / 1e3)).collect();
        samples.epoch = self.epoch;
        sink(Event::Finding(Box::new(Finding {
            observation,
            burst: self.box_of(class, burst),
            samples,
        })));

        let entry = &mut self.entries[index];
        (entry.due, entry.bursts, entry.airtime) = (entry.last_seen + REPORT_PERIOD_S, 0, 0.0);
    }

    fn box_of(&self, class: &Class, burst: &Burst) -> BurstBox {
        BurstBox {
            start: timestamp(self.epoch, burst.start),
            end: timestamp(self.epoch, burst.end),
            low_hz: burst.full_band().low,
            high_hz: burst.full_band().high,
            snr_db: burst.snr_db(),
            class: class.name,
            drone: class.role == Role::Drone,
        }
    }
}

/// Whether the class rests on little more than the burst's size and band.
fn is_guess(class: &Class, verdict: &Verdict) -> bool {
    class.role != Role::Drone && verdict.confidence < 0.7
}

/// What was measured of the deciding burst, whatever its class.
fn measured(entry: &Entry) -> [(&'static str, Option<f64>); 9] {
    let Entry { burst, .. } = entry;
    let look = &burst.look;
    let is_timed = matches!(burst.shape, Shape::Narrow | Shape::Wide);
    [
        ("burst_count", is_timed.then_some(entry.bursts.into())),
        ("burst_length_us", is_timed.then(|| (burst.length() * 1e6).round())),
        ("envelope_ratio", look.envelope.map(f64::from)),
        ("prefix_correlation_ratio", look.ofdm.as_ref().map(|ofdm| ofdm.correlation.into())),
        ("prefix_peak_db", look.ofdm.as_ref().map(|ofdm| 10.0 * f64::from(ofdm.score).log10())),
        ("zadoff_chu_peak_db", look.droneid_sync.map(|score| 10.0 * f64::from(score).log10())),
        ("chirp_slope_mhz_per_ms", look.chirp_slope.map(|slope| slope / 1e9)),
        ("symbol_rate_kbd", look.baud.map(|baud| baud / 1e3)),
        ("line_rate_hz", look.line_comb.map(|comb| comb.rate_hz)),
    ]
}

//! All that one sensor has said of one thing, however often it has said it.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use rooivalk_contracts::Confidence;
use rooivalk_contracts::cloud::{Mute, OwnAircraft};
use serde::{Deserialize, Serialize};

use super::clock::Moment;
use super::craft::Claim;
use super::words::clip;
use crate::remote_id::maker_of_serial;
use crate::{Emitter, Observation, SensorKind};

/// Sound classifiers do poorly on sources that they have not met, whatever their own score says.
const MOST_FROM_SOUND: f64 = 0.6;
const MAX_FEATURES: usize = 32;
/// Makers whose aircraft fly on their own radios only.
const CLOSED_MAKERS: [&str; 4] = ["DJI", "Parrot", "Autel", "Skydio"];

/// What an observation is taken for. Observations of different natures never share an incident.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Nature {
    Drone,
    /// A new emitter that fits no drone.
    UnknownEmitter,
    Interference,
}

impl Nature {
    /// `None` for what is normal at the site.
    pub fn of(observation: &Observation) -> Option<Self> {
        let novel = observation.emitter.as_ref().map(|emitter| emitter.novel);
        if observation.drone {
            Some(Self::Drone)
        } else if observation.class == Observation::INTERFERENCE {
            (novel != Some(false)).then_some(Self::Interference)
        } else {
            (novel == Some(true)).then_some(Self::UnknownEmitter)
        }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Witness {
    pub kind: SensorKind,
    pub sensor: Arc<str>,
    pub class: String,
    /// The best so far. Repeats add nothing.
    pub confidence: Confidence,
    pub count: u64,
    pub last: Moment,
    pub emitter: Option<Emitter>,
    /// Those of the most confident observation.
    pub features: BTreeMap<Cow<'static, str>, f64>,
    /// A Wi-Fi address or a camera's track.
    pub address: Option<String>,
    /// The camera track before this one. If it comes back, there are two objects.
    pub displaced: Option<String>,
    pub maker: Option<String>,
    /// Whether its sensor has raw samples to cut.
    pub has_iq: bool,
    /// Whether it has already given its files to the evidence.
    pub attached: bool,
}

impl Witness {
    pub fn new(observation: &Observation, claim: &Claim) -> Self {
        Self {
            kind: observation.kind,
            sensor: clip(&observation.sensor).into(),
            class: clip(&observation.class).to_owned(),
            confidence: Confidence::default(),
            count: 0,
            last: claim.when.made,
            emitter: None,
            features: BTreeMap::new(),
            address: None,
            displaced: None,
            maker: link_maker(observation, claim).map(str::to_owned),
            has_iq: false,
            attached: false,
        }
    }

    pub fn update(&mut self, observation: &Observation, claim: &Claim) {
        if observation.confidence > self.confidence || self.count == 0 {
            self.confidence = observation.confidence;
            let kept =
                observation.features.iter().filter(|(name, value)| is_shareable(name, **value));
            self.features =
                kept.take(MAX_FEATURES).map(|(name, value)| (name.clone(), *value)).collect();
        }
        self.count += 1;
        self.last = self.last.max(claim.when.made);
        if let Some(emitter) = emitter(observation) {
            self.emitter = Some(emitter.clone());
        }
        if claim.address.is_some() && self.address.as_deref() != claim.address {
            let placeless = self.address.is_none() || !claim.is_of_an_aircraft();
            if placeless {
                self.displaced =
                    std::mem::replace(&mut self.address, claim.address.map(str::to_owned));
            }
        }
    }

    /// Whether `observation` comes from this sensor and is more of the same.
    pub fn is_repeated_by(&self, observation: &Observation) -> bool {
        self.kind == observation.kind
            && *self.sensor == *clip(&observation.sensor)
            && self.class == clip(&observation.class)
    }

    pub fn weight(&self) -> f64 {
        match self.kind {
            SensorKind::Audio => self.confidence.get().min(MOST_FROM_SOUND),
            _ => self.confidence.get(),
        }
    }

    /// Whether a placeless `observation` is of the very emitter, sound or camera track.
    pub fn is_same_source(&self, observation: &Observation, claim: &Claim) -> bool {
        if self.kind != observation.kind {
            return false;
        }
        let same_address = self.address.as_deref() == claim.address;
        match self.kind {
            SensorKind::Audio => true,
            SensorKind::Rf if !same_address => false,
            SensorKind::Rf => match self.emitter.as_ref().zip(emitter(observation)) {
                Some((known, heard)) if observation.drone => {
                    self.class == clip(&observation.class)
                        && if stays_put(observation) {
                            overlap(known, heard)
                        } else {
                            same_band(known, heard)
                        }
                }
                Some((known, heard)) => {
                    overlap(known, heard)
                        || (known.hopping && heard.hopping && same_band(known, heard))
                }
                None => self.class == clip(&observation.class),
            },
            _ => same_address && *self.sensor == *clip(&observation.sensor),
        }
    }

    /// Whether the site's list expects this link with a flight of `own`.
    pub fn is_link_of(&self, own: &OwnAircraft, maker: Option<&str>) -> bool {
        let maker = own.maker.as_deref().or(maker_of_serial(own.id.trim())).or(maker);
        self.kind == SensorKind::Rf
            && (own.links.iter().any(|class| class.eq_ignore_ascii_case(&self.class))
                || maker.zip(self.maker.as_deref()).is_some_and(|(a, b)| a.eq_ignore_ascii_case(b)))
    }

    /// Whether this cannot be a radio of an aircraft by `maker`.
    pub fn rules_out(&self, maker: &str) -> bool {
        let closed = CLOSED_MAKERS.iter().any(|closed| closed.eq_ignore_ascii_case(maker));
        self.kind == SensorKind::Rf
            && closed
            && !self.maker.as_ref().is_some_and(|own| own.eq_ignore_ascii_case(maker))
    }
}

/// Another program can post any feature, so those that name a person are left out.
fn is_shareable(name: &str, value: f64) -> bool {
    let name = clip(name).to_ascii_lowercase();
    value.is_finite()
        && name.len() <= 48
        && !["operator", "pilot", "home", "takeoff"].iter().any(|word| name.contains(word))
}

fn emitter(observation: &Observation) -> Option<&Emitter> {
    observation.emitter.as_ref().filter(|emitter| {
        (1.0..1e12).contains(&emitter.center_hz)
            && (0.0..1e12).contains(&emitter.bandwidth_hz)
            && emitter.snr_db.is_finite()
    })
}

fn link_maker<'a>(observation: &Observation, claim: &Claim<'a>) -> Option<&'a str> {
    let dji = ["dji", "ocusync"].iter().any(|name| observation.class.starts_with(name));
    claim.maker.or(dji.then_some("DJI"))
}

/// Every drone link but video hops, even when a narrow receiver has seen it on one channel only.
fn stays_put(observation: &Observation) -> bool {
    emitter(observation).is_some_and(|emitter| !emitter.hopping)
        && (!observation.drone || observation.class.contains("video"))
}

fn overlap(a: &Emitter, b: &Emitter) -> bool {
    (a.center_hz - b.center_hz).abs() <= (a.bandwidth_hz.max(b.bandwidth_hz) / 2.0).max(100e3)
}

/// Each drone band is narrower than 8% of its frequency, and further than that from the next.
fn same_band(a: &Emitter, b: &Emitter) -> bool {
    (a.center_hz - b.center_hz).abs() <= 0.08 * a.center_hz.max(b.center_hz)
}

/// Whether one of `mutes` names the fixed frequency of `observation`.
pub fn is_muted(observation: &Observation, mutes: &[Mute]) -> bool {
    let Some(emitter) = emitter(observation).filter(|_| stays_put(observation)) else {
        return false;
    };
    // A jammer whose band happens to be centred on a muted carrier is not that carrier.
    let least_width =
        if observation.class == Observation::INTERFERENCE { emitter.bandwidth_hz } else { 0.0 };
    mutes.iter().any(|mute| {
        (emitter.center_hz - mute.frequency.0).abs() <= mute.width.0 / 2.0
            && mute.width.0 >= least_width
    })
}

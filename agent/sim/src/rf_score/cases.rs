//! The scenes that are scored.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use fastrand::Rng;
use rooivalk_detect::rf::{SampleFormat, Tuning};

use super::Outcome;
use crate::scene::{Encoding, MODES, Mode, Radio, RealBursts, Scene};

/// The points of the curve.
pub(super) const SNRS_DB: [i32; 7] = [0, 3, 6, 10, 15, 20, 35];
/// The targets hold from here up.
pub(super) const TARGET_SNR_DB: i32 = 10;
/// A drone's scene has the first of these lengths that shows enough of it, so most are near the least.
const LENGTHS_S: [f64; 8] = [0.07, 0.12, 0.2, 0.35, 0.6, 1.2, 2.4, 4.8];
pub(super) const NO_DRONE_SCENE_S: f64 = 2.0;

/// Which table a scene counts in.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Setting {
    Alone,
    AmongTraffic,
    RealAlone,
    RealAmongWifi,
}

/// One scene, not yet made, and what should come of it.
pub struct Case {
    /// Says what is in it.
    pub name: String,
    /// The class of its first transmitter.
    pub class: &'static str,
    /// Whether that is a drone's link.
    pub drone: bool,
    pub(super) snr_db: i32,
    pub(super) setting: Setting,
    make: Box<dyn Fn() -> Option<Scene> + Send + Sync>,
}

impl Case {
    /// `mode` among `traffic` other transmitters. A drone's scene is just long enough to show it.
    pub fn new(mode: &'static Mode, snr_db: i32, traffic: usize, seed: u64) -> Self {
        let make = move || {
            let lengths = if mode.drone { &LENGTHS_S[..] } else { &[NO_DRONE_SCENE_S] };
            // An RTL-SDR gets most of what it can reach, as it is the receiver that sites have there.
            let radios = if seed.is_multiple_of(3) {
                &[Radio::Hackrf][..]
            } else {
                &[Radio::RtlSdr, Radio::Hackrf]
            };
            let mut scenes = radios.iter().flat_map(|radio| {
                lengths
                    .iter()
                    .filter_map(|seconds| Scene::of(mode, *radio, snr_db.into(), *seconds, seed))
            });
            let mut scene = scenes.find(|scene| !mode.drone || scene.truth()[0].findable)?;
            scene.add_traffic(traffic);
            if !mode.drone && traffic > 0 && seed.is_multiple_of(4) {
                scene.step_gain(0.7, 8.0);
                scene.step_gain(1.4, -8.0);
            }
            Some(scene)
        };
        Self {
            name: format!("{} at {snr_db} dB with {traffic} others, seed {seed}.", mode.name),
            class: mode.class(),
            drone: mode.drone,
            snr_db,
            setting: if traffic == 0 { Setting::Alone } else { Setting::AmongTraffic },
            make: Box::new(make),
        }
    }

    /// What the detector makes of it, or `None` if too little of the drone came into view.
    pub fn run(&self) -> Option<Result<Outcome>> {
        let scene = (self.make)()?;
        let receiver = scene.receiver().clone();
        let format = match receiver.encoding {
            Encoding::Cu8 => SampleFormat::Cu8,
            Encoding::Cs8 => SampleFormat::Cs8,
            Encoding::Cs16 => SampleFormat::Cs16,
            Encoding::Cf32 => SampleFormat::Cf32,
        };
        let tuning = Tuning::new(receiver.center_hz, receiver.rate_hz).map_err(Into::into);
        let was_covered = self.drone && scene.uncovered().is_some_and(|truth| !truth.findable);
        let outcome = tuning.and_then(|tuning| Outcome::of(scene.samples(), format, tuning, 0));
        Some(outcome.map(|outcome| Outcome { was_covered, ..outcome }))
    }

    /// Whether `outcome` has a drone that is not there, or lacks one that is strong enough.
    pub fn is_failed_by(&self, outcome: &Outcome) -> bool {
        let drones = outcome.drones();
        drones.iter().any(|class| *class != self.class)
            || self.drone && self.snr_db >= TARGET_SNR_DB && drones.is_empty()
    }
}

/// The modes of `class` in turn, at each SNR, alone and among two other transmitters.
pub(super) fn drones(class: &str, trials: u64, seed: u64) -> Vec<Case> {
    let modes = MODES.iter().filter(|mode| mode.class() == class);
    let mut seeds = Rng::with_seed(seed ^ u64::from(crc32fast::hash(class.as_bytes())));
    let mut cases = Vec::new();
    for (mode, _) in modes.cycle().zip(0..trials) {
        for snr_db in SNRS_DB {
            cases.extend(
                [0, 2].map(|traffic| Case::new(mode, snr_db, traffic, seeds.u64(..1_000_000))),
            );
        }
    }
    cases
}

/// Every other mode in turn: alone, then among three more, then among six.
pub(super) fn no_drones(seconds: f64, seed: u64) -> Vec<Case> {
    let modes = MODES.iter().filter(|mode| !mode.drone);
    let rounds = [0, 3, 6]
        .into_iter()
        .cycle()
        .flat_map(|traffic| modes.clone().map(move |mode| (mode, traffic)));
    let mut rng = Rng::with_seed(seed);
    let cases = rounds
        .map(|(mode, traffic)| Case::new(mode, rng.i32(10..=35), traffic, rng.u64(..1_000_000)));
    cases.take((seconds / NO_DRONE_SCENE_S).ceil() as usize).collect()
}

/// The real DJI bursts as a HackRF would hear them: one of DroneID or five of the uplink, at any offset.
/// The real Wi-Fi is at 10 dB, on a channel in the span, and on the air for about half the time.
pub(super) fn real_bursts(corpus: &Path, trials: u64, seed: u64) -> Result<Vec<Case>> {
    let wifi = Arc::new(RealBursts::wifi(corpus)?);
    let mut seeds = Rng::with_seed(seed);
    let mut cases = Vec::new();
    for (real, reach_hz, period_s) in
        [(RealBursts::droneid(corpus)?, 4e6, 25e-3), (RealBursts::uplink(corpus)?, 7e6, 5e-3)]
    {
        let real = Arc::new(real);
        let settings = [Setting::RealAlone, Setting::RealAmongWifi];
        for (snr_db, setting) in
            (0..trials).flat_map(|_| SNRS_DB).flat_map(|snr_db| settings.map(|it| (snr_db, it)))
        {
            let (seed, class, real, wifi) =
                (seeds.u64(..1_000_000), real.class, Arc::clone(&real), Arc::clone(&wifi));
            let make = move || {
                let mut rng = Rng::with_seed(seed);
                let mut anywhere = |reach_hz: f64| 2437e6 + reach_hz * (2.0 * rng.f64() - 1.0);
                let mut scene = Scene::new(Radio::Hackrf.at(2437e6, seed), 26e-3, seed);
                let is_in_view = scene
                    .lay(&real, &[(); 5].map(|()| anywhere(reach_hz)), period_s, snr_db.into())
                    .packets
                    > 0;
                if setting == Setting::RealAmongWifi {
                    scene.lay(&wifi, &[anywhere(5e6)], 8.5e-3, 10.0);
                }
                is_in_view.then_some(scene)
            };
            let name = format!("real {class} at {snr_db} dB, {setting:?}, seed {seed}.");
            cases.push(Case { name, class, drone: true, snr_db, setting, make: Box::new(make) });
        }
    }
    Ok(cases)
}

//! Makes IQ test recordings: drone links and their look-alikes, as a flawed receiver hears them.
//!
//! ```
//! use rooivalk_sim::scene::{Mode, Radio, Scene};
//!
//! let mode = Mode::named("flysky/afhds").unwrap();
//! let mut scene = Scene::of(mode, Radio::Hackrf, 10.0, 0.1, 7).unwrap();
//! scene.add_traffic(2);
//! assert!(scene.truth()[0].findable);
//! let samples: rooivalk_sim::scene::Samples = scene.samples();
//! ```

mod command;
mod devices;
mod dji;
mod links;
mod modes;
mod networks;
mod plan;
mod real;
mod receiver;
mod render;
mod sweep_log;
mod wave;

use std::f64::consts::TAU;
use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::Context;
use fastrand::Rng;
use rustfft::FftPlanner;
use serde::Serialize;

pub use command::{Args, run};
pub use modes::{MODES, Mode};
use plan::{Burst, Plan, between};
pub use real::RealBursts;
use receiver::Echo;
pub use receiver::{Encoding, Radio, Receiver};
pub use render::Samples;
pub use sweep_log::write_sweep_log;
pub use wave::Wave;

/// What one transmitter put in the receiver's view.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Truth {
    /// Its class.
    pub class: &'static str,
    /// Its mode's name, or its class if it is a real recording.
    pub mode: &'static str,
    /// Whether it is a drone's link.
    pub drone: bool,
    /// Its mean power over the noise in its own band.
    pub snr_db: f64,
    /// Bursts in view from start to end, at about that power.
    pub packets: usize,
    /// How many of those began a stay on a channel.
    pub hops: usize,
    /// When the first of them began.
    pub first_s: f64,
    /// When the last of them ended.
    pub last_s: f64,
    /// Whether that is enough to know it by: one DroneID burst, 60 ms of video, five hops or twelve packets.
    pub findable: bool,
}

struct Transmitter {
    waves: Vec<Wave>,
    bursts: Vec<Burst>,
    mean_snr_db: f64,
    error_ppm: f64,
    echo: Echo,
    fading_db: f64,
    /// Cycles of fading a second, and a hertz.
    fading_rates: (f64, f64),
}

impl Transmitter {
    fn snr_db(&self, burst: &Burst) -> f64 {
        let turns = burst.start_s * self.fading_rates.0 + burst.hertz * self.fading_rates.1;
        self.mean_snr_db + burst.gain_db + self.fading_db * (TAU * turns).sin()
    }

    /// For how long this puts more power into the band of `sender`'s `burst` than that has.
    fn covers_s(&self, sender: &Self, burst: &Burst) -> f64 {
        let wave = &sender.waves[burst.wave];
        let covers_s = |own: &Burst| {
            let cover = &self.waves[own.wave];
            let end_s = (burst.start_s + wave.seconds()).min(own.start_s + cover.seconds());
            let reach_hz = wave.bandwidth_hz.midpoint(cover.bandwidth_hz);
            let shared_hz = (reach_hz - (burst.hertz - own.hertz).abs()).min(cover.bandwidth_hz);
            let share_db = 10.0 * (shared_hz / wave.bandwidth_hz).clamp(0.0, 1.0).log10();
            let is_stronger = self.snr_db(own) + share_db > sender.snr_db(burst);
            if is_stronger { (end_s - burst.start_s.max(own.start_s)).max(0.0) } else { 0.0 }
        };
        self.bursts.iter().map(covers_s).sum()
    }
}

/// Transmitters round one receiver for a stretch of time. The same seed gives the same samples.
pub struct Scene {
    /// How far the power of transmitters added from now on swings each way, over time and channels.
    pub fading_db: f64,
    /// Transmitters added from now on are silent before this time.
    pub onset_s: f64,
    receiver: Receiver,
    seconds: f64,
    rng: Rng,
    planner: FftPlanner<f32>,
    transmitters: Vec<Transmitter>,
    truth: Vec<Truth>,
    gain_steps: Vec<(f64, f64)>,
}

impl Scene {
    /// A scene of noise alone.
    pub fn new(receiver: Receiver, seconds: f64, seed: u64) -> Self {
        Self {
            fading_db: 2.0,
            onset_s: 0.0,
            receiver,
            seconds,
            rng: Rng::with_seed(seed),
            planner: FftPlanner::new(),
            transmitters: Vec::new(),
            truth: Vec::new(),
            gain_steps: Vec::new(),
        }
    }

    /// A scene of `mode`, with `radio` tuned somewhere in one of its bands: if a few tries allow,
    /// where it is findable. `None` if the radio reaches none of them.
    pub fn of(mode: &Mode, radio: Radio, snr_db: f64, seconds: f64, seed: u64) -> Option<Self> {
        let mut rng = Rng::with_seed(!seed);
        let bands: Vec<_> =
            mode.bands.iter().filter(|(_, high)| radio.reaches(high * 1e6)).collect();
        let mut scene = None;
        for _ in 0..8 {
            let &&(low, high) = rng.choice(&bands)?;
            let center_hz = (between(&mut rng, low, high) * 10.0).round() * 1e5;
            let tried = scene.insert(Self::new(radio.at(center_hz, seed), seconds, seed));
            let truth = tried.add(mode, snr_db);
            if truth.findable || (!mode.drone && truth.packets > 0) {
                break;
            }
        }
        scene
    }

    /// Adds a transmitter, with what its mode leaves open drawn from the seed.
    pub fn add(&mut self, mode: &Mode, snr_db: f64) -> &Truth {
        self.plan(mode.class(), mode.name, mode.drone, snr_db, mode.draw)
    }

    /// Adds `count` of the transmitters that are usual in this band and no drones, at 5 to 25 dB.
    pub fn add_traffic(&mut self, count: usize) {
        let usual = |mode: &&Mode| {
            !mode.drone
                && !matches!(mode.class(), "interference" | "unknown")
                && mode.lives_at(self.receiver.center_hz)
        };
        let modes: Vec<_> = MODES.iter().filter(usual).collect();
        for _ in 0..count {
            let snr_db = between(&mut self.rng, 5.0, 25.0);
            if let Some(mode) = self.rng.choice(&modes) {
                self.add(mode, snr_db);
            }
        }
    }

    /// Lays in one of `real` every `period_s`, on each of `channels_hz` in turn.
    pub fn lay(
        &mut self,
        real: &RealBursts,
        channels_hz: &[f64],
        period_s: f64,
        snr_db: f64,
    ) -> &Truth {
        self.plan(real.class, real.class, real.drone, snr_db, |plan| {
            let waves: Vec<_> = real.waves.iter().map(|wave| plan.keep(wave.clone())).collect();
            plan.hop(period_s, channels_hz, 1, &waves);
        })
    }

    /// Changes the receiver's gain by `db` at about `time_s`, as an automatic control does.
    pub fn step_gain(&mut self, time_s: f64, db: f64) {
        self.gain_steps.push((time_s, db));
    }

    /// The receiver.
    pub fn receiver(&self) -> &Receiver {
        &self.receiver
    }

    /// What each transmitter put in view, in the order they were added.
    pub fn truth(&self) -> &[Truth] {
        &self.truth
    }

    /// The first transmitter's truth, less its bursts that the others cover for over half their length.
    pub fn uncovered(&self) -> Option<Truth> {
        let (first, others) = self.transmitters.split_first()?;
        let is_clear = |burst: &&Burst| {
            let covered_s: f64 = others.iter().map(|other| other.covers_s(first, burst)).sum();
            covered_s <= first.waves[burst.wave].seconds() / 2.0
        };
        let blank = Truth { packets: 0, hops: 0, first_s: 0.0, last_s: 0.0, ..self.truth[0] };
        Some(self.count_in_view(first, first.bursts.iter().filter(is_clear), blank))
    }

    /// The recording, made as it is read.
    pub fn samples(self) -> Samples {
        Samples::new(self)
    }

    /// Writes the recording into `folder`, under a name that the agent can read, and returns its path.
    pub fn save(self, folder: &Path, stem: &str) -> anyhow::Result<PathBuf> {
        let path = folder.join(self.receiver.file_name(stem));
        let written =
            File::create(&path).and_then(|mut file| std::io::copy(&mut self.samples(), &mut file));
        written.with_context(|| format!("cannot write {}", path.display()))?;
        Ok(path)
    }

    fn plan(
        &mut self,
        class: &'static str,
        mode: &'static str,
        drone: bool,
        snr_db: f64,
        draw: impl FnOnce(&mut Plan),
    ) -> &Truth {
        let mut plan = Plan {
            rng: self.rng.fork(),
            planner: &mut self.planner,
            receiver: &self.receiver,
            seconds: self.seconds,
            waves: Vec::new(),
            bursts: Vec::new(),
        };
        draw(&mut plan);
        let Plan { mut rng, waves, mut bursts, .. } = plan;
        bursts.retain(|burst| burst.start_s >= self.onset_s);
        let echo_gain = between(&mut rng, 0.0, (0.15 * self.fading_db).min(0.9)) as f32;
        let sender = Transmitter {
            waves,
            bursts,
            mean_snr_db: snr_db,
            error_ppm: between(&mut rng, -10.0, 10.0),
            echo: Echo {
                gain: wave::phasor(rng.f64()) * echo_gain,
                delay_s: between(&mut rng, 30e-9, 400e-9),
            },
            fading_db: self.fading_db,
            fading_rates: (between(&mut rng, 0.5, 8.0), between(&mut rng, 30e-9, 200e-9)),
        };
        let blank = Truth {
            class,
            mode,
            drone,
            snr_db,
            packets: 0,
            hops: 0,
            first_s: 0.0,
            last_s: 0.0,
            findable: false,
        };
        self.truth.push(self.count_in_view(&sender, &sender.bursts, blank));
        self.transmitters.push(sender);
        &self.truth[self.truth.len() - 1]
    }

    fn count_in_view<'a>(
        &self,
        sender: &Transmitter,
        bursts: impl IntoIterator<Item = &'a Burst>,
        mut truth: Truth,
    ) -> Truth {
        let video = truth.class.ends_with("_video");
        let mut channel_hz = 0.0;
        for burst in bursts {
            let wave = &sender.waves[burst.wave];
            let end_s = burst.start_s + wave.seconds();
            // Video that fills the span is in view, however much more of it there is.
            let fills =
                video && wave.bandwidth_hz > self.receiver.rate_hz && self.receiver.rate_hz >= 10e6;
            let in_view = fills || self.receiver.holds(burst.hertz, wave.bandwidth_hz);
            if !in_view || end_s > self.seconds || burst.gain_db < -3.0 {
                continue;
            }
            if truth.packets == 0 {
                truth.first_s = burst.start_s;
            }
            truth.last_s = truth.last_s.max(end_s);
            truth.packets += usize::from(!burst.joined || truth.packets == 0);
            truth.hops += usize::from(burst.hertz != channel_hz);
            channel_hz = burst.hertz;
        }
        truth.findable = match truth.class {
            "dji_droneid" => truth.packets > 0,
            _ if video => truth.last_s - truth.first_s >= 0.06,
            _ => truth.hops >= 5 || truth.packets >= 12,
        };
        truth
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use rustfft::num_complex::Complex32;

    use super::*;

    fn ideal(center_hz: f64, rate_hz: f64) -> Receiver {
        let plain = Radio::Hackrf.at(center_hz, 0);
        Receiver { rate_hz, encoding: Encoding::Cf32, error_ppm: 0.0, dc: Complex32::ZERO, ..plain }
    }

    fn bytes(scene: Scene) -> Vec<u8> {
        let mut bytes = Vec::new();
        scene.samples().read_to_end(&mut bytes).unwrap();
        bytes
    }

    #[test]
    fn a_burst_has_the_time_place_and_power_that_its_truth_states() {
        let receiver = ideal(2427.5e6, 20e6);
        let noise_density = 10f64.powf(receiver.noise_dbfs / 10.0) / 20e6;
        let mut scene = Scene::new(receiver, 0.004, 3);
        scene.fading_db = 0.0;
        let truth = scene.add(Mode::named("dji_droneid/9-symbols").unwrap(), 20.0).clone();
        assert!(truth.findable && (truth.last_s - truth.first_s - 643e-6).abs() < 1e-6);

        let samples: Vec<Complex32> = bytemuck::pod_collect_to_vec(&bytes(scene));
        assert_eq!(samples.len(), 80_000);
        let burst = &samples[(truth.first_s * 20e6) as usize..(truth.last_s * 20e6) as usize];
        let power = burst.iter().map(Complex32::norm_sqr).sum::<f32>() / burst.len() as f32;
        let snr_db = 10.0 * (f64::from(power) / (noise_density * 9e6)).log10();
        assert!((snr_db - 20.0).abs() < 0.4, "{snr_db}");
        let turn: Complex32 = burst.windows(2).map(|pair| pair[1] * pair[0].conj()).sum();
        let offset_hz = f64::from(turn.arg()) / TAU * 20e6;
        assert!((offset_hz - 2e6).abs() < 0.15e6, "{offset_hz}");
    }

    #[test]
    fn a_carrier_made_of_pieces_has_no_seams() {
        let mut scene = Scene::new(ideal(915e6, 2.4e6), 0.02, 1);
        scene.fading_db = 0.0;
        scene.add(Mode::named("carrier/steady").unwrap(), 70.0);
        let samples: Vec<Complex32> = bytemuck::pod_collect_to_vec(&bytes(scene));
        let levels = samples[1000..47_000].iter().map(|sample| sample.norm());
        let (least, most) =
            levels.fold((f32::MAX, 0f32), |(a, b), level| (a.min(level), b.max(level)));
        assert!(most / least < 1.15, "{least} to {most}");
    }

    #[test]
    fn every_drone_mode_comes_into_view() {
        for mode in MODES.iter().filter(|mode| mode.drone) {
            let scene = Scene::of(mode, Radio::Hackrf, 10.0, 2.0, 5).unwrap();
            assert!(scene.truth()[0].findable, "{:?}", scene.truth());
        }
    }

    #[test]
    fn only_what_is_stronger_in_its_band_covers_a_link() {
        for (cover_db, is_findable) in [(14.0, true), (26.0, false)] {
            let mut scene = Scene::new(ideal(2440e6, 20e6), 0.1, 1);
            scene.fading_db = 0.0;
            assert!(scene.add(Mode::named("flysky/afhds").unwrap(), 20.0).findable);
            scene.plan("noise", "noise", false, cover_db, |plan| {
                let wave = plan.keep(Wave::new(vec![Complex32::ONE; 20_000], 20e6, 20e6));
                plan.send_always(2440e6, &[wave]);
            });
            assert_eq!(scene.uncovered().unwrap().findable, is_findable);
        }
    }

    #[test]
    fn an_rtl_sdr_cannot_hear_2_4_ghz() {
        assert!(Scene::of(Mode::named("frsky/d8").unwrap(), Radio::RtlSdr, 10.0, 1.0, 1).is_none());
    }

    #[test]
    fn the_seed_decides_the_samples() {
        let render = |seed| {
            let mut scene = Scene::new(Radio::RtlSdr.at(868.3e6, seed), 0.05, seed);
            scene.add_traffic(3);
            bytes(scene)
        };
        assert!(render(1) == render(1) && render(1) != render(2));
    }
}

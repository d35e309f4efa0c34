use super::*;
use crate::spectrum::{decibels, power};

/// A sweeping receiver with 1 MHz bins, and what its baseline has reported.
struct Site {
    baseline: Baseline,
    rng: fastrand::Rng,
    megahertz: std::ops::Range<u32>,
    sweeps_per_s: f64,
    /// How many spectra each level is the mean of.
    averaged: u32,
    seconds: f64,
    reports: Vec<Observation>,
}

impl Site {
    fn new(
        megahertz: std::ops::Range<u32>,
        learn_s: u64,
        sweeps_per_s: f64,
        averaged: u32,
    ) -> Self {
        let baseline = Baseline::new("test".into(), Duration::from_secs(learn_s));
        let rng = fastrand::Rng::with_seed(u64::from(megahertz.start) + learn_s);
        Self { baseline, rng, megahertz, sweeps_per_s, averaged, seconds: 1e9, reports: Vec::new() }
    }

    /// Sweeps for `seconds`, with each MHz `rise_db` above the noise.
    fn sweep(&mut self, seconds: f64, rise_db: impl Fn(u32) -> f32) -> &mut Self {
        for _ in 0..(seconds * self.sweeps_per_s) as usize {
            let mut noise = || {
                (0..self.averaged).map(|_| -(1.0 - self.rng.f32()).ln()).sum::<f32>()
                    / self.averaged as f32
            };
            let levels_db: Vec<_> = self
                .megahertz
                .clone()
                .map(|at| decibels(noise() * power(rise_db(at) - 70.0)))
                .collect();
            let (time, low_hz) =
                (Timestamp::from_seconds(self.seconds), f64::from(self.megahertz.start) * 1e6);
            let look = Look { time, low_hz, step_hz: 1e6, levels_db: &levels_db };
            self.baseline.look(&look, &mut |observation| self.reports.push(observation));
            self.seconds += 1.0 / self.sweeps_per_s;
        }
        self
    }

    /// The classes reported since the last call.
    fn classes(&mut self) -> Vec<String> {
        let mut classes: Vec<_> =
            self.reports.drain(..).map(|report| report.class.into_owned()).collect();
        classes.dedup();
        classes
    }

    /// Whether an emitter seen each second for `seconds` ends up novel.
    fn sight(&mut self, seconds: u32, class: &'static str, center_hz: f64, drone: bool) -> bool {
        let mut seen = Observation::new(
            Timestamp::EPOCH,
            "test".into(),
            SensorKind::Rf,
            class,
            drone,
            Confidence::rounded(0.5),
        );
        for _ in 0..seconds {
            seen.emitter = Some(Emitter { center_hz, bandwidth_hz: 6e6, ..Emitter::default() });
            self.baseline.judge(&mut seen);
            self.sweep(1.0, |at| {
                if drone { block(center_hz as u32 / 1_000_000 - 3, 6, 25.0)(at) } else { 0.0 }
            });
        }
        seen.emitter.unwrap().novel
    }
}

fn quiet(_: u32) -> f32 {
    0.0
}

fn block(first: u32, width: u32, rise_db: f32) -> impl Fn(u32) -> f32 {
    move |at| if (first..first + width).contains(&at) { rise_db } else { 0.0 }
}

const NOTHING: [&str; 0] = [];

#[test]
fn noise_raises_nothing_even_unaveraged_and_barely_learned() {
    for seed in 0..40 {
        for megahertz in [430..440, 860..930, 2400..2500] {
            let mut site = Site::new(megahertz, 5, 1.0, 1);
            site.rng.seed(seed);
            assert_eq!(
                site.sweep(if seed == 0 { 5000.0 } else { 100.0 }, quiet).classes(),
                NOTHING,
                "{seed}"
            );
        }
    }
}

#[test]
fn a_new_emitter_is_reported_where_it_is_for_as_long_as_it_stays() {
    for (sweeps_per_s, averaged) in [(20.0, 1), (1.0, 1), (0.1, 50)] {
        let mut site = Site::new(5700..5900, 5, sweeps_per_s, averaged);
        site.sweep(100.0, quiet).sweep(100.0, block(5796, 8, 20.0));
        let (first, emitter) = (&site.reports[0], site.reports[0].emitter.clone().unwrap());
        assert!(emitter.novel && !first.drone && first.attachments.len() == 1);
        assert!(
            (emitter.center_hz - 5800e6).abs() <= 2e6 && (emitter.snr_db - 20.0).abs() < 3.0,
            "{emitter:?}"
        );
        assert_eq!(site.classes(), ["unknown"]);
        site.sweep(500.0, block(5796, 8, 20.0)).classes();
        assert_eq!(site.sweep(30.0, block(5796, 8, 20.0)).classes(), ["unknown"], "it was learned");
        site.sweep(30.0, quiet).classes();
        assert_eq!(site.sweep(100.0, quiet).classes(), NOTHING);
    }
}

#[test]
fn what_passes_or_lies_outside_the_bands_or_was_here_while_learning_is_not_reported() {
    let mut site = Site::new(2350..2500, 60, 5.0, 4);
    let wifi = block(2428, 18, 25.0);
    site.sweep(20.0, quiet).sweep(8.0, &wifi).sweep(60.0, quiet).sweep(60.0, &wifi);
    site.sweep(6.0, block(2470, 5, 30.0)).sweep(60.0, block(2360, 20, 30.0));
    assert_eq!(site.classes(), NOTHING);
}

#[test]
fn a_raised_floor_and_anything_new_on_gnss_is_interference() {
    for (megahertz, jammed, averaged) in [
        (2400..2500, block(2400, 84, 10.0), 1),
        (902..928, block(902, 26, 7.0), 30),
        (1550..1620, block(1570, 10, 15.0), 30),
        (5640..5950, block(5725, 125, 15.0), 4),
    ] {
        let mut site = Site::new(megahertz, 5, 1.0, averaged);
        assert_eq!(site.sweep(30.0, quiet).sweep(30.0, jammed).classes(), ["interference"]);
    }
}

#[test]
fn learning_counts_down_and_survives_a_restart_with_the_same_setup() {
    let mut site = Site::new(2400..2500, 60, 2.0, 8);
    assert_eq!(site.sweep(22.0, quiet).baseline.learning_left(), Some(Duration::from_secs(40)));
    assert_eq!(site.sweep(45.0, quiet).baseline.learning_left(), Some(Duration::ZERO));
    let saved = site.baseline.save("gain 30");
    for (setup, expected) in [("gain 30", &["unknown"][..]), ("gain 40", &[])] {
        let mut site = Site::new(2400..2500, 60, 2.0, 8);
        assert_eq!(site.baseline.restore(&saved, setup), !expected.is_empty());
        assert_eq!(site.sweep(20.0, block(2450, 3, 15.0)).classes(), expected);
    }
    assert!(!site.baseline.restore(&saved[..saved.len() / 2], "gain 30"));
}

#[test]
fn setting_the_clock_does_not_end_the_learning() {
    let mut site = Site::new(2400..2500, 600, 1.0, 8);
    site.sweep(10.0, quiet).seconds += 1e8;
    assert!(site.sweep(10.0, quiet).baseline.learning_left() > Some(Duration::from_secs(400)));
}

#[test]
fn an_unknown_emitter_is_novel_only_if_new_and_staying() {
    let mut site = Site::new(2400..2500, 20, 1.0, 8);
    assert!(!site.sight(40, "unknown", 2420e6, false));
    assert!(!site.sight(40, "wifi", 2437e6, false));
    assert!(!site.sight(6, "unknown", 2460e6, false));
    site.sweep(10.0, quiet);
    assert!(!site.sight(6, "unknown", 2460e6, false));
    assert!(site.sight(6, "unknown", 2460e6, false));
}

#[test]
fn a_drone_is_neither_learned_nor_reported_twice() {
    let mut site = Site::new(5700..5900, 20, 1.0, 8);
    site.sight(60, "analog_video", 5800e6, true);
    site.sweep(200.0, quiet).sight(60, "analog_video", 5800e6, true);
    assert_eq!(site.sweep(20.0, quiet).classes(), NOTHING);
    assert_eq!(site.sweep(20.0, block(5797, 6, 25.0)).classes(), ["unknown"]);
}

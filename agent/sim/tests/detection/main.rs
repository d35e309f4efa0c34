//! The radio detector on whole recordings. `rooivalk-sim score` runs far more scenes than these.

mod bad_input;
mod real;
mod scenes;

use std::io::Read;

use rooivalk_detect::rf::{Complex32, SampleFormat, Tuning};
use rooivalk_sim::rf_score::Outcome;
use rooivalk_sim::scene::{Encoding, Mode, Radio, Receiver, Scene};

/// A recording as floats, which a test may spoil before it is classified.
#[derive(Clone)]
struct Samples {
    values: Vec<Complex32>,
    tuning: Tuning,
}

impl Samples {
    fn decode(bytes: &[u8], format: SampleFormat, tuning: Tuning) -> Self {
        let mut values = vec![Complex32::ZERO; bytes.len() / format.bytes_per_sample()];
        format.decode(bytes, &mut values);
        Self { values, tuning }
    }

    /// `modes` at 15 dB, heard at `rate_hz` by a receiver with a HackRF's flaws.
    fn of(modes: &[&str], center_hz: f64, rate_hz: f64, seconds: f64) -> anyhow::Result<Self> {
        let receiver =
            Receiver { rate_hz, encoding: Encoding::Cf32, ..Radio::Hackrf.at(center_hz, 1) };
        let mut scene = Scene::new(receiver, seconds, 1);
        for name in modes {
            scene.add(Mode::named(name).ok_or_else(|| anyhow::anyhow!("no mode {name}"))?, 15.0);
        }
        let mut bytes = Vec::new();
        scene.samples().read_to_end(&mut bytes)?;
        Ok(Self::decode(&bytes, SampleFormat::Cf32, Tuning::new(center_hz, rate_hz)?))
    }

    fn bytes(&self) -> &[u8] {
        bytemuck::cast_slice(&self.values)
    }

    fn map(&self, change: impl FnMut(&Complex32) -> Complex32) -> Self {
        Self { values: self.values.iter().map(change).collect(), ..*self }
    }

    fn drones(&self) -> anyhow::Result<Vec<String>> {
        let outcome = Outcome::of(self.bytes(), SampleFormat::Cf32, self.tuning, 0)?;
        Ok(outcome.drones().into_iter().map(String::from).collect())
    }
}

//! Bursts cut from real recordings, to be laid into scenes.

use std::path::Path;

use anyhow::Context;
use rustfft::num_complex::Complex32;

use super::wave::{Wave, phasor};

/// Real bursts of one class, each moved to 0 Hz and scaled to a power of 1.
#[derive(Debug, Clone)]
pub struct RealBursts {
    /// Their class.
    pub class: &'static str,
    /// Whether they are a drone's.
    pub drone: bool,
    /// The bursts.
    pub waves: Vec<Wave>,
}

impl RealBursts {
    /// Two DroneID bursts of a Mavic Air 2. `corpus` is the folder that holds `iq/`.
    pub fn droneid(corpus: &Path) -> anyhow::Result<Self> {
        let samples = read(&corpus.join("iq/drone/dji_droneid_mavicair2_2457.5M_50000k.cf32"))?;
        let waves = [1938, 37_570].map(|start| dji(&samples, start, 645e-6, 2e6, 9.03e6));
        Ok(Self {
            class: "dji_droneid",
            drone: true,
            waves: waves.into_iter().collect::<Result<_, _>>()?,
        })
    }

    /// Two bursts of its controller.
    pub fn uplink(corpus: &Path) -> anyhow::Result<Self> {
        let samples =
            read(&corpus.join("iq/drone/dji_ocusync_uplink_mavicair2_2457.5M_50000k.cf32"))?;
        let waves = [(3392, 2.5e6), (34_443, -7.5e6)]
            .map(|(start, offset_hz)| dji(&samples, start, 501e-6, offset_hz, 1.1e6));
        Ok(Self {
            class: "ocusync_uplink",
            drone: true,
            waves: waves.into_iter().collect::<Result<_, _>>()?,
        })
    }

    /// Four runs of Wi-Fi frames, 1 to 8 ms long.
    pub fn wifi(corpus: &Path) -> anyhow::Result<Self> {
        let names = [
            "11n_mcs0_air_2437M",
            "11n_mcs3_air_2437M",
            "11a_rate6_cable_5180M",
            "11a_rate24_cable_5180M",
        ];
        let waves = names.map(|name| {
            let samples = read(&corpus.join(format!("iq/other/wifi_{name}_20000k.cs16")))?;
            Ok(levelled(samples, 20e6, 16.6e6))
        });
        Ok(Self {
            class: "wifi",
            drone: false,
            waves: waves.into_iter().collect::<anyhow::Result<_>>()?,
        })
    }
}

fn dji(
    recording: &[Complex32],
    start: usize,
    seconds: f64,
    offset_hz: f64,
    width_hz: f64,
) -> anyhow::Result<Wave> {
    const RATE_HZ: f64 = 50e6;
    let cut = recording.get(start..start + (seconds * RATE_HZ) as usize);
    let moved = cut.context("the recording is shorter than its manifest says")?.iter().enumerate();
    let moved = moved.map(|(n, sample)| sample * phasor(-offset_hz * n as f64 / RATE_HZ));
    // The filter leaves behind the rest of the recording's 50 MHz.
    Ok(Wave { span_hz: width_hz * 1.1 + 0.4e6, ..levelled(moved.collect(), RATE_HZ, width_hz) })
}

fn levelled(mut samples: Vec<Complex32>, rate_hz: f64, width_hz: f64) -> Wave {
    let power = samples.iter().map(Complex32::norm_sqr).sum::<f32>() / samples.len() as f32;
    samples.iter_mut().for_each(|sample| *sample /= power.sqrt());
    Wave::new(samples, rate_hz, width_hz)
}

fn read(path: &Path) -> anyhow::Result<Vec<Complex32>> {
    let bytes = std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    let values: Vec<f32> = if path.extension().is_some_and(|extension| extension == "cs16") {
        bytes.as_chunks().0.iter().map(|&value| f32::from(i16::from_le_bytes(value))).collect()
    } else {
        bytes.as_chunks().0.iter().map(|&value| f32::from_le_bytes(value)).collect()
    };
    Ok(values.as_chunks().0.iter().map(|&[i, q]| Complex32::new(i, q)).collect())
}

//! Samples that are damaged, or no samples at all.

use rooivalk_detect::rf::{Complex32, SampleFormat, Tuning};
use rooivalk_sim::rf_score::Outcome;

use crate::Samples;

const FORMATS: [SampleFormat; 4] =
    [SampleFormat::Cu8, SampleFormat::Cs8, SampleFormat::Cs16, SampleFormat::Cf32];

#[test]
fn constant_and_random_bytes_of_any_length_raise_no_drone() {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut random = vec![0; 1 << 20];
    rng.fill(&mut random);
    for round in 0..120 {
        let center_hz = rng.choice([0.0, 433.9e6, 915e6, 2437e6, 5800e6]).unwrap();
        let rate_hz = rng.choice([8e3, 250e3, 1.024e6, 2.4e6, 20e6, 61.44e6, 128e6]).unwrap();
        let len = rng.usize(..=random.len()) >> rng.u32(..12);
        // All ones is NaN as a float, and 0x7f is the rail.
        let mut bytes = vec![rng.choice([0, 0x7f, 0x80, 0xff]).unwrap(); len];
        for _ in 0..rng.usize(..6) {
            let from = rng.usize(..=len);
            let part = from..rng.usize(from..=len);
            bytes[part.clone()].copy_from_slice(&random[part]);
        }
        let outcome = Outcome::of(
            &bytes[..],
            FORMATS[round % 4],
            Tuning::new(center_hz, rate_hz).unwrap(),
            0,
        )
        .unwrap();
        assert!(outcome.drones().is_empty(), "round {round}");
        assert!(
            outcome
                .observations
                .iter()
                .flat_map(|it| it.features.values())
                .all(|value| value.is_finite()),
            "round {round}"
        );
    }
}

#[test]
fn a_drone_is_found_at_any_scale_with_i_and_q_swapped_and_among_nans() {
    let clean = Samples::of(&["ocusync_uplink/1.4mhz"], 2437e6, 20e6, 0.05).unwrap();
    let mut rng = fastrand::Rng::with_seed(2);
    let spoilt = |value: &Complex32| match rng.u32(..2000) {
        0 => Complex32::new(f32::NAN, 0.0),
        1 => Complex32::new(0.0, f32::INFINITY),
        _ => *value,
    };
    for samples in [
        clean.map(|x| x * 1e-8),
        clean.map(|x| x * 1e9),
        clean.map(Complex32::conj),
        clean.map(spoilt),
    ] {
        assert_eq!(samples.drones().unwrap(), ["ocusync_uplink"]);
    }
}

#[test]
fn clipped_traffic_raises_no_drone() {
    let traffic =
        Samples::of(&["wifi/busy", "bluetooth/data", "ble/1m", "zigbee"], 2437e6, 20e6, 0.06)
            .unwrap();
    let clip = |value: f32| (value * 40.0).clamp(-1.0, 1.0);
    assert!(traffic.map(|x| Complex32::new(clip(x.re), clip(x.im))).drones().unwrap().is_empty());
}

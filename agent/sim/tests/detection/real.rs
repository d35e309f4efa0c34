//! The real recordings.

use rooivalk_detect::rf::{Complex32, Tuning};
use rooivalk_sim::rf_score::{Outcome, Recording};
use rooivalk_sim::rig::corpus;

use crate::Samples;

fn recordings() -> anyhow::Result<Vec<Recording>> {
    let recordings = Recording::all(&corpus("rf")?)?;
    anyhow::ensure!(recordings.len() >= 25);
    Ok(recordings)
}

#[test]
#[ignore = "needs the radio corpus"]
fn each_recording_gives_its_own_drone_and_no_other() {
    for recording in recordings().unwrap() {
        assert!(
            recording.run().unwrap().drones().into_iter().eq(recording.drone),
            "{}",
            recording.name
        );
    }
}

#[test]
#[ignore = "needs the radio corpus"]
fn only_wifi_is_called_wifi() {
    for recording in recordings().unwrap() {
        let is_called_wifi = recording.run().unwrap().classes().contains("wifi");
        assert_eq!(is_called_wifi, recording.name.starts_with("wifi"), "{}", recording.name);
    }
}

#[test]
#[ignore = "needs the radio corpus"]
fn what_is_no_drone_stays_none_if_said_to_be_in_a_drone_band() {
    for recording in recordings().unwrap().iter().filter(|recording| recording.drone.is_none()) {
        let bytes = std::fs::read(&recording.path).unwrap();
        for center_hz in [915e6, 2437e6, 5785e6] {
            let tuning = Tuning::new(center_hz, recording.tuning.rate_hz()).unwrap();
            let outcome = Outcome::of(&bytes[..], recording.format, tuning, 0).unwrap();
            assert!(
                outcome.drones().is_empty(),
                "{} at {center_hz}: {:?}",
                recording.name,
                outcome.drones()
            );
        }
    }
}

#[test]
#[ignore = "needs the radio corpus"]
fn one_real_burst_is_enough_at_any_offset_and_either_way_up() {
    for recording in recordings().unwrap().iter().filter(|recording| recording.drone.is_some()) {
        let whole = Samples::decode(
            &std::fs::read(&recording.path).unwrap(),
            recording.format,
            recording.tuning,
        );
        for (turns_per_sample, is_swapped) in [(-0.213, false), (-0.04, false), (0.1377, true)] {
            let first_half = whole.values[..whole.values.len() / 2].iter().zip(0..);
            let shifted = first_half.map(|(x, n)| {
                x * Complex32::cis(
                    (std::f64::consts::TAU * (turns_per_sample * f64::from(n)).fract()) as f32,
                )
            });
            let values = shifted.map(|x| if is_swapped { x.conj() } else { x }).collect();
            assert_eq!(
                Samples { values, ..whole }.drones().unwrap(),
                Vec::from_iter(recording.drone),
                "{turns_per_sample}"
            );
        }
    }
}

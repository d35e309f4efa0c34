//! WAV files and a microphone's command.

use anyhow::Result;
use rooivalk_sim::rig::corpus;

use crate::{agent_with, observations, printed, sensor_when};

#[test]
#[ignore = "needs the corpora"]
fn a_real_drone_is_heard_alike_in_stereo_floats_at_48_khz() -> Result<()> {
    let clip = corpus("sensors/audio/train-ok/drone/svanstrom-drone-017.wav")?;
    let samples = hound::WavReader::open(&clip)?.samples::<i16>().collect::<Result<Vec<_>, _>>()?;
    let copy = tempfile::NamedTempFile::new()?;
    let spec = hound::WavSpec {
        channels: 2,
        sample_rate: 48_000,
        bits_per_sample: 32,
        sample_format: hound::SampleFormat::Float,
    };
    let mut writer = hound::WavWriter::create(&copy, spec)?;
    samples
        .iter()
        .flat_map(|sample| [f32::from(*sample) / 65_536.0; 6])
        .try_for_each(|sample| writer.write_sample(sample))?;
    writer.finalize()?;

    let seen = [observations(&clip)?, observations(copy.path())?].concat();
    assert_eq!(seen.iter().map(|seen| &seen["class"]).collect::<Vec<_>>(), ["drone"; 2]);
    let [first, second] = [0, 1].map(|at| seen[at]["confidence"].as_f64().unwrap_or(f64::NAN));
    assert!((first - second).abs() < 0.02, "{first} and {second}");
    Ok(())
}

#[test]
#[ignore = "needs the corpora"]
fn sound_alone_is_only_ever_for_review() -> Result<()> {
    let clip = std::fs::read(corpus("sensors/audio/train-ok/drone/svanstrom-drone-017.wav")?)?;
    let decisions = printed(&["classify", "--emit", "decisions", "-"], &clip)?;
    assert!(!decisions.is_empty());
    assert!(
        decisions.iter().all(|one| one["policy_status"] == "review" && one["risk_level"] == "low")
    );
    Ok(())
}

#[test]
fn bare_samples_from_a_command_are_judged() -> Result<()> {
    let agent = agent_with(
        "kind = \"audio\"\ncommand = [\"sh\", \"-c\", \"head -c 160000 /dev/urandom; sleep 600\"]",
    )?;
    sensor_when(&agent, "a verdict", |sensor| {
        sensor["observations"] == 1 && sensor["state"] == "listening"
    })?;
    Ok(())
}

#[test]
fn a_microphone_that_gives_only_zeros_is_deaf() -> Result<()> {
    let zeros = "while head -c 3200 /dev/zero; do sleep 0.1; done";
    let agent = agent_with(&format!(
        "kind = \"audio\"\ndeaf_after = \"1s\"\ncommand = [\"sh\", \"-c\", \"{zeros}\"]"
    ))?;
    sensor_when(&agent, "deafness", |sensor| sensor["state"] == "deaf")?;
    Ok(())
}

use std::fs::{self, File};
use std::process::Command;

use anyhow::Result;
use rooivalk_sim::rig::{agent_command, corpus};
use rooivalk_sim::scene::{Encoding, Radio, Receiver, Scene};
use serde_json::json;

use crate::{Classified, classify, samples};

const OBSERVATIONS: &[&str] = &["--emit", "observations"];

/// 20 ms round 2431.5 MHz, with one DroneID burst at 2429.5.
fn droneid(encoding: Encoding) -> Result<Vec<u8>> {
    let receiver = Receiver { encoding, ..Radio::Hackrf.at(2431.5e6, 1) };
    samples(Scene::new(receiver, 0.02, 1), &["dji_droneid/9-symbols"])
}

/// Where DroneID was heard, to the nearest half MHz.
fn droneid_mhz(classified: &Classified) -> Vec<f64> {
    let bursts = classified.lines.iter().filter(|line| line["class"] == "dji_droneid");
    bursts
        .filter_map(|line| Some((line["emitter"]["center_hz"].as_f64()? / 5e5).round() / 2.0))
        .collect()
}

fn wav(data: &[u8]) -> Vec<u8> {
    let format = [
        &[1, 0, 2, 0],
        &20_000_000u32.to_le_bytes()[..],
        &80_000_000u32.to_le_bytes(),
        &[4, 0, 16, 0],
    ]
    .concat();
    // Both sizes are zero, as a recorder leaves them when its power fails.
    [b"RIFF\0\0\0\0WAVEfmt \x10\0\0\0", &format[..], b"data\0\0\0\0", data].concat()
}

#[test]
fn every_format_gives_the_same_drone_even_when_it_ends_mid_sample() -> Result<()> {
    let folder = tempfile::tempdir()?;
    for (name, bytes, flags) in [
        ("a_2431.5M_20000k.cu8", droneid(Encoding::Cu8)?, &[][..]),
        ("a_2.4315GHz_20Msps.CS8", droneid(Encoding::Cs8)?, &[]),
        ("a.cs16", droneid(Encoding::Cs16)?, &["--center", "2431.5M", "--rate", "20e6"]),
        ("a_2431.5M_20000k.bin", droneid(Encoding::Cf32)?, &["--format", "cf32"]),
        ("HDSDR_20260101_120000Z_2431500kHz_RF.wav", wav(&droneid(Encoding::Cs16)?), &[]),
    ] {
        let path = folder.path().join(name);
        fs::write(&path, &bytes[..bytes.len() - 1])?;
        let found = classify(&path, &[flags, OBSERVATIONS].concat())?;
        assert_eq!(
            (found.code, droneid_mhz(&found), &*found.log),
            (Some(0), vec![2429.5], ""),
            "{name}"
        );
    }
    let mut piped = agent_command()?;
    piped.args(["classify", "-", "--format", "cs16", "--center", "2431.5M", "--rate", "20M"]);
    let packets = piped.stdin(File::open(folder.path().join("a.cs16"))?).output()?.stdout;
    assert!(String::from_utf8(packets)?.contains("rf_anomaly"));
    Ok(())
}

#[test]
fn sigmf_follows_its_retunes_as_a_pair_and_as_an_archive() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let burst = droneid(Encoding::Cs8)?;
    let meta = json!({
        "global": {"core:datatype": "ci8", "core:sample_rate": 20e6},
        "captures": [
            {"core:sample_start": 0, "core:frequency": 2431.5e6, "core:datetime": "2026-03-14T00:00:00Z"},
            {"core:sample_start": burst.len() / 2, "core:frequency": 5758.5e6, "core:header_bytes": 3},
        ],
    });
    fs::write(folder.path().join("a.sigmf-meta"), meta.to_string())?;
    fs::write(folder.path().join("a.sigmf-data"), [&burst[..], b"hdr", &burst].concat())?;
    fs::write(folder.path().join("other.sigmf-data"), [0; 64])?;
    assert!(
        Command::new("tar")
            .args(["-cf", "a.sigmf", "other.sigmf-data", "a.sigmf-data", "a.sigmf-meta"])
            .current_dir(&folder)
            .status()?
            .success()
    );
    for name in ["a.sigmf-meta", "a.sigmf-data"] {
        fs::copy(folder.path().join(name), folder.path().join(name.to_uppercase()))?;
    }
    for name in ["a.sigmf-meta", "a.sigmf-data", "a.sigmf", "A.SIGMF-META", "A.SIGMF-DATA"] {
        let found = classify(folder.path().join(name), OBSERVATIONS)?;
        assert_eq!(droneid_mhz(&found), [2429.5, 5756.5], "{name}: {}", found.log);
        assert_eq!(found.lines[0]["time"].as_f64().map(f64::floor), Some(1_773_446_400.0));
    }
    Ok(())
}

#[test]
fn what_is_missing_is_named_with_its_cure() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let burst = droneid(Encoding::Cs8)?;
    for (name, bytes, words) in [
        ("a_20000k.cs8", &burst[..], "--center"),
        ("a_2437M_20M.cs8", &burst, "--rate"),
        ("a_2437M_20000k.iq", &burst, "--format"),
        ("a_2437M_0k.cs8", &burst, "--rate"),
        ("a.wav", &wav(&burst), "--center"),
        ("a.sigmf-data", &burst, "a.sigmf-meta"),
        ("b.sigmf-meta", &vec![b' '; (16 << 20) + 1], "16 MiB"),
        (
            "c.sigmf-meta",
            br#"{"global":{"core:datatype":"ci8","core:metadata_only":true}}"#,
            "no samples",
        ),
        ("d.sigmf.zip", b"PK\x03\x04", "unpack it"),
        ("b_2437M_20000k.cs8", &[], "no samples"),
    ] {
        fs::write(folder.path().join(name), bytes)?;
        let refused = classify(folder.path().join(name), &[])?;
        assert!(refused.code == Some(1) && refused.log.contains(words), "{name}: {}", refused.log);
    }
    Ok(())
}

#[test]
fn broken_samples_raise_no_drone_and_are_reported() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let overdriven = Receiver { noise_dbfs: -12.0, ..Radio::Hackrf.at(2437e6, 1) };
    let no_numbers = [f32::NAN, 0.1, f32::INFINITY, -0.1, f32::MIN].map(f32::to_le_bytes).concat();
    for (format, bytes, warning) in [
        ("cs8", vec![0; 400_000], ""),
        ("cf32", vec![0; 400_000], ""),
        ("cf32", no_numbers.repeat(40_000), "NaN"),
        (
            "cs8",
            samples(Scene::new(overdriven, 0.03, 1), &["wifi/busy", "bluetooth/data"])?,
            "lower the receiver's gain",
        ),
    ] {
        let path = folder.path().join(format!("a_2437M_20000k.{format}"));
        fs::write(&path, bytes)?;
        let found = classify(&path, &[])?;
        assert!(
            found.code == Some(0) && found.lines.is_empty() && found.log.contains(warning),
            "{warning}: {}",
            found.log
        );
    }
    Ok(())
}

#[test]
fn a_floor_that_rises_and_stays_is_interference() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let mut scene =
        Scene::new(Receiver { rate_hz: 1.4e6, ..Radio::RtlSdr.at(1575.42e6, 1) }, 15.0, 1);
    (scene.onset_s, scene.fading_db) = (7.5, 0.0);
    let path = folder.path().join(scene.receiver().file_name("jammed"));
    fs::write(&path, samples(scene, &["interference"])?)?;
    assert_eq!(classify(&path, &[])?.each("event_label"), ["rf_interference"]);
    Ok(())
}

#[test]
fn the_plot_is_a_png_beside_the_usual_output() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let (path, plot) = (folder.path().join("a_2431.5M_20000k.cs8"), folder.path().join("a.png"));
    fs::write(&path, droneid(Encoding::Cs8)?)?;
    assert_eq!(
        classify(&path, &["--plot", &plot.to_string_lossy()])?.each("event_label"),
        ["rf_anomaly"]
    );
    assert!(fs::read(plot)?.starts_with(b"\x89PNG"));
    Ok(())
}

#[test]
#[ignore = "needs the corpora"]
fn real_drones_give_packets_and_no_other_real_recording_does() -> Result<()> {
    for (folder, count, labels) in
        [("iq/drone", 2, &["rf_anomaly"][..]), ("iq/other", 24, &[]), ("sweeps", 11, &[])]
    {
        let files =
            fs::read_dir(corpus(&format!("rf/{folder}"))?)?.collect::<Result<Vec<_>, _>>()?;
        assert!(files.len() >= count);
        for path in files.iter().map(fs::DirEntry::path) {
            let found = classify(&path, &[])?;
            assert_eq!(
                (found.code, &found.each("event_label")[..]),
                (Some(0), labels),
                "{}: {}",
                path.display(),
                found.log
            );
        }
    }
    Ok(())
}

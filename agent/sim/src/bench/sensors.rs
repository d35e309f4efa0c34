//! Captures beside tshark, and sound beside real time and an MFCC baseline.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, ensure};
use rooivalk_contracts::{Position, Timestamp};
use rooivalk_detect::remote_id::Transport;

use super::{Report, Target, time};
use crate::flight::{Flight, Waypoint, neighbour_beacon, pcap};
use crate::rig::{agent_command, corpus};
use crate::sound;

const AIRCRAFT: u32 = 10;
const FLIGHT_SECONDS: u32 = 1000;
const SOUND_SECONDS: u32 = 600;
const REAL_BYTES: usize = 30 << 20;

/// Runs the benchmark.
pub fn run(report: &mut Report) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let file = folder.path().join("recording");
    for name in ["parrot-anafi-beacon", "addon-module-walk", "odid-bt5-long-range"] {
        // A pcapng file may hold any number of sections.
        let once = std::fs::read(corpus(&format!("sensors/remote-id/{name}.pcapng"))?)?;
        std::fs::write(&file, once.repeat(REAL_BYTES / once.len()))?;
        compare(report, &format!("real `{name}`, repeated"), &file)?;
    }
    for (name, transport, neighbours) in [
        ("generated Wi-Fi, all Remote ID", Transport::WifiBeacon, 0),
        ("generated Wi-Fi, half Remote ID", Transport::WifiBeacon, 100_000),
        ("generated Bluetooth 5", Transport::Bt5, 0),
    ] {
        write_capture(&file, transport, neighbours)?;
        compare(report, name, &file)?;
    }
    for (rate, channels) in [(16_000, 1), (44_100, 2)] {
        write_noise(&file, rate, channels)?;
        let speed = f64::from(SOUND_SECONDS) / time(&classify(&file)?, None, 2)?.cpu.as_secs_f64();
        let measure = format!("Sound at {rate} Hz in {channels} channels: seconds per CPU second");
        report.figure(&measure, speed, Target::AtLeast(200.0));
    }
    let scores =
        sound::score(&corpus("sensors/audio/eval-only")?, &corpus("sensors/audio/train-ok")?)?;
    report.figure("Sound: AUC on unseen sources", scores.auc, Target::AtLeast(0.85));
    report.ratio(
        "Sound: the same AUC",
        scores.auc,
        ("MFCC baseline", scores.baseline_auc),
        Target::None,
    );
    Ok(())
}

fn compare(report: &mut Report, name: &str, capture: &Path) -> Result<()> {
    let mut tshark = Command::new("tshark");
    tshark.arg("-r").arg(capture);
    let frames = tshark.output()?.stdout.iter().filter(|byte| **byte == b'\n').count() as f64;
    let packets = classify(capture)?.output()?.stdout;
    ensure!(String::from_utf8_lossy(&packets).contains("drone_detected"), "{name} gave no packet");
    let costs = [time(&classify(capture)?, None, 5)?, time(&tshark, None, 5)?];
    let [ours, theirs] = costs.map(|cost| frames / cost.wall.as_secs_f64());
    let measure = format!("Frames a second, {name}");
    report.ratio(&measure, ours, ("tshark -r", theirs), Target::AtLeast(10.0));
    Ok(())
}

fn classify(file: &Path) -> Result<Command> {
    let mut command = agent_command()?;
    command.arg("classify").arg(file);
    Ok(command)
}

/// Aircraft that each report ten times a second, among the beacons of access points.
fn write_capture(file: &Path, transport: Transport, neighbours: u32) -> Result<()> {
    let (site, start) = ("56,-1".parse::<Position>()?, Timestamp::from_seconds(1.8e9));
    let flight = |index: u32| {
        let east_m = 100.0 * f64::from(index);
        let path = [
            Waypoint::new(0.0, east_m, 2000.0, 60.0),
            Waypoint::new(FLIGHT_SECONDS.into(), east_m, -2000.0, 90.0),
        ];
        let (operator, interval) =
            (Some((format!("SIMOP{index}"), site)), Duration::from_millis(100));
        Flight {
            transport,
            operator,
            interval,
            ..Flight::new(&format!("SIMF{index:016}"), site, start, path)
        }
    };
    let neighbour = |index: u32| {
        let time = start + Duration::from_secs(FLIGHT_SECONDS.into()) * index / neighbours;
        neighbour_beacon(time, [2, 0, 0, 0, 0, index as u8 % 10], "Depot office")
    };
    let frames: Vec<_> = (0..AIRCRAFT)
        .flat_map(|index| flight(index).frames())
        .chain((0..neighbours).map(neighbour))
        .collect();
    Ok(std::fs::write(file, pcap(&frames))?)
}

/// The work is the same for any sound but silence.
fn write_noise(file: &Path, sample_rate: u32, channels: u16) -> Result<()> {
    let spec = hound::WavSpec {
        channels,
        sample_rate,
        bits_per_sample: 16,
        sample_format: hound::SampleFormat::Int,
    };
    let (mut writer, mut random) =
        (hound::WavWriter::create(file, spec)?, fastrand::Rng::with_seed(1));
    (0..SOUND_SECONDS * sample_rate * u32::from(channels))
        .try_for_each(|_| writer.write_sample(random.i16(-999..999)))?;
    Ok(writer.finalize()?)
}

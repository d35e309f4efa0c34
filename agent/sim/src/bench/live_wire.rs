//! `decode live-wire`, from hex to JSON with every event validated.

use std::io::Write;
use std::process::Command;

use anyhow::{Result, ensure};
use rooivalk_contracts::live_wire::Frame;
use tempfile::NamedTempFile;

use super::{Report, Target, time};
use crate::rig::{agent_command, corpus, json_lines};

const FRAMES: usize = 2_000;

fn repeated(text: &str, times: usize) -> Result<NamedTempFile> {
    let mut file = NamedTempFile::new()?;
    (0..times).try_for_each(|_| writeln!(file, "{text}"))?;
    Ok(file)
}

/// Decodes the corpus's benchmark frame over and over. The peer only reprints the payloads' JSON.
pub fn run(report: &mut Report) -> Result<()> {
    let path = corpus("live-wire/bench-frame.hex")?;
    let hex = std::fs::read_to_string(&path)?;
    let deliveries = Frame::decode(&hex::decode(hex.trim())?)?.deliveries;
    let mut decode = agent_command()?;
    decode.args(["decode", "live-wire"]);

    let printed =
        json_lines(str::from_utf8(&decode.stdin(std::fs::File::open(path)?).output()?.stdout)?)?;
    let kinds =
        printed.iter().filter_map(|line| line["decoded"]["deliveries"].as_array()).flatten();
    ensure!(
        kinds.filter(|delivery| delivery["kind"] == "event").count() == 15,
        "the frame's 15 events were not all accepted"
    );

    let payloads: String = deliveries.iter().map(|delivery| delivery.payload.json()).collect();
    let jq =
        time(Command::new("jq").args(["-c", "."]), Some(repeated(&payloads, FRAMES)?.path()), 3)?;
    let usual = time(&decode, Some(repeated(hex.trim(), FRAMES)?.path()), 3)?;
    let large = time(&decode, Some(repeated(hex.trim(), 10 * FRAMES)?.path()), 3)?;

    let count = (FRAMES * deliveries.len()) as f64;
    let (ours, theirs) = (10.0 * count / large.cpu.as_secs_f64(), count / jq.cpu.as_secs_f64());
    report.figure("Deliveries per CPU second", ours, Target::AtLeast(100_000.0));
    report.ratio(
        "The same, beside reprinting the payloads unchecked",
        ours,
        ("jq", theirs),
        Target::None,
    );
    report.ratio(
        "Peak MiB on 20,000 frames",
        large.peak_mib,
        ("2,000 frames", usual.peak_mib),
        Target::AtMost(1.1),
    );
    Ok(())
}

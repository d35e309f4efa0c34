use std::fs;
use std::ops::Range;
use std::process::Command;

use anyhow::Result;
use rooivalk_sim::rig::agent_command;
use rooivalk_sim::scene::write_sweep_log;

use crate::classify;

/// A minute of 2.4 GHz, in which `megahertz` lies 15 dB up from `from_s` on.
pub fn log(megahertz: Range<u32>, from_s: f64) -> Result<String> {
    let mut log = Vec::new();
    let rise_db =
        |seconds, at| if seconds >= from_s && megahertz.contains(&at) { 15.0 } else { 0.0 };
    write_sweep_log(&mut log, 2400..2500, (240, 4), rise_db)?;
    Ok(String::from_utf8(log)?)
}

#[test]
fn a_log_gives_a_packet_only_for_what_appears_and_stays() -> Result<()> {
    let path = tempfile::NamedTempFile::new()?;
    for (megahertz, from_s, labels) in [
        (2450..2456, 0.0, &[][..]),
        (2450..2456, 55.0, &[]),
        (2450..2456, 30.0, &["rf_anomaly"]),
        (2400..2484, 30.0, &["rf_interference"]),
    ] {
        fs::write(&path, log(megahertz, from_s)?)?;
        let found = classify(path.path(), &[])?;
        assert_eq!(
            (found.code, &found.each("event_label")[..]),
            (Some(0), labels),
            "{}",
            found.log
        );
    }
    Ok(())
}

#[test]
fn a_log_that_is_read_in_another_zone_than_utc_says_so() -> Result<()> {
    let path = tempfile::NamedTempFile::with_suffix(".csv")?;
    fs::write(&path, log(0..0, 0.0)?)?;
    for (zone, warns) in [("UTC0", false), ("CET-1", true)] {
        let ended = agent_command()?.arg("classify").arg(path.path()).env("TZ", zone).output()?;
        assert_eq!(String::from_utf8(ended.stderr)?.contains("set TZ"), warns, "{zone}");
    }
    Ok(())
}

#[test]
fn a_resaved_cut_or_zipped_log_gives_the_clean_result() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let (clean, path) = (log(2450..2456, 30.0)?, folder.path().join("scan.csv"));
    let observe = |bytes: &[u8]| {
        fs::write(&path, bytes)?;
        classify(&path, &["--emit", "observations"])
    };
    let expected = observe(clean.as_bytes())?.lines;
    assert!(!expected.is_empty());
    let zipped = Command::new("gzip").arg("-c").arg(&path).output()?.stdout;
    let resaved = format!(
        "\u{feff}Date;Time\r\n{}",
        clean.replace("2026-03-14", "14/03/2026").replace(", ", ";").replace('\n', "\r\n;;;\r\n")
    );
    for bytes in [
        resaved.as_bytes(),
        &clean.as_bytes()[..clean.len() - 5],
        &zipped,
        &zipped[..zipped.len() - 40],
    ] {
        let found = observe(bytes)?;
        assert_eq!((found.code, &found.lines), (Some(0), &expected), "{}", found.log);
    }
    Ok(())
}

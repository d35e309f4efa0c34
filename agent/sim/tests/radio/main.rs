//! IQ and sweeps through the real program: recordings, bad input and live receivers.

mod live;
mod recordings;
mod sweeps;

use std::ffi::OsStr;
use std::io::Read;

use anyhow::{Context, Result};
use rooivalk_sim::rig::{agent_command, json_lines};
use rooivalk_sim::scene::{Mode, Scene};
use serde_json::Value;

/// What one `classify` printed.
struct Classified {
    code: Option<i32>,
    lines: Vec<Value>,
    log: String,
}

impl Classified {
    /// The text under `key` in each line, with repeats left out.
    fn each(&self, key: &str) -> Vec<&str> {
        let mut values: Vec<_> = self.lines.iter().filter_map(|line| line[key].as_str()).collect();
        values.dedup();
        values
    }
}

fn classify(file: impl AsRef<OsStr>, flags: &[&str]) -> Result<Classified> {
    let ended = agent_command()?.arg("classify").arg(file).args(flags).output()?;
    let lines = json_lines(str::from_utf8(&ended.stdout)?)?;
    Ok(Classified { code: ended.status.code(), lines, log: String::from_utf8(ended.stderr)? })
}

/// The samples of `scene` with the signals called `names` added at 20 dB.
fn samples(mut scene: Scene, names: &[&str]) -> Result<Vec<u8>> {
    for name in names {
        scene.add(Mode::named(name).context("no such mode")?, 20.0);
    }
    let mut bytes = Vec::new();
    scene.samples().read_to_end(&mut bytes)?;
    Ok(bytes)
}

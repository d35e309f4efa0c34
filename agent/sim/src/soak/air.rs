//! Live input for all five kinds of sensor: the demo's sky, and a microphone, a scanner and a feed.

use std::fs::File;
use std::io::{LineWriter, Write};
use std::path::Path;
use std::thread::{sleep, spawn};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rooivalk_contracts::Position;
use serde_json::json;

use crate::demo::sky::{self, Sky, pipe, play};
use crate::flight::offset;
use crate::scene::write_sweep_log;

const SENSORS: &str = r#"
[[sensor]]
name = "mic"
kind = "audio"
command = "cat sound.s16"

[[sensor]]
name = "scanner"
kind = "sweep"
command = "cat sweeps.csv"
learn = "20s"

[[sensor]]
name = "radar"
kind = "lines"
command = "cat feed.jsonl"
"#;

/// Each emitter is on for the first part of this many seconds. The rest lets its incident close.
const CYCLE_S: u64 = 240;
const ON_S: u64 = 60;
const SWEEPS_A_SECOND: u64 = 4;

/// All that the node's sensors hear.
pub struct Air {
    /// The operator's registration and position, which the flights and the feed both give away.
    pub operator: (String, Position),
    site: Position,
    sky: Sky,
    feed: File,
}

impl Air {
    /// The sensors that read it, for the agent's config.
    pub fn sensors() -> String {
        [sky::SENSORS, SENSORS].concat()
    }

    /// Makes the pipes in `folder`, and starts the sources that never pause.
    pub fn open(folder: &Path, site: Position) -> Result<Self> {
        let (sound, sweeps) = (pipe(folder, "sound.s16")?, pipe(folder, "sweeps.csv")?);
        let started = Instant::now();
        let mut rng = fastrand::Rng::with_seed(1);
        let hiss = (0..16_000).flat_map(|_| rng.i16(-500..500).to_le_bytes()).collect();
        spawn(move || play(sound, || &hiss));
        spawn(move || {
            let rise_db = |seconds: f64, megahertz| {
                sleep(Duration::from_secs_f64(seconds).saturating_sub(started.elapsed()));
                let is_on = (seconds as u64 + CYCLE_S / 2) % CYCLE_S < ON_S;
                if is_on && (2450..2456).contains(&megahertz) { 15.0 } else { 0.0 }
            };
            let fortnight = (14 * 86_400 * SWEEPS_A_SECOND, SWEEPS_A_SECOND);
            write_sweep_log(&mut LineWriter::new(sweeps), 2400..2500, fortnight, rise_db)
        });
        let sky = Sky::open(folder, site)?;
        let operator = sky.operator().context("no such place")?;
        Ok(Self { operator, site, sky, feed: pipe(folder, "feed.jsonl")? })
    }

    /// Starts a flight under a serial of its own.
    pub fn fly(&self, number: u64) {
        self.sky.fly(&format!("SIMF{number:012}"));
    }

    /// Plays one second.
    pub fn step(&mut self, second: u64) -> Result<()> {
        if second.is_multiple_of(30) {
            self.fly(second);
        }
        self.sky.set_control_link(second % CYCLE_S < ON_S);
        let (id, position) = &self.operator;
        let sighting = json!({
            "class": "drone",
            "confidence": 0.8,
            "aircraft": {
                "address": format!("track-{}", second / 40),
                "position": offset(self.site, -420.0 + 10.0 * (second % 40) as f64, -50.0),
                "height_m": 40,
            },
            "operator": { "id": id, "position": position },
        });
        Ok(self.feed.write_all(format!("{sighting}\n").as_bytes())?)
    }
}

//! What the demo's receivers hear: generated frames and samples, written in real time to named pipes
//! that the agent reads as it would a real receiver's command.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::{sleep, spawn};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rooivalk_agent::clock;
use rooivalk_contracts::Position;
use rustix::fs::{CWD, Mode as Permissions, mkfifoat};

use crate::flight::{Flight, Waypoint, offset, pcap};
use crate::scene::{Mode, Radio, Scene};

/// The sensors that read this sky, for the agent's config.
pub const SENSORS: &str = r#"
[[sensor]]
name = "roof"
kind = "remote-id"
command = "cat header.pcap air.pcap"

[[sensor]]
name = "mast"
kind = "iq"
command = "cat radio.cu8"
center = "915 MHz"
rate = "2.4 MS/s"
format = "cu8"
"#;

/// It waits 420 m out, runs in over the fence, and lands.
const PATH: [Waypoint; 5] = [
    Waypoint::new(0.0, 200.0, 370.0, 60.0),
    Waypoint::new(3.0, 200.0, 370.0, 60.0),
    Waypoint::new(11.0, 90.0, 190.0, 50.0),
    Waypoint::new(15.0, 20.0, 110.0, 40.0),
    Waypoint::new(18.0, -20.0, 70.0, 30.0),
];

/// The pipes' writing ends.
pub struct Sky {
    site: Position,
    air: Arc<File>,
    control_link_is_on: Arc<AtomicBool>,
}

impl Sky {
    /// Makes the pipes in `folder`, and starts the radio's noise.
    pub fn open(folder: &Path, site: Position) -> Result<Self> {
        let (air, radio) = (pipe(folder, "air.pcap")?, pipe(folder, "radio.cu8")?);
        // Kept apart, so that a restarted agent reads it again.
        std::fs::write(folder.join("header.pcap"), pcap(&[]))?;
        let control_link_is_on = Arc::new(AtomicBool::new(false));
        let (quiet, busy, is_on) = (
            second_of_radio(None)?,
            second_of_radio(Some("expresslrs/900-200hz"))?,
            control_link_is_on.clone(),
        );
        spawn(move || play(radio, || if is_on.load(Relaxed) { &busy } else { &quiet }));
        Ok(Self { site, air: air.into(), control_link_is_on })
    }

    /// The registration and position of the operator, which each flight broadcasts.
    pub fn operator(&self) -> Option<(String, Position)> {
        offset(self.site, 300.0, 420.0).map(|position| ("SIM-OPERATOR-1".to_owned(), position))
    }

    /// Starts a flight that broadcasts Remote ID, and returns how long it will take.
    pub fn fly(&self, serial: &str) -> Duration {
        let mut flight = Flight::new(serial, self.site, clock::wall(), PATH);
        flight.operator = self.operator();
        let (air, header_len, started) = (self.air.clone(), pcap(&[]).len(), Instant::now());
        spawn(move || {
            flight.frames().into_iter().try_for_each(|frame| {
                sleep(frame.time.since(flight.start).saturating_sub(started.elapsed()));
                (&*air).write_all(&pcap(&[frame])[header_len..])
            })
        });
        Duration::from_secs_f64(PATH[PATH.len() - 1].seconds)
    }

    /// Switches a drone's control link on or off.
    pub fn set_control_link(&self, is_on: bool) {
        self.control_link_is_on.store(is_on, Relaxed);
    }
}

fn second_of_radio(link: Option<&str>) -> Result<Vec<u8>> {
    let mut scene = Scene::new(Radio::RtlSdr.at(915e6, 1), 1.0, 1);
    if let Some(name) = link {
        scene.add(Mode::named(name).context("no such mode")?, 20.0);
    }
    let mut samples = Vec::new();
    scene.samples().read_to_end(&mut samples)?;
    Ok(samples)
}

/// Makes a named pipe, and returns its writing end.
pub fn pipe(folder: &Path, name: &str) -> io::Result<File> {
    mkfifoat(CWD, folder.join(name), Permissions::RUSR | Permissions::WUSR)?;
    // Opened for reading too, it need not wait for the agent.
    File::options().read(true).write(true).open(folder.join(name))
}

/// Writes one second of samples after another, in real time.
pub fn play<'a>(mut pipe: File, next_second: impl Fn() -> &'a Vec<u8>) -> io::Result<()> {
    const PIECES: u32 = 20;
    loop {
        let (second, started) = (next_second(), Instant::now());
        for (piece, count) in second.chunks(second.len() / PIECES as usize).zip(1..) {
            pipe.write_all(piece)?;
            sleep((Duration::from_secs(1) * count / PIECES).saturating_sub(started.elapsed()));
        }
    }
}

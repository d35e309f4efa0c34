//! The agent as its users run it: the whole loop, the command line, the API and reloads.

mod api;
mod command_line;
mod reload;
mod whole_loop;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rooivalk_contracts::{Position, Timestamp};
use rooivalk_sim::flight::{Flight, Waypoint, pcap};

const SERIAL: &str = "SIMF000000000001";
/// Nothing listens on the discard port.
const NO_BROKER: &str = "mqtt://127.0.0.1:9";

/// Writes a capture of a drone that flies from 400 m north to overhead in `seconds`.
fn write_flight(folder: &Path, seconds: f64) -> Result<PathBuf> {
    let site = Position::new(56.0, -1.0).context("no such place")?;
    let path = [Waypoint::new(0.0, 0.0, 400.0, 60.0), Waypoint::new(seconds, 0.0, 0.0, 60.0)];
    let file = folder.join("flight.pcap");
    std::fs::write(
        &file,
        pcap(&Flight::new(SERIAL, site, Timestamp::from_seconds(1.78e9), path).frames()),
    )?;
    Ok(file)
}

fn file_sensor(file: &Path) -> String {
    format!("[[sensor]]\nname = 'roof'\nkind = 'remote-id'\nfile = '{}'\n", file.display())
}

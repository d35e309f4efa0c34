//! The store and the uplink, through the HTTP API and Mosquitto, beside a Mosquitto bridge and bare SQLite.
//!
//! The bridge is the `mosquitto` on the path, with persistence on and no queue limit. Use 2.0.20 or later:
//! as a bridge, 2.0.11 overruns the upstream's Receive Maximum, which makes its drain look fast.

mod accept;
mod bridge;
mod drain;
mod load;

use anyhow::{Result, anyhow};

use super::{Report, Target};

/// Prints the link's figures.
pub fn run(report: &mut Report) -> Result<()> {
    // The bridge takes over three minutes to pass its alarm, and next to no processor time.
    let bridge_alarm = std::thread::spawn(drain::bridge_alarm);
    let alarms = [("JSON", drain::alarm(drain::JSON)?), ("compact", drain::alarm(drain::COMPACT)?)];
    accept::losses(report)?;
    accept::rates(report)?;
    accept::disk_bytes(report)?;
    accept::large_queue(report)?;
    drain::wire_bytes(report)?;
    drain::long_link(report)?;
    let bridge = bridge_alarm.join().map_err(|_| anyhow!("the bridge's thread panicked"))??;
    for (encoding, seconds) in alarms {
        let measure =
            format!("Alarm behind 5,000 at 64 kbit/s and 100 ms, {encoding}, worst of 5, s");
        report.ratio(&measure, seconds, ("bridge", bridge), Target::AtMost(0.01));
    }
    Ok(())
}

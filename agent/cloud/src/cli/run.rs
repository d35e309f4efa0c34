//! `run`.

use std::io::{self, Write};

use tokio::signal::unix::{SignalKind, signal};

use super::output::write_json_line;
use crate::{Arrival, Collector, Settings, net};

pub fn run(settings: Settings) -> anyhow::Result<()> {
    let mut lines = Vec::new();
    let collector = Collector::start(settings, move |arrivals| print(arrivals, &mut lines))?;
    net::runtime()?.block_on(async {
        let mut terminate = signal(SignalKind::terminate())?;
        let mut interrupt = signal(SignalKind::interrupt())?;
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
            () = collector.ended() => {}
        }
        io::Result::Ok(())
    })?;
    collector.stop()
}

/// Writes all the lines at once, so that a kill seldom falls between them.
pub fn print(arrivals: &[Arrival], lines: &mut Vec<u8>) -> io::Result<()> {
    lines.clear();
    arrivals.iter().try_for_each(|arrival| write_json_line(lines, arrival))?;
    let mut out = io::stdout().lock();
    out.write_all(lines).and_then(|()| out.flush())
}

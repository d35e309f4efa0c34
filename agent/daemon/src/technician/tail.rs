//! `tail`: packets and advisories as they are stored. It reads the store, so it misses none and costs the agent nothing.

use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;

use rooivalk_contracts::cloud::Advisory;
use rustix::event::{PollFd, PollFlags, poll};
use serde::Serialize;

use super::screen::{Screen, json, to_the_second};
use super::service::Local;
use crate::cli::output::Exit;
use crate::store::{Reader, StoredPacket};

const PAUSE: Duration = Duration::from_millis(200);
const PAGE: u32 = 1000;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// How many earlier packets to show first
    #[arg(short = 'n', long, value_name = "COUNT", default_value_t = 10)]
    lines: u64,
    /// End after those
    #[arg(long)]
    no_follow: bool,
    /// Keep going, which is the default
    #[arg(short, long, hide = true, conflicts_with = "no_follow")]
    follow: bool,
    /// Print JSON lines, each with a `type` of `packet` or `advisory`
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "lowercase")]
enum News<'a> {
    Packet(&'a StoredPacket),
    Advisory(&'a Advisory),
}

struct Tail {
    screen: Screen,
    as_json: bool,
    /// The numbers of the last packet and advisory that are old news.
    seq: u64,
    advisory: u64,
}

pub(super) fn run(args: Args, config: &Path) -> Result<(), Exit> {
    let local = Local::load(config)?;
    let store = Reader::open(&local.state_dir)?;
    let advisories = store.advisories_after(0)?;
    let advisory = advisories.last().map_or(0, |(number, _)| *number);
    let seq = store.status()?.seq.saturating_sub(args.lines);
    let mut tail = Tail { screen: Screen::new(), as_json: args.json, seq, advisory };
    if tail.seq == 0 && args.lines > 0 && store.latest_packets(1)?.is_empty() {
        let _ = writeln!(io::stderr(), "No packets yet. `rooivalk-agent drill` makes one.");
    }
    tail.packets(&store, &advisories)?;
    drop(store);
    if !args.no_follow && local.status().is_ok_and(|answer| answer.is_none()) {
        let _ = writeln!(
            io::stderr(),
            "The agent is not running, so nothing new will come until it is."
        );
    }
    while !args.no_follow && is_still_read() {
        // Afresh each time: the agent may replace a damaged store, and has none for a moment while it does.
        let Ok(store) = Reader::open(&local.state_dir) else { continue };
        // Asked for first and shown last, so that none comes before its packet.
        let advisories = store.advisories_after(tail.advisory)?;
        tail.seq = tail.seq.min(store.status()?.seq);
        tail.packets(&store, &[])?;
        for (number, advisory) in advisories {
            tail.advisory = number;
            tail.show(News::Advisory(&advisory))?;
        }
    }
    Ok(())
}

/// Pauses, and notices a closed pipe without having to write to it.
fn is_still_read() -> bool {
    let (out, pause) = (io::stdout(), PAUSE.try_into().ok());
    poll(&mut [PollFd::new(&out, PollFlags::empty())], pause.as_ref()) != Ok(1)
}

impl Tail {
    /// Shows the new packets, each with its answer if that is among `answers`.
    fn packets(&mut self, store: &Reader, answers: &[(u64, Advisory)]) -> Result<(), Exit> {
        loop {
            let page = store.packets_after(self.seq, PAGE)?;
            for stored in &page {
                self.seq = stored.record.seq;
                self.show(News::Packet(stored))?;
                let id = stored.record.escalation.packet.event_id;
                let answer = answers.iter().find(|(_, advisory)| advisory.event_id == id);
                answer.map_or(Ok(()), |(_, advisory)| self.show(News::Advisory(advisory)))?;
            }
            if page.len() < PAGE as usize {
                return Ok(());
            }
        }
    }

    fn show(&mut self, news: News<'_>) -> Result<(), Exit> {
        if self.as_json {
            let written = json(&news).and_then(|line| writeln!(io::stdout(), "{line}"));
            return written.map_err(Exit::from_write);
        }
        match news {
            News::Packet(stored) => {
                self.screen.line(headline(stored))?;
                self.screen.line(format_args!("    {}", stored.record.escalation.packet.summary))
            }
            News::Advisory(Advisory { event_id, text, written_at, complete, .. }) => {
                let (time, id) = (to_the_second(*written_at), short(*event_id));
                let cut = if *complete { "" } else { " (incomplete)" };
                self.screen.line(format_args!("{time} advisory for packet {id}{cut}"))?;
                text.lines().try_for_each(|line| self.screen.line(format_args!("    {line}")))
            }
        }
    }
}

/// A packet on one line, less its summary.
pub(super) fn headline(StoredPacket { record, delivery, .. }: &StoredPacket) -> String {
    let escalation = &record.escalation;
    let time = match record.unset_clock {
        Some(_) => "(clock not set)".to_owned(),
        None => to_the_second(escalation.observed_at),
    };
    format!(
        "{time} {}{} {}, incident {} {}, packet {} {delivery}",
        if escalation.test { "DRILL " } else { "" },
        escalation.risk,
        escalation.packet.event_label,
        short(escalation.incident),
        escalation.state,
        short(escalation.packet.event_id),
    )
}

/// The end of `id`, since the start of a UUIDv7 is only the time.
fn short(id: uuid::Uuid) -> String {
    format!("{:06x}", id.as_u128() & 0xff_ffff)
}

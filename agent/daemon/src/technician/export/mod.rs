//! `export`: the store's packets and tracks as files for other programs, a page at a time.

mod geojson;
mod kml;
mod table;
mod tracks;

use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

use clap::ValueEnum;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use rooivalk_contracts::units::Span;
use rooivalk_contracts::{NodeName, Timestamp};
use tracks::{Track, Tracks};

use super::file::write_whole;
use super::screen::counted;
use super::service::Local;
use crate::Fault;
use crate::cli::output::{Exit, Output};
use crate::store::{Reader, StoredPacket, load_key};

const PAGE: u32 = 500;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The format [default: by the ending of --output, or else jsonl]
    #[arg(short, long, ignore_case = true)]
    format: Option<Format>,
    /// The file to write [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Only the aircraft's tracks; in jsonl and csv, a row for each position
    #[arg(long)]
    tracks: bool,
    /// Leave out packets before this: "2h" ago, a local "2026-01-31 08:00", or RFC 3339
    #[arg(long, value_name = "TIME", value_parser = moment)]
    since: Option<Timestamp>,
    /// Leave out packets from this time on
    #[arg(long, value_name = "TIME", value_parser = moment)]
    until: Option<Timestamp>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Format {
    /// A packet on each line, with all that is known of it
    #[value(alias = "json", alias = "ndjson")]
    Jsonl,
    /// A packet in each row, safe to open in a spreadsheet
    Csv,
    /// Packets as points and tracks as lines
    Geojson,
    /// The same, for Google Earth
    Kml,
    /// Every packet and its evidence, signed, for `rooivalk-cloud import`
    Bundle,
}

/// One format, between its head and its foot.
trait Writer {
    fn packet(&mut self, stored: &StoredPacket) -> io::Result<()>;
    fn track(&mut self, track: &Track) -> io::Result<()>;
    fn finish(&mut self) -> io::Result<()>;
}

fn moment(text: &str) -> Result<Timestamp, &'static str> {
    let local = || TimeZone::system().to_timestamp(text.parse::<DateTime>().ok()?).ok();
    let ago = |span: Span| Timestamp::EPOCH + crate::clock::wall().since(Timestamp::EPOCH + span.0);
    let read = text.parse().ok().or_else(|| local().map(Timestamp::from));
    read.or_else(|| text.parse().ok().map(ago))
        .ok_or("write a time such as 2h, 2026-01-31, \"2026-01-31 08:00\" or 2026-01-31T08:00:00Z")
}

impl Args {
    fn format(&self) -> Result<Format, Fault> {
        let ending = self.output.as_deref().and_then(Path::extension).map(|e| e.to_string_lossy());
        let format = match (self.format, ending) {
            (Some(format), _) => format,
            (None, None) => Format::Jsonl,
            (None, Some(ending)) => Format::from_str(&ending, true).map_err(|_| {
                let fix =
                    "end the name in .jsonl, .csv, .geojson, .kml or .bundle, or give --format";
                Fault::new(format!("`.{ending}` is not the ending of a format"), fix)
            })?,
        };
        let is_filtered = self.tracks || self.since.is_some() || self.until.is_some();
        match format {
            Format::Bundle if is_filtered => Err(Fault::new(
                "a bundle always holds every packet",
                "leave out --tracks, --since and --until; the collector skips what it has",
            )),
            Format::Bundle if self.output.is_none() && io::stdout().is_terminal() => {
                Err(Fault::new("a bundle is not text", "give --output FILE"))
            }
            _ if self.since.zip(self.until).is_some_and(|(since, until)| since >= until) => {
                Err(Fault::new("--since is not before --until", "swap them"))
            }
            _ => Ok(format),
        }
    }

    fn admits(&self, time: Timestamp) -> bool {
        self.since.is_none_or(|since| time >= since) && self.until.is_none_or(|until| time < until)
    }
}

pub(super) fn run(args: Args, config: &Path) -> Result<(), Exit> {
    let format = args.format().map_err(Exit::Usage)?;
    let local = Local::load(config)?;
    let store = Reader::open(&local.state_dir)?;
    let write = |out: &mut dyn Write| write(&args, format, &local, &store, out);
    // A fault of the store travels inside the write's error.
    let failed = |error: io::Error| match (error.downcast::<Fault>(), &args.output) {
        (Ok(fault), _) => fault.into(),
        (Err(error), None) => Exit::from_write(error),
        (Err(error), Some(path)) => {
            Fault::io(format_args!("write {}", path.display()), &error).into()
        }
    };
    let Some(path) = &args.output else {
        let mut output = Output::default();
        return write(output.writer()).map_err(failed).and_then(|_| output.flush());
    };
    let folder = std::path::absolute(path).ok().and_then(|path| path.parent()?.canonicalize().ok());
    if path.exists() && folder == local.state_dir.canonicalize().ok() {
        let what =
            format!("{} is in the state directory, and will not be replaced", path.display());
        return Err(Exit::Usage(Fault::new(what, "write to another folder")));
    }
    let contents = write_whole(path, 0o666, write).map_err(failed)?;
    let _ = writeln!(io::stderr(), "Wrote {contents} to {}", path.display());
    Ok(())
}

/// Returns what was written, in words.
fn write(
    args: &Args,
    format: Format,
    local: &Local,
    store: &Reader,
    out: &mut dyn Write,
) -> io::Result<String> {
    let node: &NodeName = &local.name;
    let mut writer: Box<dyn Writer> = match format {
        Format::Jsonl => Box::new(table::JsonLines { out, node }),
        Format::Csv => Box::new(table::Csv::begin(out, node, args.tracks)?),
        Format::Geojson => Box::new(geojson::Collection::begin(out, node)?),
        Format::Kml => Box::new(kml::Document::begin(out, node)?),
        Format::Bundle => {
            let key = load_key(&local.state_dir).map_err(io::Error::other)?;
            let (packets, blobs) = store.write_bundle(node, &key, out)?;
            return Ok(format!("{} and {}", counted(packets, "packet"), counted(blobs, "blob")));
        }
    };
    let has_tracks = args.tracks || matches!(format, Format::Geojson | Format::Kml);
    // Stops at the present end, however fast the agent adds to it.
    let last = store.status().map_err(io::Error::other)?.seq;
    let (mut after, mut packets, mut open, mut tracks) = (0, 0, Tracks::default(), 0);
    let mut write_tracks = |writer: &mut dyn Writer, done: Vec<Track>| {
        tracks += done.len() as u64;
        done.iter().try_for_each(|track| writer.track(track))
    };
    while after < last {
        let page = store.packets_after(after, PAGE).map_err(io::Error::other)?;
        after = page.last().map_or(last, |stored| stored.record.seq);
        for stored in page.iter().filter(|stored| args.admits(stored.record.escalation.observed_at))
        {
            if !args.tracks {
                writer.packet(stored)?;
                packets += 1;
            }
            if has_tracks {
                let fixes = tracks::fixes_of(stored, store).map_err(io::Error::other)?;
                write_tracks(&mut *writer, open.add(&stored.record.escalation, fixes))?;
            }
        }
    }
    write_tracks(&mut *writer, open.finish())?;
    writer.finish()?;
    let parts =
        [(!args.tracks, counted(packets, "packet")), (has_tracks, counted(tracks, "track"))];
    Ok(parts
        .into_iter()
        .filter_map(|(shown, part)| shown.then_some(part))
        .collect::<Vec<_>>()
        .join(" and "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_is_read_as_people_write_it() {
        assert_eq!(moment("2026-01-31T10:00:00+02:00"), moment("2026-01-31T08:00:00Z"));
        let hours = moment("2026-01-31 08:00").unwrap().since(moment("2026-01-31").unwrap());
        assert_eq!(hours.as_secs(), 8 * 3600);
        assert!(moment("2h").unwrap() < moment("30 min").unwrap());
        assert!(moment("01/02/2026").is_err());
    }
}

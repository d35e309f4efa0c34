//! Spectrum sweeps from a log or a running scanner.

mod scanner;
mod survey;
mod waterfall;

use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use flate2::bufread::MultiGzDecoder;
use rooivalk_detect::spectrum::sweep::{self, Parser, Row};
use rooivalk_detect::units::Span;
use schemars::JsonSchema;
use serde::Deserialize;
pub(super) use survey::Survey;

use super::{CommandLine, Feed, Kind, Origin, Recording, Source};
use crate::Fault;
use crate::config::{Check, Section};

/// The kind.
pub const KIND: Kind = Kind::new::<Settings>("sweep", replay);

const GZIP: &[u8] = &[0x1f, 0x8b];
const BUFFER: usize = 1 << 16;
const SHAPE: &str = "a row is: date, time, hz_low, hz_high, hz_step, samples, dB, dB, ...";

/// Levels across a band, from `rtl_power`, `hackrf_sweep` or `soapy_power`.
#[derive(Debug, Clone, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Settings {
    /// A log to replay, which may be gzipped.
    file: Option<PathBuf>,
    /// A scanner that writes to its standard output, such as `hackrf_sweep -f 2400:2500`.
    command: Option<CommandLine>,
    /// How long to learn the site before anything new is reported. Default: 10 min, or a file's first 5 s.
    learn: Option<Span>,
    #[serde(skip)]
    plot: Option<PathBuf>,
}

fn replay(recording: &Recording) -> Option<Arc<dyn Source>> {
    let mut head = Vec::new();
    // The head of a gzip file is cut short, so an error is to be expected.
    let _ = unzipped(&recording.head[..])
        .and_then(|log| log.take(BUFFER as u64).read_to_end(&mut head));
    let named = matches!(recording.format.as_deref(), Some("sweep" | "csv"));
    let (file, plot) = (Some(recording.path.clone()), recording.plot.clone());
    (named || sweep::recognises(&head))
        .then(|| Arc::new(Settings { file, plot, ..Settings::default() }) as _)
}

fn unzipped<'a>(mut input: impl BufRead + 'a) -> io::Result<Box<dyn BufRead + 'a>> {
    Ok(if input.fill_buf()?.starts_with(GZIP) {
        Box::new(BufReader::with_capacity(BUFFER, MultiGzDecoder::new(input)))
    } else {
        Box::new(input)
    })
}

impl Section for Settings {
    fn settle(&mut self, check: &mut Check<'_>) {
        check.exactly_one(&["file", "command"]);
        if let Some(file) = &mut self.file {
            check.readable("file", file);
        }
        if let Some(command) = &mut self.command {
            command.settle(check);
            if let Err(fault) = super::iq::receives_only(command) {
                check.fault("command", fault);
            }
        }
    }
}

impl Source for Settings {
    fn run(&self, feed: &mut Feed<'_>) -> Result<(), Fault> {
        let origin = match &self.command {
            Some(command) => Origin::Command(scanner::completed(command)),
            None => Origin::File(self.file.clone().unwrap_or_default()),
        };
        let mut stream = feed.open(&origin)?;
        let setup = self.command.as_ref().map(|command| command.words.join(" "));
        let mut survey = Survey::new(feed, setup, self.learn, self.plot.as_deref());
        let read = unzipped(BufReader::with_capacity(BUFFER, &mut stream))
            .and_then(|log| read(log, &origin, &mut survey, feed));
        let finished = survey.finish(feed);
        match read {
            Ok(0) if !feed.is_stopping() => {
                Err(Fault::new(format!("{origin} gave no sweep rows"), SHAPE))
            }
            Ok(_) => finished,
            Err(error) => Err(stream.fault(&error)),
        }
    }

    fn recording(&self) -> Option<&Path> {
        self.file.as_deref()
    }

    fn deaf_after(&self) -> Option<Duration> {
        self.command.as_ref().map(scanner::deaf_after)
    }
}

/// Reads to the end, and returns the number of good rows.
fn read(
    mut log: impl BufRead,
    origin: &Origin,
    survey: &mut Survey,
    feed: &mut Feed<'_>,
) -> io::Result<u64> {
    let (mut parser, mut total) = (Parser::in_zone(jiff::tz::TimeZone::system()), 0);
    loop {
        let bytes = match log.fill_buf() {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                if !feed.is_stopping() {
                    feed.warn(Fault::new(
                        format!("{origin} is cut short; all before the cut was read"),
                        "copy it again",
                    ));
                }
                &[]
            }
            other => other?,
        };
        let (watched, mut rows) = (feed.is_watched(), 0);
        parser.all_bands = watched || survey.plot().is_some();
        let mut take = |row: Row<'_>| match row {
            Row::Look(look) => {
                rows += 1;
                survey.compare(&look, feed);
                if let Some(plot) = survey.plot() {
                    plot.add(&look);
                }
                if watched {
                    survey.show(&look, feed);
                }
            }
            Row::Bad { number, flaw } => {
                feed.refuse(Fault::new(
                    format!("{origin}: line {number} was skipped: {flaw}"),
                    SHAPE,
                ));
            }
        };
        let len = bytes.len();
        if len == 0 {
            parser.finish(&mut take)
        } else {
            parser.push(bytes, &mut take)
        }
        log.consume(len);
        total += rows;
        // A scanner has no samples to cut, and says so by dropping the request.
        std::iter::from_fn(|| feed.next_capture()).for_each(drop);
        if rows > 0 {
            feed.heard(rows);
        }
        if len == 0 {
            if parser.guessed_date() {
                let what = format!(
                    "{origin}: its dates could be day or month first, and were read as day first"
                );
                feed.warn(Fault::new(what, "if that is wrong, save them as YYYY-MM-DD"));
            }
            if let (Origin::File(_), Some(zone)) = (origin, parser.guessed_zone()) {
                let zone = zone.iana_name().unwrap_or("this box's zone");
                let what = format!("{origin}: its times name no zone, and were read in {zone}");
                feed.warn(Fault::new(what, "if it was made in another, set TZ to that"));
            }
            return Ok(total);
        }
    }
}

//! Recordings: raw samples, WAV and SigMF.

use std::io::{self, Read};
use std::path::Path;

use rooivalk_contracts::Timestamp;
use rooivalk_contracts::text::printable;
use rooivalk_detect::rf::{SampleFormat, Tuning};
use rooivalk_detect::spectrum::naming::{Description, format_named};
use rooivalk_detect::spectrum::sigmf::Capture;

use super::listener::Listener;
use super::sigmf::{self, SigMf};
use super::{Settings, wav};
use crate::Fault;
use crate::sensors::{Feed, Origin, Recording, Stream};

/// Samples with one tuning.
pub(super) struct Stretch {
    /// Bytes before them that are no samples.
    pub skip: u64,
    /// Their length, unless they run to the end.
    pub bytes: Option<u64>,
    pub center_hz: Option<f64>,
    pub time: Timestamp,
}

impl Stretch {
    fn whole(bytes: Option<u64>) -> Vec<Self> {
        vec![Self { skip: 0, bytes, center_hz: None, time: Timestamp::EPOCH }]
    }
}

pub(super) fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

/// Whether a file given to `classify` is IQ, or is meant to be.
pub(super) fn recognises(recording: &Recording) -> bool {
    let Recording { path, head, .. } = recording;
    if let Some(format) = recording.format.as_deref().filter(|format| *format != "wav") {
        return format_named(format).is_some();
    }
    let (named, flagged) =
        (Description::of_path(path), recording.center.is_some() || recording.rate.is_some());
    if wav::is_wav(head) {
        let mut header = wav::Header::default();
        let _ = header.read(&mut &head[..]);
        let stem = path.file_stem().unwrap_or_default().to_string_lossy();
        return header.is_iq(&stem, named) || (header.channels == 2 && recording.center.is_some());
    }
    let is_text = !head.contains(&0)
        && str::from_utf8(head).map_or_else(|error| error.error_len().is_none(), |_| true);
    let may_be_raw = !is_text && !head.starts_with(b"SDRFF") && !head.starts_with(&[0x1f, 0x8b]);
    let hinted = flagged
        || named.center_hz.and(named.rate_hz).is_some()
        || ["bin", "dat", "raw", "iq"].contains(&&*extension(path));
    let is_sigmf = extension(path).starts_with("sigmf") || sigmf::is_packed(path);
    named.format.is_some() || is_sigmf || (hinted && may_be_raw)
}

/// Whether the recording says when it was made.
pub(super) fn is_dated(path: &Path) -> bool {
    let found = SigMf::find(path).ok().flatten();
    found.is_some_and(|found| found.meta.captures.iter().any(|capture| capture.time().is_some()))
}

/// Opens a recording at its first header or sample, with what it says of itself.
fn open(
    path: &Path,
    given: Description,
    feed: &mut Feed<'_>,
) -> Result<(Stream, Description, Vec<Stretch>), Fault> {
    let fully_given = given.format.and(given.center_hz).and(given.rate_hz).is_some();
    let needs_no_meta = fully_given && extension(path) == "sigmf-data";
    if !needs_no_meta && let Some(sigmf) = SigMf::find(path)? {
        if let Some(text) = sigmf.meta.captures.iter().find_map(Capture::unreadable_time) {
            let what = format!(
                "`core:datetime` is `{}`, which is not a time, so it is not used",
                printable(text, 40)
            );
            feed.warn(Fault::new(what, "write it as 2026-01-31T08:00:00Z").at(path.display()));
        }
        let said = Description {
            format: Some(sigmf.meta.format),
            center_hz: None,
            rate_hz: sigmf.meta.rate_hz,
        };
        // Without a rate the recording is refused, and its times are never used.
        let rate_hz = given.or(said).or(Description::of_path(path)).rate_hz.unwrap_or(1.0);
        let stretches = sigmf.stretches(given.format.unwrap_or(sigmf.meta.format), rate_hz);
        return Ok((feed.open(&Origin::File(sigmf.data))?, said, stretches));
    }
    let mut stream = feed.open(&Origin::File(path.to_owned()))?;
    if !wav::is_wav(&stream.peek(12)?) {
        return Ok((stream, Description::default(), Stretch::whole(None)));
    }
    let mut header = wav::Header::default();
    let fault = |what, fix| Err(Fault::new(what, fix).at(stream_name(path)));
    match header.read(&mut stream) {
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
            fault("the WAV file ends before its samples", "record or copy it again")
        }
        Err(error) => Err(stream.fault(&error)),
        Ok(()) if header.channels != 2 => {
            fault("a WAV file of IQ has two channels", "record the baseband, not the audio")
        }
        Ok(()) if header.description.format.is_none() => fault(
            "its samples are not 8-bit, 16-bit or 32-bit float",
            "convert it with `sox IN -e float -b 32 OUT`",
        ),
        Ok(()) => Ok((stream, header.description, Stretch::whole(header.data_bytes))),
    }
}

fn stream_name(path: &Path) -> Origin {
    Origin::File(path.to_owned())
}

/// Reads the recording at `path` to its end.
pub(super) fn replay(settings: &Settings, path: &Path, feed: &mut Feed<'_>) -> Result<(), Fault> {
    let given = settings.given();
    let (mut stream, said, stretches) = open(path, given, feed)?;
    let named = Description::of_path(path);
    let describe = |stretch: &Stretch| {
        let said = Description { center_hz: stretch.center_hz.or(said.center_hz), ..said };
        complete(given.or(said).or(named)).map_err(|fault| fault.at(stream_name(path)))
    };
    let described = stretches.iter().map(describe).collect::<Result<Vec<_>, _>>()?;
    let (format, first_tuning) = described[0];
    let mut time = stretches[0].time;
    let mut listener = Listener::new(settings, None, (format, first_tuning), time, feed);
    let (mut total, mut tuned) = (0, first_tuning);
    let read = stretches.iter().zip(described).try_for_each(|(stretch, (_, tuning))| {
        io::copy(&mut stream.by_ref().take(stretch.skip), &mut io::sink())?;
        // A new capture with the same tuning may only mark a header, and then the samples run on.
        let jump = Some(stretch.time).filter(|stated| stated.since(time).as_millis() > 0);
        if tuning != tuned || jump.is_some() {
            (time, tuned) = (jump.unwrap_or(time), tuning);
            listener.retune(tuning, time);
        }
        let bytes = listener.read(stream.by_ref().take(stretch.bytes.unwrap_or(u64::MAX)))?;
        let samples = bytes / format.bytes_per_sample() as u64;
        total += samples;
        time = Timestamp::from_seconds(time.seconds() + samples as f64 / tuning.rate_hz());
        Ok(())
    });
    let finished = listener.finish();
    read.map_err(|error| stream.fault(&error))?;
    if total == 0 && !feed.is_stopping() {
        return Err(Fault::new(
            format!("{} holds no samples", stream_name(path)),
            "record or copy it again",
        ));
    }
    finished
}

/// The format and tuning, or a fault that names every flag that is needed.
fn complete(description: Description) -> Result<(SampleFormat, Tuning), Fault> {
    let Description { format, center_hz, rate_hz } = description;
    if let (Some(format), Some(center_hz), Some(rate_hz)) = (format, center_hz, rate_hz) {
        let tuning = Tuning::new(center_hz, rate_hz)
            .map_err(|error| Fault::new(error, "correct it with --center or --rate"))?;
        return Ok((format, tuning));
    }
    let (what, flags): (Vec<_>, Vec<_>) = [
        (format.is_none(), "sample format", "--format cu8|cs8|cs16|cf32"),
        (center_hz.is_none(), "centre frequency", "--center 2437M"),
        (rate_hz.is_none(), "sample rate", "--rate 20M"),
    ]
    .into_iter()
    .filter_map(|(missing, what, flag)| missing.then_some((what, flag)))
    .unzip();
    Err(Fault::new(
        format!("nothing gives its {}", what.join(" or its ")),
        format!(
            "add {} (in a config, keys of those names), or name the file like x_2437M_20000k.cs8",
            flags.join(" ")
        ),
    ))
}

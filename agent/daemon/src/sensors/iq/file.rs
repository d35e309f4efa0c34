//! Recordings: raw samples, WAV and SigMF.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use rooivalk_contracts::Timestamp;
use rooivalk_contracts::text::printable;
use rooivalk_detect::rf::{SampleFormat, Tuning};
use rooivalk_detect::spectrum::naming::{Description, format_named};
use rooivalk_detect::spectrum::sigmf::{Capture, Meta, MetaError};

use super::listener::Listener;
use super::{Settings, wav};
use crate::Fault;
use crate::sensors::{Feed, Origin, Recording, Stream};

const MOST_META_BYTES: u64 = 16 << 20;

/// Samples with one tuning.
struct Stretch {
    /// Bytes before them that are no samples.
    skip: u64,
    /// Their length, unless they run to the end.
    bytes: Option<u64>,
    center_hz: Option<f64>,
    time: Option<Timestamp>,
}

impl Stretch {
    fn whole(bytes: Option<u64>) -> Vec<Self> {
        vec![Self { skip: 0, bytes, center_hz: None, time: None }]
    }
}

fn extension(path: &Path) -> String {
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
    named.format.is_some() || extension(path).starts_with("sigmf") || (hinted && may_be_raw)
}

/// Whether the recording says when it was made.
pub(super) fn is_dated(path: &Path) -> bool {
    SigMf::find(path)
        .is_ok_and(|found| found.is_some_and(|found| found.meta.captures[0].time().is_some()))
}

/// A file that ends once `left` bytes are read, however far it seeks. `tar` holds a long name or an
/// extended header in memory, whatever its size.
struct Rationed {
    file: File,
    left: u64,
}

impl Read for Rationed {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = (&self.file).take(self.left).read(buffer)?;
        self.left -= count as u64;
        Ok(count)
    }
}

impl io::Seek for Rationed {
    fn seek(&mut self, to: io::SeekFrom) -> io::Result<u64> {
        self.file.seek(to)
    }
}

/// A SigMF recording, as a pair of files or an archive.
struct SigMf {
    meta: Meta,
    data: PathBuf,
    /// Where in `data` the dataset starts, and its length.
    place: (u64, u64),
}

impl SigMf {
    fn find(path: &Path) -> Result<Option<Self>, Fault> {
        let unreadable =
            |path: &Path, error| Fault::io(format_args!("read {}", path.display()), &error);
        match &*extension(path) {
            "sigmf" => {
                let (json, place) = Self::in_archive(path)
                    .map_err(|error| unreadable(path, error))?
                    .ok_or_else(|| {
                        Fault::new(
                            format!("{} holds no SigMF pair", path.display()),
                            "check it with `tar -tf`",
                        )
                    })?;
                Ok(Some(Self { meta: Self::parse(path, &json)?, data: path.to_owned(), place }))
            }
            "sigmf-meta" | "sigmf-data" => {
                let meta_path = path.with_extension("sigmf-meta");
                let json = File::open(&meta_path).and_then(Self::read_json).map_err(|error| Fault {
                    fix: "put the .sigmf-meta file beside the samples, or give --format, --center and --rate".into(),
                    ..unreadable(&meta_path, error)
                })?;
                let meta = Self::parse(&meta_path, &json)?;
                // The name comes from outside, so it may not lead out of the folder.
                let named = meta.dataset.as_ref().and_then(|name| Path::new(name).file_name());
                let data = named
                    .map_or(path.with_extension("sigmf-data"), |name| path.with_file_name(name));
                let len = data.metadata().map_err(|error| unreadable(&data, error))?.len();
                Ok(Some(Self { meta, data, place: (0, len) }))
            }
            _ => Ok(None),
        }
    }

    fn read_json(input: impl Read) -> io::Result<Vec<u8>> {
        let mut json = Vec::new();
        input.take(MOST_META_BYTES + 1).read_to_end(&mut json).map(|_| json)
    }

    fn parse(path: &Path, json: &[u8]) -> Result<Meta, Fault> {
        if json.len() as u64 > MOST_META_BYTES {
            return Err(Fault::new("the metadata is over 16 MiB", "remove its annotations")
                .at(path.display()));
        }
        Meta::parse(json).map_err(|error| {
            let fix = match error {
                MetaError::Json(_) => "check it with `sigmf_validate`",
                MetaError::Captures(_) => "split the recording",
                _ => "convert the recording to one channel of cf32_le",
            };
            Fault::new(error, fix).at(path.display())
        })
    }

    /// The first metadata and dataset, which may come in either order.
    #[expect(clippy::type_complexity, reason = "the two fields of `Self` that an archive gives")]
    fn in_archive(path: &Path) -> io::Result<Option<(Vec<u8>, (u64, u64))>> {
        let (mut json, mut place) = (None, None);
        let archive = Rationed { file: File::open(path)?, left: 2 * MOST_META_BYTES };
        for entry in tar::Archive::new(archive).entries_with_seek()? {
            let Ok(entry) = entry else { break };
            let name = entry.path()?.into_owned();
            let hidden =
                name.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"._"));
            match &*extension(&name) {
                "sigmf-data" if !hidden && place.is_none() => {
                    place = Some((entry.raw_file_position(), entry.size()))
                }
                "sigmf-meta" if !hidden && json.is_none() => json = Some(Self::read_json(entry)?),
                _ => {}
            }
        }
        Ok(json.zip(place))
    }

    fn stretches(&self, format: SampleFormat) -> Vec<Stretch> {
        let bytes_before =
            |sample: f64| (sample as u64).saturating_mul(format.bytes_per_sample() as u64);
        let mut left = self.place.1.saturating_sub(self.meta.trailing_bytes);
        let mut stretches = Vec::new();
        let (mut offset, mut start, mut center_hz) = (self.place.0, 0, None);
        for (index, capture) in self.meta.captures.iter().enumerate() {
            let header = (capture.header_bytes as u64).min(left);
            let end = self
                .meta
                .captures
                .get(index + 1)
                .map_or(u64::MAX, |next| bytes_before(next.sample_start));
            let bytes = (end - std::mem::replace(&mut start, end)).min(left - header);
            left -= header + bytes;
            center_hz = capture.center_hz.or(center_hz);
            let skip = std::mem::take(&mut offset).saturating_add(header);
            stretches.push(Stretch { skip, bytes: Some(bytes), center_hz, time: capture.time() });
        }
        stretches
    }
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
        let stretches = sigmf.stretches(given.format.unwrap_or(sigmf.meta.format));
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
    let mut time = stretches[0].time.unwrap_or_default();
    let mut listener = Listener::new(settings, None, (format, first_tuning), time, feed);
    let (mut total, mut tuned) = (0, first_tuning);
    let read = stretches.iter().zip(described).try_for_each(|(stretch, (_, tuning))| {
        io::copy(&mut stream.by_ref().take(stretch.skip), &mut io::sink())?;
        // A new capture with the same tuning may only mark a header, and then the samples run on.
        let jump = stretch.time.filter(|stated| stated.since(time).as_millis() > 0);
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

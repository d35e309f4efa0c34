//! Finds a SigMF recording's metadata and samples, in a pair of files or in an archive.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use rooivalk_detect::rf::SampleFormat;
use rooivalk_detect::spectrum::sigmf::{Meta, MetaError};

use super::file::{Stretch, extension};
use crate::Fault;

const MOST_META_BYTES: u64 = 16 << 20;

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
pub(super) struct SigMf {
    pub meta: Meta,
    pub data: PathBuf,
    /// Where in `data` the dataset starts, and its length.
    place: (u64, u64),
}

impl SigMf {
    pub fn find(path: &Path) -> Result<Option<Self>, Fault> {
        match &*extension(path) {
            _ if is_packed(path) => Err(Fault::new(
                format!("{} is compressed", path.display()),
                "unpack it, and name what was in it",
            )),
            "sigmf" => Self::in_archive(path).map(Some),
            "sigmf-meta" | "sigmf-data" => {
                let meta_path = half(path, "sigmf-meta");
                let json = File::open(&meta_path).and_then(Self::read_json).map_err(|error| Fault {
                    fix: "put the .sigmf-meta file beside the samples, or give --format, --center and --rate".into(),
                    ..unreadable(&meta_path, error)
                })?;
                let meta = Self::parse(&meta_path, &json)?;
                let data = data_path(&meta_path, &meta);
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
                MetaError::NoSamples => "get the whole recording",
                _ => "convert the recording to one channel of cf32_le",
            };
            Fault::new(error, fix).at(path.display())
        })
    }

    /// An archive's first recording. Its two parts may lie anywhere.
    fn in_archive(path: &Path) -> Result<Self, Fault> {
        let (meta_path, json) = first_in_archive(path, |name, entry| {
            let hidden =
                name.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"._"));
            let is_meta = extension(&name) == "sigmf-meta" && !hidden;
            is_meta.then(|| Ok((name, Self::read_json(entry)?))).transpose()
        })?;
        let meta = Self::parse(path, &json)?;
        // Some writers rename the samples for the archive, and leave `core:dataset` as it was.
        let wanted = [data_path(&meta_path, &meta), meta_path.with_extension("sigmf-data")];
        let place = first_in_archive(path, |name, entry| {
            Ok(wanted.contains(&name).then(|| (entry.raw_file_position(), entry.size())))
        })?;
        Ok(Self { meta, data: path.to_owned(), place })
    }

    pub fn stretches(&self, format: SampleFormat, rate_hz: f64) -> Vec<Stretch> {
        let times = self.meta.times(rate_hz);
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
            stretches.push(Stretch { skip, bytes: Some(bytes), center_hz, time: times[index] });
        }
        stretches
    }
}

fn unreadable(path: &Path, error: io::Error) -> Fault {
    Fault::io(format_args!("read {}", path.display()), &error)
}

/// Where the samples of the metadata at `meta_path` are.
fn data_path(meta_path: &Path, meta: &Meta) -> PathBuf {
    // The name comes from outside, so it may not lead out of the folder.
    let named = meta.dataset.as_ref().and_then(|name| Path::new(name).file_name());
    named.map_or_else(|| half(meta_path, "sigmf-data"), |name| meta_path.with_file_name(name))
}

/// The file of the pair that has this extension, which a card's file system may have put in capitals.
fn half(path: &Path, extension: &str) -> PathBuf {
    let capitals = Some(path.with_extension(extension.to_ascii_uppercase()));
    capitals.filter(|path| path.exists()).unwrap_or_else(|| path.with_extension(extension))
}

/// Whether it is an archive that has been compressed.
pub(super) fn is_packed(path: &Path) -> bool {
    ["gz", "xz", "zip"].contains(&&*extension(path))
        && extension(&path.with_extension("")) == "sigmf"
}

/// What `pick` makes of the first entry that it takes.
fn first_in_archive<T>(
    path: &Path,
    mut pick: impl FnMut(PathBuf, tar::Entry<'_, Rationed>) -> io::Result<Option<T>>,
) -> Result<T, Fault> {
    let mut search = || {
        let archive = Rationed { file: File::open(path)?, left: 2 * MOST_META_BYTES };
        for entry in tar::Archive::new(archive).entries_with_seek()?.map_while(Result::ok) {
            if let Some(picked) = pick(entry.path()?.into_owned(), entry)? {
                return Ok(Some(picked));
            }
        }
        Ok(None)
    };
    search().map_err(|error| unreadable(path, error))?.ok_or_else(|| {
        Fault::new(format!("{} holds no SigMF pair", path.display()), "check it with `tar -tf`")
    })
}

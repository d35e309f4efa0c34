//! SigMF: reads a recording's metadata, and writes a cut of evidence as an archive.

use rooivalk_contracts::Timestamp;
use rooivalk_contracts::text::printable;
use rustfft::FftPlanner;
use rustfft::num_complex::Complex32;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;

use super::naming::format_named;
use crate::rf::SampleFormat;
use crate::{Attachment, Sensitivity};

const MAX_CAPTURES: usize = 100_000;

/// Why metadata cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum MetaError {
    /// It is no JSON, or a key has the wrong type.
    #[error("it is not SigMF metadata: {0}")]
    Json(#[from] serde_json::Error),
    /// The samples are real-valued, big-endian or of a rare size.
    #[error("its datatype is {0}, not cu8, ci8, ci16_le or cf32_le")]
    Datatype(String),
    /// Several receivers' samples are interleaved.
    #[error("it has {0} channels, not one")]
    Channels(f64),
    /// It has too many captures to hold.
    #[error("it has {0} captures, and at most {MAX_CAPTURES} can be read")]
    Captures(usize),
    /// It was published without its samples.
    #[error("it is marked `core:metadata_only`, so it has no samples")]
    NoSamples,
}

/// A stretch of a recording with one tuning. Counts are floats, as some writers have them so.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Capture {
    /// Its first sample.
    #[serde(rename = "core:sample_start")]
    pub sample_start: f64,
    /// Where the receiver was tuned.
    #[serde(rename = "core:frequency")]
    pub center_hz: Option<f64>,
    /// Bytes before it that are no samples.
    #[serde(rename = "core:header_bytes")]
    pub header_bytes: f64,
    #[serde(rename = "core:datetime")]
    datetime: Option<String>,
    /// Its first sample as the receiver counts, which includes those that were lost.
    #[serde(rename = "core:global_index")]
    global_index: Option<f64>,
}

impl Capture {
    /// When it began. SigMF's times are in UTC, though some writers leave out the `Z`.
    pub fn time(&self) -> Option<Timestamp> {
        let mut text = self.datetime.clone()?;
        // SigMF allows any number of decimals, and the parser nine.
        if let Some(point) = text.find('.') {
            let decimals = text[point + 1..].bytes().take_while(u8::is_ascii_digit).count();
            text.drain(point + 1 + decimals.min(9)..point + 1 + decimals);
        }
        text.parse().or_else(|_| format!("{text}Z").parse()).ok()
    }

    /// Its `core:datetime`, if that is not a time.
    pub fn unreadable_time(&self) -> Option<&str> {
        self.datetime.as_deref().filter(|_| self.time().is_none())
    }
}

/// What the agent needs of a `.sigmf-meta` file.
#[derive(Debug, Clone, PartialEq)]
pub struct Meta {
    /// How samples are written.
    pub format: SampleFormat,
    /// Samples a second.
    pub rate_hz: Option<f64>,
    /// The file of samples, if it is not named like the metadata.
    pub dataset: Option<String>,
    /// Bytes at the end that are no samples.
    pub trailing_bytes: u64,
    /// At least one, in order, counted from the file's first sample.
    pub captures: Vec<Capture>,
}

#[derive(Deserialize)]
struct Written<C> {
    global: Global,
    #[serde(default)]
    captures: Vec<C>,
}

#[derive(Deserialize)]
struct Global {
    #[serde(rename = "core:datatype")]
    datatype: String,
    #[serde(rename = "core:sample_rate")]
    rate_hz: Option<f64>,
    #[serde(rename = "core:num_channels")]
    channels: Option<f64>,
    #[serde(rename = "core:dataset")]
    dataset: Option<String>,
    #[serde(rename = "core:offset", default)]
    offset: f64,
    #[serde(rename = "core:trailing_bytes", default)]
    trailing_bytes: f64,
    #[serde(rename = "core:metadata_only", default)]
    metadata_only: bool,
}

impl Meta {
    /// Reads the JSON of a `.sigmf-meta` file.
    pub fn parse(json: &[u8]) -> Result<Self, MetaError> {
        let json = json.trim_prefix("\u{feff}".as_bytes());
        let count = serde_json::from_slice::<Written<IgnoredAny>>(json)?.captures.len();
        if count > MAX_CAPTURES {
            return Err(MetaError::Captures(count));
        }
        let Written::<Capture> { global, mut captures } = serde_json::from_slice(json)?;
        if global.metadata_only {
            return Err(MetaError::NoSamples);
        }
        let format = format_named(&global.datatype)
            .ok_or_else(|| MetaError::Datatype(printable(&global.datatype, 20)))?;
        if let Some(channels) = global.channels.filter(|channels| *channels != 1.0) {
            return Err(MetaError::Channels(channels));
        }
        captures.sort_by(|a, b| a.sample_start.total_cmp(&b.sample_start));
        captures.resize(captures.len().max(1), Capture::default());
        // Writers differ on whether starts include the offset. If they do, none is below it.
        if captures[0].sample_start >= global.offset {
            for capture in &mut captures {
                capture.sample_start -= global.offset;
                capture.global_index.iter_mut().for_each(|index| *index -= global.offset);
            }
        }
        let trailing_bytes = global.trailing_bytes as u64;
        Ok(Self {
            format,
            rate_hz: global.rate_hz,
            dataset: global.dataset,
            trailing_bytes,
            captures,
        })
    }

    /// When each capture's samples begin, taking the first from the start of the file. One with no
    /// date of its own is reckoned from the last that has one, or else from the next.
    pub fn times(&self, rate_hz: f64) -> Vec<Timestamp> {
        let lost = |capture: &Capture| Some(capture.global_index? - capture.sample_start);
        let mut lost_so_far = lost(&self.captures[0]).unwrap_or(0.0);
        let file_start_s = lost_so_far / rate_hz;
        let place = |capture: &Capture| {
            lost_so_far = lost_so_far.max(lost(capture).unwrap_or(0.0));
            let seconds = (capture.sample_start + lost_so_far) / rate_hz;
            (seconds, capture.time().map(|time| time.seconds() - seconds))
        };
        let mut places: Vec<_> = self.captures.iter().map(place).collect();
        places[0].0 = file_start_s;
        let mut origin_s = places.iter().find_map(|(_, origin)| *origin).unwrap_or(-file_start_s);
        let time = |(seconds, origin): (f64, Option<f64>)| {
            origin_s = origin.unwrap_or(origin_s);
            Timestamp::from_seconds(origin_s + seconds)
        };
        places.into_iter().map(time).collect()
    }
}

/// The part of `samples` that is `width_hz` wide round `offset_hz`, at a rate to match, and the
/// offset that it is really centred on.
pub fn narrowed(
    mut samples: Vec<Complex32>,
    rate_hz: f64,
    offset_hz: f64,
    width_hz: f64,
) -> (Vec<Complex32>, f64) {
    let (len, bin_hz) = (samples.len(), rate_hz / samples.len() as f64);
    let kept = ((width_hz / bin_hz) as usize).clamp(len / 64, len).next_multiple_of(1024);
    if !(1..len).contains(&kept) {
        return (samples, 0.0);
    }
    let mut planner = FftPlanner::new();
    planner.plan_fft_forward(len).process(&mut samples);
    let middle = (offset_hz / bin_hz).round();
    samples.rotate_left((middle - (kept / 2) as f64).rem_euclid(len as f64) as usize % len);
    samples.truncate(kept);
    samples.rotate_left(kept / 2);
    planner.plan_fft_inverse(kept).process(&mut samples);
    (samples, middle * bin_hz)
}

/// A `.sigmf` archive of what `sensor` heard of a `class`, as 8-bit values scaled to fit.
pub fn cut(
    sensor: &str,
    class: &str,
    start: Timestamp,
    center_hz: f64,
    rate_hz: f64,
    samples: &[Complex32],
) -> Option<Attachment> {
    let values = || samples.iter().flat_map(|sample| [sample.re, sample.im]);
    let peak = values().map(f32::abs).reduce(f32::max).filter(|peak| peak.is_normal())?;
    let data: Vec<u8> =
        values().map(|value| (value * (127.0 / peak)).round() as i8 as u8).collect();
    let meta = json!({
        "global": {
            "core:datatype": "ci8",
            "core:sample_rate": rate_hz,
            "core:version": "1.2.0",
            "core:recorder": "rooivalk-agent",
            "core:description": format!("Heard by {sensor}. Filtered to the emitter's band and rescaled."),
        },
        "captures": [{"core:sample_start": 0, "core:frequency": center_hz, "core:datetime": start}],
        "annotations": [{"core:sample_start": 0, "core:sample_count": samples.len(), "core:label": class}],
    });
    let mut archive = tar::Builder::new(Vec::new());
    for (name, bytes) in
        [("cut/cut.sigmf-meta", meta.to_string().as_bytes()), ("cut/cut.sigmf-data", &data)]
    {
        let mut header = tar::Header::new_ustar();
        header.set_size(bytes.len() as u64);
        header.set_mode(0o644);
        header.set_mtime(start.seconds() as u64);
        archive.append_data(&mut header, name, bytes).ok()?;
    }
    let bytes = archive.into_inner().ok()?.into();
    Some(Attachment { media_type: "application/x-tar", sensitivity: Sensitivity::RawIq, bytes })
}

#[cfg(test)]
mod tests {
    use super::*;

    const RETUNING: &str = r#"{"global": {"core:datatype": "ci16_le", "core:sample_rate": 2e6, "x:y": [1], "core:offset": 50},
        "captures": [{"core:sample_start": 1050.0, "core:frequency": 915e6, "core:header_bytes": 4},
                     {"core:sample_start": 50, "core:frequency": 868000000, "core:datetime": "2026-01-31T08:00:00Z"}]}"#;

    #[test]
    fn captures_come_in_order_and_count_from_the_first_sample() {
        let meta = Meta::parse(format!("\u{feff}{RETUNING}").as_bytes()).unwrap();
        let captures: Vec<_> = meta
            .captures
            .iter()
            .map(|c| (c.sample_start, c.center_hz, c.time().is_some()))
            .collect();
        assert_eq!(captures, [(0.0, Some(868e6), true), (1000.0, Some(915e6), false)]);
    }

    #[test]
    fn a_time_with_no_zone_is_utc_and_another_spelling_is_not_passed_over() {
        let first = |json: &str| Meta::parse(json.as_bytes()).unwrap().captures.remove(0);
        assert_eq!(first(&RETUNING.replace("00Z", "00")).time(), first(RETUNING).time());
        let resaved = first(&RETUNING.replace("2026-01-31T08:00:00Z", "31/01/2026"));
        assert_eq!(resaved.unreadable_time(), Some("31/01/2026"));
    }

    #[test]
    fn one_date_and_the_lost_samples_place_every_capture() {
        let json = r#"{"global": {"core:datatype": "ci8"}, "captures": [
            {"core:sample_start": 1000, "core:global_index": 9000},
            {"core:sample_start": 2000, "core:datetime": "1970-01-01T00:01:40.000000000000Z"},
            {"core:sample_start": 3000, "core:global_index": 71000}]}"#;
        let times = Meta::parse(json.as_bytes()).unwrap().times(1000.0);
        assert_eq!(times, [98.0, 100.0, 161.0].map(Timestamp::from_seconds));
    }

    #[test]
    fn narrowing_centres_the_emitter_and_leaves_out_its_neighbour() {
        let both = (0..16_384).map(|n| Complex32::i().powi(-(n % 4)) + Complex32::i().powi(n % 4));
        let (samples, offset_hz) = narrowed(both.collect(), 4e6, -1e6, 200e3);
        assert_eq!((samples.len(), offset_hz), (1024, -1e6));
        assert!(samples.iter().all(|sample| (sample / samples[0] - 1.0).norm() < 1e-3));
    }

    #[test]
    fn real_valued_samples_are_refused_by_name() {
        let error = Meta::parse(RETUNING.replace("ci16", "ri16").as_bytes()).unwrap_err();
        assert!(error.to_string().contains("ri16_le"));
    }

    #[test]
    fn damaged_metadata_never_panics() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let mut json = RETUNING.as_bytes().to_vec();
            json[rng.usize(..RETUNING.len())] = *rng.choice(b"-e90\"[{,\xff").unwrap();
            assert!(Meta::parse(&json).ok().is_none_or(|meta| !meta.captures.is_empty()));
        }
    }
}

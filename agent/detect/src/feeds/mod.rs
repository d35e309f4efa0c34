//! What other programs print, in; observations out. Each record's format is told from its content.
//!
//! A [`Reader`] takes a stream and goes on after a bad record. [`read_events`] and [`read_camera`] take
//! the body of a request, all or nothing.

mod adsb;
mod camera;
mod clock;
mod error;
mod event;
mod gpsd;
mod json;
mod receivers;
mod split;

use std::sync::Arc;

pub use clock::Clock;
use clock::Timeline;
pub use error::{FeedError, LineError};
pub use gpsd::{ClockCheck, GnssFix};
use rooivalk_contracts::{Confidence, Timestamp};
use serde_json::Value;
pub use split::MAX_RECORD_LEN;
use split::{Record, Splitter};

use crate::{Observation, SensorKind};

/// The most observations in one request.
pub const MAX_EVENTS: usize = 10_000;

/// The most objects and lists in one record. Parsed, each takes up to 100 times the room of its text.
const MAX_BRACKETS: usize = 30_000;

/// What a record holds.
#[derive(Debug, Clone, PartialEq)]
#[expect(clippy::large_enum_variant, reason = "nearly every item is an observation")]
pub enum Item {
    /// A finding.
    Observation(Observation),
    /// The node's own position and time.
    Fix(GnssFix),
    /// gpsd has said hello, and sends nothing more until it gets [`GPSD_WATCH`].
    GpsdGreeting,
    /// A record that was understood and has nothing to report, such as a heartbeat.
    Nothing,
}

/// Asks gpsd for its reports.
pub const GPSD_WATCH: &[u8] = b"?WATCH={\"enable\":true,\"json\":true}\n";

/// Reads one feed, whose formats may be mixed.
#[derive(Debug)]
pub struct Reader {
    splitter: Splitter,
    formats: Formats,
}

impl Reader {
    /// A reader whose observations carry the name `sensor`, unless they bring their own.
    pub fn new(sensor: Arc<str>, clock: Clock) -> Self {
        let context = Context { sensor, timeline: Timeline::new(clock) };
        let formats = Formats { context, traffic: adsb::Traffic::default(), only_cameras: false };
        Self { splitter: Splitter::default(), formats }
    }

    /// Reads the records that `bytes`, received at `now`, complete.
    pub fn push(
        &mut self,
        bytes: &[u8],
        now: Timestamp,
        mut each: impl FnMut(Result<Item, LineError>),
    ) {
        self.formats.context.timeline.receive(now);
        self.splitter.push(bytes, &mut |record| self.formats.read(record, &mut each));
    }

    /// Reads what is left at the end of a file or a message. The reader can then take another.
    pub fn finish(&mut self, mut each: impl FnMut(Result<Item, LineError>)) {
        self.splitter.finish(&mut |record| self.formats.read(record, &mut each));
    }

    fn read_all(mut self, body: &[u8], now: Timestamp) -> Result<Vec<Observation>, LineError> {
        let mut read = Ok(Vec::new());
        self.formats.context.timeline.receive(now);
        let mut on_record = |record: Record<'_>| {
            let line = record.line;
            if read.is_err() {
                return;
            }
            self.formats.read(record, &mut |item| match (&mut read, item) {
                (Ok(all), Ok(Item::Observation(seen))) if all.len() < MAX_EVENTS => all.push(seen),
                (Ok(_), Ok(Item::Observation(_))) => read = Err(FeedError::TooMany.at(line)),
                (Ok(_), Err(error)) => read = Err(error),
                _ => {}
            });
        };
        self.splitter.push(body, &mut on_record);
        self.splitter.finish(&mut on_record);
        read
    }
}

/// The observations in a body of any feed format, received at `now`.
pub fn read_events(
    body: &[u8],
    now: Timestamp,
    sensor: &Arc<str>,
) -> Result<Vec<Observation>, LineError> {
    Reader::new(sensor.clone(), Clock::Live).read_all(body, now)
}

/// As [`read_events`], for a camera's webhook. Other formats are refused, so that a camera's token
/// cannot be used to speak as another sensor.
pub fn read_camera(
    body: &[u8],
    now: Timestamp,
    sensor: &Arc<str>,
) -> Result<Vec<Observation>, LineError> {
    if body.trim_ascii().is_empty() {
        return Err(FeedError::NotCamera.at(1));
    }
    let mut reader = Reader::new(sensor.clone(), Clock::Live);
    reader.formats.only_cameras = true;
    reader.read_all(body, now)
}

/// Whether a file that starts with `head` is text with a line of JSON or SBS in it.
pub fn is_feed(head: &[u8]) -> bool {
    let text = String::from_utf8_lossy(head);
    let mut lines = text.split(['\n', '\r']).map(split::trim);
    // A serial log has a little noise in it, while raw samples are mostly noise.
    let legible = text.chars().filter(|c| c.is_ascii_graphic() || c.is_ascii_whitespace()).count();
    legible * 4 >= head.len() * 3 && lines.any(|line| split::opens_json(line) || adsb::is_sbs(line))
}

/// What every format needs to make an observation.
#[derive(Debug)]
struct Context {
    sensor: Arc<str>,
    timeline: Timeline,
}

impl Context {
    fn observation(
        &self,
        time: Timestamp,
        kind: SensorKind,
        class: &'static str,
        drone: bool,
        score: f64,
    ) -> Observation {
        Observation::new(time, self.sensor.clone(), kind, class, drone, Confidence::rounded(score))
    }
}

#[derive(Debug)]
struct Formats {
    context: Context,
    traffic: adsb::Traffic,
    only_cameras: bool,
}

type Outcome = Result<Item, FeedError>;

impl From<Option<Observation>> for Item {
    fn from(seen: Option<Observation>) -> Self {
        seen.map_or(Self::Nothing, Self::Observation)
    }
}

impl Formats {
    fn read(&mut self, record: Record<'_>, each: &mut dyn FnMut(Result<Item, LineError>)) {
        let mut each = |outcome: Outcome| each(outcome.map_err(|cause| cause.at(record.line)));
        match &record.text {
            Ok(text) if has_too_many_brackets(text) => each(Err(FeedError::TooIntricate)),
            Ok(text) if split::opens_json(text) => {
                for value in serde_json::Deserializer::from_str(text).into_iter() {
                    match value {
                        Ok(value) => self.read_json(&value, &mut each),
                        Err(error) => each(Err(FeedError::from_syntax(&error))),
                    }
                }
            }
            Ok(text) if adsb::is_sbs(text) && !self.only_cameras => {
                each(self.traffic.read_sbs(text, &mut self.context));
            }
            Ok(_) => each(Err(FeedError::PlainText)),
            Err(cause) => each(Err(cause.clone())),
        }
    }

    fn read_json(&mut self, value: &Value, each: &mut dyn FnMut(Outcome)) {
        let context = &mut self.context;
        let has = |key| value.get(key).is_some();
        let is_droneid = receivers::is_droneid(value);
        match value.as_array() {
            Some(list) if !is_droneid => list.iter().for_each(|one| self.read_json(one, each)),
            _ if has("event") && (has("detection") || has("alerts")) => {
                camera::read_detector(value, context, each);
            }
            _ if has("after") => each(camera::read_frigate(&value["after"], context)),
            _ if self.only_cameras => each(Err(FeedError::NotCamera)),
            _ if is_droneid => each(Ok(receivers::read_droneid(value, context))),
            _ if has("drone_lat") || has("basic_id") => {
                each(Ok(receivers::read_mesh_mapper(value, context)))
            }
            _ if receivers::is_dragonsync(value) => {
                each(receivers::read_dragonsync(value, context))
            }
            _ if value["aircraft"].is_array() => adsb::read_document(value, context, each),
            _ if has("confidence") || has("drone") => each(event::read(value, context)),
            _ if gpsd::is_report(value) => each(Ok(gpsd::read(value))),
            _ if has("model") => each(read_rtl_433(value, context)),
            _ if has("class") => each(event::read(value, context)),
            // What an ESP32 and rtl_433 say of themselves.
            _ if ["heartbeat", "frames", "center_frequency", "lvl"].into_iter().any(has) => {
                each(Ok(Item::Nothing));
            }
            _ => each(Err(FeedError::UnknownFormat)),
        }
    }
}

fn has_too_many_brackets(text: &str) -> bool {
    text.len() > MAX_BRACKETS
        && memchr::memchr2_iter(b'{', b'[', text.as_bytes()).nth(MAX_BRACKETS).is_some()
}

/// A weather station, tyre sensor or door bell: never a drone. Its ID and readings are someone else's, and are left.
fn read_rtl_433(line: &Value, context: &mut Context) -> Outcome {
    let time = context.timeline.stamp(&line["time"])?;
    let mut seen = context.observation(time, SensorKind::External, "ism_device", false, 0.95);
    let megahertz = json::number(&line["freq"]).or(json::number(&line["freq1"]));
    seen.features
        .extend(megahertz.map(|megahertz| ("center_hz".into(), (megahertz * 1e6).round())));
    seen.features.extend(json::number(&line["snr"]).map(|snr| ("snr_db".into(), snr)));
    Ok(Item::Observation(seen))
}

#[cfg(test)]
mod tests;

//! ADS-B from dump1090 or readsb, as SBS lines or as `aircraft.json`. Only category B6 is a drone.

use std::borrow::Cow;
use std::collections::HashMap;
use std::time::Duration;

use rooivalk_contracts::{Position, Timestamp};
use serde_json::Value;

use super::json::{number, position, text};
use super::{Context, FeedError, Item, Outcome, clock};
use crate::resaved::unquote;
use crate::{Aircraft, Observation, SensorKind};

const METRES_PER_FOOT: f64 = 0.3048;
const MPS_PER_KNOT: f64 = 1852.0 / 3600.0;
const SBS_FIELDS: usize = 22;
/// Several times what a receiver near a large airport sees.
const MAX_AIRCRAFT: usize = 4096;
/// After this, what an aircraft last said is not repeated.
const STALE: Duration = Duration::from_secs(60);

/// What is known of one aircraft, in the feed's units.
#[derive(Debug, Clone, Copy, Default)]
struct State {
    /// Above the ellipsoid where the aircraft says so, and by pressure otherwise.
    feet: Option<f64>,
    knots: Option<f64>,
    track_deg: Option<f64>,
    on_ground: bool,
}

impl State {
    fn observe(
        self,
        address: &str,
        uncrewed: bool,
        position: Option<Position>,
        time: Timestamp,
        context: &Context,
    ) -> Observation {
        let within = |value: Option<f64>, least, most, scale: f64| {
            value
                .filter(|value| (least..=most).contains(value))
                .map(|value| (value * scale).round() as f32)
        };
        let aircraft = Some(Aircraft {
            // A leading `~` marks a number that a ground station made up.
            id: (!address.starts_with('~')).then(|| address.to_owned()),
            address: Some(address.to_owned()),
            transport: Some("ads-b".into()),
            position,
            height_m: self.on_ground.then_some(0.0),
            altitude_m: within(
                self.feet.filter(|_| !self.on_ground),
                -2000.0,
                130_000.0,
                METRES_PER_FOOT,
            ),
            speed_mps: within(self.knots, 0.0, 3000.0, MPS_PER_KNOT),
            course_deg: within(self.track_deg, 0.0, 360.0, 1.0),
            ..Aircraft::default()
        });
        let class = if uncrewed { "uncrewed_aircraft" } else { Observation::CREWED_AIRCRAFT };
        Observation {
            aircraft,
            ..context.observation(time, SensorKind::External, class, uncrewed, 0.95)
        }
    }
}

fn address(written: &str) -> Option<String> {
    let digits = written.trim_prefix('~');
    (digits.len() == 6 && digits.bytes().all(|digit| digit.is_ascii_hexdigit()))
        .then(|| written.to_ascii_lowercase())
}

/// Reads `aircraft.json`. A crewed aircraft with no position explains nothing, and is passed over.
pub(super) fn read_document(
    document: &Value,
    context: &mut Context,
    each: &mut dyn FnMut(Outcome),
) {
    let written = match context.timeline.stamp(&document["now"]) {
        Ok(written) => written,
        Err(error) => return each(Err(error)),
    };
    let observe = |entry: &Value| {
        let address = address(text(&entry["hex"])?)?;
        let category = text(&entry["category"]).unwrap_or_default().to_ascii_uppercase();
        let fresh = |key| {
            Some(number(&entry[key]).unwrap_or(0.0)).filter(|age_s| *age_s <= STALE.as_secs_f64())
        };
        let fix = position(entry, "lat", "lon").zip(fresh("seen_pos"));
        let uncrewed = category == "B6";
        let age_s = fix.map(|(_, age_s)| age_s).or(fresh("seen").filter(|_| uncrewed))?;
        let state = State {
            // Pressure altitude is close enough to explain a sound, but not to report of a drone.
            feet: number(&entry["alt_geom"]).or(number(&entry["alt_baro"]).filter(|_| !uncrewed)),
            knots: number(&entry["gs"]),
            track_deg: number(&entry["track"]),
            on_ground: entry["alt_baro"] == "ground",
        };
        let (position, time) = (fix.map(|(position, _)| position), clock::before(written, age_s));
        // Set C is vehicles and obstacles.
        (!category.starts_with('C'))
            .then(|| state.observe(&address, uncrewed, position, time, context))
    };
    let mut seen: Vec<_> =
        document["aircraft"].as_array().into_iter().flatten().filter_map(observe).collect();
    seen.sort_by_key(|seen| seen.time);
    if seen.is_empty() {
        each(Ok(Item::Nothing));
    }
    seen.into_iter().for_each(|seen| each(Ok(Item::Observation(seen))));
}

/// The line as a receiver writes it.
fn plain(line: &str) -> Cow<'_, str> {
    if !line.contains(['"', ';', '\t', '|']) {
        return line.into();
    }
    let mut bytes = Vec::new();
    unquote(line.as_bytes(), &mut bytes);
    String::from_utf8_lossy_owned(bytes).into()
}

pub(super) fn is_sbs(line: &str) -> bool {
    let kinds = ["MSG", "MLAT", "SEL", "ID", "AIR", "STA", "CLK"];
    plain(line).split_once(',').is_some_and(|(kind, rest)| {
        kinds.iter().any(|known| known.eq_ignore_ascii_case(kind))
            && rest.trim_start().starts_with(|c: char| c.is_ascii_digit() || c == ',')
    })
}

/// Joins SBS lines by address, as each fills only some of the fields.
#[derive(Debug, Default)]
pub(super) struct Traffic(HashMap<String, (Timestamp, State)>);

impl Traffic {
    /// Gives an observation for each line with a position.
    pub fn read_sbs(&mut self, line: &str, context: &mut Context) -> Outcome {
        let line = plain(line);
        let fields: Vec<_> = line.split(',').map(str::trim).take(SBS_FIELDS).collect();
        if !line.starts_with(['M', 'm']) {
            return Ok(Item::Nothing);
        } else if fields.len() < SBS_FIELDS {
            return Err(FeedError::Cut);
        }
        let address = address(fields[4])
            .ok_or_else(|| FeedError::invalid("field 5", "it is not an ICAO address"))?;
        let time = context
            .timeline
            .stamp(&format!("{} {}", fields[6].replace('/', "-"), fields[7]).into())?;
        // An `H` marks a value that comes from GNSS.
        let values = [11, 12, 13, 14, 15].map(|at| fields[at].trim_end_matches(['H', 'h']));
        let number = |value: &str| value.parse::<f64>().ok().filter(|number| number.is_finite());
        if values.iter().any(|value| !value.is_empty() && number(value).is_none()) {
            return Err(FeedError::invalid("fields 12 to 16", "one of them is not a number"));
        }
        let [feet, knots, track_deg, lat, lon] = values.map(number);

        let known = self.0.remove(&address).filter(|(heard, _)| time.since(*heard) <= STALE);
        let known = known.map_or_default(|(_, state)| state);
        let state = State {
            feet: feet.or(known.feet),
            knots: knots.or(known.knots),
            track_deg: track_deg.or(known.track_deg),
            on_ground: number(fields[21]).map_or(known.on_ground, |flag| flag != 0.0),
        };
        let position = lat.zip(lon).and_then(|(lat, lon)| Position::new(lat, lon));
        let seen = position.map(|_| state.observe(&address, false, position, time, context));
        if self.0.len() == MAX_AIRCRAFT {
            // Those still about fill their fields again within a second or two.
            self.0.clear();
        }
        self.0.insert(address, (time, state));
        Ok(seen.into())
    }
}

//! The agent's own format: what `classify --emit observations` prints, and other programs may send.

use std::borrow::Cow;
use std::collections::BTreeMap;

use rooivalk_contracts::text::printable;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Context, FeedError, Item, Outcome, json};
use crate::{Aircraft, Emitter, Observation, Operator, SensorKind};

const MAX_TEXT_CHARS: usize = 64;
const MAX_FEATURES: usize = 64;

/// Needs only `confidence`, and `class` or `drone`. Other keys than an observation's are passed over.
pub(super) fn read(line: &Value, context: &mut Context) -> Outcome {
    let class = field::<String>(line, "class")?.map(|class| json::snake_case(&class));
    let (class, drone) = match (class.filter(|class| !class.is_empty()), field(line, "drone")?) {
        (Some(class), Some(drone)) => (class, drone),
        (Some(class), None) => (class.clone(), json::names_a_drone(&class)),
        (None, Some(drone)) => (if drone { "drone" } else { "other" }.into(), drone),
        (None, None) => return Err(FeedError::Missing("class")),
    };
    let confidence = field(line, "confidence")?.ok_or(FeedError::Missing("confidence"))?;
    let kind = field(line, "kind")?.unwrap_or(SensorKind::External);
    let sensor = tidy(field(line, "sensor")?).map_or_else(|| context.sensor.clone(), Into::into);
    let aircraft = field(line, "aircraft")?.map(tidy_aircraft).transpose()?;
    let operator = field(line, "operator")?.map(|Operator { id, position, description }| {
        Operator { id: tidy(id), position, description: tidy(description) }
    });
    let emitter = field(line, "emitter")?.map(check_emitter).transpose()?;
    let features: BTreeMap<String, f64> = field(line, "features")?.unwrap_or_default();
    if features.len() > MAX_FEATURES {
        return Err(FeedError::invalid("features", "there are more than 64"));
    }
    let features =
        features.into_iter().map(|(name, value)| (printable(&name, MAX_TEXT_CHARS).into(), value));
    let time = match field(line, "time")? {
        Some(time) => context.timeline.stated(time),
        None => {
            let sender = aircraft
                .as_ref()
                .and_then(|known| known.id.as_deref().or(known.address.as_deref()));
            context.timeline.undated(sender.unwrap_or(&sensor))
        }
    };
    let bare = Observation::new(time, sensor, kind, class, drone, confidence);
    Ok(Item::Observation(Observation {
        aircraft,
        operator,
        emitter,
        features: features.collect(),
        ..bare
    }))
}

fn field<T: DeserializeOwned>(line: &Value, key: &'static str) -> Result<Option<T>, FeedError> {
    serde::Deserialize::deserialize(&line[key]).map_err(|error| FeedError::invalid(key, error))
}

fn tidy(text: Option<String>) -> Option<String> {
    text.map(|text| printable(text.trim(), MAX_TEXT_CHARS)).filter(|text| !text.is_empty())
}

fn tidy_aircraft(aircraft: Aircraft) -> Result<Aircraft, FeedError> {
    for (name, value, least, most) in [
        ("height_m", aircraft.height_m, -999.0, 50_000.0),
        ("altitude_m", aircraft.altitude_m, -999.0, 50_000.0),
        ("speed_mps", aircraft.speed_mps, 0.0, 2000.0),
        ("course_deg", aircraft.course_deg, 0.0, 360.0),
        ("rssi_dbm", aircraft.rssi_dbm, -200.0, 50.0),
    ] {
        if value.is_some_and(|value| !(least..=most).contains(&value)) {
            let why = format!("`{name}` runs from {least} to {most}, and is left out when unknown");
            return Err(FeedError::invalid("aircraft", why));
        }
    }
    let word = |word: Option<Cow<'static, str>>| tidy(word.map(Cow::into_owned)).map(Cow::from);
    Ok(Aircraft {
        id: tidy(aircraft.id),
        address: tidy(aircraft.address),
        transport: word(aircraft.transport),
        maker: word(aircraft.maker),
        airframe: word(aircraft.airframe),
        ..aircraft
    })
}

fn check_emitter(emitter: Emitter) -> Result<Emitter, FeedError> {
    let radio = |hertz| (0.0..1e12).contains(&hertz);
    let possible =
        radio(emitter.center_hz) && radio(emitter.bandwidth_hz) && emitter.snr_db.abs() < 1e3;
    possible
        .then_some(emitter)
        .ok_or_else(|| FeedError::invalid("emitter", "a frequency or level is out of range"))
}

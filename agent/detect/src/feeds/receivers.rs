//! Other people's Remote ID receivers: DroneID, DragonSync and drone-mesh-mapper.

use std::borrow::Cow;

use rooivalk_contracts::Timestamp;
use serde_json::Value;

use super::json::{nonzero, number, position, text};
use super::{Context, Item, Outcome};
use crate::remote_id::{Claim, airframe};
use crate::{Aircraft, Observation, SensorKind};

const BASIC_ID: &str = "Basic ID";
const LOCATION: &str = "Location/Vector Message";
const SELF_ID: &str = "Self-ID Message";
const SYSTEM: &str = "System Message";
const OPERATOR_ID: &str = "Operator ID Message";
const FREQUENCY: &str = "Frequency Message";
const AUTH: &str = "Authentication Message";

/// DJI's own broadcast, which these feeds pass on from a radio beside them.
const DJI_CLASS: &str = "dji_droneid";
/// Stands for the ID of a DJI broadcast that was heard, but not read.
const ALERT: &str = "drone-alert";

/// The objects of one DroneID record: a list of them, or a single one from an ESP32.
fn parts(record: &Value) -> &[Value] {
    record.as_array().map_or(std::slice::from_ref(record), Vec::as_slice)
}

pub(super) fn is_droneid(record: &Value) -> bool {
    let names = [BASIC_ID, LOCATION, SELF_ID, SYSTEM, OPERATOR_ID, AUTH];
    parts(record).iter().any(|part| names.iter().any(|name| part.get(name).is_some()))
}

pub(super) fn read_droneid(record: &Value, context: &mut Context) -> Item {
    let all = |name| parts(record).iter().filter_map(move |part| part.get(name));
    let first = |name| all(name).next().unwrap_or(&Value::Null);
    // The address and the signal stand beside the messages or inside one.
    let anywhere = |key| {
        let messages = [BASIC_ID, LOCATION, SELF_ID, SYSTEM, OPERATOR_ID].into_iter().flat_map(all);
        parts(record).iter().chain(messages).find_map(|part| part.get(key)).unwrap_or(&Value::Null)
    };
    let (location, system) = (first(LOCATION), first(SYSTEM));
    // In an ESP32's System message, `latitude` is the aircraft's again.
    let operator_position = match record.is_array() && system.get("operator_lat").is_none() {
        true => position(system, "latitude", "longitude"),
        false => position(system, "operator_lat", "operator_lon"),
    };
    let mut claim = Claim {
        address: address(anywhere("MAC")),
        transport: Some("droneid"),
        airframe: all(BASIC_ID).find_map(|basic| build(&basic["ua_type"])),
        position: position(location, "latitude", "longitude"),
        altitude_m: number(&location["geodetic_altitude"]),
        height_m: number(&location["height_agl"]),
        speed_mps: number(&location["speed"]),
        course_deg: number(&location["direction"]),
        emergency: location["op_status"] == "Emergency" || location["status"] == 3,
        rssi_dbm: number(anywhere("RSSI")),
        operator_id: text(&first(OPERATOR_ID)["operator_id"]).map(Cow::from),
        operator_position: operator_position.or(position(system, "home_lat", "home_lon")),
        description: text(&first(SELF_ID)["text"]).map(Cow::from),
        ..Claim::default()
    };
    let ids = || {
        all(BASIC_ID).filter_map(|basic| Some((text(&basic["id"])?, id_type(&basic["id_type"]))))
    };
    ids().for_each(|(id, id_type)| claim.offer_id(id.into(), id_type));
    let time = context.timeline.undated(sender(&claim));
    let is_alert = ids().any(|(id, _)| id.starts_with(ALERT));
    let megahertz = nonzero(&first(FREQUENCY)["frequency"]);
    observe(claim, is_alert, megahertz, time, context)
}

pub(super) fn is_dragonsync(line: &Value) -> bool {
    text(&line["id"]).is_some_and(|id| id.starts_with("drone-"))
        && ["pilot_lat", "track_type", "id_type"].iter().any(|key| line.get(key).is_some())
}

pub(super) fn read_dragonsync(line: &Value, context: &mut Context) -> Outcome {
    let mut claim = Claim {
        address: address(&line["mac"]),
        transport: Some("dragonsync"),
        airframe: build(&line["ua_type"]),
        position: position(line, "lat", "lon").or(position(line, "latitude", "longitude")),
        altitude_m: nonzero(&line["alt"]),
        height_m: nonzero(&line["height"]),
        speed_mps: nonzero(&line["speed"]),
        course_deg: nonzero(&line["direction"]),
        emergency: line["op_status"] == "Emergency",
        rssi_dbm: nonzero(&line["rssi"]),
        operator_id: text(&line["operator_id"]).map(Cow::from),
        operator_position: position(line, "pilot_lat", "pilot_lon")
            .or(position(line, "home_lat", "home_lon")),
        description: text(&line["description"]).map(Cow::from),
        ..Claim::default()
    };
    let id = text(&line["id"]).unwrap_or_default();
    claim.offer_id(id.trim_prefix("drone-").into(), id_type(&line["id_type"]));
    let time = match &line["observed_at"] {
        written if nonzero(written).is_some() => context.timeline.stamp(written)?,
        _ => context.timeline.undated(sender(&claim)),
    };
    // Only DJI's broadcast comes with a frequency and no address.
    let megahertz = nonzero(&line["freq_mhz"]).filter(|_| claim.address.is_none());
    Ok(observe(claim, id.starts_with(ALERT), megahertz, time, context))
}

pub(super) fn read_mesh_mapper(line: &Value, context: &mut Context) -> Item {
    let mut claim = Claim {
        address: address(&line["mac"]),
        transport: Some("mesh-mapper"),
        position: position(line, "drone_lat", "drone_long"),
        altitude_m: nonzero(&line["drone_altitude"]),
        rssi_dbm: number(&line["rssi"]),
        operator_position: position(line, "pilot_lat", "pilot_long"),
        ..Claim::default()
    };
    claim.offer_id(text(&line["basic_id"]).unwrap_or_default().into(), 1);
    let time = context.timeline.undated(sender(&claim));
    observe(claim, false, None, time, context)
}

fn observe(
    claim: Claim<'_>,
    is_alert: bool,
    dji_megahertz: Option<f64>,
    time: Timestamp,
    context: &Context,
) -> Item {
    let mut seen = if is_alert {
        // It is a signal with a DJI's shape and no more: its position may be the receiver's own.
        let rssi_dbm =
            claim.rssi_dbm.filter(|dbm| (-200.0..0.0).contains(dbm)).map(|dbm| dbm as f32);
        let aircraft =
            Some(Aircraft { maker: Some("DJI".into()), rssi_dbm, ..Aircraft::default() });
        Observation { aircraft, ..context.observation(time, SensorKind::Rf, DJI_CLASS, true, 0.75) }
    } else if dji_megahertz.is_some() {
        Claim { class: Some(DJI_CLASS), maker: Some("DJI"), ..claim }
            .into_observation(time, &context.sensor)
    } else {
        claim.into_observation(time, &context.sensor)
    };
    seen.features
        .extend(dji_megahertz.map(|megahertz| ("center_hz".into(), (megahertz * 1e6).round())));
    Item::Observation(seen)
}

fn sender<'a>(claim: &'a Claim<'_>) -> &'a str {
    claim.address.as_deref().or(claim.id.as_deref()).unwrap_or_default()
}

/// A MAC address as our own receiver writes it, so that the two join.
fn address(value: &Value) -> Option<String> {
    let written = text(value)?.get(..17)?.to_ascii_lowercase().replace('-', ":");
    let is_mac =
        written.split(':').all(|byte| byte.len() == 2 && u8::from_str_radix(byte, 16).is_ok());
    (is_mac && written != "00:00:00:00:00:00").then_some(written)
}

fn id_type(value: &Value) -> u8 {
    let name = text(value).unwrap_or_default();
    let named =
        [("CAA", 2), ("UTM", 3), ("Session", 4)].into_iter().find(|(word, _)| name.contains(word));
    number(value).map_or(named.map_or(1, |(_, code)| code), |code| code as u8)
}

/// From a UA type's number, or its name.
fn build(ua_type: &Value) -> Option<&'static str> {
    if let Some(code) = number(ua_type) {
        return airframe(code as u8);
    }
    let name = text(ua_type)?.to_lowercase();
    (1..15).filter_map(airframe).find(|known| name.contains(known))
}

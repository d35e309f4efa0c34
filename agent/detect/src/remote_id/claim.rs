//! From what an aircraft sent to what may be repeated: sentinels and impossible values become `None`.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use rooivalk_contracts::{Confidence, Position, Timestamp, text};

use super::message::{BasicId, Fields, decode, is_plain};
use super::{Broadcast, Checksum, maker};
use crate::observation::trimmed;
use crate::{Aircraft, Observation, Operator, SensorKind};

/// The class of an observation that comes from a Remote ID broadcast.
const CLASS: &str = "remote_id";
/// A broadcast proves a transmitter, but nothing authenticates what it says.
const CONFIDENCE: f64 = 0.95;
const EMERGENCY: u8 = 3;
/// Longer than any field of Remote ID. Other receivers pass on text of any length.
const MAX_TEXT_CHARS: usize = 64;
/// What transmitters and receivers put where they have no ID. Many aircraft would share each.
const PLACEHOLDERS: [&str; 7] =
    ["none", "null", "unknown", "undefined", "n/a", "alert", "drone-alert"];

/// What one broadcast claims, as it was sent. Feeds from other Remote ID receivers fill this in too.
#[derive(Debug, Clone, Default)]
pub(crate) struct Claim<'a> {
    /// `remote_id`, unless this names another class.
    pub class: Option<&'static str>,
    pub id: Option<Cow<'a, str>>,
    /// Set when `id` is no serial number: the same aircraft may send that too.
    pub other_id_type: Option<u8>,
    pub address: Option<String>,
    pub transport: Option<&'static str>,
    pub maker: Option<&'static str>,
    pub airframe: Option<&'static str>,
    pub position: Option<Position>,
    pub altitude_m: Option<f64>,
    pub height_m: Option<f64>,
    pub speed_mps: Option<f64>,
    pub course_deg: Option<f64>,
    pub emergency: bool,
    pub rssi_dbm: Option<f64>,
    pub operator_id: Option<Cow<'a, str>>,
    pub operator_position: Option<Position>,
    pub description: Option<Cow<'a, str>>,
}

impl<'a> Claim<'a> {
    #[inline]
    pub(super) fn from_broadcast(broadcast: &Broadcast<'a>) -> Option<Self> {
        if broadcast.checksum == Checksum::Bad {
            return None;
        }
        let messages = decode(broadcast.payload)?;
        let mut claim = Self {
            address: broadcast.mac.map(super::Mac::text),
            transport: Some(broadcast.transport.as_str()),
            maker: broadcast.mac.and_then(maker::by_address).map(|prefix| prefix.maker),
            rssi_dbm: broadcast.rssi_dbm.map(f64::from),
            ..Self::default()
        };
        messages.iter().for_each(|message| claim.add(&message.fields));
        Some(claim)
    }

    #[inline(always)]
    fn add(&mut self, fields: &Fields<'a>) {
        match fields {
            Fields::BasicId(basic) => self.add_basic_id(basic),
            Fields::Location(location) => {
                self.position = Position::new(location.lat, location.lon);
                self.altitude_m = Some(location.alt_geo_m);
                self.height_m = Some(location.height_m);
                self.speed_mps = Some(location.speed_h_mps);
                self.course_deg = Some(location.direction_deg);
                // No other status is used: aircraft in flight say "ground" or "undeclared".
                self.emergency = location.status == EMERGENCY;
            }
            Fields::System(system) => {
                self.operator_position = Position::new(system.operator_lat, system.operator_lon);
            }
            Fields::SelfId(own) => {
                self.description = Some(String::from_utf8_lossy(own.description_hex.bytes));
            }
            Fields::OperatorId(operator) => {
                self.operator_id = Some(String::from_utf8_lossy(operator.operator_id_hex.bytes));
            }
            Fields::Auth(_) => {}
        }
    }

    fn add_basic_id(&mut self, basic: &BasicId<'a>) {
        self.airframe = self.airframe.or(airframe(basic.ua_type));
        // Hex keeps two binary IDs apart, which replacement characters would not.
        let id = basic.uas_id.map_or_else(|| hex::encode(basic.uas_id_hex.bytes).into(), Cow::from);
        self.offer_id(id, basic.id_type);
    }

    /// Keeps the best of an aircraft's IDs: its serial number, or else the first that names it.
    pub fn offer_id(&mut self, id: Cow<'a, str>, id_type: u8) {
        let is_serial = id_type == BasicId::SERIAL;
        if identifies(&id) && (self.id.is_none() || is_serial && self.other_id_type.is_some()) {
            self.id = Some(id);
            self.other_id_type = (!is_serial).then_some(id_type);
        }
    }

    #[inline]
    pub fn into_observation(self, time: Timestamp, sensor: &Arc<str>) -> Observation {
        // Before its fix a module sends zeros, not sentinels. Only a barometer that has left zero counts.
        let fixed = self.position.is_some();
        let height_m = level(self.height_m).filter(|metres| fixed || *metres > 1.0);
        let if_fixed = |value: Option<f64>| value.filter(|_| fixed);
        let id = self.id.as_deref().and_then(cleaned);
        let aircraft = Some(Aircraft {
            maker: id.as_deref().and_then(maker::maker_of_serial).or(self.maker).map(Cow::from),
            id,
            address: self.address,
            transport: self.transport.map(Cow::from),
            airframe: self.airframe.map(Cow::from),
            position: self.position,
            height_m,
            altitude_m: level(if_fixed(self.altitude_m)),
            speed_mps: within(if_fixed(self.speed_mps), 0.0, 254.25),
            course_deg: within(if_fixed(self.course_deg), 0.0, 360.0)
                .map(|deg| if deg < 360.0 { deg } else { 0.0 }),
            rssi_dbm: within(self.rssi_dbm, -127.0, -1.0),
        });

        let operator = Operator {
            id: self.operator_id.as_deref().filter(|id| identifies(id)).and_then(cleaned),
            position: self.operator_position,
            description: self.description.as_deref().and_then(cleaned),
        };
        let operator = (operator != Operator::default()).then_some(operator);

        let mut features = BTreeMap::new();
        if self.emergency {
            features.insert("emergency".into(), 1.0);
        }
        if let Some(id_type) = self.other_id_type {
            features.insert("id_type".into(), id_type.into());
        }
        Observation {
            time,
            sensor: sensor.clone(),
            kind: SensorKind::RemoteId,
            class: self.class.unwrap_or(CLASS).into(),
            drone: true,
            confidence: Confidence::rounded(CONFIDENCE),
            aircraft,
            operator,
            emitter: None,
            features,
            attachments: Vec::new(),
        }
    }
}

/// The name of a UA type, if it says anything.
pub(crate) fn airframe(ua_type: u8) -> Option<&'static str> {
    const NAMES: [&str; 14] = [
        "aeroplane",
        "multirotor",
        "gyroplane",
        "hybrid lift",
        "ornithopter",
        "glider",
        "kite",
        "free balloon",
        "captive balloon",
        "airship",
        "parachute",
        "rocket",
        "tethered aircraft",
        "ground obstacle",
    ];
    NAMES.get(usize::from(ua_type.checked_sub(1)?)).copied()
}

fn identifies(id: &str) -> bool {
    let id = trimmed(id);
    id.bytes().any(|byte| byte != b'0') && !PLACEHOLDERS.iter().any(|p| p.eq_ignore_ascii_case(id))
}

fn cleaned(text: &str) -> Option<String> {
    let text = trimmed(text);
    let plain = text.len() <= MAX_TEXT_CHARS && is_plain(text);
    (!text.is_empty())
        .then(|| if plain { text.to_owned() } else { text::printable(text, MAX_TEXT_CHARS) })
}

/// A height or altitude, without the two ends of its encoding: all zeros is unknown, all ones is filler.
fn level(metres: Option<f64>) -> Option<f32> {
    within(metres, -999.0, 31_767.0)
}

fn within(value: Option<f64>, least: f64, most: f64) -> Option<f32> {
    value.filter(|value| (least..=most).contains(value)).map(|value| value as f32)
}

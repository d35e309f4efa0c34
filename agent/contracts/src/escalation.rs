//! A packet with the facts that its seven fields have no room for.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::{EdgeEscalationPacket, InvalidValue, RiskLevel, Timestamp, word_enum};

/// A packet and its context, before the store numbers and signs it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Escalation {
    /// The seven fields.
    pub packet: EdgeEscalationPacket,
    /// When the deciding observation was made.
    pub observed_at: Timestamp,
    /// The incident. A packet that stands alone names its own `event_id`.
    pub incident: Uuid,
    /// Where the incident stands.
    pub state: IncidentState,
    /// The risk, which is also the lane.
    pub risk: RiskLevel,
    /// The aircraft's ID, or the emitter's class and band.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub subject: Option<String>,
    /// Where the aircraft is, when known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub position: Option<Position>,
    /// Whether this is a drill.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub test: bool,
}

word_enum!(
    /// Where an incident stands.
    IncidentState {
        /// Its first packet.
        Open = "open",
        /// Something changed, or it is still going on.
        Update = "update",
        /// Its last packet.
        Closed = "closed",
    }
);

/// A place on WGS 84, to 1e-7 degrees.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "Degrees")]
pub struct Position {
    lat: f64,
    lon: f64,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Degrees {
    /// Degrees north.
    lat: f64,
    /// Degrees east.
    lon: f64,
}

impl Position {
    /// `None` when out of range, and for 0/0, which receivers send when they have no fix.
    pub fn new(lat: f64, lon: f64) -> Option<Self> {
        let [lat, lon] = [lat, lon].map(|degrees| (degrees * 1e7).round() / 1e7 + 0.0);
        (lat.abs() <= 90.0 && lon.abs() <= 180.0 && (lat, lon) != (0.0, 0.0))
            .then_some(Self { lat, lon })
    }

    /// Degrees north.
    pub const fn lat(self) -> f64 {
        self.lat
    }

    /// Degrees east.
    pub const fn lon(self) -> f64 {
        self.lon
    }
}

impl TryFrom<Degrees> for Position {
    type Error = InvalidValue;

    fn try_from(Degrees { lat, lon }: Degrees) -> Result<Self, InvalidValue> {
        let expected =
            "a position: lat runs from -90 to 90, lon from -180 to 180, and 0,0 means no fix";
        Self::new(lat, lon).ok_or_else(|| InvalidValue::new(format_args!("{lat},{lon}"), expected))
    }
}

/// Written `lat,lon`.
impl std::fmt::Display for Position {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{},{}", self.lat, self.lon)
    }
}

impl std::str::FromStr for Position {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        let degrees = |(lat, lon): (&str, &str)| {
            Some(Degrees { lat: lat.trim().parse().ok()?, lon: lon.trim().parse().ok()? })
        };
        text.split_once(',')
            .and_then(degrees)
            .ok_or_else(|| InvalidValue::new(text, "a position such as 56.0,-1.0"))?
            .try_into()
    }
}

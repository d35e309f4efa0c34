//! The sections of the config that fusion reads.

use std::path::PathBuf;
use std::time::Duration;

use rooivalk_contracts::cloud::{Mute, OwnAircraft};
use rooivalk_contracts::{Confidence, Name, Position, word_enum};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::units::{Metres, Span};

/// Every section that [`Rules`](super::Rules) are made from.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// `[site]`
    pub site: SiteSettings,
    /// `[[zone]]`
    #[serde(rename = "zone")]
    pub zones: Vec<ZoneSettings>,
    /// `[[own_aircraft]]`
    pub own_aircraft: Vec<OwnAircraft>,
    /// `[[mute]]`
    #[serde(rename = "mute")]
    pub mutes: Vec<Mute>,
    /// `[privacy]`
    pub privacy: Privacy,
    /// `[gate]`
    pub gate: GateSettings,
}

/// Where the site is.
#[derive(Debug, Clone, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SiteSettings {
    /// The point from which summaries give distance and bearing, such as `{ lat = 56.0, lon = -1.0 }`.
    /// Default: the node's own position from gpsd.
    pub position: Option<Position>,
    /// The time zone of `own_aircraft.hours`, such as `"Africa/Johannesburg"`. Default: the system's.
    pub timezone: Option<String>,
}

/// A circle, or the polygons of a GeoJSON file.
#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ZoneSettings {
    /// Its name in summaries and in `own_aircraft.zones`.
    pub name: Name,
    /// What a drone inside it means. Default: "protected".
    pub kind: Option<ZoneKind>,
    /// A circle's radius, such as `"150 m"`.
    pub radius: Option<Metres>,
    /// A circle's centre. Default: `site.position`.
    pub center: Option<Position>,
    /// A GeoJSON file of polygons, in place of a circle.
    pub geojson: Option<PathBuf>,
    /// The `name` property of the features to take from the file. Default: all of them.
    pub feature: Option<String>,
    /// The height where the zone starts. Default: a feature's `floor` property, or the ground.
    pub floor: Option<Metres>,
    /// The height where it ends. An aircraft that gives no height counts as below it.
    /// Default: a feature's `ceiling` property, or none.
    pub ceiling: Option<Metres>,
}

word_enum!(
    /// What a drone inside a zone means.
    ZoneKind {
        /// Nothing. The zone only names where the site's own aircraft may fly.
        Flight = "flight",
        /// No breach, but it may loiter or vanish there.
        Watch = "watch",
        /// A breach. The zone's edge is the fence.
        Protected = "protected",
    }
);

/// What may leave the node.
#[derive(Debug, Clone, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Privacy {
    /// Send an operator's position, ID and flight description with the evidence. Default: false.
    pub share_operator: bool,
    /// Send raw IQ, which can hold a pilot's position and other people's traffic. Default: false.
    pub share_iq: bool,
}

/// The thresholds behind labels and decisions.
#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct GateSettings {
    /// A packet with a lower confidence is marked `review`. Default: 0.65.
    pub review_below: Confidence,
    /// A packet with a lower confidence asks for cloud analysis. Default: 0.80.
    pub analysis_below: Confidence,
    /// How long a drone must stay near the site to be `loitering`. Default: "60s".
    pub loiter_after: Span,
    /// How far from a fence counts as near. Default: "500 m".
    pub loiter_within: Metres,
    /// The least speed of a `fast_ingress`, in metres a second. Default: 10.
    pub ingress_speed_mps: f64,
    /// How soon its course must reach a fence. Default: "30s".
    pub ingress_within: Span,
    /// How long a track inside a zone must be missing to be a `signal_loss`. Default: "15s".
    pub lost_after: Span,
    /// How long an incident must be silent to close. Default: "150s".
    pub close_after: Span,
    /// How long an uncertain packet of low or medium risk waits for its tools. Default: "800ms".
    pub tool_wait: Span,
}

impl Default for GateSettings {
    fn default() -> Self {
        let seconds = |seconds| Span(Duration::from_secs(seconds));
        Self {
            review_below: Confidence::rounded(0.65),
            analysis_below: Confidence::rounded(0.80),
            loiter_after: seconds(60),
            loiter_within: Metres(500.0),
            ingress_speed_mps: 10.0,
            ingress_within: seconds(30),
            lost_after: seconds(15),
            // A module that restarts, or a battery swap, silences an aircraft for about two minutes.
            close_after: seconds(150),
            tool_wait: Span(Duration::from_millis(800)),
        }
    }
}

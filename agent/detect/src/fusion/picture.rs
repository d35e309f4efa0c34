//! The open incidents as they stand, for the console and local outputs.

use rooivalk_contracts::{Confidence, Label, Position, RiskLevel, Summary, Timestamp};
use serde::Serialize;
use uuid::Uuid;

use super::engine::Fusion;
use super::incident::Incident;
use super::site::{bearing_deg, length};
use crate::{Emitter, Operator};

/// One open incident. Its text comes from the air, so escape it wherever it is shown.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Track {
    /// The incident.
    pub incident: Uuid,
    /// The aircraft's ID, or the emitter's class and band.
    pub subject: Option<String>,
    /// Its label.
    pub label: Label,
    /// Its risk.
    pub risk: RiskLevel,
    /// How sure the node is.
    pub confidence: Confidence,
    /// Whether it stays on the node: the site's own aircraft, a muted emitter or an explained sound.
    pub expected: bool,
    /// What a packet would say now.
    pub summary: Summary,
    /// When it was first observed.
    pub first_seen: Timestamp,
    /// When it was last observed.
    pub last_seen: Timestamp,
    /// Where the aircraft last was.
    pub position: Option<Position>,
    /// Its height above the ground or its take-off point.
    pub height_m: Option<f32>,
    /// Its altitude above the WGS 84 ellipsoid.
    pub altitude_m: Option<f32>,
    /// Its speed over the ground.
    pub speed_mps: Option<f64>,
    /// Its direction of travel, clockwise from true north.
    pub course_deg: Option<f64>,
    /// Where it has been, oldest first.
    pub trail: Vec<Position>,
    /// The radio signals that belong to it.
    pub emitters: Vec<Emitter>,
    /// Its operator, only if `privacy.share_operator` is set.
    pub operator: Option<Operator>,
}

impl Fusion {
    /// The open incidents, oldest first.
    pub fn tracks(&self) -> Vec<Track> {
        let decided =
            |incident: &&Incident| incident.progress.has_begun() || incident.exemption().is_some();
        self.incidents.iter().filter(decided).map(|incident| self.track(incident)).collect()
    }

    fn track(&self, incident: &Incident) -> Track {
        let (now, track) = (self.clock.now(), incident.track());
        let verdict = incident.verdict(&self.rules, now);
        let velocity = track.and_then(|track| track.velocity());
        Track {
            incident: incident.id,
            subject: incident.subject(),
            label: verdict.label,
            risk: verdict.risk,
            confidence: verdict.confidence,
            expected: incident.exemption().is_some(),
            summary: self.summary(incident, &verdict, now, None),
            first_seen: incident.first.stamp,
            last_seen: incident.last.stamp,
            position: track.map(|track| track.last.position),
            height_m: track.and_then(|track| track.last.height_m),
            altitude_m: track.and_then(|track| track.last.altitude_m),
            speed_mps: velocity.map(length),
            course_deg: velocity.filter(|velocity| length(*velocity) > 0.0).map(bearing_deg),
            trail: track.iter().flat_map(|track| track.trail()).map(|fix| fix.position).collect(),
            emitters: incident
                .witnesses
                .iter()
                .filter_map(|witness| witness.emitter.clone())
                .collect(),
            operator: incident.operator.clone().filter(|_| self.rules.privacy.share_operator),
        }
    }
}

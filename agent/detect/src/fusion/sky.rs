//! What else is in the air: crewed aircraft that explain a sound, and birds that put a drone in doubt.

use std::sync::Arc;
use std::time::Duration;

use rooivalk_contracts::Position;
use serde::{Deserialize, Serialize};

use super::clock::Moment;
use super::craft::Claim;
use super::incident::Incident;
use super::site::{Rules, length, offset};
use super::track::Fix;
use super::words::clip;
use crate::{Observation, SensorKind};

/// A helicopter or light aircraft is loud enough to be taken for a drone within this range.
const AUDIBLE_M: f64 = 3000.0;
/// ADS-B from a low aircraft comes and goes.
const AUDIBLE_FOR: Duration = Duration::from_secs(30);
const LOOKALIKES: [&str; 7] =
    ["bird", "airplane", "aeroplane", "plane", "helicopter", "kite", "balloon"];

/// A sensor's confident word that what it sees flying is no drone.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Doubt {
    pub kind: SensorKind,
    pub sensor: Arc<str>,
    pub class: String,
    made: Moment,
    fix: Option<Fix>,
}

#[derive(Debug, Default)]
pub struct Sky {
    crewed_nearby: Option<Moment>,
    lookalike: Option<Doubt>,
}

impl Sky {
    /// Takes an observation of something that is no drone, and returns whether it could matter.
    pub fn note(
        &mut self,
        observation: &Observation,
        claim: &Claim,
        node: Option<Position>,
        rules: &Rules,
    ) -> bool {
        if observation.class == Observation::CREWED_AIRCRAFT {
            let audible = claim.fix.zip(node).is_some_and(|(fix, node)| {
                let up = fix.height_m.or(fix.altitude_m).unwrap_or(0.0);
                length(offset(node, fix.position)) <= AUDIBLE_M && f64::from(up) <= AUDIBLE_M
            });
            if audible {
                self.crewed_nearby = Some(claim.when.made);
            }
            return audible;
        }
        let doubts = observation.kind != SensorKind::Audio
            && observation.confidence >= rules.gate.review_below
            && LOOKALIKES.contains(&&*observation.class);
        if doubts {
            self.lookalike = Some(Doubt {
                kind: observation.kind,
                sensor: clip(&observation.sensor).into(),
                class: observation.class.to_string(),
                made: claim.when.made,
                fix: claim.fix,
            });
        }
        doubts
    }

    pub fn explains_sound_at(&self, moment: Moment) -> bool {
        self.crewed_nearby.is_some_and(|heard| heard.apart(moment) <= AUDIBLE_FOR)
    }

    /// The word of another sensor against `incident`. A bird somewhere says nothing of an aircraft
    /// that is known to be there, so against one of those it takes a bird in the same place.
    pub fn doubt_of(&self, incident: &Incident) -> Option<&Doubt> {
        let doubt = self.lookalike.as_ref().filter(|doubt| incident.spans(doubt.made))?;
        let same_thing = match (incident.track(), &doubt.fix) {
            (Some(track), Some(fix)) => track.last.is_at_once_with(fix) && track.last.reaches(fix),
            _ => incident.is_placeless_drone(),
        };
        let own_word =
            incident.witnesses.iter().any(|w| w.kind == doubt.kind && w.sensor == doubt.sensor);
        (same_thing && !own_word).then_some(doubt)
    }
}

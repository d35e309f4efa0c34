//! Finds the incident of a sign: an observation with no identity and no place, such as a radio
//! link, a sound or a camera hit.

use std::time::Duration;

use super::allowance::Allowance;
use super::clock::Moment;
use super::craft::{Claim, Craft};
use super::engine::Fusion;
use super::incident::{Exemption, Incident};
use super::join_aircraft::SHORT_HOLD;
use super::site::{length, offset};
use super::track::AT_ONCE;
use super::witness::{Nature, Witness, is_muted};
use crate::{Observation, SensorKind};

/// The most incidents with no aircraft, of each kind of sensor and each nature.
const MAX_OF_A_SORT: usize = 12;
/// Past this, a new unknown emitter joins the last, so that a noisy band cannot fill the link.
pub const NEW_UNKNOWN_EMITTERS: Allowance = Allowance::new(8, Duration::from_secs(600));
/// A link belongs to one of the site's own flights if the two begin within this of each other.
const BEGAN_TOGETHER: Duration = Duration::from_secs(20);
/// How long after that flight its link may stay on.
const LINK_OUTLASTS_FLIGHT: Duration = Duration::from_secs(60);
/// After a longer silence, a sign is no longer taken for the aircraft that it was joined to.
const SIGN_LAPSES: Duration = Duration::from_secs(30);
/// A microphone or a camera cannot confirm an aircraft that is further away.
const SENSES_REACH_M: f64 = 1000.0;

/// What is kept of a closed incident, so that a late observation does not open it again.
#[derive(Debug)]
pub struct Closed {
    during: std::ops::RangeInclusive<Moment>,
    id: Option<String>,
}

impl Closed {
    pub const KEPT: usize = 32;

    pub fn of(incident: &Incident) -> Self {
        let id = incident.craft.as_ref().and_then(Craft::id).map(str::to_owned);
        Self { during: incident.first.made..=incident.last.made, id }
    }

    pub fn had(&self, claim: &Claim) -> bool {
        let same = match claim.id {
            Some(id) => self.id.as_deref() == Some(id),
            None => matches!(claim.kind, SensorKind::Audio | SensorKind::Camera),
        };
        same && claim.when.made < claim.when.arrived && self.during.contains(&claim.when.made)
    }
}

impl Fusion {
    pub(super) fn join_sign(
        &mut self,
        observation: &Observation,
        claim: &Claim,
        nature: Nature,
    ) -> Option<usize> {
        let excuse = self.excuse(observation, claim);
        let joins_others = nature == Nature::Drone && excuse.is_none();
        let mut found = self.source_of(observation, claim, nature, excuse, true);
        if found.is_none() && joins_others {
            let sign = Witness::new(observation, claim);
            found = self
                .own_flight_with(&sign, claim.when.made)
                .or_else(|| self.best_match(&sign, claim));
            if found.is_none() && self.closed.iter().any(|closed| closed.had(claim)) {
                return None;
            }
        }
        let found = found.or_else(|| self.source_of(observation, claim, nature, excuse, false));
        let index = found.or_else(|| self.overflow(claim, nature, excuse)).unwrap_or_else(|| {
            let index = self.open(nature, claim);
            self.incidents[index].excuse = excuse;
            index
        });
        self.record(index, observation, claim);
        Some(index)
    }

    fn excuse(&self, observation: &Observation, claim: &Claim) -> Option<Exemption> {
        if claim.kind == SensorKind::Audio && self.sky.explains_sound_at(claim.when.made) {
            return Some(Exemption::CrewedAircraft);
        }
        is_muted(observation, &self.rules.mutes).then_some(Exemption::Muted)
    }

    /// The incident that has heard this very source before. One that is reported comes first, so
    /// that a link which was there before one of the site's own flights does not pass to it.
    fn source_of(
        &self,
        observation: &Observation,
        claim: &Claim,
        nature: Nature,
        excuse: Option<Exemption>,
        timely: bool,
    ) -> Option<usize> {
        let made = claim.when.made;
        let holds = |incident: &Incident| {
            let lapsed = |witness: &Witness| {
                incident.craft.is_some() && made.since(witness.last) > SIGN_LAPSES
            };
            let landed = incident.exemption() == Some(Exemption::OwnAircraft)
                && !incident
                    .craft
                    .as_ref()
                    .is_some_and(|craft| craft.was_heard(LINK_OUTLASTS_FLIGHT, made));
            (incident.nature, incident.excuse) == (nature, excuse)
                && incident.crowd.is_none()
                && (incident.first.made <= made + AT_ONCE || (!timely && incident.craft.is_none()))
                && !landed
                && incident.witnesses.iter().any(|witness| {
                    let hidden = incident.exemption() == Some(Exemption::OwnAircraft)
                        && witness.kind != SensorKind::Rf;
                    witness.is_same_source(observation, claim) && !lapsed(witness) && !hidden
                })
        };
        let holders = self.incidents.iter().enumerate().filter(|(_, incident)| holds(incident));
        holders.min_by_key(|(_, incident)| incident.exemption().is_some()).map(|(index, _)| index)
    }

    /// The site's own flight that a link first heard at `began` belongs to.
    fn own_flight_with(&self, link: &Witness, began: Moment) -> Option<usize> {
        self.incidents.iter().position(|incident| self.explains(incident, link, began))
    }

    fn explains(&self, flight: &Incident, link: &Witness, began: Moment) -> bool {
        let Some(craft) = flight.craft.as_ref() else { return false };
        // An aircraft has one link of a class, so a second is someone else's.
        let taken =
            |known: &Witness| known.class == link.class && began.since(known.last) <= SIGN_LAPSES;
        let mut permits = craft.ids.iter().flat_map(|id| self.rules.permits(id));
        flight.exemption() == Some(Exemption::OwnAircraft)
            && began.apart(craft.flight_began) <= BEGAN_TOGETHER
            && !flight.witnesses.iter().any(taken)
            && permits.any(|own| link.is_link_of(own, craft.maker.as_deref()))
    }

    /// One of the site's own flights has begun: takes in the links that came up just before it.
    pub(super) fn explain_links(&mut self, mut flight: usize) -> usize {
        let explained = |fusion: &Self, flight: usize| {
            fusion.incidents.iter().position(|links| {
                let its_own =
                    |link| fusion.explains(&fusion.incidents[flight], link, links.first.made);
                links.is_placeless_drone()
                    && links.excuse.is_none()
                    && links.witnesses.iter().all(its_own)
            })
        };
        while let Some(links) = explained(self, flight) {
            flight = self.merge(links, flight, self.clock.now());
        }
        flight
    }

    /// How long the first packet about a link waits for one of the site's own flights to begin.
    pub(super) fn hold_for_link(&self, index: usize, now: Moment) -> Duration {
        let incident = &self.incidents[index];
        let expected = self
            .grounded_own_aircraft(incident.last.stamp, now)
            .any(|own| incident.witnesses.iter().all(|link| link.is_link_of(own, None)));
        if expected { SHORT_HOLD } else { Duration::ZERO }
    }

    /// The open incident that a new sign most likely confirms.
    fn best_match(&self, sign: &Witness, claim: &Claim) -> Option<usize> {
        let candidates = self.incidents.iter().enumerate().filter(|(_, incident)| {
            // An aircraft that is held back may yet turn out to be the site's own.
            let settled = incident.craft.is_none() || incident.progress.has_begun();
            let second_object = claim.address.is_some()
                && incident
                    .witnesses
                    .iter()
                    .any(|w| w.sensor == sign.sensor && w.displaced.as_deref() == claim.address);
            settled
                && !second_object
                && incident.spans(claim.when.made)
                && self.may_confirm(sign, incident)
        });
        let likelihood = |(_, incident): &(usize, &Incident)| {
            (
                sign.maker.is_some() && incident.maker() == sign.maker.as_deref(),
                incident.progress.risk(),
            )
        };
        candidates.max_by_key(likelihood).map(|(index, _)| index)
    }

    fn may_confirm(&self, sign: &Witness, incident: &Incident) -> bool {
        if incident.nature != Nature::Drone
            || incident.exemption().is_some()
            || incident.crowd.is_some()
        {
            return false;
        }
        if sign.kind != SensorKind::Rf {
            let beyond =
                incident.track().zip(self.listening_point()).is_some_and(|(track, node)| {
                    length(offset(node, track.last.position)) > SENSES_REACH_M
                });
            return !beyond;
        }
        let is_rival = |known: &Witness| {
            let one_radio = known.maker.is_some() && known.maker == sign.maker;
            // Control and video links of an aircraft that is known to be there are one aircraft's.
            known.kind == SensorKind::Rf
                && (known.class == sign.class && !(one_radio && sign.address.is_none())
                    || (!one_radio && incident.craft.is_none()))
        };
        !incident.maker().is_some_and(|maker| sign.rules_out(maker))
            && !incident.witnesses.iter().any(is_rival)
    }

    /// An aircraft is about to be announced: takes in the signs that had already given it away.
    pub(super) fn adopt_signs(&mut self, index: usize, now: Moment) -> usize {
        let aircraft = &self.incidents[index];
        let signs = self.incidents.iter().rposition(|signs| {
            signs.is_placeless_drone()
                && signs.excuse.is_none()
                && signs.spans(aircraft.first.made)
                && signs.witnesses.iter().all(|sign| self.may_confirm(sign, aircraft))
        });
        signs.map_or(index, |signs| self.merge(signs, index, now))
    }

    /// The incident that takes a sign for which no new one may open.
    fn overflow(
        &mut self,
        claim: &Claim,
        nature: Nature,
        excuse: Option<Exemption>,
    ) -> Option<usize> {
        let alike = self.incidents.iter().enumerate().filter(|(_, incident)| {
            (incident.nature, incident.excuse) == (nature, excuse)
                && incident.craft.is_none()
                && incident.crowd.is_none()
                && incident.has_kind(claim.kind)
        });
        let (count, newest) =
            alike.fold((0, None), |(count, _), (index, _)| (count + 1, Some(index)));
        let rationed = nature == Nature::UnknownEmitter && excuse.is_none();
        let refused =
            count >= MAX_OF_A_SORT || (rationed && !self.new_signs.take(claim.when.arrived, 0));
        newest.filter(|_| refused)
    }
}

//! The observations that belong to one aircraft or emitter.

use std::time::Duration;

use rooivalk_contracts::Timestamp;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::clock::{Moment, When};
use super::craft::{Claim, Craft, Standing};
use super::gate::Progress;
use super::site::Rules;
use super::sky::Doubt;
use super::swarm::Crowd;
use super::track::{AT_ONCE, Track};
use super::witness::{Nature, Witness};
use super::words::clip;
use crate::{Attachment, Observation, Operator, Sensitivity, SensorKind};

const MAX_WITNESSES: usize = 8;

/// Why an incident stays on the node.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Exemption {
    OwnAircraft,
    Muted,
    /// A sound, with a crewed aircraft close enough to have made it.
    CrewedAircraft,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Incident {
    pub id: Uuid,
    pub nature: Nature,
    pub first: When,
    pub last: When,
    pub witnesses: Vec<Witness>,
    /// The aircraft, once an observation has given its identity or place.
    pub craft: Option<Craft>,
    /// Present on the one incident that stands for a swarm.
    pub crowd: Option<Crowd>,
    /// That of an incident with no aircraft. An aircraft's follows from its standing.
    pub excuse: Option<Exemption>,
    pub doubt: Option<Doubt>,
    /// Left out of snapshots, so that personal data is stored in one place only.
    #[serde(skip)]
    pub operator: Option<Operator>,
    pub had_operator: bool,
    /// Evidence for the next packet.
    #[serde(skip)]
    pub files: Vec<Attachment>,
    pub progress: Progress,
    /// When the node last started. Silence before then says nothing of the aircraft.
    #[serde(skip)]
    pub resumed: Option<Moment>,
    /// When to look at it again if nothing more is heard.
    #[serde(skip)]
    pub due: Moment,
}

impl Incident {
    pub fn new(nature: Nature, when: When, wall: Timestamp) -> Self {
        Self {
            id: wall.new_uuid(),
            nature,
            first: when,
            last: when,
            witnesses: Vec::new(),
            craft: None,
            crowd: None,
            excuse: None,
            doubt: None,
            operator: None,
            had_operator: false,
            files: Vec::new(),
            progress: Progress::default(),
            resumed: None,
            due: when.arrived,
        }
    }

    pub fn exemption(&self) -> Option<Exemption> {
        let own = self.craft.as_ref().is_some_and(|craft| craft.standing == Standing::Own);
        own.then_some(Exemption::OwnAircraft).or(self.excuse)
    }

    pub fn track(&self) -> Option<&Track> {
        self.craft.as_ref()?.track.as_ref()
    }

    pub fn has_kind(&self, kind: SensorKind) -> bool {
        self.witnesses.iter().any(|witness| witness.kind == kind)
    }

    pub fn maker(&self) -> Option<&str> {
        let stated = self.craft.as_ref().and_then(|craft| craft.maker.as_deref());
        stated.or_else(|| self.witnesses.iter().find_map(|witness| witness.maker.as_deref()))
    }

    /// Whether it was going on at `moment`.
    pub fn spans(&self, moment: Moment) -> bool {
        self.first.made <= moment + AT_ONCE && moment <= self.last.made + AT_ONCE
    }

    /// Whether it is a drone with no identity or place, which an aircraft may yet account for.
    pub fn is_placeless_drone(&self) -> bool {
        self.nature == Nature::Drone && self.craft.is_none() && self.crowd.is_none()
    }

    pub fn silent_for(&self, now: Moment) -> Duration {
        now.since(self.last.arrived)
    }

    /// Adds an observation. `room` is how many bytes of its files may be kept.
    pub fn record(&mut self, observation: &Observation, claim: &Claim, room: usize) {
        self.extend_to(claim.when);
        let known = self.witnesses.iter().position(|witness| witness.is_repeated_by(observation));
        let index = known.unwrap_or_else(|| self.add_witness(Witness::new(observation, claim)));
        let exempt = self.exemption().is_some();
        let witness = &mut self.witnesses[index];
        witness.update(observation, claim);
        if !observation.attachments.is_empty() && !witness.attached && !exempt {
            let raw = |file: &Attachment| file.sensitivity == Sensitivity::RawIq;
            witness.has_iq = observation.attachments.iter().any(raw);
            witness.attached = true;
            self.attach(observation.attachments.iter().cloned(), room);
        }
        if let Some(operator) = &observation.operator {
            self.record_operator(operator);
        }
    }

    fn extend_to(&mut self, when: When) {
        let arrived = self.last.arrived.max(when.arrived);
        if when.made >= self.last.made {
            self.last = when;
        } else if when.made < self.first.made {
            self.first = When { arrived: self.first.arrived, ..when };
        }
        self.last.arrived = arrived;
    }

    fn add_witness(&mut self, witness: Witness) -> usize {
        // The stalest of the commonest kind makes room, so that no kind is ever forgotten.
        let of_kind = |kind| self.witnesses.iter().filter(|other| other.kind == kind).count();
        let spare = |index: &usize| {
            let witness = &self.witnesses[*index];
            (std::cmp::Reverse(of_kind(witness.kind)), witness.last)
        };
        let full = self.witnesses.len() == MAX_WITNESSES;
        if let Some(index) = (0..self.witnesses.len()).filter(|_| full).min_by_key(spare) {
            self.witnesses.remove(index);
        }
        self.witnesses.push(witness);
        self.witnesses.len() - 1
    }

    /// Keeps those of `files` that fit in `room` bytes.
    pub fn attach(&mut self, files: impl IntoIterator<Item = Attachment>, mut room: usize) {
        const MAX_FILES: usize = 8;
        for file in files {
            if let Some(left) =
                room.checked_sub(file.bytes.len()).filter(|_| self.files.len() < MAX_FILES)
            {
                room = left;
                self.files.push(file);
            }
        }
    }

    /// Each message gives only some fields, and must not erase the others.
    fn record_operator(&mut self, heard: &Operator) {
        if *heard == Operator::default() {
            return;
        }
        self.had_operator = true;
        let known = self.operator.get_or_insert_default();
        known.position = heard.position.or(known.position);
        for (known, heard) in
            [(&mut known.id, &heard.id), (&mut known.description, &heard.description)]
        {
            if let Some(text) =
                heard.as_deref().map(clip).filter(|text| known.as_deref() != Some(text))
            {
                *known = Some(text.to_owned());
            }
        }
    }

    /// Takes in an incident that has turned out to be about the same thing.
    pub fn absorb(&mut self, other: Self, rules: &Rules) {
        self.extend_to(other.first);
        self.extend_to(other.last);
        for witness in other.witnesses {
            let same = |known: &&mut Witness| {
                (known.kind, &known.sensor, &known.class)
                    == (witness.kind, &witness.sensor, &witness.class)
            };
            match self.witnesses.iter_mut().find(same) {
                Some(known) => known.count += witness.count,
                None => drop(self.add_witness(witness)),
            }
        }
        if let Some((craft, other)) = self.craft.as_mut().zip(other.craft) {
            craft.absorb(other, rules);
            craft.judge(rules, self.last.stamp);
        }
        other.operator.iter().for_each(|operator| self.record_operator(operator));
        self.attach(other.files, usize::MAX);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_incident_keeps_its_first_eight_files() {
        let when =
            When { arrived: Moment::default(), made: Moment::default(), stamp: Timestamp::EPOCH };
        let file = |number: u32| Attachment {
            media_type: "image/png",
            sensitivity: Sensitivity::Shareable,
            bytes: number.to_le_bytes().into(),
        };
        for count in [8, 100_000] {
            let mut incident = Incident::new(Nature::Drone, when, Timestamp::EPOCH);
            incident.attach((0..count).map(file), usize::MAX);
            let kept: Vec<_> = incident.files.iter().map(|file| file.bytes[0]).collect();
            assert_eq!(kept, [0, 1, 2, 3, 4, 5, 6, 7]);
        }
    }
}

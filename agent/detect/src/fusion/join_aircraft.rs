//! Finds the incident of an observation that gives an aircraft's identity or place.

use std::time::Duration;

use rooivalk_contracts::Timestamp;
use rooivalk_contracts::cloud::OwnAircraft;

use super::clock::Moment;
use super::craft::{Claim, Craft, MAX_IDS, PIECEMEAL, STEADY_GAP, Standing};
use super::engine::Fusion;
use super::gate::Ending;
use super::track::{Fix, Track};
use super::witness::Nature;
use crate::{Observation, SensorKind};

/// The most aircraft that are followed under one ID.
const MAX_COPIES: usize = 4;
/// The longest that a first packet waits for the rest of what an aircraft broadcasts.
pub const SHORT_HOLD: Duration = Duration::from_millis(800);
/// Remote ID repeats the ID every 3 s. A transmitter that may be no news at all gets that long to give it.
const LONG_HOLD: Duration = Duration::from_millis(3500);

enum Found {
    Known(usize),
    /// A second aircraft under the ID of this incident.
    Copy(usize),
    New,
}

impl Fusion {
    fn crafts(&self) -> impl Iterator<Item = (usize, &Craft)> {
        let crafts = self.incidents.iter().enumerate();
        crafts.filter_map(|(index, incident)| Some((index, incident.craft.as_ref()?)))
    }

    fn holder_of(&self, address: Option<&str>) -> Option<(usize, &Craft)> {
        let address = address?;
        self.crafts().find(|(_, craft)| craft.address(address).is_some())
    }

    pub(super) fn concerns_an_aircraft(&self, claim: &Claim) -> bool {
        claim.is_of_an_aircraft()
            || (claim.kind == SensorKind::Rf && self.holder_of(claim.address).is_some())
    }

    pub(super) fn join_aircraft(
        &mut self,
        observation: &Observation,
        claim: &Claim,
    ) -> Option<usize> {
        let found = match self.find_by_identity(claim) {
            Some(index) => self.check_place(index, claim),
            None => self.find_by_place(claim).map_or(Found::New, Found::Known),
        };
        let index = match found {
            Found::Known(index) => index,
            Found::Copy(original) if self.admit(claim) => self.open_copy(original, claim),
            Found::Copy(original) => {
                self.mark_cloned(original);
                return self.join_swarm(observation, claim);
            }
            Found::New if self.closed.iter().any(|closed| closed.had(claim)) => return None,
            Found::New if self.admit(claim) => self.open(Nature::Drone, claim),
            Found::New => return self.join_swarm(observation, claim),
        };
        if let Some(address) = claim.address {
            let others = self.incidents.iter_mut().enumerate().filter(|(other, _)| *other != index);
            // An aircraft with no ID has nothing but its address, so it keeps it.
            others
                .filter_map(|(_, other)| other.craft.as_mut().filter(|craft| !craft.ids.is_empty()))
                .for_each(|craft| craft.forget_address(address));
        }
        let craft = self.incidents[index].craft.get_or_insert_default();
        let before = (craft.standing, craft.flight_began);
        craft.update(claim, observation, &self.rules);
        let took_off =
            craft.standing == Standing::Own && before != (craft.standing, craft.flight_began);
        self.record(index, observation, claim);
        Some(if took_off { self.explain_links(index) } else { index })
    }

    fn find_by_identity(&mut self, claim: &Claim) -> Option<usize> {
        let holder = self.holder_of(claim.address);
        let Some(id) = claim.id else { return holder.map(|(index, _)| index) };
        let owner = || self.crafts().find(|(_, craft)| craft.has_id(id)).map(|(index, _)| index);
        match holder {
            Some((index, craft)) if craft.has_id(id) => Some(index),
            Some((index, craft)) if craft.ids.is_empty() => Some(self.identify(index, id)),
            // One message a frame: the second Basic ID comes by itself, from the address that gave the first.
            Some((index, craft))
                if claim.transport == Some(PIECEMEAL)
                    && craft.ids.len() < MAX_IDS
                    && claim
                        .address
                        .and_then(|text| craft.address(text))
                        .is_some_and(|a| a.named) =>
            {
                owner().or(Some(index))
            }
            _ => owner(),
        }
    }

    /// An aircraft that had no ID has given one, which another incident may already have.
    fn identify(&mut self, index: usize, id: &str) -> usize {
        let fix = self.incidents[index].track().map(|track| track.last);
        let namesakes = || self.crafts().filter(|(_, craft)| craft.has_id(id));
        let same = namesakes().find(|(_, craft)| fix.is_none_or(|fix| craft.could_be_at(&fix)));
        let original = namesakes().next().map(|(original, _)| original);
        match (same.map(|(same, _)| same), original) {
            (Some(same), _) => return self.merge(index, same, self.clock.now()),
            (None, Some(original)) => {
                [original, index].into_iter().for_each(|copy| self.mark_cloned(copy))
            }
            (None, None) => {}
        }
        index
    }

    /// Tells a jump of one aircraft, which a bad fix can cause, from two aircraft under one identity.
    fn check_place(&mut self, index: usize, claim: &Claim) -> Found {
        let (Some(fix), Some(craft)) = (claim.fix, &self.incidents[index].craft) else {
            return Found::Known(index);
        };
        let Some(&last) = craft.last_fix().filter(|_| !craft.could_be_at(&fix)) else {
            return Found::Known(index);
        };
        let copies =
            || self.crafts().filter(|(_, other)| craft.id().is_some_and(|id| other.has_id(id)));
        if let Some((copy, _)) = copies().find(|(_, copy)| copy.could_be_at(&fix)) {
            return Found::Known(copy);
        }
        let room = copies().count() < MAX_COPIES;
        let Some(craft) = &mut self.incidents[index].craft else { return Found::Known(index) };
        let address = claim.address.unwrap_or_default();
        let named = claim.id.is_some() || craft.address(address).is_some_and(|known| known.named);
        let other_source =
            craft.fixed_by.clone().filter(|by| !by.text.eq_ignore_ascii_case(address));
        match other_source {
            // The two were joined by place alone, and have parted.
            Some(_) if !named => {
                craft.forget_address(address);
                Found::New
            }
            Some(by) if !by.named => {
                craft.forget_address(&by.text);
                Found::Known(index)
            }
            Some(_) if room => Found::Copy(index),
            _ => {
                let returned =
                    |(left, _): &(Fix, u8)| left.is_at_once_with(&fix) && left.reaches(&fix);
                let returns =
                    craft.left_behind.filter(returned).map_or(0, |(_, n)| n.saturating_add(1));
                if returns >= 2 && named && room {
                    return Found::Copy(index);
                }
                craft.left_behind = Some((last, returns));
                Found::Known(index)
            }
        }
    }

    /// The nearest aircraft that another kind of sensor, or a plot with no identity, puts in the same place.
    fn find_by_place(&self, claim: &Claim) -> Option<usize> {
        let fix = claim.fix?;
        let nameless = claim.id.is_none() && claim.address.is_none();
        let candidates = self.crafts().filter_map(|(index, craft)| {
            let last = craft.last_fix()?;
            let rivals = (claim.id.is_some() && !craft.ids.is_empty())
                || (!nameless && self.incidents[index].has_kind(claim.kind));
            let agrees = || {
                last.is_at_once_with(&fix) && last.reaches(&fix) && last.is_level_with(&fix, 50.0)
            };
            (!rivals && agrees()).then(|| (index, last.metres_from(&fix)))
        });
        candidates.min_by(|a, b| a.1.total_cmp(&b.1)).map(|(index, _)| index)
    }

    fn open_copy(&mut self, original: usize, claim: &Claim) -> usize {
        let ids = self.incidents[original]
            .craft
            .iter()
            .flat_map(|craft| craft.ids.clone())
            .collect::<Vec<_>>();
        let copy = self.open(Nature::Drone, claim);
        let craft = self.incidents[copy].craft.get_or_insert_default();
        ids.iter().for_each(|id| craft.add_id(id));
        [original, copy].into_iter().for_each(|index| self.mark_cloned(index));
        copy
    }

    fn mark_cloned(&mut self, index: usize) {
        let incident = &mut self.incidents[index];
        if let Some(craft) = &mut incident.craft {
            craft.cloned = true;
            craft.judge(&self.rules, incident.last.stamp);
        }
        self.look_again(index);
    }

    /// Folds one incident into another, and returns where that one then stands. The cloud goes on
    /// hearing of whichever it knows, and is told of the end of the other if it knows both.
    pub(super) fn merge(&mut self, from: usize, into: usize, now: Moment) -> usize {
        let target = &self.incidents[into];
        let ending = match target.exemption() {
            Some(exemption) => Some(Ending::Exempt(exemption)),
            None => target.progress.is_told().then_some(Ending::Joined),
        };
        if let Some(ending) = ending {
            self.report_end(from, now, ending);
        }
        let absorbed = self.incidents.remove(from);
        let into = into - usize::from(from < into);
        let target = &mut self.incidents[into];
        if ending.is_none() && absorbed.progress.has_begun() {
            (target.id, target.progress) = (absorbed.id, absorbed.progress.clone());
        }
        target.absorb(absorbed, &self.rules);
        into
    }

    /// The known aircraft whose track this new address with no ID seems to carry on.
    pub(super) fn lookalike(&self, index: usize) -> Option<usize> {
        let (new, born) =
            (self.incidents[index].craft.as_ref()?, self.incidents[index].first.arrived);
        let track = new.track.as_ref().filter(|_| new.ids.is_empty())?;
        let carries_on = |old: &Craft| {
            // One radio has one address at a time.
            let both_speak = old.heard > Some(born) && new.transports.iter().all(|t| old.uses(t));
            let predicts = |old: &Track| old.predicts(&track.last) || old.predicts(track.first());
            !both_speak && old.track.as_ref().is_some_and(predicts)
        };
        let mut older = self.crafts().take_while(|(other, _)| *other < index);
        older.find(|(_, old)| carries_on(old)).map(|(other, _)| other)
    }

    /// How long the first packet about a Remote ID transmitter waits to learn who and where it is.
    pub(super) fn hold_for_aircraft(&self, index: usize, now: Moment) -> Duration {
        let incident = &self.incidents[index];
        let broadcasts =
            |craft: &&Craft| incident.has_kind(SensorKind::RemoteId) && !craft.addresses.is_empty();
        let Some(craft) = incident.craft.as_ref().filter(broadcasts) else { return Duration::ZERO };
        if !craft.ids.is_empty() {
            let position_to_come = craft.track.is_none() && craft.uses(PIECEMEAL);
            return if position_to_come { SHORT_HOLD } else { Duration::ZERO };
        }
        let may_be_own = self.grounded_own_aircraft(incident.last.stamp, now).any(|own| {
            craft
                .last_fix()
                .is_none_or(|fix| self.rules.permits_place(own, fix.position, fix.height_m))
        });
        let may_be_known = match craft.track {
            Some(_) => self.lookalike(index).is_some(),
            None => self.crafts().any(|(other, known)| {
                other < index && known.uses(PIECEMEAL) && known.was_heard(STEADY_GAP, now)
            }),
        };
        if may_be_own || may_be_known { LONG_HOLD } else { SHORT_HOLD }
    }

    /// The site's own aircraft that may fly at `time`, and are not in the air already.
    pub(super) fn grounded_own_aircraft(
        &self,
        time: Timestamp,
        now: Moment,
    ) -> impl Iterator<Item = &OwnAircraft> {
        self.rules.own_aircraft.iter().filter(move |own| {
            self.rules.permits_time(own, time)
                && !self.crafts().any(|(_, craft)| {
                    craft.has_id(own.id.trim()) && craft.was_heard(STEADY_GAP, now)
                })
        })
    }
}

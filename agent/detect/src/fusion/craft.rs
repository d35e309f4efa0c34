//! An aircraft that has an identity or a place, and whether the site expects it.

use std::time::Duration;

use rooivalk_contracts::Timestamp;
use serde::{Deserialize, Serialize};

use super::clock::{Moment, When};
use super::site::Rules;
use super::track::{Fix, Track};
use super::words::clip;
use crate::observation::trimmed;
use crate::remote_id::maker_of_serial;
use crate::{Observation, SensorKind};

/// An aircraft sends at most two Basic IDs.
pub const MAX_IDS: usize = 2;
const MAX_ADDRESSES: usize = 8;
/// After a silence this long, an aircraft that is heard again is on a new flight.
const BETWEEN_FLIGHTS: Duration = Duration::from_secs(30);
/// How long one of the site's own aircraft may take to find its position.
const FIRST_FIX_WITHIN: Duration = Duration::from_secs(90);
/// A made-up aircraft is rarely kept up for this long.
pub const ESTABLISHED_AFTER: Duration = Duration::from_secs(10);
/// The longest gap in a steady run of reports.
pub const STEADY_GAP: Duration = Duration::from_secs(5);

/// What one observation says of an aircraft, with its text cut to a safe length.
#[derive(Debug, Clone, Copy)]
pub struct Claim<'a> {
    pub kind: SensorKind,
    pub id: Option<&'a str>,
    pub address: Option<&'a str>,
    pub transport: Option<&'a str>,
    pub maker: Option<&'a str>,
    pub fix: Option<Fix>,
    pub when: When,
}

impl<'a> Claim<'a> {
    pub fn of(observation: &'a Observation, when: When) -> Self {
        let aircraft = observation.aircraft.as_ref();
        let text =
            |text: Option<&'a str>| text.map(|text| clip(trimmed(text))).filter(|t| !t.is_empty());
        Self {
            kind: observation.kind,
            id: text(aircraft.and_then(|aircraft| aircraft.id.as_deref())),
            address: text(aircraft.and_then(|aircraft| aircraft.address.as_deref())),
            transport: text(aircraft.and_then(|aircraft| aircraft.transport.as_deref())),
            maker: text(aircraft.and_then(|aircraft| aircraft.maker.as_deref())),
            fix: aircraft.and_then(|aircraft| Fix::of(aircraft, when)),
            when,
        }
    }

    /// Whether it tells one aircraft from another. A camera's track or a Wi-Fi address does not.
    pub fn is_of_an_aircraft(&self) -> bool {
        let broadcast = matches!(self.kind, SensorKind::RemoteId | SensorKind::External);
        self.id.is_some() || self.fix.is_some() || (broadcast && self.address.is_some())
    }
}

/// Equal but for letter case. Each report is held against every aircraft, and most differ in the last byte.
#[inline]
fn is_same(a: &str, b: &str) -> bool {
    let end = |text: &str| text.as_bytes().last().map(|byte| byte | 0x20);
    end(a) == end(b) && (a == b || a.eq_ignore_ascii_case(b))
}

/// The transport that sends ID and position in separate frames.
pub const PIECEMEAL: &str = "bt4";

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Address {
    pub text: String,
    /// Whether it has given the aircraft's ID, and is not tied to it by place alone.
    pub named: bool,
}

/// Why a serial on the site's own list does not silence its aircraft.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Breach {
    WrongTime,
    WrongPlace,
    NoPosition,
    TwoPlaces,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Standing {
    #[default]
    Stranger,
    Own,
    Strayed(Breach),
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Craft {
    pub ids: Vec<String>,
    pub addresses: Vec<Address>,
    pub transports: Vec<String>,
    pub maker: Option<String>,
    pub airframe: Option<String>,
    pub rssi_dbm: Option<f32>,
    pub track: Option<Track>,
    /// The address behind the last fix.
    pub fixed_by: Option<Address>,
    /// Where the track last jumped from, and how often it has jumped back to such a place.
    pub left_behind: Option<(Fix, u8)>,
    /// Whether its ID was heard from two places at once.
    pub cloned: bool,
    /// Whether it has declared an emergency.
    pub emergency: bool,
    pub standing: Standing,
    pub heard: Option<Moment>,
    pub flight_began: Moment,
    unlocated_since: Moment,
    steady_since: Moment,
    pub established: bool,
}

impl Craft {
    pub fn id(&self) -> Option<&str> {
        self.ids.first().map(String::as_str)
    }

    pub fn has_id(&self, id: &str) -> bool {
        self.ids.iter().any(|known| is_same(known, id))
    }

    #[inline]
    pub fn address(&self, text: &str) -> Option<&Address> {
        self.addresses.iter().find(|address| is_same(&address.text, text))
    }

    #[inline]
    pub fn forget_address(&mut self, text: &str) {
        if let Some(index) = self.addresses.iter().position(|known| is_same(&known.text, text)) {
            self.addresses.remove(index);
        }
    }

    pub fn uses(&self, transport: &str) -> bool {
        self.transports.iter().any(|known| known == transport)
    }

    pub fn last_fix(&self) -> Option<&Fix> {
        self.track.as_ref().map(|track| &track.last)
    }

    /// Whether `fix` could be this aircraft's. After a silence it may turn up anywhere.
    pub fn could_be_at(&self, fix: &Fix) -> bool {
        self.last_fix().is_none_or(|last| last.reaches(fix) || !last.is_at_once_with(fix))
    }

    pub fn was_heard(&self, within: Duration, now: Moment) -> bool {
        self.heard.is_some_and(|heard| now.since(heard) <= within)
    }

    pub fn update(&mut self, claim: &Claim, observation: &Observation, rules: &Rules) {
        self.mark_heard(claim.when.arrived);
        if let Some(id) = claim.id.filter(|id| !self.has_id(id)) {
            self.add_id(id);
            if !observation.features.contains_key("id_type") {
                // A serial names the aircraft before a registration or a session ID.
                self.ids.sort_by_key(|known| known != id);
            }
        }
        self.emergency |= observation.features.contains_key("emergency");
        let named = match claim.address {
            Some(text) => self.add_address(text, claim.id.is_some()),
            None => claim.id.is_some(),
        };
        claim.transport.into_iter().for_each(|transport| self.add_transport(transport));
        if self.maker.is_none() {
            self.maker = claim.maker.or(claim.id.and_then(maker_of_serial)).map(str::to_owned);
        }
        if let Some(aircraft) = &observation.aircraft {
            if self.airframe.is_none() {
                self.airframe = aircraft.airframe.as_deref().map(|text| clip(text).to_owned());
            }
            self.rssi_dbm = aircraft.rssi_dbm.filter(|rssi| rssi.abs() < 200.0).or(self.rssi_dbm);
        }
        if let Some(fix) = claim.fix {
            self.add_fix(fix, rules);
            let text = claim.address.unwrap_or_default();
            if !self.fixed_by.as_ref().is_some_and(|by| by.text == text && by.named == named) {
                self.fixed_by = Some(Address { text: text.to_owned(), named });
            }
        }
        self.judge(rules, claim.when.stamp);
    }

    fn mark_heard(&mut self, now: Moment) {
        if !self.was_heard(BETWEEN_FLIGHTS, now) {
            (self.flight_began, self.unlocated_since) = (now, now);
        }
        if !self.was_heard(STEADY_GAP, now) {
            self.steady_since = now;
        }
        self.established |= now.since(self.steady_since) >= ESTABLISHED_AFTER;
        self.heard = Some(now);
    }

    /// The node has restarted: the same flight goes on, and gets time to give its position again.
    pub fn resume(&mut self, now: Moment) {
        (self.heard, self.unlocated_since) = (Some(now), now);
    }

    pub fn add_id(&mut self, id: &str) {
        if !self.has_id(id) && self.ids.len() < MAX_IDS {
            self.ids.push(id.to_owned());
        }
    }

    /// Returns whether the address has ever given the ID.
    fn add_address(&mut self, text: &str, named: bool) -> bool {
        if let Some(known) = self.addresses.iter_mut().find(|a| is_same(&a.text, text)) {
            known.named |= named;
            return known.named;
        }
        if self.addresses.len() == MAX_ADDRESSES {
            self.addresses.remove(0);
        }
        self.addresses.push(Address { text: text.to_owned(), named });
        named
    }

    fn add_transport(&mut self, transport: &str) {
        if !self.uses(transport) && self.transports.len() < MAX_ADDRESSES {
            self.transports.push(transport.to_owned());
        }
    }

    fn add_fix(&mut self, fix: Fix, rules: &Rules) {
        self.unlocated_since = self.unlocated_since.max(fix.when.arrived);
        match &mut self.track {
            Some(track) => track.extend(fix, rules),
            None => self.track = Some(Track::new(fix, rules)),
        }
    }

    /// Takes in what was known of the same aircraft under another address.
    pub fn absorb(&mut self, other: Self, rules: &Rules) {
        other.ids.iter().for_each(|id| self.add_id(id));
        for address in &other.addresses {
            self.add_address(&address.text, address.named);
        }
        other.transports.iter().for_each(|transport| self.add_transport(transport));
        other.track.iter().flat_map(Track::trail).for_each(|fix| self.add_fix(*fix, rules));
        self.heard = self.heard.max(other.heard);
        self.cloned |= other.cloned;
    }

    /// Holds the aircraft against the site's own list. One that has strayed stays reported.
    pub fn judge(&mut self, rules: &Rules, time: Timestamp) {
        if matches!(self.standing, Standing::Strayed(breach) if breach != Breach::NoPosition) {
            return;
        }
        let unlocated = self.heard.unwrap_or_default().since(self.unlocated_since);
        let mut standing = Standing::Stranger;
        for own in self.ids.iter().flat_map(|id| rules.permits(id)) {
            let in_place = |fix: &Fix| rules.permits_place(own, fix.position, fix.height_m);
            standing = if self.cloned {
                Standing::Strayed(Breach::TwoPlaces)
            } else if !rules.permits_time(own, time) {
                Standing::Strayed(Breach::WrongTime)
            } else if !self.last_fix().is_none_or(in_place) {
                Standing::Strayed(Breach::WrongPlace)
            } else if !own.zones.is_empty() && unlocated > FIRST_FIX_WITHIN {
                Standing::Strayed(Breach::NoPosition)
            } else {
                self.standing = Standing::Own;
                return;
            };
        }
        self.standing = standing;
    }
}

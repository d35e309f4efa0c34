//! Keeps a flood of aircraft, real or made up, from flooding the link, and picks real ones out of it.

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;
use std::time::Duration;

use rooivalk_contracts::Position;
use serde::{Deserialize, Serialize};

use super::allowance::Allowance;
use super::clock::Moment;
use super::craft::{Claim, ESTABLISHED_AFTER, STEADY_GAP};
use super::engine::Fusion;
use super::site::{Rules, length, offset};
use super::track::Fix;
use super::witness::Nature;
use crate::Observation;

/// The most aircraft that are followed one by one.
const MAX_AIRCRAFT: usize = 64;
/// Room above that for aircraft that are picked out of a swarm.
const RESERVED_AIRCRAFT: usize = 16;
/// Members are kept in two tables of this size. When the newer is full, the older is dropped.
const GENERATION: usize = 7000;
/// Half of the reserved allowance is for aircraft that are seen to enter a zone.
const KEPT_FOR_INTRUDERS: u32 = 2;

/// What the cloud is told of a swarm.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Crowd {
    /// How many identities it has shown.
    pub count: u64,
    /// When it last showed a new one.
    grew: Option<Moment>,
    /// The protected zone that a member last claimed to be in, and when.
    pub breach: Option<(Arc<str>, Moment)>,
}

#[derive(Debug)]
pub struct Swarm {
    ordinary: Allowance,
    reserved: Allowance,
    newer: HashMap<u64, Option<Run>>,
    older: HashMap<u64, Option<Run>>,
}

/// A member's unbroken run of plausible positions.
#[derive(Debug, Clone, Copy)]
struct Run {
    start: Position,
    began: Moment,
    began_outside: bool,
    last: Fix,
    fixes: u32,
}

impl Default for Swarm {
    fn default() -> Self {
        Self {
            ordinary: Allowance::new(12, Duration::from_secs(3)),
            reserved: Allowance::new(4, Duration::from_secs(20)),
            newer: HashMap::new(),
            older: HashMap::new(),
        }
    }
}

impl Swarm {
    pub fn disperse(&mut self) {
        (self.newer, self.older) = Default::default();
    }

    /// Returns whether the member is new, and its run so far.
    fn follow(&mut self, claim: &Claim, inside: bool) -> (bool, Option<Run>) {
        let key =
            BuildHasherDefault::<DefaultHasher>::default().hash_one(claim.id.or(claim.address));
        let known = self.newer.remove(&key).or_else(|| self.older.remove(&key));
        let run = claim.fix.map_or(known.flatten(), |fix| {
            let steady = |run: &Run| {
                fix.when.made.since(run.last.when.made) <= STEADY_GAP && run.last.reaches(&fix)
            };
            Some(match known.flatten().filter(steady) {
                Some(run) => Run { last: fix, fixes: run.fixes.saturating_add(1), ..run },
                None => Run {
                    start: fix.position,
                    began: fix.when.made,
                    began_outside: !inside,
                    last: fix,
                    fixes: 1,
                },
            })
        });
        if self.newer.len() >= GENERATION {
            std::mem::swap(&mut self.newer, &mut self.older);
            self.newer.clear();
        }
        self.newer.insert(key, run);
        (known.is_none(), run)
    }
}

impl Run {
    /// How much of the reserved allowance must be left after this member has its own incident.
    /// `None` while it has not earned one.
    fn reserve(&self, inside: bool, rules: &Rules) -> Option<u32> {
        let lasted = self.last.when.made.since(self.began);
        if self.fixes < 3 || lasted < Duration::from_secs(2) {
            return None;
        }
        let way = offset(self.start, self.last.position);
        let velocity = self.last.stated_velocity().unwrap_or(way / lasted.as_secs_f64());
        let placement = rules.place(self.last.position, self.last.height_m, Some(velocity));
        let closing = rules.is_fast_ingress(&placement, || Some(velocity));
        if length(way) >= 5.0 && self.began_outside && (inside || closing) {
            Some(0)
        } else {
            let matters = placement.inside.is_some() || !rules.has_zones();
            (matters && lasted >= ESTABLISHED_AFTER).then_some(KEPT_FOR_INTRUDERS)
        }
    }
}

impl Fusion {
    pub(super) fn swarm_index(&self) -> Option<usize> {
        self.incidents.iter().position(|incident| incident.crowd.is_some())
    }

    /// Whether a new aircraft gets an incident of its own. If not, it is counted in the swarm.
    pub(super) fn admit(&mut self, claim: &Claim) -> bool {
        let now = claim.when.arrived;
        let followed = self.incidents.iter().filter(|incident| incident.craft.is_some()).count();
        let listed = claim.id.is_some_and(|id| self.rules.permits(id).next().is_some());
        let swarm = self.swarm_index();
        if listed
            || (swarm.is_none() && followed < MAX_AIRCRAFT && self.swarm.ordinary.take(now, 0))
        {
            return true;
        }
        let swarm = swarm.unwrap_or_else(|| {
            // Those that came just before it may be part of it, and then close sooner.
            (0..self.incidents.len()).for_each(|index| self.look_again(index));
            self.open(Nature::Drone, claim)
        });
        let placement = claim.fix.map(|fix| self.rules.place(fix.position, fix.height_m, None));
        let breached = placement.filter(|placement| placement.is_breach()).and_then(|p| p.inside);
        let inside = breached.is_some();
        let (new, run) = self.swarm.follow(claim, inside);
        let crowd = self.incidents[swarm].crowd.get_or_insert_default();
        if new {
            let calm =
                crowd.grew.replace(now).is_some_and(|grew| now.since(grew) >= ESTABLISHED_AFTER);
            // An aircraft that comes by itself, after the swarm has stopped growing, is no part of it.
            if calm && followed < MAX_AIRCRAFT {
                return true;
            }
            crowd.count += 1;
        }
        if let Some((_, zone)) = breached {
            crowd.breach = Some((zone, now));
        }
        let reserve =
            run.filter(|_| claim.fix.is_some()).and_then(|run| run.reserve(inside, &self.rules));
        followed < MAX_AIRCRAFT + RESERVED_AIRCRAFT
            && reserve.is_some_and(|reserve| self.swarm.reserved.take(now, reserve))
    }

    /// Records an observation that [`admit`](Self::admit) has refused.
    pub(super) fn join_swarm(&mut self, observation: &Observation, claim: &Claim) -> Option<usize> {
        let swarm = self.swarm_index()?;
        self.record(swarm, observation, claim);
        // One member's operator says nothing of the swarm.
        self.incidents[swarm].operator = None;
        Some(swarm)
    }
}

//! The state of fusion, and the calls that drive it.

use std::collections::VecDeque;
use std::time::Duration;

use rooivalk_contracts::{Name, Position};
use uuid::Uuid;

use super::allowance::Allowance;
use super::attention::NodeFault;
use super::clock::{Clock, Moment, Now};
use super::craft::{Claim, Standing};
use super::gate::Ending;
use super::incident::{Exemption, Incident};
use super::join_sign::Closed;
use super::outcome::Outcome;
use super::site::Rules;
use super::sky::Sky;
use super::swarm::Swarm;
use super::witness::Nature;
use crate::{Attachment, Observation};

/// The most bytes of pictures and samples that wait for a packet, over all incidents.
const MAX_WAITING_BYTES: usize = 8 << 20;

/// Turns observations into decisions and packets.
///
/// After any call, take outcomes from [`poll`](Self::poll) until it gives `None`. If nothing else
/// has been called by [`deadline`](Self::deadline), call [`tick`](Self::tick).
#[derive(Debug)]
pub struct Fusion {
    pub(super) site_id: Name,
    pub(super) rules: Rules,
    pub(super) node: Option<Position>,
    pub(super) has_still: bool,
    pub(super) clock: Clock,
    /// Oldest first. There are so few that a scan is quicker than an index.
    pub(super) incidents: Vec<Incident>,
    pub(super) closed: VecDeque<Closed>,
    pub(super) faults: Vec<NodeFault>,
    pub(super) sky: Sky,
    pub(super) swarm: Swarm,
    pub(super) new_signs: Allowance,
    pub(super) outcomes: VecDeque<Outcome>,
    /// Nothing is due before this.
    pub(super) next_due: Moment,
}

impl Fusion {
    /// Starts with no open incident.
    pub fn new(site_id: Name, rules: Rules) -> Self {
        Self {
            site_id,
            rules,
            node: None,
            has_still: false,
            clock: Clock::default(),
            incidents: Vec::new(),
            closed: VecDeque::new(),
            faults: Vec::new(),
            sky: Sky::default(),
            swarm: Swarm::default(),
            new_signs: super::join_sign::NEW_UNKNOWN_EMITTERS,
            outcomes: VecDeque::new(),
            next_due: Moment::NEVER,
        }
    }

    /// Takes one observation, after running whatever was due by `now`.
    pub fn observe(&mut self, now: Now, observation: &Observation) {
        self.tick(now);
        let claim = Claim::of(observation, self.clock.when(now, observation.time));
        let Some(nature) = Nature::of(observation) else {
            if self.sky.note(observation, &claim, self.listening_point(), &self.rules) {
                self.review_all();
            }
            return;
        };
        let index = if nature == Nature::Drone && self.concerns_an_aircraft(&claim) {
            self.join_aircraft(observation, &claim)
        } else {
            self.join_sign(observation, &claim, nature)
        };
        if let Some(index) = index {
            self.review(index, self.clock.now());
        }
    }

    /// Runs whatever was due by `now`, each at its own time.
    pub fn tick(&mut self, now: Now) {
        self.clock.advance(now);
        while self.next_due <= self.clock.now() {
            let soonest =
                self.incidents.iter().enumerate().min_by_key(|(_, incident)| incident.due);
            match soonest.map(|(index, incident)| (index, incident.due)) {
                Some((index, due)) if due <= self.clock.now() => self.review(index, due),
                later => {
                    let faults_due = self.review_faults();
                    self.next_due = later.map_or(faults_due, |(_, due)| due.min(faults_due));
                }
            }
        }
    }

    /// When to call [`tick`](Self::tick), on the scale of [`Now::mono`]. `None` while nothing is open.
    pub fn deadline(&self) -> Option<Duration> {
        (self.next_due != Moment::NEVER).then(|| self.clock.mono_at(self.next_due))
    }

    /// Announces what is still held back. Call it before stopping, as a snapshot leaves that out.
    pub fn hurry(&mut self) {
        let now = self.clock.now();
        while let Some(index) =
            self.incidents.iter().position(|incident| !incident.progress.hurried)
        {
            self.incidents[index].progress.hurried = true;
            self.review(index, now);
        }
    }

    /// Ends a recording: announces what was still held back, and closes every incident. Another
    /// recording may follow.
    pub fn finish(&mut self) {
        self.hurry();
        let now = self.clock.now();
        while !self.incidents.is_empty() {
            self.close(0, now, Ending::RecordingEnded);
        }
        self.closed.clear();
        (self.sky, self.swarm) = Default::default();
        self.new_signs = super::join_sign::NEW_UNKNOWN_EMITTERS;
        if self.faults.is_empty() {
            (self.clock, self.next_due) = (Clock::default(), Moment::NEVER);
        }
    }

    /// The next outcome, oldest first.
    #[inline]
    pub fn poll(&mut self) -> Option<Outcome> {
        self.outcomes.pop_front()
    }

    /// Adds what a tool has gathered to the incident's next packet.
    pub fn attach(&mut self, incident: Uuid, files: Vec<Attachment>) {
        let room = self.room_for_files();
        if let Some(incident) = self.incidents.iter_mut().find(|open| open.id == incident) {
            incident.attach(files, room);
        }
    }

    /// Ends the wait of a `tool_first` decision early, as its tools have all returned.
    pub fn tools_finished(&mut self, now: Now, incident: Uuid) {
        self.tick(now);
        if let Some(index) = self.incidents.iter().position(|open| open.id == incident) {
            self.incidents[index].progress.stop_waiting(self.clock.now());
            self.review(index, self.clock.now());
        }
    }

    /// Says whether [`Tool::Still`](super::Tool::Still) can be asked for.
    pub fn offer_still(&mut self, offered: bool) {
        self.has_still = offered;
    }

    /// Judges every open incident again by new rules.
    pub fn set_rules(&mut self, now: Now, rules: Rules) {
        self.tick(now);
        self.rules = rules;
        self.apply_rules();
        self.review_all();
    }

    pub(super) fn apply_rules(&mut self) {
        for incident in &mut self.incidents {
            let Some(craft) = &mut incident.craft else { continue };
            craft.track.iter_mut().for_each(|track| track.place(&self.rules));
            craft.standing = Standing::Stranger;
            craft.judge(&self.rules, incident.last.stamp);
        }
    }

    /// Gives the node's own position, which stands in for the site's if the config has none.
    pub fn set_node_position(&mut self, position: Position) {
        self.node = Some(position);
    }

    /// The point from which summaries give distance and bearing.
    pub fn site_position(&self) -> Option<Position> {
        self.rules.site.or(self.node)
    }

    /// The rules in force.
    pub fn rules(&self) -> &Rules {
        &self.rules
    }

    pub(super) fn listening_point(&self) -> Option<Position> {
        self.node.or(self.rules.site)
    }

    pub(super) fn record(&mut self, index: usize, observation: &Observation, claim: &Claim) {
        let room = if observation.attachments.is_empty() { 0 } else { self.room_for_files() };
        self.incidents[index].record(observation, claim, room);
    }

    fn room_for_files(&self) -> usize {
        let files = self.incidents.iter().flat_map(|incident| &incident.files);
        MAX_WAITING_BYTES.saturating_sub(files.map(|file| file.bytes.len()).sum())
    }

    pub(super) fn open(&mut self, nature: Nature, claim: &Claim) -> usize {
        let wall = self.clock.wall_at(claim.when.arrived);
        self.incidents.push(Incident::new(nature, claim.when, wall));
        self.incidents.len() - 1
    }

    /// Makes an incident due at once.
    pub(super) fn look_again(&mut self, index: usize) {
        self.incidents[index].due = self.clock.now();
        self.next_due = self.next_due.min(self.clock.now());
    }

    /// A review can merge and close incidents, so each is found afresh.
    fn review_all(&mut self) {
        let now = self.clock.now();
        for incident in &mut self.incidents {
            if incident.is_sound_alone()
                && !incident.progress.is_told()
                && self.sky.explains_sound_at(incident.last.made)
            {
                incident.excuse = Some(Exemption::CrewedAircraft);
            }
            incident.due = now;
        }
        while let Some(index) = self.incidents.iter().position(|incident| incident.due <= now) {
            self.review(index, now);
        }
    }
}

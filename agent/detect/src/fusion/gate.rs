//! Decides when an incident is news.

use std::time::Duration;

use rooivalk_contracts::{Label, RiskLevel};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::clock::Moment;
use super::craft::ESTABLISHED_AFTER;
use super::engine::Fusion;
use super::incident::{Exemption, Incident};
use super::join_sign::Closed;
use super::outcome::Tool;
use super::verdict::Verdict;
use super::witness::{Nature, Witness};
use crate::SensorKind;

/// How often an incident of high or critical risk is repeated, as long as it is heard.
pub const REPEAT_EVERY: Duration = Duration::from_secs(30);
/// How long a milder label must hold before it is sent, so that a drone on the fence is not news each second.
const SETTLE: Duration = Duration::from_secs(10);
/// How often a first packet that is held back is looked at again.
const HOLD_STEP: Duration = Duration::from_millis(200);
/// How long a swarm must be silent to close.
const SWARM_SILENCE: Duration = Duration::from_secs(20);

/// How far the reporting of an incident has come.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Progress {
    told: Option<Told>,
    /// Whether the decision to keep it on the node has been given.
    kept: bool,
    /// The first packet's id and the time until which it waits for its tools.
    #[serde(skip)]
    waiting: Option<(Uuid, Moment)>,
    milder_since: Option<Moment>,
    /// Set at a recording's end, after which there is nothing to wait for.
    #[serde(skip)]
    pub hurried: bool,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
struct Told {
    label: Label,
    risk: RiskLevel,
    at: Moment,
}

impl Progress {
    pub fn is_told(&self) -> bool {
        self.told.is_some()
    }

    /// Whether the gate has decided that the cloud is to hear of it.
    pub fn has_begun(&self) -> bool {
        self.is_told() || self.waiting.is_some()
    }

    pub fn risk(&self) -> Option<RiskLevel> {
        self.told.map(|told| told.risk)
    }

    pub fn label(&self) -> Option<Label> {
        self.told.map(|told| told.label)
    }

    /// Counts the time to its next repeat from `now`.
    pub fn repeat_from(&mut self, now: Moment) {
        self.told.iter_mut().for_each(|told| told.at = now);
    }

    pub fn stop_waiting(&mut self, now: Moment) {
        self.waiting.iter_mut().for_each(|(_, until)| *until = now);
    }
}

/// Why a packet is sent.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Occasion {
    Opened,
    RiskRose,
    LabelChanged,
    GoesOn,
    Ended(Ending),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    Silence,
    RecordingEnded,
    /// It was one aircraft with another incident.
    Joined,
    Exempt(Exemption),
}

/// The labels that come and go with an aircraft's movement, mildest first.
pub fn gravity(label: Label) -> u8 {
    match label {
        Label::Loitering => 1,
        Label::FastIngress => 2,
        Label::PerimeterBreachCandidate => 3,
        _ => 0,
    }
}

impl Fusion {
    /// Sends what there is to send about an incident at `now`, and sets when it is next due.
    pub(super) fn review(&mut self, mut index: usize, now: Moment) {
        let expired = now >= self.closes_at(&self.incidents[index]);
        if expired && self.incidents[index].progress.is_told() {
            return self.close(index, now, Ending::Silence);
        }
        self.incidents[index].progress.hurried |= expired;
        if self.incidents[index].exemption().is_none()
            && !self.incidents[index].progress.has_begun()
        {
            if let Some(until) = self.held_until(index, now) {
                return self.schedule(index, until.min(now + HOLD_STEP));
            }
            index = self.identify_newcomer(index, now);
        }
        let incident = &mut self.incidents[index];
        if incident.doubt.is_none() {
            incident.doubt = self.sky.doubt_of(incident).cloned();
        }
        let next = match (incident.exemption(), incident.progress.told) {
            (Some(exemption), _) => self.keep_on_node(index, now, exemption),
            (None, None) => self.announce(index, now),
            (None, Some(told)) => self.follow_up(index, now, told),
        };
        let incident = &self.incidents[index];
        let closes_at = self.closes_at(incident);
        if now >= closes_at {
            return self.close(index, now, Ending::Silence);
        }
        let position_expires =
            incident.position_expires(&self.rules).filter(|expiry| *expiry > now);
        self.schedule(index, next.min(closes_at).min(position_expires.unwrap_or(Moment::NEVER)));
    }

    fn schedule(&mut self, index: usize, due: Moment) {
        self.incidents[index].due = due;
        self.next_due = self.next_due.min(due);
    }

    fn closes_at(&self, incident: &Incident) -> Moment {
        let usual = self.rules.gate.close_after.0;
        let fleeting = incident.craft.as_ref().is_some_and(|craft| !craft.established);
        let silence = if incident.crowd.is_some() {
            SWARM_SILENCE
        } else if fleeting && incident.exemption().is_none() && self.swarm_index().is_some() {
            ESTABLISHED_AFTER
        } else {
            usual
        };
        let heard = incident.last.arrived;
        heard.max(incident.resumed.unwrap_or(heard)) + silence.min(usual)
    }

    fn held_until(&self, index: usize, now: Moment) -> Option<Moment> {
        let incident = &self.incidents[index];
        let hold = match incident.craft {
            Some(_) => self.hold_for_aircraft(index, now),
            None => self.hold_for_link(index, now),
        };
        Some(incident.first.arrived + hold)
            .filter(|until| now < *until && !incident.progress.hurried)
    }

    /// Joins a new aircraft to what is already known of it, and returns where its incident then stands.
    fn identify_newcomer(&mut self, index: usize, now: Moment) -> usize {
        match self.lookalike(index) {
            Some(known) => self.merge(index, known, now),
            None if self.incidents[index].craft.is_some() => self.adopt_signs(index, now),
            None => index,
        }
    }

    fn keep_on_node(&mut self, index: usize, now: Moment, exemption: Exemption) -> Moment {
        if !self.incidents[index].progress.kept {
            self.report_end(index, now, Ending::Exempt(exemption));
            let incident = &mut self.incidents[index];
            if incident.progress.is_told() {
                // The cloud has seen this incident close. If the aircraft strays, that is a new one.
                incident.id = self.clock.wall_at(now).new_uuid();
            }
            let hurried = incident.progress.hurried;
            incident.progress = Progress { kept: true, hurried, ..Progress::default() };
            incident.files.clear();
            self.report_kept(index, now, exemption);
        }
        Moment::NEVER
    }

    fn announce(&mut self, index: usize, now: Moment) -> Moment {
        let incident = &self.incidents[index];
        let verdict = incident.verdict(&self.rules, now);
        let can_wait = verdict.risk < RiskLevel::High
            && verdict.analysis.is_some()
            && !incident.progress.hurried;
        match incident.progress.waiting {
            Some((_, until)) if can_wait && now < until => until,
            Some(_) => self.send(index, now, &verdict, Occasion::Opened, Vec::new()),
            None => {
                let tools = self.tools_for(incident, &verdict);
                // A packet that has been held back already waits no longer in all.
                let until = incident.first.arrived + self.rules.gate.tool_wait.0;
                if !can_wait || tools.is_empty() || until <= now {
                    return self.send(index, now, &verdict, Occasion::Opened, tools);
                }
                let event_id = self.report_tools_first(index, now, &verdict, tools);
                self.incidents[index].progress.waiting = Some((event_id, until));
                until
            }
        }
    }

    fn follow_up(&mut self, index: usize, now: Moment, told: Told) -> Moment {
        let incident = &mut self.incidents[index];
        let (label, risk) = incident.label_and_risk(&self.rules, now);
        let milder = gravity(label) < gravity(told.label) && label != Label::SignalLoss;
        let progress = &mut incident.progress;
        progress.milder_since = milder.then(|| progress.milder_since.unwrap_or(now));
        let settled_at = progress.milder_since.map(|since| since + SETTLE);
        let repeat_at = if told.risk >= RiskLevel::High && incident.last.arrived > told.at {
            told.at + REPEAT_EVERY
        } else {
            Moment::NEVER
        };
        let occasion = if risk > told.risk {
            Occasion::RiskRose
        } else if label != told.label && settled_at.is_none_or(|settled| settled <= now) {
            Occasion::LabelChanged
        } else if repeat_at <= now {
            Occasion::GoesOn
        } else {
            return repeat_at.min(settled_at.unwrap_or(Moment::NEVER));
        };
        let verdict = incident.verdict(&self.rules, now);
        let graver = occasion == Occasion::RiskRose;
        let tools =
            if graver { self.tools_for(&self.incidents[index], &verdict) } else { Vec::new() };
        self.send(index, now, &verdict, occasion, tools)
    }

    /// Sends a packet, and returns when the next is due.
    fn send(
        &mut self,
        index: usize,
        now: Moment,
        verdict: &Verdict,
        occasion: Occasion,
        tools: Vec<Tool>,
    ) -> Moment {
        let progress = &mut self.incidents[index].progress;
        let reserved_id = progress.waiting.take().map(|(event_id, _)| event_id);
        progress.told = Some(Told { label: verdict.label, risk: verdict.risk, at: now });
        (progress.kept, progress.milder_since) = (false, None);
        self.report_packet(index, now, verdict, occasion, tools, reserved_id);
        if verdict.risk >= RiskLevel::High { now + REPEAT_EVERY } else { Moment::NEVER }
    }

    /// Tells the cloud of an incident's end, if it was told of its start.
    pub(super) fn report_end(&mut self, index: usize, now: Moment, ending: Ending) {
        let incident = &self.incidents[index];
        if let Some(told) = incident.progress.told {
            let verdict = Verdict {
                label: told.label,
                risk: told.risk,
                ..incident.verdict(&self.rules, now)
            };
            self.report_packet(index, now, &verdict, Occasion::Ended(ending), Vec::new(), None);
        }
    }

    pub(super) fn close(&mut self, index: usize, now: Moment, ending: Ending) {
        self.report_end(index, now, ending);
        let incident = self.incidents.remove(index);
        if incident.crowd.is_some() {
            self.swarm.disperse();
        } else if incident.progress.is_told() && incident.nature == Nature::Drone {
            self.closed.truncate(Closed::KEPT - 1);
            self.closed.push_front(Closed::of(&incident));
        }
    }

    /// A still helps with any drone. More of the signal itself helps only where it is in doubt.
    fn tools_for(&self, incident: &Incident, verdict: &Verdict) -> Vec<Tool> {
        let tool = |witness: &Witness| match (witness.kind, &witness.emitter) {
            (SensorKind::Audio, _) => {
                Some(Tool::SoundSpectrogram { sensor: witness.sensor.clone() })
            }
            (SensorKind::Rf, Some(emitter)) if witness.has_iq => {
                Some(Tool::IqCut { sensor: witness.sensor.clone(), emitter: emitter.clone() })
            }
            _ => None,
        };
        let in_doubt = incident.witnesses.iter().filter(|_| verdict.analysis.is_some());
        let still = self.has_still && incident.nature == Nature::Drone;
        in_doubt.filter_map(tool).take(2).chain(still.then_some(Tool::Still)).collect()
    }
}

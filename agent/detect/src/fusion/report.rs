//! Writes the gate's decisions down as outcomes.

use rooivalk_contracts::{
    EdgeEscalationPacket, Escalation, IncidentState, Label, ModelTier, PolicyStatus, Position,
    RiskLevel, RoutePath, RoutingDecision, Summary, Timestamp,
};
use uuid::Uuid;

use super::clock::Moment;
use super::engine::Fusion;
use super::gate::{Ending, Occasion};
use super::incident::{Exemption, Incident};
use super::outcome::{Evidence, Outcome, Tool};
use super::verdict::Verdict;
use super::witness::Nature;

/// A packet before it has its ids.
pub struct Draft {
    pub occasion: Occasion,
    pub summary: Summary,
    pub subject: Option<String>,
    pub position: Option<Position>,
    pub observed_at: Timestamp,
    pub evidence: Vec<Evidence>,
}

impl Verdict {
    /// An outcome with no packet yet.
    pub fn outcome(
        &self,
        event_id: Uuid,
        incident: Uuid,
        path: RoutePath,
        reason: String,
    ) -> Outcome {
        let asks = path != RoutePath::Direct && self.analysis.is_some();
        let decision = RoutingDecision {
            intent: self.label.as_str().to_owned(),
            complexity: self.complexity,
            risk_level: self.risk,
            policy_status: self.policy,
            needs_tool: false,
            recommended_tier: if asks { ModelTier::Llm } else { ModelTier::Slm },
            recommended_path: path,
            confidence: self.confidence,
        };
        Outcome {
            event_id,
            incident,
            decision,
            reason,
            escalation: None,
            evidence: Vec::new(),
            tools: Vec::new(),
        }
    }
}

impl Outcome {
    fn with_tools(mut self, tools: Vec<Tool>) -> Self {
        self.decision.needs_tool = !tools.is_empty();
        Self { tools, ..self }
    }
}

impl Fusion {
    pub(super) fn report_kept(&mut self, index: usize, now: Moment, exemption: Exemption) {
        let incident = &self.incidents[index];
        let mut verdict = incident.verdict(&self.rules, now);
        let why = match exemption {
            Exemption::OwnAircraft => "the site's own aircraft, where and when it may fly",
            Exemption::Muted => "a muted frequency",
            Exemption::CrewedAircraft => "a crewed aircraft is near enough to explain the sound",
        };
        if exemption != Exemption::CrewedAircraft {
            verdict.policy = PolicyStatus::Deny;
        }
        let reason =
            format!("Kept on the node: {why}. {}", self.summary(incident, &verdict, now, None));
        let event_id = self.clock.wall_at(now).new_uuid();
        self.outcomes.push_back(verdict.outcome(event_id, incident.id, RoutePath::Direct, reason));
    }

    /// Returns the id of the packet that is to follow.
    pub(super) fn report_tools_first(
        &mut self,
        index: usize,
        now: Moment,
        verdict: &Verdict,
        tools: Vec<Tool>,
    ) -> Uuid {
        let why = verdict.analysis.unwrap_or_default();
        let reason = format!("Gathering more evidence first, because it is not urgent and {why}.");
        let event_id = self.clock.wall_at(now).new_uuid();
        let outcome =
            verdict.outcome(event_id, self.incidents[index].id, RoutePath::ToolFirst, reason);
        self.outcomes.push_back(outcome.with_tools(tools));
        event_id
    }

    pub(super) fn report_packet(
        &mut self,
        index: usize,
        now: Moment,
        verdict: &Verdict,
        occasion: Occasion,
        tools: Vec<Tool>,
        event_id: Option<Uuid>,
    ) {
        let files = std::mem::take(&mut self.incidents[index].files);
        let incident = &self.incidents[index];
        let ending = if let Occasion::Ended(ending) = occasion { Some(ending) } else { None };
        let draft = Draft {
            occasion,
            summary: self.summary(incident, verdict, now, ending),
            subject: incident.subject(),
            position: incident.track().map(|track| track.last.position),
            observed_at: incident.last.stamp,
            evidence: self.evidence(incident, verdict, files),
        };
        let event_id = event_id.unwrap_or_else(|| self.clock.wall_at(now).new_uuid());
        let reason = reason(occasion, verdict, self.grounds(incident, verdict));
        let outcome = verdict.outcome(event_id, incident.id, RoutePath::Escalate, reason);
        self.escalate(outcome.with_tools(tools), verdict, draft);
    }

    pub(super) fn escalate(&mut self, outcome: Outcome, verdict: &Verdict, draft: Draft) {
        let leaving = draft.evidence.iter().filter(|blob| blob.may_leave);
        let packet = EdgeEscalationPacket {
            event_id: outcome.event_id,
            site_id: self.site_id.clone(),
            event_label: verdict.label.into(),
            summary: draft.summary,
            confidence: verdict.confidence,
            telemetry_refs: leaving.map(|blob| blob.reference.clone()).collect(),
            requires_cloud_analysis: verdict.analysis.is_some(),
        };
        let escalation = Some(Escalation {
            packet,
            observed_at: draft.observed_at,
            incident: outcome.incident,
            state: match draft.occasion {
                Occasion::Opened => IncidentState::Open,
                Occasion::Ended(_) => IncidentState::Closed,
                _ => IncidentState::Update,
            },
            risk: verdict.risk,
            subject: draft.subject,
            position: draft.position,
            test: false,
        });
        self.outcomes.push_back(Outcome { escalation, evidence: draft.evidence, ..outcome });
    }

    /// What the risk rests on.
    fn grounds(&self, incident: &Incident, verdict: &Verdict) -> &'static str {
        match verdict.label {
            Label::PerimeterBreachCandidate => "a drone inside a protected zone",
            Label::FastIngress => "a drone that closes on a fence at speed",
            Label::Loitering => "a drone that stays near the site",
            Label::SignalLoss => "a track that vanished inside a zone",
            Label::RfInterference => "interference, which can blind the node",
            _ if incident.nature == Nature::UnknownEmitter => "an emitter that fits no drone",
            _ if verdict.sound_alone => "sound alone",
            _ if verdict.risk == RiskLevel::Low => "one unsure sensor",
            _ if self.rules.has_zones() => "a drone that is not known to be in a protected zone",
            _ => "any drone where no zones are set",
        }
    }
}

/// Why a packet was sent, and why it is marked as it is.
pub fn reason(occasion: Occasion, verdict: &Verdict, grounds: &str) -> String {
    let trigger = match occasion {
        Occasion::Opened => "it is new",
        Occasion::RiskRose => "its risk rose",
        Occasion::LabelChanged => "its label changed",
        Occasion::GoesOn => "it is still open",
        Occasion::Ended(Ending::Silence) => "it has ended",
        Occasion::Ended(Ending::RecordingEnded) => "the recording ended",
        Occasion::Ended(Ending::Joined) => "another incident is about the same aircraft",
        Occasion::Ended(Ending::Exempt(_)) => "it turned out to be expected",
    };
    let policy = match verdict.policy {
        PolicyStatus::Review if verdict.sound_alone => " Sound alone is always for review.",
        PolicyStatus::Review => " Its confidence is too low to act on unseen.",
        PolicyStatus::Redact => " The operator's data stays on the node.",
        PolicyStatus::Allow | PolicyStatus::Deny => "",
    };
    let analysis = verdict.analysis.map(|why| format!(" The cloud is asked because {why}."));
    let (risk, analysis) = (verdict.risk, analysis.unwrap_or_default());
    format!("Sent because {trigger}. The risk is {risk} for {grounds}.{policy}{analysis}")
}

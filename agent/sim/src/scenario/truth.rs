//! What a scenario's outcomes are held to.

use std::collections::BTreeMap;

use rooivalk_contracts::{
    Escalation, IncidentState, Label, ModelTier, PolicyStatus, RiskLevel, RoutePath,
};
use rooivalk_detect::fusion::Outcome;

use super::script::{self, OPERATOR_ID, operator_position};

/// Something that must hold. Times are seconds from the scenario's start.
#[derive(Debug, Clone, Copy)]
pub enum Truth {
    /// The first packet with this label and risk comes within a second of the observation at this time.
    Alarm(Label, RiskLevel, f64),
    /// The first packet about this subject with this label does so.
    AlarmFor(&'static str, Label, f64),
    /// No packet is above `low`.
    Harmless,
    /// No packet has this label.
    Never(Label),
    /// So many incidents are announced.
    Incidents(usize),
    /// So many of them have this subject.
    IncidentsOf(&'static str, usize),
    /// There are no more packets than this.
    AtMostPackets(usize),
    /// A summary holds these words.
    Says(&'static str),
    /// A decision has this status and path.
    Decided(PolicyStatus, RoutePath),
    /// Whether the last packet asks for cloud analysis.
    AsksCloud(bool),
    /// The highest confidence of any packet.
    Confidence(f64),
}

/// When the gate decided: the time in the outcome's UUIDv7.
pub fn decided_at(outcome: &Outcome) -> f64 {
    let (seconds, nanos) = outcome.event_id.get_timestamp().map_or((0, 0), |time| time.to_unix());
    script::seconds(rooivalk_contracts::Timestamp::from_seconds(
        seconds as f64 + f64::from(nanos) / 1e9,
    ))
}

fn packets(outcomes: &[Outcome]) -> impl Iterator<Item = (&Outcome, &Escalation)> {
    outcomes.iter().filter_map(|outcome| Some((outcome, outcome.escalation.as_ref()?)))
}

impl Truth {
    pub(super) fn delay_s(&self, outcomes: &[Outcome]) -> Option<f64> {
        let (label, risk, subject, at) = match *self {
            Self::Alarm(label, risk, at) => (label, Some(risk), None, at),
            Self::AlarmFor(subject, label, at) => (label, None, Some(subject), at),
            _ => return None,
        };
        let (first, _) = packets(outcomes).find(|(_, sent)| {
            sent.packet.event_label == label.into()
                && risk.is_none_or(|risk| sent.risk == risk)
                && subject.is_none_or(|subject| sent.subject.as_deref() == Some(subject))
        })?;
        // A packet that waited for its tools has the id, and so the time, of the start of the wait.
        let waited = outcomes.iter().filter(|other| other.event_id == first.event_id).count() > 1;
        let wait = rooivalk_detect::fusion::GateSettings::default().tool_wait.0.as_secs_f64();
        Some(decided_at(first) - at + if waited { wait } else { 0.0 })
    }

    pub(super) fn holds(&self, outcomes: &[Outcome]) -> bool {
        let sent = || packets(outcomes).map(|(_, sent)| sent);
        let opened = || sent().filter(|sent| sent.state == IncidentState::Open);
        match *self {
            Self::Alarm(..) | Self::AlarmFor(..) => {
                self.delay_s(outcomes).is_some_and(|delay| (-0.002..1.0).contains(&delay))
            }
            Self::Harmless => sent().all(|sent| sent.risk == RiskLevel::Low),
            Self::Never(label) => sent().all(|sent| sent.packet.event_label != label.into()),
            Self::Incidents(count) => opened().count() == count,
            Self::IncidentsOf(subject, count) => {
                opened().filter(|sent| sent.subject.as_deref() == Some(subject)).count() == count
            }
            Self::AtMostPackets(count) => sent().count() <= count,
            Self::Says(words) => sent().any(|sent| sent.packet.summary.as_str().contains(words)),
            Self::Decided(status, path) => outcomes.iter().any(|outcome| {
                (outcome.decision.policy_status, outcome.decision.recommended_path)
                    == (status, path)
            }),
            Self::AsksCloud(asks) => {
                sent().last().is_some_and(|sent| sent.packet.requires_cloud_analysis == asks)
            }
            Self::Confidence(highest) => {
                sent().map(|sent| sent.packet.confidence.get()).fold(0.0, f64::max) == highest
            }
        }
    }
}

/// The rules of the gate, of an incident's life and of privacy, which hold in every scenario.
pub fn broken_rules(outcomes: &[Outcome]) -> Vec<String> {
    let mut broken = Vec::new();
    let mut states = BTreeMap::new();
    for outcome in outcomes {
        let mut require = |holds: bool, rule: &str| {
            broken.extend((!holds).then(|| format!("{rule}, at {:.1} s", decided_at(outcome))));
        };
        let decision = &outcome.decision;
        let escalates = decision.recommended_path == RoutePath::Escalate;
        require(escalates == outcome.escalation.is_some(), "a packet goes exactly with `escalate`");
        require(decision.needs_tool != outcome.tools.is_empty(), "needs_tool goes with a tool");
        let waits = decision.recommended_path == RoutePath::ToolFirst;
        require(
            !waits || decision.risk_level < RiskLevel::High,
            "a tool never delays an urgent packet",
        );
        let Some(sent) = &outcome.escalation else { continue };
        let (packet, summary) = (&sent.packet, sent.packet.summary.as_str());
        require(decision.policy_status != PolicyStatus::Deny, "deny stops a packet");
        require(
            decision.intent == packet.event_label.as_str() && decision.risk_level == sent.risk,
            "the decision is the packet's",
        );
        require(
            (decision.recommended_tier == ModelTier::Llm) == packet.requires_cloud_analysis,
            "llm goes with analysis",
        );
        require(
            packet.confidence.get() >= 0.8 || packet.requires_cloud_analysis,
            "analysis is asked below 0.80",
        );
        require(
            (packet.confidence.get() < 0.65) == (decision.policy_status == PolicyStatus::Review),
            "review goes below 0.65",
        );
        let grave = [Label::PerimeterBreachCandidate, Label::FastIngress]
            .map(Label::as_str)
            .contains(&&*decision.intent);
        require(
            grave == (sent.risk == RiskLevel::Critical),
            "critical is a breach or fast ingress",
        );
        require(
            summary.ends_with('.') && !summary.contains(". "),
            "a summary is one whole sentence",
        );
        require(!packet.telemetry_refs.is_empty(), "a packet has evidence");

        let leaving = outcome.evidence.iter().filter(|blob| blob.may_leave);
        let all: String = leaving
            .map(|blob| String::from_utf8_lossy(&blob.bytes))
            .chain([format!("{sent:?}").into()])
            .collect();
        let latitude = &operator_position().lat().to_string()[..7];
        require(
            !all.contains(OPERATOR_ID) && !all.contains(latitude),
            "the operator stays on the node",
        );

        let before = states.insert(sent.incident, sent.state);
        let in_order = before != Some(IncidentState::Closed)
            && before.is_none() == (sent.state == IncidentState::Open);
        require(in_order, "an incident opens once, and says nothing after it closes");
    }
    let left_open = states.values().any(|state| *state != IncidentState::Closed);
    broken.extend(left_open.then(|| "every incident closes".to_owned()));
    broken
}

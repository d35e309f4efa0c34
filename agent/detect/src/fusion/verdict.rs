//! What an incident amounts to: its label, risk and confidence.

use rooivalk_contracts::{Complexity, Confidence, Label, PolicyStatus, RiskLevel};

use super::clock::Moment;
use super::gate::gravity;
use super::incident::Incident;
use super::site::{Placement, Rules, Vector, length};
use super::witness::Nature;
use crate::SensorKind;

/// A weaker finding does not count as a second kind of sensor that agrees.
const AGREES_FROM: f64 = 0.5;
/// Identities are cheap to forge in bulk, so nothing about a swarm is surer than this.
const MOST_FOR_A_SWARM: f64 = 0.7;

#[derive(Debug, Clone, Copy)]
pub struct Verdict {
    pub label: Label,
    pub risk: RiskLevel,
    pub confidence: Confidence,
    pub complexity: Complexity,
    /// That of a packet about it. An exempt incident sends none.
    pub policy: PolicyStatus,
    /// Why the cloud is asked for its analysis, if it is.
    pub analysis: Option<&'static str>,
    /// Whether two or more kinds of sensor agree.
    pub confirmed: bool,
    pub sound_alone: bool,
}

impl Rules {
    pub(super) fn is_fast_ingress(
        &self,
        placement: &Placement,
        velocity: impl FnOnce() -> Option<Vector>,
    ) -> bool {
        let soon = |seconds| seconds <= self.gate.ingress_within.0.as_secs_f64();
        // Rounding in the course must not put a speed that equals the limit below it.
        placement.fence.as_ref().and_then(|fence| fence.time_s).is_some_and(soon)
            && velocity()
                .is_some_and(|velocity| length(velocity) + 1e-3 >= self.gate.ingress_speed_mps)
    }
}

impl Incident {
    /// When its position stops counting as current.
    pub fn position_expires(&self, rules: &Rules) -> Option<Moment> {
        let breach = self.crowd.as_ref().and_then(|crowd| crowd.breach.as_ref());
        let located =
            self.track().map(|track| track.last.when.arrived).or(breach.map(|(_, at)| *at))?;
        Some(located.max(self.resumed.unwrap_or(located)) + rules.gate.lost_after.0)
    }

    /// The label that its position earns it, if any.
    fn label_by_place(&self, rules: &Rules, now: Moment) -> Option<Label> {
        let current = now < self.position_expires(rules)?;
        let Some(track) = self.track() else {
            return current.then_some(Label::PerimeterBreachCandidate);
        };
        if self.resumed.is_some_and(|resumed| track.last.when.arrived <= resumed) {
            // Nothing has been measured since the restart, so the old position proves nothing new.
            let stands =
                |label: &Label| *label == Label::SignalLoss || (current && gravity(*label) > 0);
            return self.progress.label().filter(stands);
        }
        if !current {
            track.placement.inside.is_some().then_some(Label::SignalLoss)
        } else if track.placement.is_breach() {
            Some(Label::PerimeterBreachCandidate)
        } else if rules.is_fast_ingress(&track.placement, || track.velocity()) {
            Some(Label::FastIngress)
        } else {
            track.loitered().map(|_| Label::Loitering)
        }
    }

    /// Whether the aircraft announces itself, by Remote ID or as an uncrewed ADS-B target.
    fn broadcasts(&self) -> bool {
        let claims = self
            .craft
            .as_ref()
            .is_some_and(|craft| !craft.transports.is_empty() || !craft.ids.is_empty());
        self.has_kind(SensorKind::RemoteId) || (claims && self.has_kind(SensorKind::External))
    }

    pub fn is_sound_alone(&self) -> bool {
        self.witnesses.iter().all(|witness| witness.kind == SensorKind::Audio)
    }

    /// The confidence over all kinds of sensor, and whether two kinds agree. Each kind counts once.
    fn weigh(&self) -> (Confidence, bool) {
        let mut best = [0.0_f64; SensorKind::ALL.len()];
        for witness in &self.witnesses {
            let slot = &mut best[witness.kind as usize];
            *slot = slot.max(witness.weight());
        }
        let strongest = best.into_iter().fold(0.0, f64::max);
        let together = 1.0 - best.into_iter().map(|weight| 1.0 - weight).product::<f64>();
        let ceiling = if self.crowd.is_some() { MOST_FOR_A_SWARM } else { strongest.max(0.99) };
        let kinds = best.into_iter().filter(|weight| *weight >= AGREES_FROM).count();
        (Confidence::rounded(together.min(ceiling)), kinds >= 2)
    }

    pub fn verdict(&self, rules: &Rules, now: Moment) -> Verdict {
        let (confidence, confirmed) = self.weigh();
        let sound_alone = self.is_sound_alone();
        let unsure = confidence < rules.gate.review_below;
        let (label, risk) = self.label_and_risk(rules, now);

        let cloned = self.craft.as_ref().is_some_and(|craft| craft.cloned);
        let puzzle = if self.nature == Nature::UnknownEmitter {
            Some("the emitter is unknown")
        } else if cloned || (self.doubt.is_some() && !confirmed) {
            Some("its sources disagree")
        } else {
            None
        };
        let analysis =
            puzzle.or((confidence < rules.gate.analysis_below).then_some("it is uncertain"));
        let complexity = if puzzle.is_some() || self.crowd.is_some() {
            Complexity::High
        } else if confirmed || analysis.is_some() {
            Complexity::Medium
        } else {
            Complexity::Low
        };
        let policy = if unsure || sound_alone {
            PolicyStatus::Review
        } else if self.had_operator && !rules.privacy.share_operator {
            PolicyStatus::Redact
        } else {
            PolicyStatus::Allow
        };
        Verdict { label, risk, confidence, complexity, policy, analysis, confirmed, sound_alone }
    }

    /// The part of the verdict that decides whether there is news.
    pub fn label_and_risk(&self, rules: &Rules, now: Moment) -> (Label, RiskLevel) {
        let confirmed = || self.weigh().1;
        let unsure = || self.weigh().0 < rules.gate.review_below;
        let drone_risk = if rules.has_zones() { RiskLevel::Medium } else { RiskLevel::High };
        match (self.nature, self.label_by_place(rules, now)) {
            (Nature::UnknownEmitter, _) => (Label::RfAnomaly, RiskLevel::Low),
            (Nature::Interference, _) => (Label::RfInterference, RiskLevel::High),
            _ if self.is_sound_alone() => (Label::OperatorAttentionRequired, RiskLevel::Low),
            (_, Some(label @ (Label::PerimeterBreachCandidate | Label::FastIngress))) => {
                (label, RiskLevel::Critical)
            }
            (_, Some(label)) => (label, RiskLevel::High),
            _ if self.broadcasts() || confirmed() => (Label::DroneDetected, drone_risk),
            _ if self.has_kind(SensorKind::Rf) && self.doubt.is_none() => {
                (Label::RfAnomaly, drone_risk)
            }
            // A camera that is unsure has most often seen a bird.
            _ if unsure() && !self.has_kind(SensorKind::Rf) => {
                (Label::OperatorAttentionRequired, RiskLevel::Low)
            }
            _ => (Label::OperatorAttentionRequired, drone_risk),
        }
    }
}

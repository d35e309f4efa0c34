//! The advisory that needs no model. It repeats no text from the air.

use rooivalk_contracts::{IncidentState, Label, RiskLevel};

use super::{Briefing, History};

impl Briefing {
    /// What the packet and the site's history say.
    pub fn assessment(&self) -> String {
        format!("Written by rules, not by a model. {}", self.findings())
    }

    /// The whole advisory, when a model was asked in vain.
    pub fn instead_of_model(&self) -> String {
        let (findings, evidence) = (self.findings(), self.evidence_in_words());
        format!("Written by rules, as the model gave no answer. {findings}{evidence}")
    }

    /// What goes before a model's words, so that they cannot pass for a new verdict.
    pub fn preface_to_model(&self) -> String {
        format!("Written by a language model; the risk stays {}. ", self.risk)
    }

    /// The evidence in one or two sentences, with a space before. Empty if none is named.
    pub fn evidence_in_words(&self) -> String {
        let shown = (!self.evidence.is_empty())
            .then(|| format!(" Evidence: {}.", self.evidence.join("; ")));
        let late = match (self.evidence_still_to_come, &shown) {
            (0, _) => "",
            (_, None) => " Its evidence has not reached the cloud.",
            (_, Some(_)) => " More has not reached the cloud.",
        };
        shown.unwrap_or_default() + late
    }

    fn findings(&self) -> String {
        let (label, confidence) = (&self.packet.event_label, self.packet.confidence.get());
        let verdict = format!("{label} at {} risk, confidence {confidence:.2}", self.risk);
        if self.is_drill {
            return format!("This drill reached the cloud as {verdict}. No action is needed.");
        }
        format!("The node reports {verdict}. {} {}", self.history_in_words(), self.action())
    }

    fn history_in_words(&self) -> String {
        let History { earlier_incidents, last_seen, also_seen_by } = &self.history;
        let days = History::DAYS;
        let past = match (earlier_incidents, last_seen) {
            (_, None) => format!("Nothing like it is on record here in the last {days} days"),
            (count, Some(last)) => {
                let minutes = self.observed_at.since(*last).as_secs() / 60;
                let ago = match minutes {
                    ..120 => format!("{minutes} min"),
                    120..2880 => format!("{} h", minutes / 60),
                    _ => format!("{} days", minutes / 1440),
                };
                let more = if *count >= History::MAX_COUNT { " or more" } else { "" };
                format!(
                    "The site has had {count}{more} like it in {days} days, the last {ago} earlier"
                )
            }
        };
        match &also_seen_by[..] {
            [] => format!("{past}."),
            [node] => format!("{past}, and {node} sees it too."),
            nodes => format!("{past}, and {} other nodes see it too.", nodes.len()),
        }
    }

    fn action(&self) -> &'static str {
        const OFTEN: u64 = 10;
        let label = self.packet.event_label.as_str().parse().ok();
        match (label, self.risk) {
            (Some(Label::SignalLoss), _) => "It may have landed: search where it was last seen.",
            _ if self.incident_state == IncidentState::Closed => {
                "The incident has ended: record it, and watch for a return."
            }
            (_, RiskLevel::Critical) => {
                "Start the site's intrusion response now, and keep the aircraft in sight."
            }
            (Some(Label::OperatorAttentionRequired), _) => {
                "Have a technician check the node, and watch its sector by other means until then."
            }
            (Some(Label::RfInterference), _) => {
                "Drones may go unheard in this band: watch the sky, and look for the source."
            }
            (Some(Label::RfAnomaly), RiskLevel::Low) if self.history.earlier_incidents >= OFTEN => {
                "It recurs like a fixed emitter: have it identified before anyone mutes it."
            }
            (Some(Label::RfAnomaly), _) => {
                "Radio alone does not prove a drone: confirm it by eye or camera."
            }
            (_, RiskLevel::High) => {
                "Tell the duty officer, confirm it by eye, and look for the pilot."
            }
            _ => "Confirm it by eye or camera, and keep watching.",
        }
    }
}

//! Faults of the node itself, such as a deaf sensor or a full disk.

use std::time::Duration;

use rooivalk_contracts::text::printable;
use rooivalk_contracts::{
    Complexity, Confidence, Label, PolicyStatus, RiskLevel, RoutePath, Summary,
};
use serde::{Deserialize, Serialize};
use serde_json::json;
use uuid::Uuid;

use super::clock::{Moment, Now};
use super::engine::Fusion;
use super::gate::{Ending, Occasion, REPEAT_EVERY};
use super::report::{Draft, reason};
use super::verdict::Verdict;

/// A fault can last for weeks, so after this it is repeated only hourly.
const FRESH_FOR: Duration = Duration::from_secs(300);
const OLD_REPEAT_EVERY: Duration = Duration::from_secs(3600);

/// A fault that someone must see to.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Attention {
    /// One sentence on what is wrong.
    pub summary: String,
    /// How much is at stake: `high` for a deaf sensor.
    pub risk: RiskLevel,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct NodeFault {
    id: Uuid,
    subject: String,
    attention: Attention,
    began: Moment,
    told: Moment,
    /// After a restart, when it is taken to be over unless it has been raised again.
    #[serde(skip)]
    lapses: Option<Moment>,
}

impl NodeFault {
    pub fn resume(&mut self, now: Moment) {
        self.lapses = Some(now + FRESH_FOR);
    }

    fn due(&self) -> Moment {
        let fresh = self.told.since(self.began) < FRESH_FOR;
        match self.lapses {
            Some(lapses) => lapses,
            None if self.attention.risk < RiskLevel::High => Moment::NEVER,
            None => self.told + if fresh { REPEAT_EVERY } else { OLD_REPEAT_EVERY },
        }
    }
}

impl Fusion {
    /// Raises the fault called `subject`, or clears it with `None`. Saying either again sends nothing.
    pub fn attention(&mut self, now: Now, subject: &str, attention: Option<Attention>) {
        self.tick(now);
        let now = self.clock.now();
        match (self.faults.iter().position(|fault| fault.subject == subject), attention) {
            (None, None) => return,
            (Some(index), None) => self.report_fault(index, Occasion::Ended(Ending::Silence)),
            (Some(index), Some(attention)) => {
                let fault = &mut self.faults[index];
                let graver = attention.risk > fault.attention.risk;
                (fault.attention, fault.lapses) = (attention, None);
                if graver {
                    self.report_fault(index, Occasion::RiskRose);
                }
            }
            (None, Some(attention)) => {
                let (id, subject) = (self.clock.wall_at(now).new_uuid(), subject.to_owned());
                self.faults.push(NodeFault {
                    id,
                    subject,
                    attention,
                    began: now,
                    told: now,
                    lapses: None,
                });
                self.report_fault(self.faults.len() - 1, Occasion::Opened);
            }
        }
        let due = self.review_faults();
        self.next_due = self.next_due.min(due);
    }

    /// Sends what is due, and returns when the next is.
    pub(super) fn review_faults(&mut self) -> Moment {
        while let Some(index) = self.faults.iter().position(|fault| fault.due() <= self.clock.now())
        {
            let lapsed = self.faults[index].lapses.is_some();
            self.report_fault(
                index,
                if lapsed { Occasion::Ended(Ending::Silence) } else { Occasion::GoesOn },
            );
        }
        self.faults.iter().map(NodeFault::due).min().unwrap_or(Moment::NEVER)
    }

    fn report_fault(&mut self, index: usize, occasion: Occasion) {
        let now = self.clock.now();
        self.faults[index].told = now;
        let ended = matches!(occasion, Occasion::Ended(_));
        let fault = if ended { self.faults.remove(index) } else { self.faults[index].clone() };
        let verdict = Verdict {
            label: Label::OperatorAttentionRequired,
            risk: fault.attention.risk,
            confidence: Confidence::rounded(1.0),
            complexity: Complexity::Low,
            policy: PolicyStatus::Allow,
            analysis: None,
            confirmed: false,
            sound_alone: false,
        };
        let (text, subject) = (&fault.attention.summary, printable(&fault.subject, 64));
        let lasted = super::words::duration(now.since(fault.began));
        let document =
            json!({"version": 1, "label": verdict.label, "subject": subject, "fault": text});
        let wall = self.clock.wall_at(now);
        let draft = Draft {
            occasion,
            summary: Summary::fitted(&if ended {
                format!("Cleared after {lasted}: {text}")
            } else {
                text.clone()
            }),
            subject: Some(subject),
            position: None,
            observed_at: wall,
            evidence: vec![self.document(document, true)],
        };
        let reason = reason(occasion, &verdict, "this fault of the node");
        self.escalate(
            verdict.outcome(wall.new_uuid(), fault.id, RoutePath::Escalate, reason),
            &verdict,
            draft,
        );
    }
}

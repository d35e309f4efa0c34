//! Adds to what fusion decides: more evidence from tools, and better wording from a local model.
//!
//! Both run on threads of their own. Neither can hold up fusion, or a high or critical packet.

mod facts;
mod model;
mod settings;
mod tools;

use std::sync::Arc;
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender, unbounded};
use rooivalk_contracts::{ModelUsageEvent, RiskLevel, Summary, Telemetry, ToolExecutionEvent};
use rooivalk_detect::Attachment;
use rooivalk_detect::fusion::{Fusion, Now, Outcome, Tool};
pub use settings::{ModelSettings, Settings, ToolSettings};
use tokio::sync::watch;
use uuid::Uuid;

use crate::sensors::Monitor;

/// The most tools that run at once.
const MAX_TOOLS: usize = 4;
/// The most decisions without a packet that are sent in an hour.
const MAX_LONE_DECISIONS: u32 = 60;

/// What is ready to be committed.
#[derive(Debug, Default)]
pub struct Enriched {
    /// Fusion's outcomes, in their order.
    pub outcomes: Vec<Outcome>,
    /// Calls of tools and of the model, and decisions that have no packet to travel with.
    pub telemetry: Vec<Telemetry>,
}

type FindSensor = dyn Fn(&str) -> Option<Arc<Monitor>> + Send + Sync;

/// Stands between [`Fusion::poll`] and the store.
pub struct Enricher {
    settings: watch::Receiver<Settings>,
    find_sensor: Box<FindSensor>,
    wake: Arc<dyn Fn() + Send + Sync>,
    answers: (Sender<Answer>, Receiver<Answer>),
    /// Each with its incident.
    running: Vec<(Uuid, Tool)>,
    model_is_busy: bool,
    /// The packet that the model is rewording.
    held: Option<Outcome>,
    /// The hour of the monotonic clock, and how many decisions without a packet it has had.
    lone_decisions: (u64, u32),
}

enum Answer {
    Tool { incident: Uuid, tool: Tool, event: ToolExecutionEvent, files: Vec<Attachment> },
    Model { event: ModelUsageEvent, summary: Option<Summary> },
}

impl Enricher {
    /// `find_sensor` gives a running sensor by name. `wake` is called, from another thread, when
    /// there is something new to [`drain`](Self::drain).
    pub fn new(
        settings: watch::Receiver<Settings>,
        find_sensor: impl Fn(&str) -> Option<Arc<Monitor>> + Send + Sync + 'static,
        wake: impl Fn() + Send + Sync + 'static,
    ) -> Self {
        Self {
            settings,
            find_sensor: Box::new(find_sensor),
            wake: Arc::new(wake),
            answers: unbounded(),
            running: Vec::new(),
            model_is_busy: false,
            held: None,
            lone_decisions: (0, 0),
        }
    }

    /// Whether no tool and no model is at work.
    pub fn is_idle(&self) -> bool {
        self.running.is_empty() && !self.model_is_busy
    }

    /// Hands fusion what the tools have gathered, and takes its outcomes. It never waits.
    ///
    /// A packet is held for the model only while no other is ready, so a snapshot of fusion that is
    /// stored with a packet never counts a held one as sent.
    pub fn drain(&mut self, now: Now, fusion: &mut Fusion) -> Enriched {
        fusion.offer_still(self.settings.borrow().tools.still.is_some());
        let mut ready = Enriched::default();
        while let Ok(answer) = self.answers.1.try_recv() {
            self.take_answer(answer, now, fusion, &mut ready);
        }
        let reworded = ready.outcomes.len();
        while let Some(outcome) = fusion.poll() {
            self.start_tools(&outcome);
            if outcome.escalation.is_some() {
                ready.outcomes.extend(self.release());
            } else if self.has_room_for_decision(now.mono) {
                let (trace_id, decision) = (outcome.event_id, outcome.decision.clone());
                ready.telemetry.push(Telemetry::Routing { trace_id, decision });
            }
            ready.outcomes.push(outcome);
        }
        let alone =
            ready.outcomes.iter().filter(|outcome| outcome.escalation.is_some()).count() == 1;
        if alone && ready.outcomes.len() > reworded {
            self.held = ready.outcomes.pop_if(|outcome| self.start_rewording(outcome));
        }
        ready
    }

    /// The packet that waits for the model, as it is. Call it before stopping.
    pub fn release(&mut self) -> Option<Outcome> {
        self.held.take()
    }

    fn take_answer(&mut self, answer: Answer, now: Now, fusion: &mut Fusion, ready: &mut Enriched) {
        match answer {
            Answer::Tool { incident, tool, event, files } => {
                let job = (incident, tool);
                if let Some(index) = self.running.iter().position(|running| *running == job) {
                    self.running.swap_remove(index);
                }
                fusion.attach(incident, files);
                if self.running.iter().all(|(other, _)| *other != incident) {
                    fusion.tools_finished(now, incident);
                }
                ready.telemetry.push(Telemetry::Tool(event));
            }
            Answer::Model { event, summary } => {
                self.model_is_busy = false;
                if let Some(mut outcome) = self.held.take_if(|held| held.event_id == event.trace_id)
                {
                    if let Some((escalation, summary)) = outcome.escalation.as_mut().zip(summary) {
                        let measured = std::mem::replace(&mut escalation.packet.summary, summary);
                        outcome.reason +=
                            &format!(" A local model reworded this summary: {measured}");
                    }
                    ready.outcomes.push(outcome);
                }
                ready.telemetry.push(Telemetry::Model(event));
            }
        }
    }

    fn has_room_for_decision(&mut self, mono: Duration) -> bool {
        let hour = mono.as_secs() / 3600;
        let sent = if self.lone_decisions.0 == hour { self.lone_decisions.1 } else { 0 };
        self.lone_decisions = (hour, sent.saturating_add(1));
        sent < MAX_LONE_DECISIONS
    }

    fn start_tools(&mut self, outcome: &Outcome) {
        for tool in &outcome.tools {
            // A camera takes one picture at a time.
            let busy = self.running.len() >= MAX_TOOLS
                || (*tool == Tool::Still
                    && self.running.iter().any(|(_, running)| running == tool));
            let capture = tools::request(tool, &*self.find_sensor);
            let (incident, trace_id, settings) =
                (outcome.incident, outcome.event_id, self.settings.borrow().tools.clone());
            let job = tool.clone();
            let work = move || {
                let (event, files) = tools::run(&job, trace_id, capture, &settings);
                Answer::Tool { incident, tool: job, event, files }
            };
            self.running.push((incident, tool.clone()));
            if busy || !self.spawn("tool", work) {
                let (tool, event) = (tool.clone(), tools::not_run(tool, trace_id));
                let _ =
                    self.answers.0.send(Answer::Tool { incident, tool, event, files: Vec::new() });
                (self.wake)();
            }
        }
    }

    fn start_rewording(&mut self, outcome: &Outcome) -> bool {
        let model = self.settings.borrow().model.clone();
        let calm =
            outcome.escalation.clone().filter(|escalation| escalation.risk < RiskLevel::High);
        let Some((escalation, settings)) = calm.zip(model).filter(|_| !self.model_is_busy) else {
            return false;
        };
        self.model_is_busy = self.spawn("model", move || {
            let (event, summary) = model::reword(&escalation, &settings);
            Answer::Model { event, summary }
        });
        self.model_is_busy
    }

    fn spawn(&self, name: &str, work: impl FnOnce() -> Answer + Send + 'static) -> bool {
        let (answers, wake) = (self.answers.0.clone(), self.wake.clone());
        let thread = std::thread::Builder::new().name(name.to_owned()).spawn(move || {
            let _ = answers.send(work());
            wake();
        });
        thread
            .inspect_err(|error| tracing::warn!("cannot start a thread for a {name}: {error}"))
            .is_ok()
    }
}

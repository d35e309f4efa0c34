//! Puts what fusion decides into the store, and shows its tracks to whoever watches.

use std::time::{Duration, Instant};

use rooivalk_contracts::{Telemetry, Timestamp};
use rooivalk_detect::fusion::{Fusion, Now, Outcome};

use super::{Replay, memory_key, play_together};
use crate::enrich::{Enriched, Enricher};
use crate::node::{Event, Node};
use crate::sensors::Report;
use crate::store::{Entry, Evidence, Submission, Why};

/// What is to be committed together.
pub(super) struct Recorder {
    pub(super) submission: Submission,
    enricher: Enricher,
    tracks_shown_at: Option<Duration>,
}

impl Recorder {
    const TRACKS_EVERY: Duration = Duration::from_secs(1);

    /// `wake` is called when a tool or the model has answered, and there is more to [`collect`](Self::collect).
    pub(super) fn new(node: &Node, wake: impl Fn() + Send + Sync + 'static) -> Self {
        let sensors = node.sensors.subscribe();
        let find_sensor = move |name: &str| {
            let sensors = sensors.borrow();
            sensors
                .iter()
                .find(|(_, monitor)| **monitor.name() == *name)
                .map(|(_, monitor)| monitor.clone())
        };
        let enricher = Enricher::new(node.pipeline.enrichment.subscribe(), find_sensor, wake);
        Self { submission: Submission::default(), enricher, tracks_shown_at: None }
    }

    /// Takes all that fusion has decided and that need not wait for the model.
    pub(super) fn collect(&mut self, now: Now, fusion: &mut Fusion) {
        let Enriched { outcomes, telemetry } = self.enricher.drain(now, fusion);
        self.submission.telemetry.extend(telemetry);
        outcomes.into_iter().for_each(|outcome| self.add(outcome));
    }

    /// Takes the packet that waits for the model, as it is.
    pub(super) fn release(&mut self) {
        self.enricher.release().into_iter().for_each(|outcome| self.add(outcome));
    }

    fn add(&mut self, outcome: Outcome) {
        let Outcome { event_id, decision, reason, escalation, evidence, .. } = outcome;
        let Some(escalation) = escalation else {
            return tracing::info!(path = %decision.recommended_path, "{reason}");
        };
        let packet = &escalation.packet;
        tracing::info!(%event_id, label = %packet.event_label, risk = %escalation.risk, "{}", packet.summary);
        let evidence = evidence
            .iter()
            .map(|blob| Evidence::new(&blob.bytes, blob.media_type, blob.may_leave))
            .collect();
        self.submission
            .telemetry
            .push(Telemetry::Routing { trace_id: event_id, decision: decision.clone() });
        self.submission.escalations.push(Entry {
            escalation,
            evidence,
            why: Some(Why { decision, reason }),
        });
    }

    pub(super) fn remember(&mut self, sensor: &str, memory: Vec<u8>) {
        self.submission.notes.push((memory_key(sensor), memory));
    }

    /// Returns once it is on the disk.
    pub(super) fn commit(&mut self, node: &Node) {
        let Submission { escalations, telemetry, notes, .. } = &self.submission;
        if escalations.len() + telemetry.len() + notes.len() > 0
            && let Err(fault) = node.commit_blocking(std::mem::take(&mut self.submission))
        {
            tracing::error!(fix = %fault.fix, "{}", fault.what);
        }
    }

    /// Shows the tracks if anyone watches. When that would be too soon, returns the time to try again.
    pub(super) fn show_tracks(
        &mut self,
        node: &Node,
        fusion: &Fusion,
        now: Now,
    ) -> Option<Duration> {
        if !node.has_audience() {
            return None;
        }
        let too_soon =
            self.tracks_shown_at.filter(|shown| now.mono.abs_diff(*shown) < Self::TRACKS_EVERY);
        if too_soon.is_none() {
            self.tracks_shown_at = Some(now.mono);
            node.announce([Event::Tracks(fusion.tracks().into())]);
        }
        too_soon.map(|shown| shown + Self::TRACKS_EVERY)
    }
}

/// Plays the daemon's recordings of one timeline into the store.
pub(crate) fn store_replay(node: &Node, timeline: Vec<Replay>) {
    /// A recording with no clock counts from 0, and is taken to begin now.
    const UNDATED_BEFORE: Duration = Duration::from_secs(100_000_000);
    /// How long open incidents wait at a recording's end for what the tools and the model still bring.
    const LAST_ANSWERS: Duration = Duration::from_secs(2);
    let began = crate::clock::wall();
    let mut fusion = Fusion::new(node.name.site_id.clone(), node.rules.borrow().clone());
    let (wake, woken) = crossbeam_channel::bounded(1);
    let mut recorder = Recorder::new(node, move || {
        let _ = wake.try_send(());
    });
    let monitors: Vec<_> = timeline.iter().map(|replay| replay.monitor.clone()).collect();
    let mut now = Now::recorded(Timestamp::EPOCH);
    recorder.collect(now, &mut fusion);
    let faults = play_together(timeline, false, &mut |monitor, report| {
        match report {
            Report::Observation(observation) => {
                let offset = observation.time.since(Timestamp::EPOCH);
                if offset < UNDATED_BEFORE {
                    observation.time = began + offset;
                }
                now = Now::recorded(observation.time);
                fusion.observe(now, observation);
                recorder.show_tracks(node, &fusion, now);
            }
            Report::Memory(memory) => recorder.remember(monitor.name(), std::mem::take(memory)),
            Report::NodePosition(position) => fusion.set_node_position(*position),
            Report::Attention { .. } => {} // It is in the sensor's status, and no one can mend a recording.
        }
        recorder.collect(now, &mut fusion);
        recorder.commit(node);
    });
    // A recording that has ended can answer no more requests.
    monitors
        .iter()
        .for_each(|monitor| std::iter::from_fn(|| monitor.next_capture()).for_each(drop));
    let mut await_answers = |fusion: &mut Fusion, until: Option<Instant>| loop {
        recorder.collect(now, fusion);
        let over = recorder.enricher.is_idle()
            || monitors.iter().any(|monitor| monitor.is_stopping())
            || until.is_some_and(|until| until <= Instant::now());
        if over || until.is_none() {
            recorder.release();
        }
        recorder.commit(node);
        if over {
            break;
        }
        let _ = woken.recv_timeout(LAST_ANSWERS / 10);
    };
    await_answers(&mut fusion, Some(Instant::now() + LAST_ANSWERS));
    fusion.finish();
    await_answers(&mut fusion, None);
    node.pipeline.show_tracks();
    faults.iter().for_each(|fault| tracing::error!(fix = %fault.fix, "{}", fault.what));
}

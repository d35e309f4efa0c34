//! The count of packets, as the poster, the node and the collector each see it.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, ensure};
use rooivalk_contracts::link::Queue;
use serde_json::{Value, json};
use uuid::Uuid;

use crate::rig::{Collector, Http, json_lines, wait_for};

/// What the node has taken on.
#[derive(Default)]
pub struct Books {
    posted: BTreeSet<String>,
    accepted: u64,
    /// The longest backlog seen.
    pub most_pending: u64,
}

impl Books {
    /// Posts `count` packets. The first asks for an advisory.
    pub fn post(&mut self, http: &Http, count: usize, summary: &str) -> Result<()> {
        let ids: Vec<_> = (0..count).map(|_| Uuid::now_v7().to_string()).collect();
        let lines = ids.iter().enumerate().map(|(index, id)| {
            let confidence = if index == 0 { 0.7 } else { 0.9 };
            let packet = json!({
                "event_id": id, "event_label": "posted", "summary": summary, "confidence": confidence,
            });
            packet.to_string() + "\n"
        });
        let (code, answer) = http.post("/v1/escalations", &lines.collect::<String>())?;
        ensure!(code == 200, "a post got {code}: {answer}");
        self.posted.extend(ids);
        Ok(())
    }

    /// Fails unless the node's counts add up, and cover all that it has ever accepted.
    pub fn audit(&mut self, status: &Value) -> Result<Queue> {
        let queue: Queue = serde_json::from_value(status["queue"].clone())?;
        let Queue { accepted, delivered, pending, dropped, .. } = queue;
        ensure!(accepted == delivered + pending + dropped, "the counts do not add up: {queue:?}");
        let least = self.accepted.max(self.posted.len() as u64);
        ensure!(accepted >= least, "{least} packets were accepted, but now: {queue:?}");
        self.accepted = accepted;
        self.most_pending = self.most_pending.max(pending);
        Ok(queue)
    }

    /// Waits for the backlog, and fails unless the collector has each packet once. Returns a summary.
    pub fn close(&mut self, http: &Http, collector: &Collector) -> Result<String> {
        let is_owed = |queue: &Queue| queue.pending + queue.unconfirmed > 0;
        let queue = wait_for("the backlog to be confirmed", || {
            let queue = http.status().and_then(|status| self.audit(&status));
            (!queue.as_ref().is_ok_and(is_owed)).then_some(queue)
        })??;
        ensure!(queue.dropped == 0, "packets were dropped from a store with room: {queue:?}");
        collector.wait_for_packets(queue.accepted as usize)?;
        let (mut ids, mut numbers, mut labels) =
            (BTreeSet::new(), BTreeSet::new(), BTreeMap::new());
        for line in json_lines(&collector.process.stdout())? {
            let text = |key| line["packet"][key].as_str().map(str::to_owned).context("no packet");
            let is_new = ids.insert(text("event_id")?) && numbers.insert(line["seq"].as_u64());
            ensure!(is_new, "the collector has this twice: {line}");
            *labels.entry(text("event_label")?).or_insert(0) += 1;
        }
        let missing = (1..=queue.accepted).find(|seq| !numbers.contains(&Some(*seq)));
        ensure!(missing.is_none(), "the collector lacks packet {missing:?}");
        ensure!(self.posted.is_subset(&ids), "the collector lacks a posted packet");
        let verified = collector.command(&["verify"])?.output()?;
        ensure!(verified.status.success(), "{}", String::from_utf8_lossy(&verified.stdout));
        Ok(format!(
            "The collector has each packet once, and its chain verifies.\n{queue:?}\n{labels:?}"
        ))
    }
}

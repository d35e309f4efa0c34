//! Carries open incidents across a restart, so that none is announced twice or left open for ever.

use std::borrow::Cow;
use std::time::Duration;

use rooivalk_contracts::Timestamp;
use serde::{Deserialize, Serialize};

use super::attention::NodeFault;
use super::clock::{Clock, Moment, Now};
use super::engine::Fusion;
use super::gate::Ending;
use super::incident::Incident;

/// No flight outlasts this, so an older snapshot holds only incidents that are over.
const LONGEST_FLIGHT: Duration = Duration::from_secs(3600);

#[derive(Serialize, Deserialize)]
struct Snapshot<'a> {
    now: Moment,
    wall: Timestamp,
    incidents: Vec<Cow<'a, Incident>>,
    faults: Cow<'a, [NodeFault]>,
}

/// A snapshot that another release wrote, or that is damaged.
#[derive(Debug, thiserror::Error)]
#[error("the saved incidents cannot be read, so any that go on will be announced again: {0}")]
pub struct SnapshotError(serde_json::Error);

impl Fusion {
    /// The open incidents, without any operator's data. Store it in the same commit as their packets.
    pub fn snapshot(&self) -> Vec<u8> {
        let decided =
            |incident: &&Incident| incident.progress.is_told() || incident.exemption().is_some();
        let snapshot = Snapshot {
            now: self.clock.now(),
            wall: self.clock.wall_at(self.clock.now()),
            incidents: self.incidents.iter().filter(decided).map(Cow::Borrowed).collect(),
            faults: Cow::Borrowed(&self.faults),
        };
        serde_json::to_vec(&snapshot).unwrap_or_default()
    }

    /// Takes up the incidents of a [`snapshot`](Self::snapshot), before any other call. Each gets
    /// the usual time to be heard again, unless the node was down so long that it must be over.
    pub fn restore(&mut self, now: Now, snapshot: &[u8]) -> Result<(), SnapshotError> {
        let snapshot: Snapshot = serde_json::from_slice(snapshot).map_err(SnapshotError)?;
        let down = now.wall.since(snapshot.wall);
        let moment = snapshot.now + down;
        self.clock = Clock::resume(now, moment);
        self.incidents = snapshot.incidents.into_iter().map(Cow::into_owned).collect();
        self.faults = snapshot.faults.into_owned();
        self.faults.iter_mut().for_each(|fault| fault.resume(moment));
        self.apply_rules();
        while down > LONGEST_FLIGHT && !self.incidents.is_empty() {
            self.close(0, moment, Ending::Silence);
        }
        for incident in &mut self.incidents {
            (incident.resumed, incident.due) = (Some(moment), moment);
            incident.progress.repeat_from(moment);
            incident.craft.iter_mut().for_each(|craft| craft.resume(moment));
            incident.witnesses.iter_mut().for_each(|witness| witness.last = moment);
        }
        self.next_due = moment;
        Ok(())
    }
}

//! Joins the positions in an incident's packets and evidence into one track, in bounded memory.

use rooivalk_contracts::{Escalation, IncidentState, Position, RiskLevel, Timestamp};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::Fault;
use crate::store::{Reader, StoredPacket};

/// Past either limit, a track is written in parts that share their `incident`.
const MOST_OPEN: usize = 256;
const MOST_FIXES: usize = 2048;

/// Where the aircraft was.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub(super) struct Fix {
    pub(super) time: Timestamp,
    #[serde(flatten)]
    pub(super) position: Position,
    pub(super) height_m: Option<f64>,
}

/// One aircraft's way, with at least one fix.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Track {
    pub(super) incident: Uuid,
    pub(super) subject: Option<String>,
    /// The highest that it reached.
    pub(super) risk: RiskLevel,
    pub(super) fixes: Vec<Fix>,
}

/// What is read of an incident's document, which is a packet's first blob. The operator's part is not.
#[derive(Deserialize)]
struct Document {
    first_seen: Timestamp,
    /// Seconds since then, latitude, longitude and height.
    track: Vec<(f64, f64, f64, Option<f64>)>,
}

/// The way so far from the packet's evidence or, if a full store gave that up, the packet's own position.
pub(super) fn fixes_of(stored: &StoredPacket, store: &Reader) -> Result<Vec<Fix>, Fault> {
    let escalation = &stored.record.escalation;
    let blob = escalation.packet.telemetry_refs.first().map(|first| store.blob(first));
    let document =
        blob.transpose()?.flatten().and_then(|blob| serde_json::from_slice(&blob.bytes).ok());
    let Some(Document { first_seen, track }) = document else {
        let fix = |position| Fix { time: escalation.observed_at, position, height_m: None };
        return Ok(escalation.position.map(fix).into_iter().collect());
    };
    let fix = |(seconds, lat, lon, height_m): (f64, _, _, _)| {
        let time = first_seen + Timestamp::from_seconds(seconds).since(Timestamp::EPOCH);
        Some(Fix { time, position: Position::new(lat, lon)?, height_m })
    };
    Ok(track.into_iter().filter_map(fix).collect())
}

/// The tracks of incidents that have not closed, longest quiet first, each with the time of its last fix.
#[derive(Default)]
pub(super) struct Tracks(Vec<(Track, Option<Timestamp>)>);

impl Tracks {
    /// Adds those of `fixes` that are new, and returns the tracks that are ready to write.
    pub(super) fn add(&mut self, escalation: &Escalation, fixes: Vec<Fix>) -> Vec<Track> {
        let Escalation { incident, risk, .. } = *escalation;
        let (mut track, mut latest) =
            match self.0.iter().rposition(|(track, _)| track.incident == incident) {
                Some(index) => self.0.remove(index),
                None if fixes.is_empty() => return Vec::new(),
                None => (Track { incident, subject: None, risk, fixes: Vec::new() }, None),
            };
        track.risk = track.risk.max(risk);
        track.subject = escalation.subject.clone().or(track.subject);
        for fix in fixes {
            if latest < Some(fix.time) {
                latest = Some(fix.time);
                track.fixes.push(fix);
            }
        }
        let mut ready = Vec::new();
        let is_closed = escalation.state == IncidentState::Closed;
        if is_closed || track.fixes.len() >= MOST_FIXES {
            let fixes = std::mem::take(&mut track.fixes);
            ready.push(Track { fixes, ..track.clone() });
        }
        self.0.extend((!is_closed).then_some((track, latest)));
        ready.extend((self.0.len() > MOST_OPEN).then(|| self.0.remove(0).0));
        ready.retain(|track| !track.fixes.is_empty());
        ready
    }

    /// The tracks of the incidents that are still open.
    pub(super) fn finish(self) -> Vec<Track> {
        self.0.into_iter().map(|(track, _)| track).filter(|track| !track.fixes.is_empty()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn packet(incident: u128, state: &str, risk: &str) -> Escalation {
        let id = Uuid::from_u128(incident);
        let packet = serde_json::json!({"event_id": id, "site_id": "a", "event_label": "b", "summary": "c",
            "confidence": 1, "telemetry_refs": [], "requires_cloud_analysis": false});
        let whole = serde_json::json!({"packet": packet, "observed_at": 0, "incident": id, "state": state, "risk": risk});
        serde_json::from_value(whole).unwrap()
    }

    fn fixes(seconds: impl IntoIterator<Item = usize>) -> Vec<Fix> {
        let position = Position::new(52.0, 4.0).unwrap();
        let fix =
            |second| Fix { time: Timestamp::from_seconds(second as f64), position, height_m: None };
        seconds.into_iter().map(fix).collect()
    }

    #[test]
    fn packets_that_repeat_the_way_so_far_make_one_track_at_its_highest_risk() {
        let mut tracks = Tracks::default();
        assert_eq!(tracks.add(&packet(1, "open", "medium"), fixes([0, 1])), []);
        assert_eq!(tracks.add(&packet(2, "open", "low"), fixes([1])), []);
        assert_eq!(tracks.add(&packet(1, "update", "critical"), fixes([0, 2, 4])), []);
        let [track] = &tracks.add(&packet(1, "closed", "medium"), fixes([0, 4, 8]))[..] else {
            panic!()
        };
        assert_eq!((&track.fixes, track.risk), (&fixes([0, 1, 2, 4, 8]), RiskLevel::Critical));
        assert_eq!(tracks.finish().len(), 1);
    }

    #[test]
    fn past_the_limits_tracks_are_written_early_and_no_fix_is_lost() {
        let (mut tracks, mut written) = (Tracks::default(), Vec::new());
        for second in 0..3 * MOST_FIXES {
            written.extend(tracks.add(&packet(0, "update", "low"), fixes([0, second])));
            written.extend(tracks.add(&packet(1 + second as u128, "open", "low"), fixes([0])));
            assert!(tracks.0.len() <= MOST_OPEN);
        }
        written.extend(tracks.finish());
        assert!(written.iter().all(|track| track.fixes.len() <= MOST_FIXES));
        assert_eq!(written.iter().map(|track| track.fixes.len()).sum::<usize>(), 6 * MOST_FIXES);
    }
}

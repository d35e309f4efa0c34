//! Cursor on Target events. Nothing is ever marked hostile: that is a person's call.

use std::collections::HashMap;
use std::fmt::Write;
use std::time::Duration;

use quick_xml::escape::escape;
use rooivalk_contracts::text::printable;
use rooivalk_contracts::{Escalation, IncidentState, NodeName, Position, RiskLevel, Timestamp};
use rooivalk_detect::fusion::Track;
use uuid::Uuid;

use super::is_airborne;

/// CoT's spelling of an unknown height or error.
const UNKNOWN: f32 = 9_999_999.0;
const STALE_AFTER: Duration = Duration::from_secs(60);
pub const NODE_EVERY: Duration = Duration::from_secs(25);

const UNKNOWN_DRONE: &str = "a-u-A-M-H-Q";
const OWN_DRONE: &str = "a-f-A-M-H-Q";
const UNKNOWN_IN_THE_AIR: &str = "a-u-A";
const OPERATOR: &str = "a-u-G";
const SENSOR: &str = "a-f-G-E-S-E";

struct Marker {
    uid: String,
    kind: &'static str,
    callsign: String,
    position: Position,
    altitude_m: Option<f32>,
    course_and_speed: Option<(f64, f64)>,
    remarks: String,
}

/// Turns what happens on a node into CoT events, one XML document each.
pub struct Markers {
    node: NodeName,
    own_aircraft: bool,
    /// What was last sent of each open incident. One with no news is left to go stale on the map.
    sent: HashMap<Uuid, (Timestamp, RiskLevel)>,
}

impl Markers {
    pub fn new(node: NodeName, own_aircraft: bool) -> Self {
        Self { node, own_aircraft, sent: HashMap::new() }
    }

    pub fn node(&self, now: Timestamp, here: Position, health: String) -> String {
        let uid = format!("rooivalk.{}", self.node);
        Marker::new(uid, SENSOR, self.node.to_string(), here, health).xml(now)
    }

    pub fn tracks(
        &mut self,
        now: Timestamp,
        here: Option<Position>,
        tracks: &[Track],
    ) -> Vec<String> {
        let news = |track: &Track| (track.last_seen, track.risk);
        let before = std::mem::replace(
            &mut self.sent,
            tracks.iter().map(|track| (track.incident, news(track))).collect(),
        );
        let mut events = Vec::new();
        for track in tracks.iter().filter(|track| before.get(&track.incident) != Some(&news(track)))
        {
            let is_wanted = !track.expected || (self.own_aircraft && track.position.is_some());
            if !is_wanted || !is_airborne(track.label.as_str()) {
                continue;
            }
            let name = track.subject.as_deref().unwrap_or(track.label.as_str());
            let remarks = format!("{} ({}): {}", track.label, track.risk, track.summary);
            if let Some(mut marker) =
                self.incident(track.incident, name, track.position, here, remarks)
            {
                if track.expected {
                    (marker.kind, marker.remarks) = (OWN_DRONE, track.summary.to_string());
                }
                marker.altitude_m = track.altitude_m.filter(|_| track.position.is_some());
                marker.course_and_speed = track.course_deg.zip(track.speed_mps);
                events.push(marker.xml(now));
            }
            // Fusion gives an operator only where the privacy settings share it.
            if let Some(operator) = &track.operator
                && let Some(position) = operator.position
            {
                let (uid, id) =
                    (format!("rooivalk.{}.operator", track.incident), operator.id.clone());
                events.push(
                    Marker::new(
                        uid,
                        OPERATOR,
                        format!("Operator of {name}"),
                        position,
                        id.unwrap_or_default(),
                    )
                    .xml(now),
                );
            }
        }
        events
    }

    /// For what has no track: a posted packet, a drill, or an incident's first moment.
    pub fn packet(
        &self,
        now: Timestamp,
        here: Option<Position>,
        escalation: &Escalation,
    ) -> Option<String> {
        let Escalation { packet, incident, state, risk, subject, position, test, .. } = escalation;
        let label = packet.event_label.as_str();
        let is_over = *state == IncidentState::Closed;
        if is_over || self.sent.contains_key(incident) || !(*test || is_airborne(label)) {
            return None;
        }
        let name = if *test { "DRILL" } else { subject.as_deref().unwrap_or(label) };
        let remarks = format!("{label} ({risk}): {}", packet.summary);
        Some(self.incident(*incident, name, *position, here, remarks)?.xml(now))
    }

    /// One with no position of its own is put at the node, and says so.
    fn incident(
        &self,
        id: Uuid,
        name: &str,
        position: Option<Position>,
        here: Option<Position>,
        remarks: String,
    ) -> Option<Marker> {
        let uid = format!("rooivalk.{id}");
        Some(match position {
            Some(position) => Marker::new(uid, UNKNOWN_DRONE, name.into(), position, remarks),
            None => {
                let callsign = format!("{name} (near {})", self.node.node_id);
                let remarks = format!("Position unknown, shown at the sensor. {remarks}");
                Marker::new(uid, UNKNOWN_IN_THE_AIR, callsign, here?, remarks)
            }
        })
    }
}

impl Marker {
    fn new(
        uid: String,
        kind: &'static str,
        callsign: String,
        position: Position,
        remarks: String,
    ) -> Self {
        Self { uid, kind, callsign, position, altitude_m: None, course_and_speed: None, remarks }
    }

    fn xml(&self, now: Timestamp) -> String {
        let Self { uid, kind, position, .. } = self;
        let [time, stale] =
            [now, now + STALE_AFTER].map(|time| format!("{:.3}", jiff::Timestamp::from(time)));
        let (lat, lon, hae) = (position.lat(), position.lon(), self.altitude_m.unwrap_or(UNKNOWN));
        let mut xml = format!(
            r#"<?xml version="1.0" encoding="UTF-8" standalone="yes"?>
<event version="2.0" uid="{uid}" type="{kind}" how="m-g" time="{time}" start="{time}" stale="{stale}"><point lat="{lat:.7}" lon="{lon:.7}" hae="{hae:.1}" ce="{UNKNOWN:.1}" le="{UNKNOWN:.1}"/><detail><contact callsign="{}"/>"#,
            as_text(&self.callsign, 100)
        );
        if let Some((course, speed)) = self.course_and_speed {
            let _ = write!(xml, r#"<track course="{course:.1}" speed="{speed:.1}"/>"#);
        }
        let _ = write!(xml, "<remarks>{}</remarks></detail></event>", as_text(&self.remarks, 400));
        xml
    }
}

/// XML has no way to write control characters or the two non-characters.
fn as_text(text: &str, max_chars: usize) -> String {
    escape(printable(text, max_chars).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")).into_owned()
}

#[cfg(test)]
mod tests {
    use rooivalk_contracts::{Confidence, Label, Summary};

    use super::*;

    const NOW: Timestamp = Timestamp::EPOCH;

    fn track() -> Track {
        Track {
            incident: Uuid::nil(),
            subject: Some("A\"<&\0\u{ffff}".into()),
            label: Label::DroneDetected,
            risk: RiskLevel::High,
            confidence: Confidence::rounded(0.9),
            expected: false,
            summary: Summary::fitted("</event>"),
            first_seen: NOW,
            last_seen: NOW,
            position: Position::new(56.0, -1.0),
            height_m: Some(40.0),
            altitude_m: None,
            speed_mps: None,
            course_deg: None,
            trail: Vec::new(),
            emitters: Vec::new(),
            operator: None,
        }
    }

    fn sent(own_aircraft: bool, here: Option<Position>, track: Track) -> String {
        Markers::new("depot/mast".parse().unwrap(), own_aircraft)
            .tracks(NOW, here, &[track])
            .concat()
    }

    #[test]
    fn text_from_the_air_stays_text_and_an_unknown_altitude_stays_unknown() {
        let xml = sent(false, None, track());
        assert!(xml.contains("callsign=\"A&quot;&lt;&amp;\u{fffd}\u{fffd}\""), "{xml}");
        assert_eq!(xml.matches("</event>").count(), 1);
        assert!(
            xml.contains(r#"hae="9999999.0""#)
                && xml.contains(r#"stale="1970-01-01T00:01:00.000Z""#),
            "{xml}"
        );
    }

    #[test]
    fn a_track_is_sent_again_only_with_news() {
        let mut markers = Markers::new("depot/mast".parse().unwrap(), false);
        let later = Track { last_seen: NOW + Duration::from_secs(1), ..track() };
        assert_eq!(
            [track(), track(), later].map(|track| markers.tracks(NOW, None, &[track]).len()),
            [1, 0, 1]
        );
    }

    #[test]
    fn own_aircraft_are_sent_only_when_asked_for_and_faults_never() {
        let own = || Track { expected: true, ..track() };
        assert_eq!(sent(false, None, own()), "");
        assert!(sent(true, None, own()).contains(OWN_DRONE));
        assert_eq!(
            sent(true, None, Track { label: Label::OperatorAttentionRequired, ..track() }),
            ""
        );
    }

    #[test]
    fn what_has_no_position_is_shown_at_the_node_and_says_so() {
        let heard = || Track { position: None, ..track() };
        assert_eq!(sent(false, None, heard()), "");
        let xml = sent(false, Position::new(10.0, 20.0), heard());
        assert!(xml.contains(r#"lat="10.0000000""#) && xml.contains("Position unknown"), "{xml}");
    }
}

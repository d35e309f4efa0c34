//! `POST /v1/escalations`: packets from a program that has already classified.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use rooivalk_contracts::link::Record;
use rooivalk_contracts::text::printable;
use rooivalk_contracts::{
    BlobRef, Confidence, EdgeEscalationPacket, Escalation, EventLabel, IncidentState, Name,
    RiskLevel, Summary, Timestamp,
};
use serde::Deserialize;
use uuid::Uuid;

use super::{Accepted, Body, Refusal};
use crate::node::Node;
use crate::store::{Entry, Submission};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Line {
    event_label: EventLabel,
    summary: Summary,
    confidence: Confidence,
    event_id: Option<Uuid>,
    site_id: Option<Name>,
    telemetry_refs: Option<Vec<BlobRef>>,
    requires_cloud_analysis: Option<bool>,
    risk_level: Option<RiskLevel>,
    #[serde(default)]
    test: bool,
}

/// What a line leaves to the node.
struct Defaults {
    site_id: Name,
    now: Timestamp,
    analysis_below: Confidence,
}

pub(super) async fn post(State(node): State<Node>, body: Body) -> Result<Json<Accepted>, Refusal> {
    let defaults = Defaults {
        site_id: node.name.site_id.clone(),
        now: crate::clock::wall(),
        analysis_below: node.rules.borrow().analysis_below(),
    };
    let escalations = body.parse(move |bytes| read(bytes, &defaults)).await?;
    let accepted = escalations.len();
    node.commit(Submission { escalations, posted: true, ..Submission::default() })
        .await
        .map_err(|fault| Refusal::new(StatusCode::INSUFFICIENT_STORAGE, fault.what, fault.fix))?;
    Ok(Json(Accepted { accepted }))
}

/// Reads every line or none. An object may also run over several lines, as one that was typed does.
fn read(body: &[u8], defaults: &Defaults) -> Result<Vec<Entry>, Refusal> {
    let body = body.trim_prefix("\u{feff}".as_bytes());
    let mut lines = serde_json::Deserializer::from_slice(body).into_iter::<Line>();
    let mut escalations = Vec::new();
    loop {
        let rest = body[lines.byte_offset()..].trim_ascii_start();
        let refuse = |why: &str| {
            let number =
                memchr::memchr_iter(b'\n', &body[..body.len() - rest.len()]).count() as u64 + 1;
            let fix = "correct that line and send the whole request again; none of it was taken";
            Refusal::new(StatusCode::BAD_REQUEST, printable(why, 300), fix).at_line(number)
        };
        if rest.first().is_some_and(|first| *first != b'{') {
            return Err(refuse("this is not a JSON object; send one object a line, in UTF-8"));
        }
        let Some(line) = lines.next() else { return Ok(escalations) };
        // A value of the wrong type is not named, so only the column tells which it is.
        let line = line.map_err(|error| refuse(&error.to_string()))?;
        escalations.push(line.complete(defaults).map_err(|why| refuse(&why))?.into());
    }
}

impl Line {
    fn complete(self, defaults: &Defaults) -> Result<Escalation, String> {
        if let Some(other) = self.site_id.filter(|site| *site != defaults.site_id) {
            return Err(format!(
                "site_id is `{other}`, but this node reports for `{}`",
                defaults.site_id
            ));
        }
        let telemetry_refs = self.telemetry_refs.unwrap_or_default();
        if telemetry_refs.len() > Record::MAX_REFS {
            return Err(format!("a packet has at most {} telemetry_refs", Record::MAX_REFS));
        }
        let event_id = self.event_id.unwrap_or_else(Uuid::now_v7);
        let packet = EdgeEscalationPacket {
            event_id,
            site_id: defaults.site_id.clone(),
            event_label: self.event_label,
            summary: self.summary,
            confidence: self.confidence,
            telemetry_refs,
            requires_cloud_analysis: self
                .requires_cloud_analysis
                .unwrap_or(self.confidence < defaults.analysis_below),
        };
        let (risk, state) = (self.risk_level.unwrap_or(RiskLevel::Medium), IncidentState::Open);
        Ok(Escalation {
            packet,
            observed_at: defaults.now,
            incident: event_id,
            state,
            risk,
            subject: None,
            position: None,
            test: self.test,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const GOOD: &str = r#"{"event_label":"rf_anomaly","summary":"A link","confidence":0.77}"#;

    fn read(body: &str) -> Result<Vec<Entry>, serde_json::Value> {
        let defaults = Defaults {
            site_id: "depot".parse().unwrap(),
            now: Timestamp::EPOCH,
            analysis_below: Confidence::rounded(0.8),
        };
        super::read(body.as_bytes(), &defaults)
            .map_err(|refusal| serde_json::to_value(refusal).unwrap())
    }

    #[test]
    fn three_fields_are_enough() {
        let [Entry { escalation, .. }] = &read(GOOD).unwrap()[..] else {
            panic!("one line, one packet")
        };
        assert_eq!(escalation.risk, RiskLevel::Medium);
        assert_eq!(escalation.packet.site_id.as_str(), "depot");
        assert_eq!(escalation.packet.event_id.get_version_num(), 7);
        assert!(escalation.packet.requires_cloud_analysis);
    }

    #[test]
    fn a_body_as_notepad_saves_it_reads_like_a_clean_one() {
        assert_eq!(
            read(&format!("\u{feff}{GOOD}\r\n\r\n  {}\r\n", GOOD.replace(',', ",\r\n")))
                .unwrap()
                .len(),
            2
        );
    }

    #[test]
    fn one_bad_line_refuses_all_and_is_named() {
        let with = |field: &str| GOOD.replace('}', &format!(",{field}}}"));
        for (bad, why) in [
            (GOOD.replace("0.77", "1.5"), "from 0 to 1"),
            (GOOD.replace("A link", &"x".repeat(201)), "1 to 200 characters"),
            (GOOD.replace("summary", "sumary"), "`sumary`"),
            (GOOD[..30].to_owned(), "string"),
            (GOOD.replace("0.77", "null"), "column 64"),
            (with(r#""site_id":"other""#), "reports for `depot`"),
            (with(r#""risk_level":"grave""#), "`critical`"),
            (
                with(&format!(r#""telemetry_refs":{:?}"#, ["blob://a"; Record::MAX_REFS + 1])),
                "telemetry_refs",
            ),
            (r#"["rf_anomaly","A link",0.5]"#.to_owned(), "not a JSON object"),
        ] {
            let refusal = read(&format!("{GOOD}\n\n{bad}\n{GOOD}\n")).unwrap_err();
            assert_eq!(refusal["line"], 3, "{refusal}");
            assert!(refusal["error"].as_str().unwrap().contains(why), "{refusal}");
        }
    }
}

//! Text from the air, from other programs and from the cloud stays text in every output.

use rooivalk_agent::store::{Store, Submission};
use rooivalk_contracts::text::is_unprintable;
use rooivalk_sim::rig::{Agent, json_lines};
use serde_json::{from_value, json};

use crate::export::{csv_rows, elements, features};
use crate::{after_flight, no_broker, sensor, tool};

const TEXTS: [&str; 7] = [
    "<script>alert(1)</script>]]><!-- &amp; &#0;",
    "a\"b','\",\r\n\"c",
    "nul\0 esc\x1b[2J\x1b]0;title\x07 csi\u{9b}2J del\x7f rtl\u{202e} \u{ffff}",
    "=cmd|' /C calc'!A0",
    "\t+1+1",
    " @SUM(1)",
    "ok;-2+3",
];

/// Every output of a node's store is well-formed, and holds nothing that its reader would obey.
fn assert_inert(agent: &Agent) {
    let output = |words: &str| {
        let ran = tool(agent, words);
        let all = format!("{}{}", ran.out, ran.err);
        assert!(!all.contains(|c| c != '\n' && is_unprintable(c)), "{words}: {all:?}");
        ran.out
    };
    for words in ["status", "status --json", "tail --no-follow", "doctor"] {
        assert!(!output(words).is_empty());
    }
    for words in ["tail --no-follow --json", "export", "export --tracks"] {
        assert!(!json_lines(&output(words)).unwrap().is_empty());
    }
    assert!(!features(&output("export -f geojson")).is_empty());
    for words in ["export -f csv", "export -f csv --tracks"] {
        let rows = csv_rows(&output(words));
        let cells = rows.iter().flat_map(|row| row.values()).flat_map(|cell| cell.split(';'));
        let formulas: Vec<_> =
            cells.filter(|cell| cell.trim_start().starts_with(['=', '+', '-', '@'])).collect();
        assert!(!rows.is_empty() && formulas.is_empty(), "{formulas:?}");
    }
    let kml = output("export -f kml");
    // Viewers read a description as HTML once the XML is undone.
    assert!(
        !elements(&kml).contains(&"script".to_owned())
            && !kml.contains("&lt;")
            && !kml.contains('\u{ffff}')
    );
}

#[test]
fn a_remote_id_serial_stays_text() {
    for serial in ["=1+1<script>\"'&]]>", "@A\x1b[2J\0B"] {
        assert_inert(&after_flight(&no_broker(), serial, ""));
    }
}

#[test]
fn summaries_subjects_and_advisories_stay_text_and_json_keeps_them_exactly() {
    let agent = Agent::new(&no_broker(), "").unwrap();
    let store = Store::open(&agent.state_dir(), &Default::default()).unwrap();
    for (number, text) in TEXTS.iter().enumerate() {
        let id = format!("00000000-0000-7000-8000-{number:012}");
        let escalation: rooivalk_contracts::Escalation = from_value(json!({
            "packet": {"event_id": id, "site_id": "depot-north", "event_label": "x", "summary": text,
                       "confidence": 1, "telemetry_refs": [], "requires_cloud_analysis": true},
            "observed_at": 1e9, "incident": id, "state": "open", "risk": "low", "subject": text,
            "position": {"lat": 52, "lon": 4},
        }))
        .unwrap();
        let advisory = json!({"event_id": id, "text": text, "outcome": "completed", "complete": true, "written_at": 1e9});
        let (escalations, advisories) =
            (vec![escalation.into()], vec![from_value(advisory).unwrap()]);
        store
            .submit_blocking(Submission { escalations, advisories, ..Submission::default() })
            .unwrap();
        assert!(!tool(&agent, "status").out.contains(|c| c != '\n' && is_unprintable(c)));
    }
    assert_inert(&agent);
    let lines = json_lines(&tool(&agent, "tail --no-follow --json").ok()).unwrap();
    let pairs = lines.chunks(2).map(|pair| {
        [&pair[0]["packet"]["summary"], &pair[1]["text"]].map(|text| text.as_str().unwrap())
    });
    assert_eq!(pairs.collect::<Vec<_>>(), TEXTS.map(|text| [text; 2]));
}

#[test]
fn a_receivers_complaint_stays_text() {
    let keys = r#"command = ['sh', '-c', 'printf "bad\033[2J\302\233" >&2; exit 3']"#;
    let ran = tool(&Agent::new(&no_broker(), &sensor("remote-id", keys)).unwrap(), "doctor");
    ran.says(1, "bad");
    assert!(!format!("{}{}", ran.out, ran.err).contains(['\x1b', '\u{9b}']));
}

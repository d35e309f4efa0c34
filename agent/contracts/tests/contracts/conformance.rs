//! The codec against the reference implementation's answers. The `advisories` tests of
//! `rooivalk-sim` compare the decoded values and the sessions, through the command line.

use rooivalk_contracts::live_wire::{Frame, Kind};
use serde_json::Value;

use crate::corpus;

pub fn cases(file: &str) -> Vec<(Value, Vec<u8>)> {
    let case = |line| {
        let case: Value = serde_json::from_str(line).unwrap();
        let bytes = hex::decode(case["hex"].as_str().unwrap()).unwrap();
        (case, bytes)
    };
    corpus(file).lines().map(case).collect()
}

fn answers_alike(case: &Value, bytes: &[u8]) -> bool {
    match Frame::decode(bytes) {
        Ok(frame) => {
            let expected = case["decoded"]["deliveries"].as_array().into_iter().flatten();
            let kinds = frame.deliveries.iter().map(|delivery| delivery.payload.kind());
            kinds.eq(expected
                .map(|delivery| delivery["kind"].as_str().unwrap().parse::<Kind>().unwrap()))
                && case["canonical"] == (frame.encode().unwrap() == bytes)
        }
        Err(error) => case["error_class"] == error.class(),
    }
}

fn differing(file: &str) -> Vec<String> {
    let cases = cases(file);
    assert!(cases.len() > 40);
    let differing = cases.iter().filter(|(case, bytes)| !answers_alike(case, bytes));
    differing.map(|(case, _)| case["name"].as_str().unwrap().into()).collect()
}

#[test]
#[ignore = "needs the corpora"]
fn every_frame_gets_its_required_answer_and_canonical_ones_encode_to_the_same_bytes() {
    assert_eq!(differing("live-wire/frames.jsonl"), [""; 0]);
}

#[test]
#[ignore = "needs the corpora"]
fn the_quirks_differ_from_the_reference_only_as_documented() {
    let differing = differing("live-wire/quirks.jsonl");
    let documented = [
        "kind-260-read-as-4",
        "kind-2-32-plus-1-read-as-1",
        "stream-id-invalid-utf8",
        "control-invalid-utf8",
        "control-lone-surrogate",
        "event-lone-surrogate",
        "control-key-upper-case",
        "event-envelope-key-upper-case",
        "event-optional-key-upper-case",
        "control-duplicate-key-last-wins",
        "control-duplicate-key-null-is-ignored",
        "delta-null-text",
        "turn-null-start-time",
        "reconcile-key-null",
        "goal-revision-minus-zero",
        "zero-length-delivery",
        "snapshot-item-without-tool-name-or-times",
    ];
    assert_eq!(differing, documented);
}

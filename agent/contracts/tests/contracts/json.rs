//! The four JSON contracts: exactly their fields, and no wrong value.

use rooivalk_contracts::{
    EdgeEscalationPacket, ModelUsageEvent, RoutingDecision, ToolExecutionEvent,
};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

const ID: &str = "01941f29-7c00-7a3e-8d53-9b1c4e7a2f66";

fn round_trip<T: Serialize + DeserializeOwned>(value: &Value) -> Option<Value> {
    let typed: T = serde_json::from_str(&value.to_string()).ok()?;
    Some(serde_json::to_string(&typed).unwrap().parse().unwrap())
}

/// `good` round-trips, and stops doing so with a key more or less, a wrong type, or any of `wrong`.
fn check<T: Serialize + DeserializeOwned>(good: Value, wrong: Value) {
    assert_eq!(round_trip::<T>(&good).as_ref(), Some(&good));
    let refuses = |key: &str, value: Option<&Value>| {
        let mut object = good.as_object().unwrap().clone();
        object.remove(key);
        object.extend(value.map(|value| (key.into(), value.clone())));
        assert_eq!(round_trip::<T>(&object.into()), None, "{key}: {value:?}");
    };
    refuses("extra", Some(&json!(1)));
    for (key, value) in good.as_object().unwrap() {
        let mistyped = if value.is_string() { json!(1) } else { json!(value.to_string()) };
        [None, Some(&Value::Null), Some(&mistyped)]
            .into_iter()
            .for_each(|value| refuses(key, value));
    }
    for (key, values) in wrong.as_object().unwrap() {
        values.as_array().unwrap().iter().for_each(|value| refuses(key, Some(value)));
    }
}

#[test]
fn a_packet_refuses_wrong_values() {
    check::<EdgeEscalationPacket>(
        json!({
            "event_id": ID, "site_id": "depot", "event_label": "loitering", "summary": "é".repeat(200),
            "confidence": 1.0, "telemetry_refs": ["blob://depot/a"], "requires_cloud_analysis": false,
        }),
        json!({
            "event_id": ["uuid", "", &ID[1..]],
            "site_id": ["", "a/b", "..", "+", "#"],
            "event_label": ["", "two words"],
            "summary": ["", " ", "é".repeat(201)],
            "confidence": [-0.01, 1.01, "NaN"],
            "telemetry_refs": [["https://example.com/a"], ["blob://"], [null]],
        }),
    );
}

#[test]
fn a_routing_decision_refuses_wrong_values() {
    check::<RoutingDecision>(
        json!({
            "intent": "loitering", "complexity": "low", "risk_level": "critical", "policy_status": "redact",
            "needs_tool": false, "recommended_tier": "slm", "recommended_path": "tool_first", "confidence": 0.5,
        }),
        json!({
            "complexity": ["critical", "Low"],
            "risk_level": ["severe", ""],
            "policy_status": ["allowed"],
            "recommended_tier": ["slm|llm"],
            "recommended_path": ["toolFirst"],
            "confidence": [-1, 2],
        }),
    );
}

#[test]
fn a_model_usage_event_refuses_wrong_values() {
    check::<ModelUsageEvent>(
        json!({
            "trace_id": ID, "system": "node", "model_tier": "llm", "model_name": "m",
            "token_in": 1, "token_out": 0, "latency_ms": 5, "estimated_cost": 0.25,
        }),
        json!({
            "trace_id": ["uuid"], "model_tier": ["large"], "token_in": [-1, 1.5], "token_out": [-1],
            "latency_ms": [-1, 0.5], "estimated_cost": [-0.01],
        }),
    );
}

#[test]
fn a_tool_execution_event_refuses_wrong_values() {
    check::<ToolExecutionEvent>(
        json!({"trace_id": ID, "tool_name": "t", "action": "a", "success": false, "latency_ms": 0, "retry_count": 2}),
        json!({"trace_id": ["uuid"], "success": [1], "latency_ms": [-1], "retry_count": [-1, 1.5]}),
    );
}

/// The contract writes `"uuid"` for an id and `"a|b"` for a choice. This makes each choice once.
fn spelt_out(example: &str) -> Vec<Value> {
    let example: Value = example.replace("\"uuid\"", &format!("\"{ID}\"")).parse().unwrap();
    let choose = |nth: usize| {
        let mut example = example.clone();
        for value in example.as_object_mut().unwrap().values_mut() {
            if let Some(choices) = value.as_str() {
                *value = choices.split('|').cycle().nth(nth).into();
            }
        }
        example
    };
    (0..4).map(choose).collect()
}

#[test]
#[ignore = "needs the corpora"]
fn each_example_in_the_contract_round_trips() {
    let text = crate::corpus("contracts/contracts.txt");
    let examples: Vec<_> = text
        .split('{')
        .skip(1)
        .map(|rest| format!("{{{}}}", rest.split('}').next().unwrap()))
        .collect();
    let types = [
        round_trip::<RoutingDecision>,
        round_trip::<ModelUsageEvent>,
        round_trip::<ToolExecutionEvent>,
        round_trip::<EdgeEscalationPacket>,
    ];
    assert_eq!(examples.len(), types.len());
    for (example, round_trip) in examples.iter().zip(types) {
        for example in spelt_out(example) {
            assert_eq!(round_trip(&example), Some(example));
        }
    }
}

//! The files in `docs/schemas` say what the types do.

use prost::encoding::{bytes, string, uint64};
use rooivalk_contracts::cloud::{Policy, Resume};
use rooivalk_contracts::{
    EdgeEscalationPacket, ModelUsageEvent, RoutingDecision, ToolExecutionEvent,
};
use schemars::schema_for;

use crate::{every_kind, workspace};

#[test]
fn the_json_schemas_are_current() {
    for (name, schema) in [
        ("edge_escalation_packet", schema_for!(EdgeEscalationPacket)),
        ("routing_decision", schema_for!(RoutingDecision)),
        ("model_usage_event", schema_for!(ModelUsageEvent)),
        ("tool_execution_event", schema_for!(ToolExecutionEvent)),
        ("policy", schema_for!(Policy)),
        ("resume", schema_for!(Resume)),
    ] {
        let path = workspace().join(format!("docs/schemas/{name}.schema.json"));
        let current = serde_json::to_string_pretty(&schema).unwrap() + "\n";
        if std::env::var_os("UPDATE_SCHEMAS").is_some() {
            std::fs::write(&path, &current).unwrap();
        }
        assert!(
            std::fs::read_to_string(path).is_ok_and(|published| published == current),
            "{name}.schema.json is out of date: run `UPDATE_SCHEMAS=1 cargo test -p rooivalk-contracts schemas`"
        );
    }
}

#[test]
fn a_frame_written_by_the_proto_files_numbers_is_the_encoders() {
    let proto = std::fs::read_to_string(workspace().join("docs/schemas/live_wire.proto")).unwrap();
    let number = |declaration: &str| -> u32 {
        let (_, rest) = proto.split_once(&format!(" {declaration} = ")).expect(declaration);
        rest.split(';').next().unwrap().parse().unwrap()
    };
    let (frame, mut written) = (every_kind(), Vec::new());
    string::encode(number("string protocol_revision"), &frame.protocol_revision, &mut written);
    string::encode(number("string stream_id"), &frame.stream_id, &mut written);
    string::encode(number("string binding_id"), &frame.binding_id, &mut written);
    uint64::encode(number("uint64 epoch"), &frame.epoch, &mut written);
    for delivery in &frame.deliveries {
        let snake_case =
            |c: char| if c.is_uppercase() { format!("_{c}").to_lowercase() } else { c.into() };
        let name: String = delivery.payload.kind().as_str().chars().map(snake_case).collect();
        let kind = number(&format!("DELIVERY_KIND_{}", name.to_uppercase()));
        let mut inner = Vec::new();
        uint64::encode(number("uint64 seq"), &delivery.seq, &mut inner);
        uint64::encode(number("DeliveryKind kind"), &kind.into(), &mut inner);
        bytes::encode(
            number(&format!("bytes {name}")),
            &delivery.payload.json().as_bytes().to_vec(),
            &mut inner,
        );
        bytes::encode(number("repeated Delivery deliveries"), &inner, &mut written);
    }
    assert_eq!(written, frame.encode().unwrap());
    assert!(proto.contains(&frame.protocol_revision));
}

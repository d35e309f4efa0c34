//! The Python in `docs/protocol.md` checks what the agent sends.

use std::process::Command;

use rooivalk_sim::rig::{Agent, Client, embedded_broker, workspace};

use crate::*;

const DRIVER: &str = r#"
import json, sys
key, messages = json.loads(sys.argv[1])
prev = "0" * 64
for topic, properties, payload in sorted(messages, key=lambda m: int(dict(m[1])["seq"])):
    properties = dict(properties)
    assert properties["prev"] == prev
    prev = verify(key, topic, properties, payload.encode())
print(len(messages), "verified")
"#;

#[test]
#[ignore = "needs Debian's python3-cryptography"]
fn the_documented_python_verifies_the_chain_and_refuses_an_altered_packet() {
    let port = embedded_broker().unwrap();
    let [packets, statuses] =
        [ESCALATIONS, STATUS].map(|filter| Client::subscribe(port, filter).unwrap());
    let agent = Agent::started(&format!("mqtt://127.0.0.1:{port}"), "").unwrap();
    sight_a_drone(&agent);
    packets.wait_for("the sighting", |_| true).unwrap();
    post(&agent, 0..2);
    wait_for_numbers(&packets, 0..2);
    let key = statuses.wait_for("a heartbeat", |_| true).unwrap().json()["public_key"].take();
    let messages = packets.received();
    let rows = messages
        .iter()
        .map(|it| json!([it.topic, it.properties, str::from_utf8(&it.payload).unwrap()]));
    let input = json!([key, rows.collect::<Vec<_>>()]).to_string();

    let page = std::fs::read_to_string(workspace().join("docs/protocol.md")).unwrap();
    let lines = page.split("```python\n").nth(1).unwrap().split("```").next().unwrap();
    let run = |input: &str| {
        let output = Command::new("/usr/bin/python3")
            .args(["-c", &format!("{lines}{DRIVER}"), input])
            .output()
            .unwrap();
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    };
    assert_eq!(run(&input), format!("{} verified\n", messages.len()));
    assert!(run(&input.replace("2437", "2438")).contains("InvalidSignature"));
}

//! Home Assistant's side of a local broker.

use anyhow::Result;
use rooivalk_sim::rig::{Client, Message, Mosquitto};
use rustix::process::Signal;

use crate::{MARKUP, SITE, assert_no_operator, breach, offline_node};

#[test]
#[ignore = "needs Mosquitto"]
fn a_reload_adds_a_device_whose_entities_follow_a_breach_and_the_nodes_death() -> Result<()> {
    let (broker, mut node) = (Mosquitto::started()?, offline_node("")?);
    let uplink = node.http.status()?["link"]["broker"].as_str().unwrap().to_owned();
    node.configure(&uplink, &format!("{SITE}[home_assistant]\nurl = '{}'", broker.url()))?;
    node.process()?.signal(Signal::HUP)?;
    let early = Client::subscribe(broker.port, "#")?;
    early.wait_for("the node", |message| message.payload == "online")?;

    // Home Assistant starts later, and finds all that it needs retained.
    let home = Client::subscribe(broker.port, "#")?;
    let config = |entity: &str| {
        let topic = format!(
            "homeassistant/{}/config",
            entity.replace('/', "/rooivalk_depot-north_mast-2/")
        );
        home.wait_for(&topic, |message| message.topic == topic).map(|message| message.json())
    };
    let wait_for_state = |entity: &str, value: &str| -> Result<Message> {
        let config = config(entity)?;
        let template = config["value_template"].as_str().unwrap_or("{{ value_json.event_type }}");
        let key = template.trim_start_matches("{{ value_json.").trim_end_matches(" }}");
        home.wait_for(entity, |message| {
            config["state_topic"] == message.topic && message.json()[key] == value
        })
    };
    wait_for_state("binary_sensor/drone", "OFF")?;
    wait_for_state("binary_sensor/link", "OFF")?;

    breach(&node, MARKUP)?;
    wait_for_state("binary_sensor/drone", "ON")?;
    wait_for_state("sensor/risk", "critical")?;
    let event = wait_for_state("event/packet", "perimeter_breach_candidate")?.json();
    assert!(
        config("event/packet")?["event_types"].as_array().unwrap().contains(&event["event_type"])
    );

    node.kill();
    let availability = config("binary_sensor/drone")?["availability_topic"].clone();
    home.wait_for("the last will", |message| {
        availability == message.topic && message.payload == "offline"
    })?;
    home.received()
        .iter()
        .for_each(|message| assert_no_operator(&String::from_utf8_lossy(&message.payload)));
    Ok(())
}

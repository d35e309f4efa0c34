//! A running node: restarts, tools and the local model.

use std::sync::mpsc;

use anyhow::Result;
use rooivalk_contracts::BlobRef;
use rooivalk_sim::rig::{Agent, Client, Message, Server, embedded_broker};
use rooivalk_sim::scenario::{SITE, ZONES};
use serde_json::{Value, json};

struct Site {
    agent: Agent,
    cloud: Client,
}

impl Site {
    fn start(config: &str) -> Result<Self> {
        let port = embedded_broker()?;
        let cloud = Client::subscribe(port, "rooivalk/#")?;
        let agent =
            Agent::started(&format!("mqtt://127.0.0.1:{port}"), &format!("{SITE}{ZONES}{config}"))?;
        Ok(Self { agent, cloud })
    }

    fn post(&self, observation: Value) -> Result<()> {
        let (status, answer) = self.agent.http.post("/v1/events", &observation.to_string())?;
        assert_eq!(status, 200, "{answer}");
        Ok(())
    }

    /// The first message on `topic` of which `wanted` is true.
    fn next(&self, topic: &str, wanted: impl Fn(&Message) -> bool) -> Result<Message> {
        self.cloud.wait_for(topic, |message| message.topic.ends_with(topic) && wanted(message))
    }

    fn packet_about(&self, subject: &str) -> Result<Message> {
        self.next("escalations", |packet| packet.property("subject") == Some(subject))
    }
}

const OUTSIDE: f64 = 56.01;
const INSIDE: f64 = 56.001;

fn aircraft(id: &str, lat: f64) -> Value {
    let aircraft = json!({"id": id, "position": {"lat": lat, "lon": -1.0}});
    json!({"kind": "remote_id", "class": "drone", "confidence": 0.95, "aircraft": aircraft})
}

/// An OpenAI-compatible server that gives each request the next answer that is sent to it.
fn model_server() -> Result<(String, mpsc::Sender<&'static str>)> {
    let (answer, answers) = mpsc::channel();
    let server = Server::start(move |_, _| {
        let choices =
            json!([{"message": {"content": answers.recv().ok()?}, "finish_reason": "stop"}]);
        let usage = json!({"prompt_tokens": 71, "completion_tokens": 13});
        Some((200, json!({"model": "tiny", "choices": choices, "usage": usage}).to_string()))
    })?;
    let config = format!("[model]\nurl = \"{}\"\ndeadline = \"1 min\"\n", server.url);
    Ok((config, answer))
}

#[test]
fn a_kill_does_not_make_an_open_incident_new() -> Result<()> {
    let mut site = Site::start("")?;
    site.post(aircraft("A1", OUTSIDE))?;
    let opened = site.packet_about("A1")?;
    site.agent.start()?;
    site.post(aircraft("A1", INSIDE))?;
    let breach = site.next("escalations", |packet| packet.property("risk") == Some("critical"))?;
    assert_eq!(
        (breach.property("state"), breach.property("incident")),
        (Some("update"), opened.property("incident"))
    );
    Ok(())
}

#[test]
fn an_uncertain_packet_waits_for_its_still_and_the_call_is_reported() -> Result<()> {
    let site = Site::start(
        "[gate]\ntool_wait = \"10s\"\n[tools]\nstill = ['printf', '\\377\\330\\377picture']\n",
    )?;
    site.post(json!({"kind": "rf", "class": "frsky", "drone": true, "confidence": 0.7}))?;
    let packet = site.packet_about("frsky")?.json();
    assert_eq!(
        packet["telemetry_refs"][1],
        BlobRef::of(&site.agent.name.site_id, b"\xff\xd8\xffpicture").as_str()
    );
    let call = site.next("telemetry/tool", |_| true)?.json();
    assert_eq!(
        (&call["trace_id"], &call["action"], &call["success"]),
        (&packet["event_id"], &json!("still"), &json!(true))
    );
    for path in ["tool_first", "escalate"] {
        site.next("telemetry/routing", |decision| decision.json()["recommended_path"] == path)?;
    }
    assert!(
        !site.cloud.received().iter().any(|message| message.topic.ends_with("telemetry/model"))
    );
    Ok(())
}

#[test]
fn a_hung_camera_and_a_hung_model_hold_up_no_alarm() -> Result<()> {
    let (model, _never_answers) = model_server()?;
    let mut site =
        Site::start(&format!("{model}[tools]\nstill = \"sleep 50\"\ntimeout = \"1 min\"\n"))?;
    site.post(aircraft("A1", OUTSIDE))?;
    site.post(aircraft("B2", INSIDE))?;
    // The answer to a post comes after its commit, so both are stored while tool and model still hang.
    let status = site.agent.http.status()?;
    assert_eq!(status["queue"]["seq"], 2, "{status}");
    assert_eq!(site.packet_about("B2")?.property("risk"), Some("critical"));
    assert!(site.agent.process()?.terminate()?.success());
    Ok(())
}

#[test]
fn the_models_wording_is_used_only_if_it_holds_to_the_facts() -> Result<()> {
    let (model, answer) = model_server()?;
    let site = Site::start(&model)?;
    for (id, lat, wording, used) in [
        ("A1", OUTSIDE, "Drone A1 was seen 1.1 km north of the site.", true),
        ("B2", 56.02, "Drone B2 was seen 300 m north of the site.", false),
    ] {
        answer.send(wording)?;
        site.post(aircraft(id, lat))?;
        let packet = site.packet_about(id)?.json();
        assert_eq!(packet["summary"] == wording, used, "{packet}");
        let usage = site
            .next("telemetry/model", |usage| usage.json()["trace_id"] == packet["event_id"])?
            .json();
        let counted = ["system", "model_tier", "model_name", "token_in", "token_out"]
            .map(|key| usage[key].clone());
        assert_eq!(json!(counted), json!(["phoenixrooivalk", "slm", "tiny", 71, 13]));
    }
    Ok(())
}

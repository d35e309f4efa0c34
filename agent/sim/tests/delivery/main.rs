//! Nothing that the agent accepts is lost: real processes, under the faults that sites meet.

#![expect(clippy::unwrap_used, reason = "a test's helpers may panic as the test itself does")]

mod brokers;
mod crashes;
mod power_cut;
mod scripted;
mod signatures;
mod tls;

use std::collections::BTreeSet;
use std::ops::Range;

use rooivalk_contracts::link::Sealed;
use rooivalk_sim::rig::{Agent, Client, Http, wait_until};
use serde_json::{Value, json};
use uuid::Uuid;

const ESCALATIONS: &str = "rooivalk/v1/+/+/escalations";
const STATUS: &str = "rooivalk/v1/+/+/status";

fn line(number: u64) -> Value {
    json!({
        "event_id": Uuid::from_u64_pair(1, number),
        "event_label": "rf_anomaly",
        "summary": format!("Emitter {number} hops near 2437 MHz."),
        "confidence": 0.9,
    })
}

/// The status code, or 0 if the agent did not answer.
fn try_post(http: &Http, numbers: Range<u64>) -> u16 {
    let body: String = numbers.map(|number| format!("{}\n", line(number))).collect();
    http.post("/v1/escalations", &body).map_or(0, |(code, _)| code)
}

fn post(agent: &Agent, numbers: Range<u64>) {
    assert_eq!(try_post(&agent.http, numbers), 200, "{}", agent.log());
}

/// Has the node's own pipeline raise a packet.
fn sight_a_drone(agent: &Agent) {
    let sighting = json!({"sensor": "radar", "kind": "external", "class": "drone", "drone": true, "confidence": 0.95});
    let (code, answer) = agent.http.post("/v1/events", &sighting.to_string()).unwrap();
    assert_eq!(code, 200, "{answer}");
}

/// The numbers of the posted packets that a plain subscriber has had.
fn numbers(subscriber: &Client) -> BTreeSet<u64> {
    let messages = subscriber.received();
    let read =
        |it: &rooivalk_sim::rig::Message| Sealed::from_escalation(&it.payload, &it.properties);
    let ids = messages.iter().flat_map(read).map(|it| it.records[0].escalation.packet.event_id);
    ids.map(|id| id.as_u64_pair()).filter(|id| id.0 == 1).map(|id| id.1).collect()
}

fn wait_for_numbers(subscriber: &Client, wanted: Range<u64>) {
    let count = wanted.clone().count();
    let enough = || subscriber.received().len() >= count;
    let all = || numbers(subscriber).range(wanted.clone()).count() == count;
    wait_until("every packet", || enough() && all()).unwrap();
}

fn wait_for_queue(agent: &Agent, key: &str, count: u64) -> Value {
    let what = format!("queue.{key} to be {count}");
    let queue =
        agent.http.wait_for_status(&what, |it| it["queue"][key] == count).unwrap()["queue"].take();
    let sum: u64 =
        ["delivered", "pending", "dropped"].map(|key| queue[key].as_u64().unwrap()).iter().sum();
    assert_eq!(queue["accepted"], sum);
    queue
}

/// Waits until the link's status, as text, holds `words`.
fn wait_for_link(agent: &Agent, words: &str) {
    agent.http.wait_for_status(words, |status| status["link"].to_string().contains(words)).unwrap();
}

fn wait_for_connection(agent: &Agent) {
    wait_for_link(agent, r#""state":"connected""#);
}

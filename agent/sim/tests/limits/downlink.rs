//! What comes down the link to a node.

use anyhow::{Context, Result};
use ed25519_dalek::SigningKey;
use prost::Message as _;
use rooivalk_contracts::cloud::{CloudKey, Policy, Turn};
use rooivalk_contracts::live_wire::{Kind, Outcome, PROTOCOL_REVISION, Payload};
use rooivalk_contracts::{Channel, Timestamp};
use rooivalk_sim::rig::{Agent, Client, embedded_broker, wait_until};
use serde_json::Value;
use uuid::Uuid;

use crate::{KIB, MIB, joined, nested, padded};

const T: Timestamp = Timestamp::EPOCH;
/// About the most that the node's MQTT client takes.
const FAR: usize = 2 * MIB;

/// The product's own encoder makes nothing that is over a limit.
#[derive(prost::Message)]
struct Frame {
    #[prost(string, tag = "1")]
    protocol_revision: String,
    #[prost(string, tag = "2")]
    stream_id: String,
    #[prost(string, tag = "3")]
    binding_id: String,
    #[prost(uint64, tag = "4")]
    epoch: u64,
    #[prost(message, repeated, tag = "5")]
    deliveries: Vec<Delivery>,
}

#[derive(prost::Message)]
struct Delivery {
    #[prost(uint64, tag = "1")]
    seq: u64,
    #[prost(uint32, tag = "2")]
    kind: u32,
    #[prost(string, tag = "3")]
    event: String,
}

struct Site {
    agent: Agent,
    cloud: Client,
}

impl Site {
    fn start(config: &str) -> Result<Self> {
        let port = embedded_broker()?;
        let cloud = Client::subscribe(port, "rooivalk/v1/+/+/resume")?;
        let agent = Agent::capped(&format!("mqtt://127.0.0.1:{port}"), config)?;
        cloud.wait_for("the node's first resume", |_| true)?;
        Ok(Self { agent, cloud })
    }

    fn publish(&self, channel: Channel, payload: impl Into<Vec<u8>>) -> Result<()> {
        self.cloud.publish(&channel.topic(&self.agent.name), payload, false)
    }

    fn send(&self, stream: &str, first_seq: u64, events: Vec<String>) -> Result<()> {
        let kind = Kind::Event.number().into();
        let delivery = |(seq, event)| Delivery { seq, kind, event };
        let frame = Frame {
            protocol_revision: PROTOCOL_REVISION.into(),
            stream_id: stream.into(),
            binding_id: "b".into(),
            epoch: 1,
            deliveries: (first_seq..).zip(events).map(delivery).collect(),
        };
        self.publish(Channel::LiveWire, frame.encode_to_vec())
    }

    /// The status, once it has `value` at `pointer`.
    fn expect(&self, pointer: &str, value: impl Into<Value>) -> Result<Value> {
        let (value, http) = (value.into(), &self.agent.http);
        let holds = |status: &Value| status.pointer(pointer) == Some(&value);
        http.wait_for_status(&format!("{pointer} = {value}"), holds)
            .with_context(|| self.agent.log())
    }

    fn turn(&self) -> Turn {
        Turn::new(&self.agent.name, Uuid::now_v7(), T)
    }

    /// An event that sets a message's payload to `json`, which the node checks and passes over.
    fn event_with(&self, json: &str) -> String {
        let payload = format!(r#""payloadSet":{{"x":{json}}},"content":"#);
        self.turn().append(T, "").json().replacen(r#""content":"#, &payload, 1)
    }
}

fn texts(payloads: impl IntoIterator<Item = Payload>) -> Vec<String> {
    payloads.into_iter().map(|payload| payload.json().into_owned()).collect()
}

#[test]
fn receipts_and_policies() -> Result<()> {
    let key = SigningKey::from_bytes(&[1; 32]);
    let site = Site::start(&format!("[policy]\ncloud_key = '{}'", CloudKey::from(&key)))?;
    for len in [64 * KIB, FAR] {
        site.publish(Channel::Receipts, padded("{", len, "}"))?;
    }
    site.expect("/link/refused_receipts", 1)?;
    assert!(site.agent.log().contains("limit of 65536"), "{}", site.agent.log());

    for (revision, len) in [(1, 256 * KIB), (2, FAR)] {
        let policy = Policy {
            node: site.agent.name.clone(),
            revision,
            thresholds: Default::default(),
            mutes: vec![],
            own_aircraft: vec![],
        };
        site.publish(Channel::Policy, padded(&String::from_utf8(policy.sign(&key))?, len, ""))?;
    }
    let status = site.expect("/policy/refused", 1)?;
    assert!(status["policy"]["last_refusal"].to_string().contains("256 KiB"), "{status}");
    assert_eq!([&status["policy"]["revision"], &status["link"]["refused_receipts"]], [1, 1]);
    Ok(())
}

#[test]
fn frames_deliveries_and_events() -> Result<()> {
    let (site, stream) = (Site::start("")?, "s".repeat(256));
    // The most values that fit, as each takes room of its own when parsed.
    let densest =
        |len: usize| site.event_with(&format!("[{}]", joined(len / 2, ",", |_| "0".into())));
    let deepest = site.event_with(&nested(61));
    site.send(&stream, 1, vec![densest(MIB - KIB), densest(MIB - KIB), deepest])?;
    assert_eq!(site.expect("/live_wire/seq", 3)?["live_wire"]["last_trouble"], Value::Null);

    site.send(&stream, 4, vec![site.event_with(&nested(400_000))])?;
    assert_eq!(site.expect("/live_wire/seq", 4)?["live_wire"]["discontinuities"], 1);

    let small = || site.event_with("0");
    for (count, (stream, events, refusal)) in (1..).zip([
        (stream.clone(), vec![padded(&small(), FAR - KIB, "")], "over 1 MiB"),
        (stream, vec![padded(&small(), MIB - 16, ""); 2], "over 2 MiB"),
        ("s".repeat(MIB), vec![small()], "256 bytes"),
    ]) {
        site.send(&stream, 5, events)?;
        let status = &site.expect("/live_wire/refused", count)?["live_wire"];
        assert!(status["last_trouble"].to_string().contains(refusal), "{status}");
        assert_eq!(status["seq"], 4);
    }
    Ok(())
}

#[test]
fn advisories_and_open_turns() -> Result<()> {
    let site = Site::start("")?;
    for (count, len) in [(1, 8 * KIB), (2, MIB - KIB)] {
        site.send("s", 3 * count - 2, texts(site.turn().whole(T, &"x".repeat(len))))?;
        site.expect("/live_wire/advisories", count)?;
    }
    let (log, kept) = (site.agent.log(), format!(" {} ", "x".repeat(8 * KIB)));
    let logged = log.lines().filter(|line| line.contains(&kept));
    assert_eq!(
        logged.map(|line| line.contains("complete=true")).collect::<Vec<_>>(),
        [true, false]
    );

    let begun = |count| texts((0..count).map(|_| site.turn().append(T, "Half")));
    for (first_seq, count, interrupted) in [(7, 32, 0), (39, 2000, 2000)] {
        site.send("s", first_seq, begun(count))?;
        let status = &site.expect("/live_wire/seq", first_seq + count - 1)?["live_wire"];
        assert_eq!(status["drafts"].as_array().map(Vec::len), Some(32));
        assert_eq!(status["advisories"], 2 + interrupted);
    }
    assert_eq!(site.agent.log().matches(&format!("={}", Outcome::Completed)).count(), 2);
    Ok(())
}

#[test]
fn the_messages_of_an_advisory() -> Result<()> {
    let site = Site::start("")?;
    for (count, first_seq, messages) in [(1, 1, 32), (2, 34, 3000)] {
        let turn = site.turn();
        let message = |number| -> Result<String> {
            let mut event: Value = turn.append(T, "Word").json().parse()?;
            event["data"]["messageId"] = format!("m{number}").into();
            Ok(event.to_string())
        };
        let mut events = (0..messages).map(message).collect::<Result<Vec<_>>>()?;
        events.extend(texts([turn.settle(T, Outcome::Completed)]));
        site.send("s", first_seq, events)?;
        site.expect("/live_wire/advisories", count)?;
    }
    let log = site.agent.log();
    let logged = log.lines().filter(|line| line.contains("Word"));
    let kept = logged.map(|line| (line.matches("Word").count(), line.contains("complete=true")));
    assert_eq!(kept.collect::<Vec<_>>(), [(32, true), (32, false)]);
    Ok(())
}

#[test]
fn what_a_flood_of_frames_loses_is_taken_when_it_is_sent_again() -> Result<()> {
    const COUNT: u64 = 3000;
    let site = Site::start("")?;
    let events = || (0..COUNT).map(|_| site.event_with("0"));
    (1..).zip(events()).try_for_each(|(seq, event)| site.send("s", seq, vec![event]))?;
    // The answer to a resume can be dropped too, while the flood still fills the queue.
    wait_until("the whole stream", || {
        let seq = site.agent.http.status().ok().and_then(|it| it["live_wire"]["seq"].as_u64());
        seq == Some(COUNT) || {
            let _ = seq.map(|seq| {
                site.send("s", seq + 1, events().skip(seq as usize).take(200).collect())
            });
            false
        }
    })
}

//! A real node, with the test as its cloud.

use anyhow::Result;
use ed25519_dalek::SigningKey;
use rooivalk_contracts::cloud::{CloudKey, Policy, Resume, Turn, goal_changed};
use rooivalk_contracts::live_wire::{Delivery, Frame, Kind, Outcome, PROTOCOL_REVISION, Payload};
use rooivalk_contracts::{Channel, Timestamp};
use rooivalk_sim::rig::{Agent, Client, Mosquitto, wait_until};
use serde_json::{Value, json};
use uuid::Uuid;

const T: Timestamp = Timestamp::EPOCH;

struct Site {
    agent: Agent,
    cloud: Client,
    broker: Mosquitto,
}

impl Site {
    fn start(config: &str) -> Result<Self> {
        let broker = Mosquitto::started()?;
        let cloud = Client::subscribe(broker.port, "rooivalk/#")?;
        let site = Self { agent: Agent::started(&broker.url(), config)?, cloud, broker };
        site.wait_for_resume(0, 0)?;
        Ok(site)
    }

    /// `kill -9`, and a start with `config`.
    fn restart(&mut self, config: &str) -> Result<()> {
        self.agent.kill();
        self.cloud.received().clear();
        self.agent.configure(&self.broker.url(), config)?;
        self.agent.start()
    }

    fn wait_for_resume(&self, epoch: u64, seq: u64) -> Result<()> {
        let at = |payload: &[u8]| {
            Resume::parse(payload)
                .is_ok_and(|resume| (resume.epoch, resume.after_seq) == (epoch, seq))
        };
        self.cloud
            .wait_for("a resume", |message| {
                message.topic.ends_with("/resume") && at(&message.payload)
            })
            .map(drop)
    }

    /// Posts a packet, and returns the turn that answers it once the broker has it.
    fn escalate(&self) -> Result<Turn> {
        let id = Uuid::now_v7();
        let line = json!({"event_id": id, "event_label": "rf_anomaly", "summary": "A burst.", "confidence": 0.7});
        assert_eq!(self.agent.http.post("/v1/escalations", &line.to_string())?.0, 200);
        self.cloud
            .wait_for("the packet", |message| message.json()["event_id"] == id.to_string())?;
        Ok(Turn::new(&self.agent.name, id, T))
    }

    fn send(
        &self,
        (stream, epoch, first_seq): (&str, u64, u64),
        payloads: Vec<Payload>,
    ) -> Result<()> {
        let frame = Frame {
            protocol_revision: PROTOCOL_REVISION.into(),
            stream_id: stream.into(),
            binding_id: "b".into(),
            epoch,
            deliveries: (first_seq..)
                .zip(payloads)
                .map(|(seq, payload)| Delivery { seq, payload })
                .collect(),
        };
        self.publish(Channel::LiveWire, frame.encode()?)
    }

    fn publish(&self, channel: Channel, payload: Vec<u8>) -> Result<()> {
        self.cloud.publish(&channel.topic(&self.agent.name), payload, channel == Channel::Policy)
    }

    /// Waits until the status has `value` at `pointer`.
    fn expect(&self, pointer: &str, value: impl Into<Value>) -> Result<Value> {
        let value = value.into();
        self.agent.http.wait_for_status(&format!("{pointer} = {value}"), |status| {
            status.pointer(pointer) == Some(&value)
        })
    }

    fn policy(&self, revision: u64) -> Policy {
        Policy {
            node: self.agent.name.clone(),
            revision,
            thresholds: Default::default(),
            mutes: vec![],
            own_aircraft: vec![],
        }
    }
}

fn pinning(key: &SigningKey) -> String {
    format!("[policy]\ncloud_key = \"{}\"\n", CloudKey::from(key))
}

#[test]
#[ignore = "needs Mosquitto"]
fn half_an_advisory_and_the_cursor_survive_kill_9() -> Result<()> {
    let mut site = Site::start("")?;
    let turn = site.escalate()?;
    site.send(("s", 1, 1), vec![turn.open(T), turn.append(T, "Watch the \x1b[2J")])?;
    site.expect("/live_wire/drafts/0/text", "Watch the \x1b[2J")?;

    site.restart("")?;
    site.wait_for_resume(1, 2)?;
    site.send(
        ("s", 1, 3),
        vec![turn.append(T, "north gate."), turn.settle(T, Outcome::Completed)],
    )?;
    site.expect("/live_wire/advisories", 1)?;
    assert!(site.agent.log().contains("Watch the \u{fffd}[2Jnorth gate."), "{}", site.agent.log());
    Ok(())
}

#[test]
#[ignore = "needs Mosquitto"]
fn the_node_recovers_from_garbage_a_gap_a_new_epoch_and_a_restarted_publisher() -> Result<()> {
    let site = Site::start("")?;
    let goal = || vec![goal_changed(&site.agent.name, 1)];
    site.send(("s", 1, 1), goal())?;
    site.publish(Channel::LiveWire, b"garbage".to_vec())?;
    site.publish(Channel::LiveWire, vec![0; 3 << 20])?;
    site.send(("s", 1, 3), goal())?;
    site.wait_for_resume(1, 1)?;
    assert!(
        site.expect("/live_wire/state", "catching_up")?["live_wire"]["refused"].as_u64() >= Some(2)
    );
    site.send(("s", 1, 2), [goal(), goal()].concat())?;
    site.expect("/live_wire/seq", 3)?;

    // More than the consumer itself remembers, so that the store has to recognise the repeats.
    let turns = (0..40)
        .map(|_| Ok(site.escalate()?.whole(T, "Stand by.")))
        .collect::<Result<Vec<_>>>()?
        .concat();
    site.send(("s", 2, 1), turns.clone())?;
    site.expect("/live_wire/epoch", 2)?;
    site.send(("restarted", 1, 1), turns)?;
    let status = site.expect("/live_wire/stream_id", "restarted")?;
    assert_eq!([&status["live_wire"]["seq"], &status["live_wire"]["advisories"]], [120, 40]);
    assert_eq!(site.agent.log().matches("Stand by.").count(), 40);
    Ok(())
}

#[test]
#[ignore = "needs Mosquitto"]
fn rejected_pauses_live_wire_alone_until_the_next_connect() -> Result<()> {
    let key = SigningKey::from_bytes(&[1; 32]);
    let mut site = Site::start(&pinning(&key))?;
    site.send(("s", 1, 1), vec![Payload::decode(Kind::Rejected, br#"{"reason":"permission"}"#)?])?;
    assert_eq!(site.expect("/live_wire/state", "rejected")?["live_wire"]["rejected"], "permission");

    let answer = site.escalate()?.whole(T, "Stand by.");
    site.send(("s", 1, 2), answer.clone())?;
    site.publish(Channel::Policy, site.policy(1).sign(&key))?;
    assert_eq!(site.expect("/policy/revision", 1)?["live_wire"]["seq"], 1);

    site.broker.start("")?;
    site.cloud = Client::subscribe(site.broker.port, "rooivalk/#")?;
    site.wait_for_resume(1, 1)?;
    site.send(("s", 1, 2), answer)?;
    site.expect("/live_wire/advisories", 1).map(drop)
}

#[test]
#[ignore = "needs Mosquitto"]
fn only_a_signed_newer_policy_for_this_node_and_within_its_bounds_is_obeyed() -> Result<()> {
    let [key, other_key] = [1, 2].map(|seed| SigningKey::from_bytes(&[seed; 32]));
    let mut site = Site::start("")?;
    let mute = serde_json::from_value(json!({"frequency": "5800 MHz"}))?;
    let good = Policy { mutes: vec![mute], ..site.policy(5) };
    site.publish(Channel::Policy, good.sign(&key))?;
    assert_eq!(site.expect("/policy/refused", 1)?["policy"]["revision"], Value::Null);
    site.restart(&pinning(&key))?;
    site.expect("/policy/revision", 5)?;

    let newer = Policy { revision: 6, ..good.clone() };
    site.publish(Channel::Policy, good.sign(&key))?;
    for (count, (payload, reason)) in (1..).zip([
        (serde_json::to_vec(&newer)?, "not a signed policy"),
        (newer.sign(&other_key), "signature"),
        (Policy { node: "depot-north/mast-3".parse()?, ..newer.clone() }.sign(&key), "mast-3"),
        (
            Policy { mutes: vec![good.mutes[0].clone(); 17], ..newer.clone() }.sign(&key),
            "max_mutes",
        ),
        (site.policy(5).sign(&key), "not newer"),
        (site.policy(4).sign(&key), "not newer"),
    ]) {
        site.publish(Channel::Policy, payload)?;
        let policy = &site.expect("/policy/refused", count)?["policy"];
        assert!(
            policy["revision"] == 5 && policy["last_refusal"].to_string().contains(reason),
            "{policy}"
        );
    }

    // The broker now retains revision 4, which neither a restart nor tighter bounds let in.
    site.restart(&pinning(&key))?;
    assert_eq!(site.expect("/policy/refused", 1)?["policy"]["revision"], 5);
    site.restart(&(pinning(&key) + "bounds.max_mutes = 0"))?;
    wait_until("the refusal", || site.agent.log().contains("not newer"))?;
    assert_eq!(site.agent.http.status()?["policy"]["revision"], Value::Null);
    Ok(())
}

#[test]
#[ignore = "needs Mosquitto"]
fn goal_changed_makes_the_node_read_the_retained_policy() -> Result<()> {
    let key = SigningKey::from_bytes(&[1; 32]);
    let site = Site::start(&pinning(&key))?;
    site.publish(Channel::Policy, b"unsigned".to_vec())?;
    site.expect("/policy/refused", 1)?;
    site.send(("s", 1, 1), vec![goal_changed(&site.agent.name, 1)])?;
    site.expect("/policy/refused", 2).map(drop)
}

//! The consumer's rules, against frames that any publisher might send.

use std::time::Duration;

use serde_json::{Value, json};
use uuid::Uuid;

use super::*;
use crate::cloud::{Turn, goal_changed};
use crate::live_wire::{Delivery, Kind, Outcome, PROTOCOL_REVISION};
use crate::{NodeName, Timestamp};

const T: Timestamp = Timestamp::EPOCH;

fn node() -> NodeName {
    "depot/mast".parse().unwrap()
}

fn turn(number: u128) -> Turn {
    Turn::new(&node(), Uuid::from_u128(number), T)
}

fn payload(kind: Kind, json: Value) -> Payload {
    let payload = Payload::decode(kind, json.to_string().as_bytes()).unwrap();
    assert_eq!(payload.kind(), kind);
    payload
}

fn ready() -> Payload {
    payload(
        Kind::StreamReady,
        json!({"protocolRevision": PROTOCOL_REVISION, "streamId": "s", "bindingId": "b"}),
    )
}

fn lost(reason: &str, keys: Value) -> Payload {
    payload(Kind::Discontinuity, json!({"reason": reason, "reconcileKeys": keys}))
}

fn attachment(kind: Kind, workspace: &str, turns: [&str; 2]) -> Payload {
    payload(
        kind,
        json!({
            "bindingId": "b", "workspaceId": workspace, "agentSessionId": "mast", "attachmentRevision": 1,
            "canonicalTurnId": "root", "callerTurnId": "alias", "canonicalTurnIds": turns,
            "currentInteractionRootTurnId": "root",
        }),
    )
}

fn event(event_type: &str, mut data: Value) -> Payload {
    let mut envelope =
        json!({"workspaceId": "depot", "agentSessionId": "mast", "eventType": event_type});
    for (key, value) in
        envelope.as_object().unwrap().iter().filter(|(_, value)| *value != "message_delta")
    {
        data[key] = value.clone();
    }
    data["occurredAtUnixMs"] = 1.into();
    envelope["data"] = data;
    payload(Kind::Event, envelope)
}

fn snapshot(root: &str, requests: &[&str]) -> Payload {
    let interaction = |request| {
        json!({
            "requestId": request, "turnId": "t", "agentSessionId": "mast", "kind": "question", "status": "pending",
            "toolName": null, "input": null, "output": null, "metadata": null, "createdAtUnixMs": 0, "updatedAtUnixMs": 0,
        })
    };
    event(
        "interaction_snapshot",
        json!({"rootTurnId": root, "interactions": Vec::from_iter(requests.iter().map(interaction))}),
    )
}

struct Node {
    consumer: Consumer,
    now: Instant,
}

impl Node {
    fn connected() -> Self {
        let mut node = Self {
            consumer: Consumer::new(node().site_id, Progress::default()),
            now: Instant::now(),
        };
        node.consumer.handle_connected(node.now);
        assert_eq!(node.asks_after(0), Some((0, 0)));
        node
    }

    fn receive(
        &mut self,
        (stream, epoch, first_seq): (&str, u64, u64),
        payloads: Vec<Payload>,
    ) -> Effects {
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
        let mut effects = Effects::default();
        self.consumer.handle_frame(self.now, &frame.encode().unwrap(), &mut effects);
        effects
    }

    /// Receives the next frame of stream `s`, through a restart so that only what is stored counts.
    fn next(&mut self, payloads: Vec<Payload>) -> Effects {
        let stored = serde_json::to_vec(self.consumer.progress()).unwrap();
        self.consumer.progress = serde_json::from_slice(&stored).unwrap();
        self.receive(("s", 1, self.at().1 + 1), payloads)
    }

    fn at(&self) -> (u64, u64) {
        (self.consumer.progress.epoch, self.consumer.progress.seq)
    }

    fn asks_after(&mut self, millis: u64) -> Option<(u64, u64)> {
        self.now += Duration::from_millis(millis);
        self.consumer.poll_resume(self.now).map(|resume| (resume.epoch, resume.after_seq))
    }
}

fn texts(effects: Effects) -> Vec<(String, bool)> {
    effects.advisories.into_iter().map(|advisory| (advisory.text, advisory.complete)).collect()
}

#[test]
fn an_advisory_is_put_together_across_frames_and_restarts() {
    let mut node = Node::connected();
    let (a, b) = (turn(1), turn(2));
    node.next(vec![a.open(T), b.open(T), a.append(T, "Watch "), b.append(T, "The mod")]);
    assert_eq!(node.consumer.progress().drafts()[0].text, "Watch ");
    node.next(vec![a.append(T, "the gate."), b.replace(T, "By rule.")]);
    let effects = node.next(vec![b.settle(T, Outcome::Completed), a.settle(T, Outcome::Completed)]);
    assert_eq!(texts(effects), [("By rule.".into(), true), ("Watch the gate.".into(), true)]);
    assert_eq!(node.next(a.whole(T, "Again.")), Effects::default());
}

#[test]
fn an_unanswered_resume_is_repeated_ever_more_slowly_until_a_delivery_comes() {
    let mut node = Node::connected();
    assert_eq!((node.asks_after(4_999), node.asks_after(1)), (None, Some((0, 0))));
    assert_eq!((node.asks_after(9_999), node.asks_after(1)), (None, Some((0, 0))));
    let in_a_day = (0..24 * 60).filter_map(|_| node.asks_after(60_000)).count();
    assert!((96..106).contains(&in_a_day), "{in_a_day} is not about four an hour");
    assert_eq!(node.consumer.state(), StreamState::Waiting);
    node.next(vec![ready()]);
    assert_eq!((node.consumer.deadline(), node.consumer.state()), (None, StreamState::Live));
}

#[test]
fn the_frames_behind_one_gap_bring_one_request() {
    let mut node = Node::connected();
    node.next(vec![ready()]);
    let effects = node.receive(("s", 1, 3), vec![ready()]);
    assert_eq!(effects.troubles, [Trouble::OutOfStep(Refusal::SequenceGap)]);
    assert_eq!(node.asks_after(0), Some((1, 1)));
    node.receive(("s", 1, 4), vec![ready()]);
    assert_eq!(node.asks_after(100), None);

    node.next(vec![ready()]);
    assert_eq!(
        (node.consumer.state(), node.asks_after(5_000)),
        (StreamState::CatchingUp, Some((1, 2)))
    );
    node.next(vec![ready(), ready()]);
    assert_eq!((node.consumer.state(), node.consumer.deadline()), (StreamState::Live, None));
}

#[test]
fn a_new_epoch_or_stream_is_adopted_from_its_first_delivery_only() {
    for (stream, epoch) in [("s", 2), ("restarted", 1)] {
        let mut node = Node::connected();
        node.next(turn(1).whole(T, "Old."));
        node.receive((stream, epoch, 4), vec![ready()]);
        assert_eq!((node.at(), node.asks_after(0)), ((1, 3), Some((1, 3))));

        node.receive(
            (stream, epoch, 1),
            vec![ready(), lost("resume_miss", json!([{"kind": "workspace"}]))],
        );
        let effects = node.receive((stream, epoch, 3), turn(2).whole(T, "New."));
        assert_eq!((texts(effects), node.at()), (vec![("New.".into(), true)], (epoch, 5)));
    }
}

#[test]
fn a_lower_epoch_is_adopted_only_in_answer_to_a_request() {
    let mut node = Node::connected();
    node.receive(("s", 3, 1), vec![ready(), ready()]);
    node.receive(("s", 1, 1), vec![ready()]);
    assert_eq!(node.asks_after(0), Some((3, 2)));
    node.receive(("s", 1, 1), vec![ready()]);
    assert_eq!(node.at(), (1, 1));
}

#[test]
fn a_turn_that_a_new_epoch_repeats_is_not_doubled() {
    let mut node = Node::connected();
    let (a, b) = (turn(1), turn(2));
    node.next(vec![a.open(T), a.append(T, "One"), b.open(T), b.append(T, "Two")]);
    let repeated = [a.whole(T, "One more."), vec![b.settle(T, Outcome::Completed)]].concat();
    assert_eq!(
        texts(node.receive(("s", 2, 1), repeated)),
        [("One more.".into(), true), ("Two".into(), false)]
    );
}

#[test]
fn rejected_pauses_until_the_next_connect_and_keeps_the_cursor() {
    let rejected = || payload(Kind::Rejected, json!({"reason": "permission"}));
    for (place, cursor) in [(("s", 1, 2), (1, 2)), (("other", 1, 1), (1, 1)), (("s", 1, 9), (1, 1))]
    {
        let mut node = Node::connected();
        node.next(vec![ready()]);
        node.receive(place, vec![rejected()]);
        assert_eq!(node.next(vec![ready()]).troubles, [Trouble::Paused]);
        assert_eq!(
            (node.consumer.state(), node.asks_after(3_600_000)),
            (StreamState::Rejected, None)
        );

        node.consumer.handle_connected(node.now);
        assert_eq!(node.asks_after(0), Some(cursor));
        assert_eq!(node.next(vec![ready()]).troubles, []);
    }
}

#[test]
fn an_attachment_catches_up_with_the_same_values_in_any_order() {
    let mut node = Node::connected();
    let effects =
        node.next(vec![ready(), attachment(Kind::AttachmentChanged, "depot", ["root", "x"])]);
    assert_eq!((effects.policy_wanted, node.consumer.state()), (Some(0), StreamState::CatchingUp));
    node.next(vec![attachment(Kind::AttachmentCaughtUp, "depot", ["x", "root"])]);
    assert_eq!(node.consumer.state(), StreamState::Live);
}

#[test]
fn a_broken_fence_drops_the_stream_and_subscribes_again_after_a_second() {
    let changed = |workspace| attachment(Kind::AttachmentChanged, workspace, ["root", "x"]);
    let caught_up = |other| attachment(Kind::AttachmentCaughtUp, "depot", ["root", other]);
    for (before, breach) in [
        (vec![turn(1).open(T)], changed("elsewhere")),
        (vec![changed("depot")], changed("depot")),
        (vec![changed("depot")], caught_up("y")),
        (vec![changed("depot"), caught_up("x")], caught_up("x")),
        (vec![ready()], caught_up("x")),
    ] {
        let mut node = Node::connected();
        assert_eq!(node.next(before).troubles, []);
        let effects = node.next([vec![breach], turn(2).whole(T, "Unseen.")].concat());
        assert!(
            matches!(effects.troubles[..], [Trouble::FenceBroken(_)])
                && effects.advisories.is_empty()
        );
        node.receive(("s", 1, 9), vec![ready()]);
        assert_eq!((node.asks_after(999), node.asks_after(1)), (None, Some((0, 0))));
    }
}

#[test]
fn a_snapshot_replaces_the_interactions_of_the_attachments_root_alone() {
    let mut node = Node::connected();
    node.next(vec![attachment(Kind::AttachmentChanged, "depot", ["root", "x"])]);
    let mut pending_after = |payload| {
        (node.next(vec![payload]).troubles, node.consumer.progress().pending_interactions())
    };
    assert_eq!(pending_after(snapshot("root", &["a", "b"])), (vec![], 2));
    assert_eq!(pending_after(snapshot("x", &[])), (vec![Trouble::ForeignSnapshot], 2));
    assert_eq!(pending_after(snapshot("alias", &["c"])), (vec![], 1));
    assert_eq!(pending_after(snapshot("root", &[])), (vec![], 0));
}

#[test]
fn tool_output_is_not_advice_and_must_continue_at_its_byte_length() {
    let output = |text, offset| {
        event(
            "message_delta",
            json!({
                "messageId": "m", "turnId": Uuid::from_u128(1), "role": "assistant", "kind": "tool_call",
                "toolOutput": {"operation": "append_text", "text": text, "offsetBytes": offset},
            }),
        )
    };
    let mut node = Node::connected();
    assert_eq!(node.next(vec![output("é", 0), output("a", 2)]), Effects::default());
    assert_eq!(node.next(vec![output("b", 2)]).policy_wanted, Some(0));
    assert_eq!(texts(node.next(turn(1).whole(T, "Advice."))), [("Advice.".into(), false)]);
}

#[test]
fn a_discontinuity_spoils_the_turns_that_it_names_or_else_all() {
    let first = json!([{"kind": "turn", "turnId": Uuid::from_u128(1)}]);
    for (keys, second_is_whole) in [(first, true), (json!([]), false)] {
        let mut node = Node::connected();
        node.next(vec![turn(1).open(T), turn(2).open(T), lost("delivery_too_large", keys)]);
        let effects = node.next([turn(1).whole(T, "a"), turn(2).whole(T, "b")].concat());
        assert_eq!(texts(effects), [("a".into(), false), ("b".into(), second_is_whole)]);
    }
}

#[test]
fn a_deleted_session_says_nothing_until_it_is_restored() {
    let session = |workspace| json!([{"kind": "session", "workspaceId": workspace, "agentSessionId": "mast"}]);
    let mut node = Node::connected();
    let mut advisories_after = |control, number| {
        node.next([vec![control], turn(number).whole(T, "a")].concat()).advisories.len()
    };
    assert_eq!(advisories_after(ready(), 1), 1);
    assert_eq!(advisories_after(lost("session_deleted", session("elsewhere")), 2), 1);
    assert_eq!(advisories_after(lost("session_deleted", session("depot")), 3), 0);
    assert_eq!(advisories_after(lost("session_restored", session("depot")), 4), 1);
}

#[test]
fn goal_changed_asks_for_the_newest_revision_named() {
    let effects = Node::connected().next(vec![goal_changed(&node(), 7), goal_changed(&node(), 4)]);
    assert_eq!(effects.policy_wanted, Some(7));
}

#[test]
fn text_ids_and_open_turns_are_limited() {
    let mut node = Node::connected();
    let long = node.next(turn(0).whole(T, &"€".repeat(3000)));
    assert_eq!(texts(long), [("€".repeat(Advisory::MAX_TEXT_BYTES / 3), false)]);

    assert_eq!(
        node.next((1..100).map(|number| turn(number).open(T)).collect()),
        Effects::default()
    );
    let crowded =
        node.next((1..=33).map(|number| turn(number).append(T, &number.to_string())).collect());
    assert_eq!(texts(crowded), [("1".into(), false)]);

    assert_eq!(node.receive((&"s".repeat(257), 1, 1), vec![ready()]).troubles, [Trouble::LongId]);
}

#[test]
fn what_could_not_be_stored_is_asked_for_again() {
    let mut node = Node::connected();
    node.next(vec![ready()]);
    let stored = node.consumer.progress().clone();
    node.next(turn(1).whole(T, "a"));
    node.consumer.roll_back(node.now, stored);
    assert_eq!(node.asks_after(30_000), Some((1, 1)));
    assert_eq!(node.next(turn(1).whole(T, "a")).advisories.len(), 1);
}

//! The publisher's rules, with a map for its database.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

use rooivalk_contracts::cloud::{Batch, Cursor, Output, Publisher, Resume, Retained, goal_changed};
use rooivalk_contracts::live_wire::{Event, Frame, MAX_DELIVERY_BYTES, Outcome, Payload};

use crate::{T, node, turn};

#[derive(Clone)]
pub struct Cloud {
    pub publisher: Publisher,
    pub rows: BTreeMap<u64, Retained>,
}

fn read(
    rows: &BTreeMap<u64, Retained>,
    positions: RangeInclusive<u64>,
) -> Result<Vec<Retained>, Infallible> {
    Ok(rows.range(positions).map(|(_, row)| row.clone()).collect())
}

impl Cloud {
    pub fn new() -> Self {
        Self { publisher: Publisher::new(&node()), rows: BTreeMap::new() }
    }

    pub fn publish(&mut self, payloads: Vec<Payload>) -> Vec<Vec<u8>> {
        let output = self.publisher.publish(payloads);
        self.commit(output)
    }

    pub fn answer(&mut self, resume: &Resume) -> Vec<Vec<u8>> {
        let Ok(output) = self.publisher.resume(resume, |positions| read(&self.rows, positions));
        self.commit(output)
    }

    pub fn heartbeat(&mut self, cursor: &Cursor) -> Vec<Vec<u8>> {
        let Ok(output) =
            self.publisher.acknowledge(cursor, |positions| read(&self.rows, positions));
        self.commit(output)
    }

    fn resume_at(&mut self, epoch: u64, seq: u64) -> String {
        let cursor = Cursor { epoch, seq, ..self.publisher.cursor() };
        outline(self.answer(&Resume::new(&node().site_id, cursor)))
    }

    fn commit(&mut self, output: Output) -> Vec<Vec<u8>> {
        for row in output.retain {
            assert_eq!(self.rows.insert(row.position, row), None);
        }
        self.rows = self.rows.split_off(&(output.forget_through.unwrap_or(0) + 1));
        output.frames
    }
}

/// `epoch:seq kind` for each delivery, with a discontinuity's reason for its kind.
fn outline(frames: Vec<Vec<u8>>) -> String {
    let mut words = Vec::new();
    for frame in frames.iter().map(|bytes| Frame::decode(bytes).unwrap()) {
        for delivery in &frame.deliveries {
            let what = match &delivery.payload {
                Payload::Discontinuity(lost) => &lost.reason,
                Payload::Rejected(rejected) => rejected.reason.as_str(),
                other => other.kind().as_str(),
            };
            words.push(format!("{}:{} {what}", frame.epoch, delivery.seq));
        }
    }
    words.join(", ")
}

fn goals(count: u64) -> Vec<Payload> {
    (0..count).map(|revision| goal_changed(&node(), revision)).collect()
}

#[test]
fn a_resume_is_answered_with_what_follows_its_cursor_and_confirms_the_rest() {
    let mut cloud = Cloud::new();
    cloud.publish(goals(3));
    for _repeated in 0..2 {
        assert_eq!(cloud.resume_at(1, 2), "1:3 goalChanged, 1:4 streamReady");
        assert_eq!(cloud.rows.len(), 2);
    }
    assert_eq!(cloud.resume_at(1, 4), "1:5 streamReady");
}

#[test]
fn a_miss_starts_one_new_epoch_that_holds_all_that_was_not_confirmed() {
    for (epoch, seq) in [(1, 1), (1, 9), (0, 0)] {
        let mut cloud = Cloud::new();
        cloud.publish(goals(3));
        cloud.resume_at(1, 2);
        for _repeated in 0..2 {
            assert_eq!(
                cloud.resume_at(epoch, seq),
                "2:1 streamReady, 2:2 resume_miss, 2:3 goalChanged, 2:4 streamReady"
            );
        }
        assert_eq!(outline(cloud.publish(goals(1))), "2:5 goalChanged");
    }
}

#[test]
fn a_database_restored_from_backup_goes_past_the_nodes_epoch() {
    assert!(Cloud::new().resume_at(7, 3).starts_with("8:1 streamReady"));
}

#[test]
fn a_long_replay_is_one_page_and_a_sign_that_more_waits() {
    let mut cloud = Cloud::new();
    assert_eq!(cloud.publish(goals(100)).len(), 4);
    assert!(cloud.resume_at(1, 0).ends_with("1:64 goalChanged, 1:101 streamReady"));
    assert!(cloud.resume_at(1, 64).ends_with("1:100 goalChanged, 1:101 streamReady"));
}

#[test]
fn a_heartbeat_that_is_behind_gets_the_last_delivery_again() {
    let mut cloud = Cloud::new();
    cloud.publish(goals(3));
    let head = cloud.publisher.cursor();
    assert_eq!(outline(cloud.heartbeat(&Cursor { seq: 1, ..head.clone() })), "1:3 goalChanged");
    assert_eq!((cloud.heartbeat(&head).len(), cloud.rows.len()), (0, 0));
}

#[test]
fn another_revision_or_site_is_rejected_and_changes_nothing() {
    let mut cloud = Cloud::new();
    let (before, good) = (cloud.publisher.clone(), Resume::new(&node().site_id, Cursor::default()));
    let foreign = Resume { protocol_revision: "sha256:0".into(), ..good.clone() };
    assert_eq!(outline(cloud.answer(&foreign)), "1:1 protocol_revision_mismatch");
    assert_eq!(
        outline(cloud.answer(&Resume { workspace_id: "other".into(), ..good })),
        "1:1 binding"
    );
    assert_eq!(cloud.publisher, before);
}

#[test]
fn what_cannot_be_sent_becomes_a_discontinuity_with_its_number() {
    let (mut cloud, turn) = (Cloud::new(), turn(1));
    let huge = turn.append(T, &"x".repeat(MAX_DELIVERY_BYTES));
    let frames = cloud.publish(vec![huge, turn.settle(T, Outcome::Failed), turn.append(T, "late")]);
    assert_eq!(outline(frames), "1:1 delivery_too_large, 1:2 event, 1:3 late_after_terminal");

    cloud.rows.remove(&2);
    assert!(cloud.resume_at(1, 1).starts_with("1:2 invalid_delivery, 1:3 late_after_terminal"));
}

#[test]
fn a_node_that_never_confirms_costs_a_fixed_number_of_rows_and_is_told_of_the_loss() {
    let mut cloud = Cloud::new();
    cloud.publish(goals(Publisher::MAX_RETAINED + 1));
    assert_eq!(cloud.rows.len() as u64, Publisher::MAX_RETAINED);
    assert!(cloud.resume_at(1, 0).starts_with("2:1 streamReady, 2:2 resume_miss"));
}

#[test]
fn a_batch_merges_adjacent_appends_to_one_message() {
    let (mut batch, now, a, b) = (Batch::default(), Instant::now(), turn(1), turn(2));
    for payload in [
        a.append(T, "x"),
        a.append(T, "\"y"),
        b.append(T, "z"),
        b.replace(T, "w"),
        b.append(T, "v"),
    ] {
        assert!(!batch.push(now, payload));
    }
    let values = |payloads: Vec<Payload>| {
        Vec::from_iter(
            payloads.iter().map(|payload| payload.json().parse::<serde_json::Value>().unwrap()),
        )
    };
    assert_eq!(
        values(batch.take()),
        values(vec![a.append(T, "x\"y"), b.append(T, "z"), b.replace(T, "w"), b.append(T, "v")])
    );
}

#[test]
fn tool_output_merges_only_where_it_is_contiguous() {
    let (mut batch, now) = (Batch::default(), Instant::now());
    for offset in [0, 2, 5] {
        let mut event: serde_json::Value = turn(1).append(T, "é").json().parse().unwrap();
        let data = &mut event["data"];
        data["toolOutput"] = data.as_object_mut().unwrap().remove("content").unwrap();
        (data["kind"], data["toolOutput"]["offsetBytes"]) = ("tool_call".into(), offset.into());
        batch.push(now, Payload::Event(Event::parse(event.to_string().as_bytes()).unwrap()));
    }
    let merged = batch.take();
    assert!(merged.len() == 2 && merged[0].json().contains("éé"));
}

#[test]
fn a_batch_is_due_after_10_ms_32_deliveries_or_64_kib_and_at_once_for_a_control_or_an_end() {
    let now = Instant::now();
    let due_at = |payloads: Vec<Payload>| {
        let mut batch = Batch::default();
        let count = payloads
            .into_iter()
            .position(|payload| batch.push(now, payload))
            .map(|index| index + 1);
        assert_eq!(batch.deadline(), Some(now + Duration::from_millis(10)));
        count
    };
    assert_eq!(due_at((0..40).map(|number| turn(number).open(T)).collect()), Some(32));
    assert_eq!(due_at(vec![turn(1).append(T, &"x".repeat(40_000)); 3]), Some(2));
    assert_eq!(due_at(turn(1).whole(T, "x")), Some(3));
    assert_eq!(due_at(goals(2)), Some(1));
}

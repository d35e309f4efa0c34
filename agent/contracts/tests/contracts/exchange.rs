//! A publisher and a consumer joined by a bad link, on a virtual clock.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use rooivalk_contracts::cloud::{Advisory, Consumer, Effects, Progress, StreamState};

use crate::publisher::Cloud;
use crate::{T, node, turn};

struct Pair {
    cloud: Cloud,
    node: Consumer,
    now: Instant,
    in_flight: VecDeque<Vec<u8>>,
    arrived: Vec<Advisory>,
    frames_received: usize,
}

impl Pair {
    fn new() -> Self {
        let node = Consumer::new(node().site_id, Progress::default());
        let (in_flight, arrived) = Default::default();
        Self {
            cloud: Cloud::new(),
            node,
            now: Instant::now(),
            in_flight,
            arrived,
            frames_received: 0,
        }
    }

    fn restart_node(&mut self) {
        let stored = serde_json::to_vec(self.node.progress()).unwrap();
        self.node = Consumer::new(node().site_id, serde_json::from_slice(&stored).unwrap());
        self.node.handle_connected(self.now);
        self.in_flight.clear();
    }

    fn receive(&mut self, frame: &[u8]) {
        let mut effects = Effects::default();
        self.node.handle_frame(self.now, frame, &mut effects);
        self.arrived.extend(effects.advisories);
        self.frames_received += 1;
    }

    fn ask(&mut self) {
        if let Some(resume) = self.node.poll_resume(self.now) {
            self.in_flight.extend(self.cloud.answer(&resume));
        }
    }

    fn heartbeat(&mut self) {
        self.in_flight.extend(self.cloud.heartbeat(&self.node.progress().cursor()));
    }

    /// Runs on a perfect link until neither end has anything to say.
    fn settle(&mut self) {
        for _ in 0..10_000 {
            self.ask();
            match (self.in_flight.pop_front(), self.node.deadline()) {
                (Some(frame), _) => self.receive(&frame),
                (None, Some(deadline)) => self.now = deadline,
                (None, None) => return,
            }
        }
        panic!("the exchange never ends");
    }

    fn texts(&self) -> Vec<&str> {
        assert!(self.arrived.iter().all(|advisory| advisory.complete));
        self.arrived.iter().map(|advisory| advisory.text.as_str()).collect()
    }
}

#[test]
fn advisories_written_during_a_day_offline_arrive_once_and_cross_the_link_once() {
    let mut pair = Pair::new();
    pair.restart_node();
    pair.settle();
    pair.node.handle_disconnected();
    let written: Vec<_> = (0..200).map(|number| format!("Advice {number}.")).collect();
    for (number, text) in (0..).zip(&written) {
        pair.cloud.publish(turn(number).whole(T, text));
    }
    pair.now += Duration::from_secs(86_400);
    let reconnected = pair.now;
    for _ in 0..2 {
        pair.restart_node();
        pair.settle();
        assert_eq!(pair.texts(), written);
    }
    assert_eq!(pair.now, reconnected, "no timer had to fire");
    assert!(pair.frames_received <= 600 / 64 * 3 + 4, "{} frames", pair.frames_received);
}

#[test]
fn the_next_heartbeat_recovers_a_last_frame_that_was_never_published() {
    let mut pair = Pair::new();
    pair.restart_node();
    pair.settle();
    pair.cloud.publish(turn(1).whole(T, "Committed, then the collector died."));
    pair.heartbeat();
    pair.settle();
    assert_eq!(pair.texts(), ["Committed, then the collector died."]);
}

#[test]
fn a_collector_that_lost_its_database_is_followed() {
    let mut pair = Pair::new();
    pair.cloud.publish(turn(1).whole(T, "Before."));
    pair.restart_node();
    pair.settle();
    pair.cloud = Cloud::new();
    pair.cloud.publish(turn(2).whole(T, "Lost on the way."));
    pair.in_flight.extend(pair.cloud.publish(turn(3).whole(T, "After.")));
    pair.settle();
    assert_eq!(pair.texts(), ["Before.", "Lost on the way.", "After."]);
}

#[test]
fn every_advisory_arrives_whatever_the_link_loses_repeats_or_reorders() {
    for seed in 0..30 {
        let (mut random, mut pair) = (fastrand::Rng::with_seed(seed), Pair::new());
        pair.restart_node();
        let mut unsent: VecDeque<_> =
            (0..12).flat_map(|number| turn(number).whole(T, &number.to_string())).collect();
        while !unsent.is_empty() {
            pair.now += Duration::from_millis(random.u64(..2_000));
            let somewhere = random.usize(..pair.in_flight.len().max(1));
            match random.u8(..20) {
                0..5 => {
                    pair.in_flight.extend(pair.cloud.publish(Vec::from_iter(unsent.pop_front())))
                }
                5..7 => drop(pair.in_flight.remove(somewhere)),
                7 => pair.in_flight.extend(pair.in_flight.get(somewhere).cloned()),
                8 => pair.in_flight.make_contiguous().reverse(),
                9 => pair.restart_node(),
                10 => pair.heartbeat(),
                11 => drop(pair.node.poll_resume(pair.now)),
                12..14 => pair.ask(),
                _ => pair.in_flight.pop_front().into_iter().for_each(|frame| pair.receive(&frame)),
            }
        }
        pair.heartbeat();
        pair.settle();
        assert_eq!(
            pair.texts(),
            Vec::from_iter((0..12).map(|number| number.to_string())),
            "seed {seed}"
        );
        assert_ne!(pair.node.state(), StreamState::CatchingUp, "seed {seed}");
        pair.heartbeat();
        assert_eq!(pair.cloud.rows, BTreeMap::new(), "seed {seed}");
    }
}

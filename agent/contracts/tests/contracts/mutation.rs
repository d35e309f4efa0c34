//! Spoilt input is refused or read, and never panics.

use std::time::Instant;

use ed25519_dalek::SigningKey;
use rooivalk_contracts::cloud::{Consumer, Cursor, Effects, Policy, Progress, Resume};
use rooivalk_contracts::live_wire::Frame;

use crate::{conformance, every_kind, node};

fn mutated(random: &mut fastrand::Rng, good: &[u8]) -> Vec<u8> {
    let mut bytes = good.to_vec();
    let (at, other) = (random.usize(..bytes.len()), random.usize(..bytes.len()));
    match random.u8(..6) {
        0 => bytes.truncate(at),
        1 => bytes.insert(at, random.u8(..)),
        2 => bytes.swap(at, other),
        3 => bytes[at] = random.choice(*b"\"\\{}[],:0-e ").unwrap(),
        _ => bytes[at] ^= 1 << random.u8(..8),
    }
    bytes
}

fn check_mutants(frames: &[Vec<u8>], rounds: usize) {
    let (mut random, now) = (fastrand::Rng::with_seed(1), Instant::now());
    let mut consumer = Consumer::new(node().site_id, Progress::default());
    let mut accepted = 0;
    for good in frames.iter().cycle().take(rounds) {
        let bytes = mutated(&mut random, good);
        consumer.handle_connected(now);
        consumer.handle_frame(now, &bytes, &mut Effects::default());
        if let Ok(frame) = Frame::decode(&bytes) {
            assert_eq!(Frame::decode(&frame.encode().unwrap()), Ok(frame));
            accepted += 1;
        }
    }
    assert!((rounds / 20..rounds).contains(&accepted), "{accepted}");
}

#[test]
fn a_mutated_frame_that_is_accepted_survives_encoding() {
    check_mutants(&[every_kind().encode().unwrap()], 2_000);
}

#[test]
#[ignore = "needs the corpora"]
fn so_does_a_mutated_conformance_frame() {
    let valid = conformance::cases("live-wire/frames.jsonl")
        .into_iter()
        .filter(|(case, _)| case["valid"] == true);
    check_mutants(&valid.map(|(_, bytes)| bytes).collect::<Vec<_>>(), 8_000);
}

#[test]
fn a_mutated_policy_is_refused_or_is_the_same_policy() {
    let (mut random, key) = (fastrand::Rng::with_seed(2), SigningKey::from_bytes(&[7; 32]));
    let policy = Policy {
        node: node(),
        revision: 1,
        thresholds: Default::default(),
        mutes: vec![],
        own_aircraft: vec![],
    };
    let (signed, pinned) = (policy.sign(&key), (&key).into());
    for _ in 0..500 {
        let read = Policy::verify(&mutated(&mut random, &signed), &pinned, &node());
        assert!(read.ok().is_none_or(|read| read == policy));
    }
}

#[test]
fn a_mutated_resume_is_refused_or_answered() {
    let (mut random, mut cloud) = (fastrand::Rng::with_seed(3), crate::publisher::Cloud::new());
    let cursor = Cursor { epoch: u64::MAX, seq: u64::MAX, ..cloud.publisher.cursor() };
    let good = Resume::new(&node().site_id, cursor).to_bytes();
    for resume in (0..1_000).filter_map(|_| Resume::parse(&mutated(&mut random, &good)).ok()) {
        assert!(!cloud.answer(&resume).is_empty(), "{resume:?}");
    }
}

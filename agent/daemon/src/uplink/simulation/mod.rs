//! The link's promises, in simulated time.

mod world;

use std::time::Duration;

use fastrand::Rng;
use rooivalk_contracts::RiskLevel::{Critical, High, Medium};
use rooivalk_contracts::link::{Digest, Queue};
use rooivalk_contracts::{Channel, RiskLevel, Timestamp};

use self::world::{Mood, World};
use super::Encoding;
use crate::store::Submission;
use crate::store::tests::{entry, evidenced, id, posted, sensed, tool_call};

const SECOND: Duration = Duration::from_secs(1);
const HOUR: Duration = Duration::from_secs(3600);
const ROOMY: u64 = 64 << 20;
const ENCODINGS: [&str; 2] = ["encoding = 'json'", "encoding = 'compact'"];

fn queue(world: &World) -> Queue {
    world.engine.status().queue
}

fn digest(entry: &crate::store::Entry) -> Digest {
    Digest(entry.escalation.packet.telemetry_refs[0].content_address().unwrap().1)
}

fn has_blob(world: &World, digest: &Digest) -> bool {
    world.cloud.blobs.get(digest).is_some_and(|(_, whole)| *whole)
}

/// One seeded run of faults, then a sound link until all is settled.
fn weather(seed: u64) {
    let mut rng = Rng::with_seed(seed);
    let tight = rng.u8(..16) == 0;
    let mut world = World::new(ENCODINGS[rng.usize(..2)], if tight { 180_000 } else { ROOMY });
    let receipts = rng.u8(..4) > 0;
    world.cloud.sends_receipts = receipts;
    world.terms.receive_maximum = [1, 3, 20, 1000][rng.usize(..4)];
    world.terms.max_packet_bytes = [1200, usize::MAX][rng.usize(..2)];
    world.terms.round_trip = Duration::from_millis(rng.u64(1..900));
    world.bytes_per_second = [1200.0, 8000.0, 1e6][rng.usize(..3)];

    // Packets that only memory held are lost with the process, and were never promised.
    let (mut promised, mut volatile, mut blobs) = (Vec::new(), Vec::new(), Vec::new());
    let (mut next, mut disk_full) = (0, false);
    for _ in 0..12 {
        let risk = *rng.choice(RiskLevel::ALL).unwrap();
        match rng.u8(..13) {
            0..=2 => {
                let numbers = next..next + rng.u64(1..if tight { 60 } else { 5 });
                next = numbers.end;
                promised.extend(
                    world
                        .submit(posted(numbers.clone(), risk))
                        .then_some(numbers)
                        .into_iter()
                        .flatten(),
                );
            }
            3..=4 => {
                let entry = evidenced(next, risk, rng.usize(8..3000), true);
                blobs.extend((risk >= High && !tight && !disk_full).then(|| digest(&entry)));
                assert!(
                    world.submit(Submission { telemetry: vec![tool_call(next)], ..sensed(entry) })
                );
                if disk_full { &mut volatile } else { &mut promised }.push(next);
                next += 1;
            }
            5 => world.cut(SECOND * rng.u32(..100)),
            6 => world.go_silent(),
            7 => {
                world.settings.encoding = *rng.choice(Encoding::ALL).unwrap();
                world.kill();
                (disk_full, volatile) = (false, Vec::new());
            }
            8..=9 => {
                // Only a receipt can show what a broker has lost.
                let moods = [Mood::Sound, Mood::NoSubscriber, Mood::WrongAcl, Mood::Forgetful];
                world.mood = moods[rng.usize(..if receipts && !tight { 4 } else { 3 })];
            }
            10..=11 => {
                disk_full = !disk_full;
                world.engine.set_disk_full(disk_full);
                if !disk_full {
                    world.run_for(SECOND * 3);
                    promised.append(&mut volatile);
                }
            }
            _ => world.now.wall = Timestamp::from_seconds([0.0, 1.768e9, 1.832e9][rng.usize(..3)]),
        }
        world.run_for(Duration::from_millis([0, 60, 700, 9000][rng.usize(..4)]));
        world.engine.assert_balanced();
    }
    world.mood = Mood::Sound;
    world.engine.set_disk_full(false);
    promised.append(&mut volatile);

    let settled = world.run_until(HOUR, |world| {
        let queue = queue(world);
        (queue.pending, receipts && queue.unconfirmed > 0) == (0, false)
            && (queue.dropped == 0 || !world.cloud.declared.is_empty())
            && blobs.iter().all(|digest| has_blob(world, digest))
    });
    let queue = queue(&world);
    assert!(settled, "{queue:?}");
    assert_eq!(queue.accepted, promised.len() as u64);
    assert!(tight || queue.dropped == 0);
    let absent = promised.iter().filter(|number| !world.cloud.packets.contains_key(&id(**number)));
    assert!(absent.count() as u64 <= queue.dropped);
    world.run_for(SECOND * if tight { 400 } else { 0 });
    let arrived = world.cloud.packets.values().map(|packet| packet.0).collect();
    let gaps = rooivalk_contracts::link::Ranges::span(1, queue.accepted).without(&arrived);
    assert!(gaps.without(&world.cloud.declared).is_empty(), "{gaps} are neither here nor declared");
}

#[test]
fn whatever_fails_all_that_is_accepted_arrives_or_is_declared_lost() {
    for seed in 0..2000 {
        assert!(std::panic::catch_unwind(|| weather(seed)).is_ok(), "seed {seed}");
    }
}

#[test]
fn a_month_of_outages_and_kills_loses_nothing_and_the_store_stays_flat() {
    let (mut world, mut rng) = (World::new(ENCODINGS[1], ROOMY), Rng::with_seed(1));
    let (mut next, mut weekly_bytes) = (0, Vec::new());
    for hour in 1..=30 * 24 {
        assert!(world.submit(posted(next..next + 9, Medium)));
        assert!(world.submit(sensed(evidenced(next + 9, High, 2000, true))));
        next += 10;
        match rng.u8(..24) {
            0 => world.cut(HOUR * rng.u32(..48)),
            1 => world.go_silent(),
            2 => world.kill(),
            _ => {}
        }
        world.run_for(HOUR);
        world.engine.assert_balanced();
        if hour % 180 == 0 {
            assert!(world.run_until(HOUR * 49, |world| {
                let queue = queue(world);
                queue.pending + queue.unconfirmed == 0
            }));
            world.run_for(HOUR);
            weekly_bytes.push(world.engine.status().bytes);
        }
    }
    assert_eq!((world.cloud.packets.len(), queue(&world).dropped), (7200, 0));
    assert_eq!(world.cloud.blobs.values().filter(|(_, whole)| *whole).count(), 720);
    assert!(weekly_bytes[3] <= weekly_bytes[0] * 5 / 4, "{weekly_bytes:?}");
}

#[test]
fn an_alarm_passes_a_backlog_and_its_evidence_within_two_seconds() {
    for (encoding, backlog) in [(ENCODINGS[0], 300), (ENCODINGS[1], 3000), (ENCODINGS[0], 0)] {
        let mut world = World::new(encoding, ROOMY);
        world.terms.receive_maximum = 1000;
        world.submit(posted(0..backlog, Medium));
        world.submit(sensed(evidenced(8000, High, 200_000, true)));
        for alarm in 9000..9010 {
            world.run_for(Duration::from_millis(if alarm == 9000 { 1 } else { 777 }));
            world.submit(sensed(entry(alarm, Critical)));
            assert!(
                world.run_until(SECOND * 3 / 2, |world| world
                    .cloud
                    .packets
                    .contains_key(&id(alarm)))
            );
        }
        let bytes = world.cloud.bytes.values().sum::<usize>() as f64;
        let seconds = (world.now.uptime.ms - 60_000) as f64 / 1e3;
        assert!(bytes > 0.9 * 8000.0 * seconds, "the link was left idle: {bytes} in {seconds} s");
    }
}

#[test]
fn batches_fill_a_long_link() {
    let mut world = World::new(ENCODINGS[1], ROOMY);
    (world.terms.round_trip, world.bytes_per_second) = (Duration::from_millis(600), 1e7);
    world.submit(posted(0..8000, Medium));
    let limit = Duration::from_secs_f64(8000.0 / 3100.0);
    assert!(world.run_until(limit, |world| queue(world).pending == 0), "{:?}", queue(&world));
}

#[test]
fn packets_lost_here_and_there_are_all_sent_again_in_one_round() {
    let mut world = World::new("", ROOMY);
    (world.mood, world.bytes_per_second) = (Mood::Overflowing, 1e7);
    world.submit(posted(0..400, Medium));
    world.run_until(HOUR, |world| queue(world).pending == 0);
    assert_eq!(world.cloud.packets.len(), 200);
    world.mood = Mood::Sound;
    assert!(world.run_until(SECOND * 8, |world| world.cloud.packets.len() == 400));
    assert!(world.cloud.packets.values().all(|packet| packet.2 == 1));
}

#[test]
fn a_plain_subscriber_gets_each_packet_once() {
    let mut world = World::new("", ROOMY);
    world.cloud.sends_receipts = false;
    world.submit(posted(0..30, Medium));
    world.run_for(HOUR);
    world.kill();
    world.run_for(HOUR);
    assert_eq!(world.cloud.packets.values().map(|packet| packet.2).collect::<Vec<_>>(), [1; 30]);
}

#[test]
fn an_hour_with_no_subscriber_or_a_wrong_acl_is_cheap_and_deletes_nothing() {
    for mood in [Mood::NoSubscriber, Mood::WrongAcl] {
        let mut world = World::new("", ROOMY);
        world.mood = mood;
        world.submit(posted(0..100, Medium));
        world.run_for(HOUR);
        assert_eq!(queue(&world).pending, 100);
        assert!(world.cloud.bytes.values().sum::<usize>() < 200_000, "{:?}", world.cloud.bytes);
        world.mood = Mood::Sound;
        assert!(world.run_until(SECOND * 45, |world| world.cloud.packets.len() == 100));
    }
}

#[test]
fn a_packet_that_the_broker_hangs_up_on_is_set_aside_alone_and_tried_again() {
    for encoding in ENCODINGS {
        let mut world = World::new(encoding, ROOMY);
        world.poison = Some(id(77));
        world.submit(posted(0..200, Medium));
        assert!(world.run_until(SECOND * 100, |world| queue(world).pending == 1));
        assert_eq!((queue(&world).set_aside, world.cloud.packets.len()), (1, 199));
        world.run_for(HOUR);
        assert!(world.connections < 20, "{}", world.connections);
        world.poison = None;
        assert!(world.run_until(HOUR * 2, |world| world.cloud.packets.len() == 200));
    }
}

#[test]
fn a_packet_over_the_broker_s_limit_blocks_nothing() {
    for encoding in ENCODINGS {
        let (mut world, mut large) = (World::new(encoding, ROOMY), entry(50, Critical));
        world.terms.max_packet_bytes = 1024;
        let refs = (0..40).flat_map(|number| entry(number, High).escalation.packet.telemetry_refs);
        large.escalation.packet.telemetry_refs = refs.collect();
        world.submit(sensed(large));
        world.submit(posted(0..50, Medium));
        world.run_for(SECOND * 30);
        assert_eq!(
            (queue(&world).set_aside, world.cloud.packets.len(), world.connections),
            (1, 50, 1)
        );
    }
}

#[test]
fn an_upload_goes_on_from_where_it_stopped() {
    let (mut world, entry) = (World::new("", ROOMY), evidenced(1, High, 200_000, true));
    let digest = digest(&entry);
    world.submit(sensed(entry));
    world.run_for(SECOND * 8);
    world.cut(SECOND);
    world.run_for(SECOND * 8);
    world.kill();
    assert!(world.run_until(HOUR, |world| has_blob(world, &digest)));
    assert!(world.cloud.bytes[&Channel::Blobs] < 230_000);
}

#[test]
fn evidence_goes_on_request_unless_it_is_private() {
    let mut world = World::new("", ROOMY);
    let entries = [evidenced(1, Medium, 900, true), evidenced(2, Critical, 900, false)];
    let digests = entries.each_ref().map(digest);
    world.submit(Submission { escalations: entries.into(), ..Submission::default() });
    world.run_for(SECOND * 90);
    assert!(world.cloud.blobs.is_empty());
    world.ask_for(&digests);
    world.run_for(SECOND * 90);
    assert_eq!(digests.map(|digest| has_blob(&world, &digest)), [true, false]);
    assert_eq!(world.cloud.unavailable, digests[1..]);
}

#[test]
fn the_daily_budget_holds_back_evidence_and_telemetry_but_no_packet() {
    let mut world = World::new("daily_budget = '20 kB'\nheartbeat = '1h'", ROOMY);
    let entry = evidenced(100, High, 5000, true);
    let digest = digest(&entry);
    world.submit(posted(0..60, Medium));
    world.submit(Submission { telemetry: vec![tool_call(1)], ..sensed(entry) });
    world.run_for(HOUR);
    world.kill();
    world.run_for(HOUR);
    assert_eq!(
        (world.cloud.packets.len(), world.cloud.telemetry.len(), world.cloud.blobs.len()),
        (61, 0, 0)
    );
    world.run_for(HOUR * 24);
    assert!(has_blob(&world, &digest) && world.cloud.telemetry.len() == 1);
}

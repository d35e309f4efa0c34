//! Rules that span the link's messages.

use std::assert_matches;

use fastrand::Rng;
use uuid::Uuid;

use super::*;
use crate::*;

fn node() -> NodeName {
    "depot/mast-2".parse().unwrap()
}

fn key() -> NodeKey {
    NodeKey::from_seed(&[7; 32])
}

/// Packets as a program posts them or, if `odd`, with every optional field and awkward value.
fn chain(count: u64, odd: bool) -> Vec<Record> {
    let (mut rng, mut prev) = (Rng::with_seed(count), Digest::ZERO);
    let record = |seq| {
        let mut sometimes = || odd && rng.bool();
        let [foreign, placed, unset, test, named, joined] = [(); 6].map(|()| sometimes());
        let event_id = Uuid::from_u128(rng.u128(..));
        let mut refs = vec![BlobRef::of(&node().site_id, &rng.u64(..).to_be_bytes())];
        refs.extend(foreign.then(|| format!("blob://é{}", "AB".repeat(32)).parse().unwrap()));
        let summary = format!(
            "Hopping emitter at {} MHz, {} dB over the floor, {} bursts in {} s.",
            rng.u32(2400..2484),
            rng.u32(6..40),
            rng.u32(5..900),
            rng.u32(1..60)
        );
        let packet = EdgeEscalationPacket {
            event_id,
            site_id: node().site_id,
            event_label: Label::RfAnomaly.into(),
            summary: Summary::fitted(&summary),
            confidence: match foreign {
                true => rng.f64().try_into().unwrap(),
                false => Confidence::rounded(rng.f64()),
            },
            telemetry_refs: refs,
            requires_cloud_analysis: rng.bool(),
        };
        let escalation = Escalation {
            packet,
            observed_at: Timestamp::from_micros(1_800_000_000_000_000 + seq as i64 * 1234),
            incident: if joined { Uuid::from_u128(5) } else { event_id },
            state: if odd { *rng.choice(IncidentState::ALL).unwrap() } else { IncidentState::Open },
            risk: if odd { *rng.choice(RiskLevel::ALL).unwrap() } else { RiskLevel::Medium },
            subject: named.then(|| "a\nb=\0\u{ffff}".repeat(40)),
            position: Position::new(rng.f64() * 180.0 - 90.0, rng.f64() * 360.0 - 180.0)
                .filter(|_| placed),
            test,
        };
        let uptime = unset.then(|| Uptime { boot: Uuid::from_u128(9), ms: rng.u64(..1 << 40) });
        let record = Record::new(escalation, RunId(seq / 150), seq, prev, uptime);
        prev = record.hash();
        record
    };
    (1..=count).map(record).collect()
}

#[test]
fn every_encoding_gives_back_the_very_same_records() {
    let mut records = chain(200, true);
    records[..50].reverse();
    let batch = Sealed::from_batch(&Message::batch(&records, &node(), &key()).payload).unwrap();
    assert_eq!(batch.records, records);
    assert_eq!(batch.verify(&node(), &key().public()), Ok(()));
    for (record, hash) in records.iter().zip(batch.hashes) {
        let message = Message::escalation(record, &node(), &key());
        let sealed = Sealed::from_escalation(&message.payload, &message.properties).unwrap();
        assert_eq!((&sealed.records[0], sealed.hashes[0]), (record, hash));
        assert_eq!(Record::from_bytes(&record.to_bytes()).as_ref(), Ok(record));
    }
}

#[test]
fn a_batch_costs_under_a_quarter_of_315_bytes_a_packet() {
    let size = Message::batch(&chain(100, false), &node(), &key()).payload.len();
    assert!(size < 100 * 315 / 4, "{size}");
}

#[test]
fn a_signature_covers_the_node_the_payload_and_each_property() {
    let accepts = |message: &Message, node: &NodeName| {
        Sealed::from_escalation(&message.payload, &message.properties)
            .is_ok_and(|sealed| sealed.verify(node, &key().public()).is_ok())
    };
    for record in chain(8, true) {
        let message = Message::escalation(&record, &node(), &key());
        assert!(accepts(&message, &node()));
        assert!(!accepts(&message, &"depot/mast-3".parse().unwrap()));
        let text = String::from_utf8(message.payload.clone()).unwrap();
        let payload = text.replace("MHz", "GHz").into_bytes();
        assert!(!accepts(&Message { payload, ..message.clone() }, &node()));
        for index in 0..message.properties.len() {
            let mut altered = message.clone();
            let (name, _) = altered.properties.remove(index);
            assert!(!accepts(&altered, &node()), "{name}");
        }
    }
}

#[test]
fn a_batch_past_a_limit_is_refused() {
    let many = Message::batch(&chain(MAX_BATCH_RECORDS as u64 + 1, false), &node(), &key());
    assert_matches!(Sealed::from_batch(&many.payload), Err(Refusal::TooLarge { .. }));
    let bomb = pack_blob(&vec![0; MAX_BLOB_BYTES + 1]);
    assert_matches!(unpack_blob(&bomb, &Digest::ZERO), Err(Refusal::TooLarge { .. }));
    let long = vec![b' '; Receipt::MAX_BYTES + 1];
    assert_matches!(Receipt::decode(&long), Err(Refusal::TooLarge { .. }));
}

fn heartbeat() -> Heartbeat {
    Heartbeat {
        awaiting: [(RunId(1), Ranges::span(1, 9))].into(),
        lost: [(LossCause::Full, Ranges::span(20, 21))].into(),
        uptime: Some(Uptime { boot: Uuid::from_u128(9), ms: 60_000 }),
        ..Heartbeat::new(Presence::Online, key().public(), RunId(2))
    }
}

#[test]
fn a_receipt_splits_what_is_awaited_into_held_and_missing() {
    let receipt = Receipt::answering(&heartbeat(), |_, _| Ok::<_, ()>(Ranges::span(4, 30)));
    assert_eq!(
        String::from_utf8(receipt.unwrap().to_message().payload).unwrap(),
        r#"{"held":{"0000000000000001":[[4,9]]},"missing":{"0000000000000001":[[1,3]]},"noted_lost":[[20,21]]}"#
    );
}

#[test]
fn a_live_heartbeat_dates_a_boot_whose_clock_is_unset() {
    let boot = heartbeat().boot_times(Some(Timestamp::from_seconds(1000.0))).next().unwrap();
    assert_eq!(Uptime { boot: boot.id, ms: 5000 }.after(boot.at).seconds(), 945.0);
    assert_eq!(heartbeat().boot_times(None).count(), 0);
}

fn bundle() -> Vec<u8> {
    let (node, key) = (node(), key());
    let mut writer = BundleWriter::new(Vec::new(), &node, &key, &heartbeat()).unwrap();
    writer.records(&chain(3, true)).unwrap();
    writer.blob(&Digest::of(b"track"), &pack_blob(b"track")).unwrap();
    writer.finish().unwrap()
}

#[test]
fn a_bundle_reads_back_and_a_cut_one_says_so() {
    let bytes = bundle();
    let reader = BundleReader::new(&bytes[..]).unwrap();
    assert_eq!((&reader.node, &reader.heartbeat), (&node(), &heartbeat()));
    let items: Vec<_> = reader.map(Result::unwrap).collect();
    assert_matches!(&items[..], [BundleItem::Records(sealed), BundleItem::Blob { bytes, .. }]
        if sealed.records == chain(3, true) && bytes == b"track");
    let cut: Vec<_> = BundleReader::new(&bytes[..bytes.len() - 9]).unwrap().collect();
    assert_matches!(cut[..], [Ok(_), Err(BundleError::Cut)]);
}

#[test]
fn no_mutation_panics_a_reader() {
    let records = chain(3, true);
    let packet = Message::escalation(&records[0], &node(), &key());
    let status = heartbeat().to_message(&node(), &key());
    let chunk = Chunk { digest: Digest::ZERO, total: 9, offset: 2, data: vec![1; 7] };
    let receipt = Receipt::answering(&heartbeat(), |_, _| Ok::<_, ()>(Ranges::span(4, 30)));
    type Reader<'a> = &'a dyn Fn(&[u8]) -> bool;
    let readers: [(Vec<u8>, Reader); 7] = [
        (packet.payload, &|bytes| Sealed::from_escalation(bytes, &packet.properties).is_ok()),
        (status.payload, &|bytes| Heartbeat::open(&node(), bytes, &status.properties).is_ok()),
        (Message::batch(&records, &node(), &key()).payload, &|b| Sealed::from_batch(b).is_ok()),
        (records[1].to_bytes(), &|bytes| Record::from_bytes(bytes).is_ok()),
        (chunk.into_message().payload, &|bytes| Chunk::decode(bytes).is_ok()),
        (receipt.unwrap().to_message().payload, &|bytes| Receipt::decode(bytes).is_ok()),
        (bundle(), &|b| BundleReader::new(b).is_ok_and(|mut items| items.all(|i| i.is_ok()))),
    ];
    let mut rng = Rng::with_seed(3);
    for (good, read) in readers {
        assert!(read(&good));
        for _ in 0..400 {
            let mut bytes = good.clone();
            let at = rng.usize(..bytes.len());
            match rng.u8(..3) {
                0 => bytes[at] = rng.u8(..),
                1 => bytes.truncate(at),
                _ => drop(bytes.splice(at..at, [0xff; 9])),
            }
            read(&bytes);
        }
    }
}

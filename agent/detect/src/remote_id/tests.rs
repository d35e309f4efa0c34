//! Frames put together byte by byte, apart from any encoder of ours.

use rooivalk_contracts::Position;

use super::*;

const SENDER: [u8; 6] = [0xC2, 0, 0, 0, 0, 0x07];

fn message(head: &[u8]) -> Vec<u8> {
    let mut message = head.to_vec();
    message.resize(25, 0);
    message
}

fn basic_id(id_type: u8, id: &[u8]) -> Vec<u8> {
    message(&[&[0x02, id_type << 4 | 2], id].concat())
}

/// `motion` is the flags, direction, speed and climb bytes. `level` is both altitude and height.
fn location(motion: [u8; 4], lat: i32, lon: i32, level: u16) -> Vec<u8> {
    let place = [lat.to_le_bytes(), lon.to_le_bytes()];
    message(&[&[0x12][..], &motion, place.as_flattened(), &level.to_le_bytes().repeat(3)].concat())
}

fn flying() -> Vec<u8> {
    location([0x20, 90, 40, 0], 560_010_000, -10_020_000, 2120)
}

fn pack(messages: &[Vec<u8>]) -> Vec<u8> {
    [vec![0xF2, 25, messages.len() as u8], messages.concat()].concat()
}

fn element(id: u8, body: &[u8]) -> Vec<u8> {
    [&[id, body.len() as u8], body].concat()
}

fn remote_id_element(payload: &[u8]) -> Vec<u8> {
    element(221, &[&[0xFA, 0x0B, 0xBC, 0x0D, 7], payload].concat())
}

fn wifi(subtype: u8, body: &[u8]) -> Vec<u8> {
    let frame = [&[subtype, 0, 0, 0][..], &[0xFF; 6], &SENDER, &SENDER, &[0; 2], body].concat();
    let radiotap = [0, 0, 10, 0, 0x22, 0, 0, 0, 0x10, 0xBA];
    [&radiotap[..], &frame, &crc32fast::hash(&frame).to_le_bytes()].concat()
}

fn beacon(elements: &[Vec<u8>]) -> Vec<u8> {
    wifi(0x80, &[vec![0; 12], elements.concat()].concat())
}

fn nan(payload: &[u8]) -> Vec<u8> {
    let service = [0x88, 0x69, 0x19, 0x9D, 0x92, 0x09, 1, 0, 0x10, payload.len() as u8 + 1, 7];
    let action = [4, 9, 0x50, 0x6F, 0x9A, 0x13, 3, payload.len() as u8 + 11, 0];
    wifi(0xD0, &[&action[..], &service, payload].concat())
}

fn service_data(payload: &[u8]) -> Vec<u8> {
    [&[payload.len() as u8 + 5, 0x16, 0xFA, 0xFF, 0x0D, 7], payload].concat()
}

/// From a sniffer that leaves the CRC for us to check.
fn legacy_advert(data: &[u8]) -> Vec<u8> {
    let pdu = [&[0x42, data.len() as u8 + 6, 7, 0, 0, 0, 0, 0xC2], data].concat();
    let header = [37, 0xBA, 0, 0, 0, 0, 0, 0, 0x03, 0, 0xD6, 0xBE, 0x89, 0x8E];
    [&header[..], &pdu, &advertising_crc(&pdu)].concat()
}

fn extended_report(sender: u8, more_follows: bool, data: &[u8]) -> Vec<u8> {
    let event = [0, 0, 0, 1, 4, 0x3E, 0, 0x0D, 1, u8::from(more_follows) << 5, 0, 1, sender];
    [&event[..], &[0; 9], &[0xBA], &[0; 9], &[data.len() as u8], data].concat()
}

fn observe(link: LinkType, frames: &[Vec<u8>]) -> Vec<Observation> {
    let (mut receiver, mut seen) = (Receiver::default(), Vec::new());
    for bytes in frames {
        let frame = Frame { time: Timestamp::EPOCH, link, bytes, snapped: false };
        receiver
            .receive(&frame, |heard| seen.extend(heard.observation(frame.time, &"roof".into())));
    }
    seen
}

fn observe_pack(messages: &[Vec<u8>]) -> Observation {
    observe(LinkType::Radiotap, &[beacon(&[remote_id_element(&pack(messages))])]).remove(0)
}

fn aircraft(messages: &[Vec<u8>]) -> crate::Aircraft {
    observe_pack(messages).aircraft.unwrap()
}

#[test]
fn a_frame_with_a_bad_checksum_says_nothing_though_it_decodes() {
    for (link, good) in [
        (LinkType::Radiotap, beacon(&[remote_id_element(&pack(&[flying()]))])),
        (LinkType::Radiotap, nan(&pack(&[flying()]))),
        (LinkType::LeLinkLayer, legacy_advert(&service_data(&flying()))),
    ] {
        let mut damaged = good.clone();
        damaged[good.len() - 20] ^= 1;
        assert_eq!(observe(link, &[good]).len(), 1);
        assert_eq!(observe(link, &[damaged]), []);
    }
}

#[test]
fn the_best_id_of_a_pack_is_kept_whatever_its_type_claims() {
    let id = |messages: &[Vec<u8>]| aircraft(messages).id;
    assert_eq!(id(&[basic_id(0, b"REAL1")]).unwrap(), "REAL1");
    assert_eq!(id(&[basic_id(1, b"SERIAL1 "), basic_id(1, b"")]).unwrap(), "SERIAL1");
    assert_eq!(id(&[basic_id(2, b"REG1"), basic_id(1, b"SERIAL1")]).unwrap(), "SERIAL1");
    assert_eq!(id(&[basic_id(4, &[1, 0, 0xFE])]).unwrap(), format!("0100fe{}", "00".repeat(17)));
}

#[test]
fn aircraft_without_an_id_are_reported_and_share_none() {
    for nameless in [flying(), basic_id(1, b"000000"), basic_id(1, b"NONE"), basic_id(3, b"")] {
        let aircraft = aircraft(&[nameless]);
        assert_eq!((aircraft.id, aircraft.address.unwrap()), (None, "c2:00:00:00:00:07".into()));
    }
}

#[test]
fn sentinels_and_impossible_values_are_unknown() {
    let unknown = location([0x23, 181, 255, 126], 0, 0, 0);
    let before_the_fix = location([0x10, 0, 0, 0], 0, 0, 2000);
    let off_the_globe = location([0x22, 250, 0, 0], 950_000_000, 10, 0xFFFF);
    for location in [unknown, before_the_fix, off_the_globe] {
        let seen = observe_pack(&[location]);
        let crate::Aircraft { position, height_m, altitude_m, speed_mps, course_deg, .. } =
            seen.aircraft.unwrap();
        assert_eq!((position, [height_m, altitude_m, speed_mps, course_deg]), (None, [None; 4]));
        assert!(seen.features.is_empty());
    }
    let on_the_equator = aircraft(&[location([0x23, 181, 255, 126], 0, 10_000_000, 2000)]);
    assert_eq!(on_the_equator.position, Position::new(0.0, 1.0));
    assert_eq!((on_the_equator.height_m, on_the_equator.speed_mps), (Some(0.0), None));
}

#[test]
fn a_pack_is_as_long_as_its_count_says() {
    let padded = [pack(&[flying()]), basic_id(1, b"PADDING")].concat();
    let empty = [pack(&[]), vec![0; 50]].concat();
    let seen =
        observe(LinkType::Radiotap, &[padded, empty].map(|p| beacon(&[remote_id_element(&p)])));
    assert_eq!(
        seen.iter().map(|seen| &seen.aircraft.as_ref().unwrap().id).collect::<Vec<_>>(),
        [&None]
    );
}

#[test]
fn each_legacy_advert_gives_its_one_message_under_the_same_address() {
    let adverts = [flying(), basic_id(1, b"SERIAL1")].map(|one| legacy_advert(&service_data(&one)));
    let seen = observe(LinkType::LeLinkLayer, &adverts);
    let [first, second] = [0, 1].map(|at| seen[at].aircraft.clone().unwrap());
    assert_eq!((first.id, first.position), (None, Position::new(56.001, -1.002)));
    assert_eq!((second.id.as_deref(), second.position), (Some("SERIAL1"), None));
    assert_eq!(first.address, second.address);
}

#[test]
fn marker_bytes_inside_other_data_are_not_remote_id() {
    let inner = service_data(&flying());
    let manufacturer_data = [&[inner.len() as u8 + 3, 0xFF, 0x4C, 0], &inner[..]].concat();
    assert_eq!(observe(LinkType::LeLinkLayer, &[legacy_advert(&manufacturer_data)]), []);
    let real = remote_id_element(&pack(&[flying()]));
    let nested = element(221, &[&[0, 0x50, 0xF2, 4], &real[..]].concat());
    assert_eq!(observe(LinkType::Radiotap, &[beacon(std::slice::from_ref(&nested))]), []);
    assert_eq!(observe(LinkType::Radiotap, &[beacon(&[nested, real])]).len(), 1);
}

#[test]
fn an_aircraft_that_says_it_is_on_the_ground_is_a_drone_all_the_same() {
    let seen = observe_pack(&[location([0x10, 90, 40, 0], 560_010_000, -10_020_000, 2120)]);
    assert_eq!(seen, observe_pack(&[flying()]));
    assert!(seen.drone);
    assert_eq!(seen.aircraft.unwrap().speed_mps, Some(10.0));
}

#[test]
fn the_operator_is_kept_apart_from_the_aircraft() {
    let system = message(&[&[0x42, 1][..], &560_005_000_i32.to_le_bytes(), &[1, 0, 0, 0]].concat());
    let seen = observe_pack(&[system, message(b"\x52\0OP123"), message(b"\x32\0Jo's survey")]);
    let expected = crate::Operator {
        id: Some("OP123".into()),
        position: Position::new(56.0005, 1e-7),
        description: Some("Jo's survey".into()),
    };
    assert_eq!((seen.operator, seen.aircraft.unwrap().position), (Some(expected), None));
    assert_eq!(observe_pack(&[flying()]).operator, None);
}

#[test]
fn text_with_any_byte_in_it_becomes_printable() {
    let seen = observe_pack(&[basic_id(1, b"A\x1b[2J\xff"), message(b"\x32\0a\nb\xff")]);
    assert_eq!(seen.aircraft.unwrap().id.unwrap(), "411b5b324aff");
    assert_eq!(seen.operator.unwrap().description.unwrap(), "a\u{fffd}b\u{fffd}");
}

#[test]
fn fragments_join_by_sender_and_a_lost_end_spoils_nothing() {
    let data = |id: &[u8]| service_data(&pack(&[flying(), basic_id(1, id)]));
    let (one, two, lost) = (data(b"ONE"), data(b"TWO"), data(b"LOST"));
    let reports = [
        extended_report(1, true, &lost[..40]),
        extended_report(1, true, &one[..38]),
        extended_report(2, true, &two[..38]),
        extended_report(1, false, &one[38..]),
        extended_report(2, false, &two[38..]),
    ];
    let ids = observe(LinkType::Hci, &reports).into_iter().map(|seen| seen.aircraft?.id);
    assert_eq!(ids.flatten().collect::<Vec<_>>(), ["ONE", "TWO"]);
}

#[test]
fn no_damage_to_a_frame_causes_a_panic() {
    let payload = pack(&[basic_id(1, b"SERIAL1"), flying(), message(&[0x22, 0x10, 1, 30])]);
    let dji = element(221, &[&[0x26, 0x37, 0x12, 0, 0, 0, 0x10][..], &[0x41; 40]].concat());
    let advert = legacy_advert(&service_data(&flying()));
    let good = [
        (LinkType::Radiotap, beacon(&[remote_id_element(&payload)])),
        (LinkType::Radiotap, beacon(&[element(0, b"TELLO-12AB34"), dji])),
        (LinkType::Radiotap, nan(&payload)),
        (LinkType::NordicSniffer, [&[1; 17], &advert[10..]].concat()),
        (LinkType::LeLinkLayer, advert),
        (LinkType::Hci, extended_report(1, false, &service_data(&payload))),
    ];
    let mut random = fastrand::Rng::with_seed(1);
    for (link, good) in good {
        let damaged = (0..5000).map(|_| {
            let mut bytes = good.clone();
            for _ in 0..random.usize(..4) {
                bytes[random.usize(..good.len())] = random.u8(..);
            }
            bytes.truncate(random.usize(..2 * good.len()));
            bytes
        });
        assert!(!observe(link, &damaged.collect::<Vec<_>>()).is_empty(), "{link:?}");
    }
}

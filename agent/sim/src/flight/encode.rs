//! The bytes of messages, of the frames round them, and of a pcap file.

use std::time::Duration;

use rooivalk_contracts::{Position, Timestamp};
use rooivalk_detect::remote_id::{LinkType, Transport, advertising_crc};

use super::{Fix, Flight};

/// The altitude of the take-off point above the ellipsoid.
const GROUND_M: f64 = 60.0;

type Message = [u8; 25];

/// A frame with its link-layer header.
#[derive(Debug, Clone, PartialEq)]
pub struct Captured {
    /// When it was received.
    pub time: Timestamp,
    /// The header that `bytes` start with.
    pub link: LinkType,
    /// The header and the frame.
    pub bytes: Vec<u8>,
}

/// A pcap file of `frames`, in order of time.
///
/// # Panics
/// If they mix Wi-Fi and Bluetooth: a pcap file has one link type.
pub fn pcap(frames: &[Captured]) -> Vec<u8> {
    let link = frames.first().map_or(LinkType::Radiotap, |first| first.link);
    let mut file =
        [0xA1B2_C3D4, 0x0004_0002, 0, 0, 65_535, link as u32].map(u32::to_le_bytes).concat();
    let mut ordered: Vec<_> = frames.iter().collect();
    ordered.sort_by_key(|frame| frame.time);
    for frame in ordered {
        assert_eq!(frame.link, link, "a pcap file has one link type");
        let (time, len) = (frame.time.since(Timestamp::EPOCH), frame.bytes.len() as u32);
        file.extend(
            [time.as_secs() as u32, time.subsec_micros(), len, len]
                .map(u32::to_le_bytes)
                .as_flattened(),
        );
        file.extend(&frame.bytes);
    }
    file
}

/// A beacon with no Remote ID in it, as an access point sends it.
pub fn neighbour_beacon(time: Timestamp, mac: [u8; 6], ssid: &str) -> Captured {
    Captured { time, link: LinkType::Radiotap, bytes: beacon(mac, -70, ssid, &[]) }
}

/// The frames that report one fix.
pub(super) fn frames(flight: &Flight, fix: &Fix, counter: u8) -> Vec<Captured> {
    let (mac, rssi, messages) = (flight.mac, fix.rssi_dbm, messages(flight, fix));
    let pack = [&[counter, 0xF2, 25, messages.len() as u8], messages.as_flattened()].concat();
    let (link, frames) = match flight.transport {
        Transport::WifiBeacon => {
            let element = [&[221], &counted(&[&[0xFA, 0x0B, 0xBC, 0x0D], &pack])[..]].concat();
            (LinkType::Radiotap, vec![beacon(mac, rssi, "RID", &element)])
        }
        Transport::WifiNan => (LinkType::Radiotap, vec![nan(mac, rssi, &pack)]),
        Transport::Bt5 => (LinkType::LeLinkLayer, vec![advert(mac, rssi, true, &pack)]),
        Transport::Bt4 => {
            let one =
                |message: &Message| advert(mac, rssi, false, &[&[counter], &message[..]].concat());
            (LinkType::LeLinkLayer, messages.iter().map(one).collect())
        }
    };
    let times = (0..).map(|index| fix.time + Duration::from_millis(20 * index));
    frames.into_iter().zip(times).map(|(bytes, time)| Captured { time, link, bytes }).collect()
}

fn messages(flight: &Flight, fix: &Fix) -> Vec<Message> {
    let text = |text: &str| text.bytes().take(20).collect::<Vec<_>>();
    let mut messages = vec![location(fix)];
    if !flight.serial.is_empty() {
        messages.push(message(&[&[0x02, 0x12], &text(&flight.serial)]));
    }
    if let Some((id, position)) = &flight.operator {
        messages.push(message(&[&[0x42, 0x01], &coordinates(*position), &[1]]));
        messages.push(message(&[&[0x52, 0], &text(id)]));
    }
    messages
}

fn location(fix: &Fix) -> Message {
    const AIRBORNE: u8 = 0x20;
    let [east, north, up] = fix.velocity_mps;
    let (speed, course) =
        (east.hypot(north), (east.atan2(north).to_degrees().round() + 360.0) % 360.0);
    let (westward, coarse) = (course >= 180.0, speed > 63.75);
    let speed = if coarse { ((speed - 63.75) / 0.75).min(254.0) } else { speed / 0.25 };
    let flags = AIRBORNE | u8::from(westward) << 1 | u8::from(coarse);
    let climb = ((up * 2.0).round().clamp(-124.0, 124.0) as i8).cast_unsigned();
    let level = |metres: f64| (((metres + 1000.0) * 2.0).round() as u16).to_le_bytes();
    let tenths_past_the_hour = (fix.time.micros() / 100_000 % 36_000) as u16;
    message(&[
        &[0x12, flags, (course % 180.0) as u8, speed.round() as u8, climb],
        &coordinates(fix.position),
        [[0, 0], level(GROUND_M + fix.height_m), level(fix.height_m)].as_flattened(),
        &[0x4B, 0x03],
        &tenths_past_the_hour.to_le_bytes(),
    ])
}

fn coordinates(position: Position) -> Vec<u8> {
    [position.lat(), position.lon()]
        .map(|degrees| ((degrees * 1e7).round() as i32).to_le_bytes())
        .concat()
}

fn message(parts: &[&[u8]]) -> Message {
    let bytes = parts.concat();
    std::array::from_fn(|at| bytes.get(at).copied().unwrap_or(0))
}

/// `parts` after a byte that gives their length.
fn counted(parts: &[&[u8]]) -> Vec<u8> {
    let bytes = parts.concat();
    [&[bytes.len() as u8], &bytes[..]].concat()
}

fn beacon(mac: [u8; 6], rssi_dbm: i8, ssid: &str, last_element: &[u8]) -> Vec<u8> {
    let fixed = [0, 0, 0, 0, 0, 0, 0, 0, 100, 0, 0x21, 0x04];
    let rates_and_channel = [1, 4, 0x82, 0x84, 0x8B, 0x96, 3, 1, 6];
    let body = [&fixed[..], &[0], &counted(&[ssid.as_bytes()]), &rates_and_channel, last_element];
    management(0x80, mac, rssi_dbm, &body.concat())
}

fn nan(mac: [u8; 6], rssi_dbm: i8, pack: &[u8]) -> Vec<u8> {
    let service =
        [&[0x88, 0x69, 0x19, 0x9D, 0x92, 0x09, 1, 0, 0x10], &counted(&[pack])[..]].concat();
    let action = [
        &[0x04, 0x09, 0x50, 0x6F, 0x9A, 0x13, 3],
        &(service.len() as u16).to_le_bytes()[..],
        &service,
    ];
    management(0xD0, mac, rssi_dbm, &action.concat())
}

/// On channel 6, with its checksum.
fn management(subtype: u8, mac: [u8; 6], rssi_dbm: i8, body: &[u8]) -> Vec<u8> {
    let radiotap =
        [0, 0, 15, 0, 0x2E, 0, 0, 0, 0x10, 2, 0x85, 0x09, 0xA0, 0, rssi_dbm.cast_unsigned()];
    let frame = [&[subtype, 0, 0, 0][..], &[0xFF; 6], &mac, &mac, &[0, 0], body].concat();
    [&radiotap[..], &frame, &crc32fast::hash(&frame).to_le_bytes()].concat()
}

/// A legacy advert on a primary channel, or an extended one on the coded PHY.
fn advert(mut mac: [u8; 6], rssi_dbm: i8, extended: bool, data: &[u8]) -> Vec<u8> {
    mac.reverse();
    let service_data = counted(&[&[0x16, 0xFA, 0xFF, 0x0D], data]);
    let (channel, flags, coding, pdu): (u8, u16, &[u8], _) = match extended {
        false => (0, 0x0C03, &[], [&[0x42], &counted(&[&mac, &service_data])[..]].concat()),
        true => {
            (11, 0x8C83, &[0], [&[0x47], &counted(&[&[7, 1], &mac, &service_data])[..]].concat())
        }
    };
    let header = [channel, rssi_dbm.cast_unsigned(), 0, 0, 0, 0, 0, 0];
    [
        &header[..],
        &flags.to_le_bytes(),
        &[0xD6, 0xBE, 0x89, 0x8E],
        coding,
        &pdu,
        &advertising_crc(&pdu),
    ]
    .concat()
}

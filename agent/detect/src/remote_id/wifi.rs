//! Remote ID in Wi-Fi beacons and in Wi-Fi Aware (NAN) service discovery frames.

use super::radiotap::{self, Reception};
use super::{Broadcast, Checksum, Cursor, Frame, Heard, Mac, Transport, WifiDrone};

const PROBE_RESPONSE: u8 = 0x50;
const BEACON: u8 = 0x80;
const ACTION: u8 = 0xD0;
const PROTECTED: u8 = 0x40;
const HAS_HT_CONTROL: u8 = 0x80;
/// A beacon's timer, interval and capabilities.
const FIXED_FIELDS_LEN: usize = 12;

const SSID: u8 = 0;
const VENDOR: u8 = 221;
/// ASD-STAN's identifier and the application code of Remote ID.
const REMOTE_ID_ELEMENT: &[u8] = &[0xFA, 0x0B, 0xBC, 0x0D];
/// A public, vendor-specific action of the Wi-Fi Alliance, of the type NAN.
const NAN_ACTION: &[u8] = &[0x04, 0x09, 0x50, 0x6F, 0x9A, 0x13];
const SERVICE_DESCRIPTOR: u8 = 3;
/// The start of the SHA-256 of `org.opendroneid.remoteid`.
const REMOTE_ID_SERVICE: &[u8] = &[0x88, 0x69, 0x19, 0x9D, 0x92, 0x09];

pub(super) fn receive<'a>(frame: &Frame<'a>) -> Option<Heard<'a>> {
    let (header, whole) = radiotap::split(frame.bytes)?;
    let [subtype @ (BEACON | PROBE_RESPONSE | ACTION), control, ..] = *whole else { return None };
    if control & PROTECTED != 0 {
        return None;
    }
    let reception = Reception::read(header);
    let (covered, fcs) = match whole.split_last_chunk() {
        Some((covered, fcs)) if reception.ends_in_fcs() && !frame.snapped => (covered, Some(*fcs)),
        _ => (whole, None),
    };
    // Nearly every frame is a neighbour's, so the sum is worked out only for those that matter.
    let checksum = || match fcs {
        _ if reception.failed_fcs() => Checksum::Bad,
        Some(fcs) => Checksum::good_if(crc32fast::hash(covered) == u32::from_le_bytes(fcs)),
        None => Checksum::Absent,
    };
    let mac = Mac(*covered.get(10..)?.first_chunk()?);
    let body = covered.get(if control & HAS_HT_CONTROL == 0 { 24 } else { 28 }..)?;
    let rssi_dbm = reception.rssi_dbm;
    let broadcast = |transport, data: &'a [u8]| {
        let (&counter, payload) = data.split_first()?;
        let (mac, checksum) = (Some(mac), checksum());
        Some(Heard::RemoteId(Broadcast { transport, mac, rssi_dbm, checksum, counter, payload }))
    };

    if subtype == ACTION {
        return broadcast(Transport::WifiNan, nan_service_info(body)?);
    }
    let (mut ssid, mut dji_record) = (None, None);
    for (id, element) in elements(body.get(FIXED_FIELDS_LEN..)?) {
        match (id, element.strip_prefix(REMOTE_ID_ELEMENT)) {
            (VENDOR, Some(data)) if subtype == BEACON => {
                return broadcast(Transport::WifiBeacon, data);
            }
            (VENDOR, _) => dji_record = dji_record.or(WifiDrone::dji_record(element)),
            (SSID, _) => ssid = ssid.or(Some(element)),
            _ => {}
        }
    }
    let drone = WifiDrone::recognise(mac, rssi_dbm, ssid.unwrap_or_default(), dji_record)?;
    (checksum() != Checksum::Bad).then_some(Heard::WifiDrone(drone))
}

fn elements(bytes: &[u8]) -> impl Iterator<Item = (u8, &[u8])> {
    let mut rest = Cursor(bytes);
    std::iter::from_fn(move || Some((rest.u8()?, rest.counted()?)))
}

fn nan_service_info(action: &[u8]) -> Option<&[u8]> {
    let mut attributes = Cursor(action.strip_prefix(NAN_ACTION)?);
    let mut descriptor = loop {
        let (id, len) = (attributes.u8()?, attributes.u16()?);
        let service = attributes.take(len.into())?.strip_prefix(REMOTE_ID_SERVICE);
        if let (SERVICE_DESCRIPTOR, Some(descriptor)) = (id, service) {
            break Cursor(descriptor);
        }
    };
    let [_instance, _requestor, control] = descriptor.array()?;
    let [binding_bitmap, matching_filter, response_filter, service_info] =
        [0x40, 0x04, 0x08, 0x10].map(|bit| control & bit != 0);
    if binding_bitmap {
        descriptor.take(2)?;
    }
    for _ in 0..u8::from(matching_filter) + u8::from(response_filter) {
        descriptor.counted()?;
    }
    descriptor.counted().filter(|_| service_info)
}
